"""An app with sign-in, and a refund that a manager approves."""

from tests.support.apps import agent

DESK = {
    "b4_config.py": """
        from b4run import Config, Principal

        def sign_in(req):
            name = req.headers.get("authorization", "").removeprefix("Bearer ")
            return Principal(name, ["manager"] if name == "mia" else []) if name else None

        config = Config(auth=sign_in)
    """,
    "src/app/desk/index.py": agent('tools={"approve": [{"tool": "refund", "by": ["manager"]}, "note"]}'),
    "src/app/desk/tools/refund.py": '''
        from b4run import ToolContext

        def refund(cents: int, ctx: ToolContext) -> str:
            """Refund."""
            return f"{cents} to {ctx.principal and ctx.principal.id} of {ctx.middleware.get('shop')}"
    ''',
    "src/app/desk/tools/note.py": ('def note(text: str = ""):\n    """Note."""\n    return f"<{text}>"'),
    "src/app/div/index.py": "def workflow(state: dict) -> float:\n    return 1 / state['n']\n",
    "src/app/who/index.py": """
        def workflow(state: dict, ctx) -> dict:
            return {"id": ctx.principal and ctx.principal.id}
    """,
}
