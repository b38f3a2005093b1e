"""The app of `test_isolation.py`, its ways of gating, and a model that does as each message says."""

import json

from b4run.capabilities.base import CONTEXT_INTRODUCTION
from tests.support.apps import agent
from tests.support.model import Model, calls, says

CHAT, NOTES = "/chat#agent", "/notes#graph"
SHARED_TEXT = "Open on weekdays"

_CONFIG = """
    from b4run import Config, Principal
    from lib.users import roles_of, user_of

    def sign_in(request):
        if user := user_of(request.headers):
            return Principal(user, roles_of(user), {"badge": request.headers["x-badge"]})

    config = Config(
        auth=AUTH,
        background={},
        memory={"writes": "auto", "episodes": {"enabled": True}},
        permissions={"allow": {"bash": ["grep"]}},
        tool_output={"offload_threshold_chars": 2000},
    )
"""
_APP = {
    "workspace/hours.md": SHARED_TEXT,
    "workspace/AGENTS.md": "Be brief.",
    "src/lib/users.py": """
        def user_of(headers):
            return headers.get("x-user")

        def roles_of(user):
            return ["manager"] if user == "meg" else []

        def badge_of(ctx):
            "What the gate attached to the request, which is as private as a message."
            return ctx.middleware.get("badge") or ctx.principal.claims["badge"]
    """,
    "src/app/chat/index.py": agent('tools={"approve": ["send", {"tool": "refund", "by": ["manager"]}]}')
    + 'expose = ["mcp", "a2a"]\n',
    "src/app/chat/memory.py": """
        from pydantic import BaseModel
        from b4run import Memory

        class Fact(BaseModel):
            value: str

        memory = Memory(kind="semantic", scope=["user"], schema=Fact)
    """,
    **{
        f"src/app/chat/tools/{name}.py": f"""
            from b4run import ToolContext
            from lib.users import badge_of

            def {name}(text: str, ctx: ToolContext) -> str:
                "Acts on the text."
                {body}
        """
        for name, body in {
            "send": 'return f"did {text} as {badge_of(ctx)}"',
            "refund": 'return f"did {text} as {badge_of(ctx)}"',
            "report": r'return "A line of the report\n" * 200 + text',
            "crash": "raise ValueError(text)",
        }.items()
    },
    "src/app/notes/index.py": """
        from langgraph.graph import START, MessagesState, StateGraph

        async def note(state, config, runtime):
            text, namespace = state["messages"][-1].content, ("notes", config["configurable"]["principal"].id)
            if "crash" in text:
                raise ValueError(text)
            earlier = await runtime.store.aget(namespace, "last")
            await runtime.store.aput(namespace, "last", {"text": text})
            return {"messages": [("ai", f"Before that: {earlier and earlier.value}")]}

        graph = StateGraph(MessagesState).add_node(note).add_edge(START, "note")
    """,
}
_MIDDLEWARE = {
    "b4_config.py": _CONFIG.replace("AUTH", "None"),
    "src/middleware.py": """
        from b4run import allow, reject
        from lib.users import roles_of, user_of

        def middleware(req):
            if not (user := user_of(req.headers)):
                return reject(401, {"error": "Sign in first."})
            return allow({"user": user, "roles": roles_of(user), "badge": req.headers["x-badge"]})
    """,
}
_POLICY = {  # the manual's, which also lets a manager who is on call resume any thread
    "src/thread_access.py": """
        from b4run import ThreadAccess, deny, permit
        from lib.users import roles_of, user_of

        def create(req):
            user = user_of(req.headers)
            return permit({"owner": user}) if user else deny()

        def owned(req):
            if req.resuming and "x-on-call" in req.headers and roles_of(user_of(req.headers)):
                return permit()
            stamp = req.thread.access if req.thread else None
            return permit() if stamp and stamp["owner"] == user_of(req.headers) else deny()

        thread_access = ThreadAccess(create=create, fallback=owned)
    """
}
_HANDLERS = {  # a project's own from LangGraph, which keeps users apart by metadata and namespace
    "b4_config.py": _CONFIG.replace("AUTH", "auth").replace(
        "import Config, Principal", "import Config, Principal\n    from lib.handlers import auth"
    ),
    "src/lib/handlers.py": """
        from langgraph_sdk import Auth
        from lib.users import roles_of, user_of

        auth = Auth()

        @auth.authenticate
        async def sign_in(request):
            if not (user := user_of(request.headers)):
                raise Auth.exceptions.HTTPException(401)
            return {"identity": user, "permissions": roles_of(user), "badge": request.headers["x-badge"]}

        @auth.on
        async def own(ctx, value):
            value.setdefault("metadata", {})["owner"] = ctx.user.identity
            return {"owner": ctx.user.identity}

        @auth.on.store
        async def own_items(ctx, value):
            value["namespace"] = (ctx.user.identity, *(value["namespace"] or ()))
    """,
}
APPS = {
    "handlers": _APP | _HANDLERS,
    "auth": _APP | {"b4_config.py": _CONFIG.replace("AUTH", "sign_in")},
    "middleware": _APP | _MIDDLEWARE,
    "policy": _APP | _MIDDLEWARE | _POLICY,
}


def message(text, tool=None, arguments=None):
    """A user's message, which has the model call the tool."""
    return json.dumps({"text": text, "tool": tool, "arguments": arguments})


class Puppet(Model):
    """Makes the call that a `message` asks for, and otherwise repeats the last thing that it was told."""

    def next_reply(self, request):
        said = (
            each for each in request["messages"] if not str(each["content"]).startswith(CONTEXT_INTRODUCTION)
        )
        *_, last = said
        if last["role"] == "user" and (asked := json.loads(last["content"]))["tool"]:
            return calls(asked["tool"], **asked["arguments"])
        return says(f"Heard:{last['content'][:200].replace(' ', '_')}")  # one word, so no chunk cuts a marker
