"""Owners' files, through a real server."""

import json
import re

from tests.support.apps import agent
from tests.support.hosts import LangGraphServer, LangGraphWire
from tests.support.hosts import results as results_of
from tests.support.model import calls, says
from tests.support.server import Server, user

FILES = {
    "b4_config.py": 'from b4run import Config\nconfig = Config(permissions={"mode": "bypass"})\n',
    "src/thread_access.py": """
        from b4run import ThreadAccess, permit

        def create(req):
            name = req.thread_id.split("-")[0]
            return permit() if name == "nobody" else permit({"owner": name})

        thread_access = ThreadAccess(create=create, fallback=lambda req: permit())
    """,
    "src/app/a/index.py": agent(),
    "src/app/a/subagents/b/index.py": agent('description="Helps.", tools={"allow": ["runBash"]}'),
    "src/app/a/tools/big.py": 'def big() -> str:\n    """Big."""\n    return "statement\\n" * 6_000\n',
    "workspace/AGENTS.md": "Be brief.",
}


def test_files_are_their_owners_and_go_with_a_thread_that_has_none(make_app, model):
    app = make_app(FILES)
    with Server(app.build(), model.env | {"B4_WORKSPACE_DIR": str(app.root / "workspace")}) as server:

        def results(thread, *replies):
            model.plays(*replies, says("Done."))
            return [each["content"] for each in server.stream("/a#agent", user(), thread).results]

        def holds(folder, text):
            return any(each.is_file() and text in each.read_bytes() for each in folder.rglob("*"))

        results("ann-1", calls("writeFile", path="AGENTS.md", content="Be bold."), calls("big"))
        results(
            "ann-1", calls("task", subagent="b", input="Go."), calls("runBash", command="touch a"), says(".")
        )
        for thread, names, notes in (
            ("ann-1", "AGENTS.md\na\ntool-outputs\n", "Be bold."),
            ("ann-2", "AGENTS.md\na\n", "Be bold."),
            ("bob-1", "AGENTS.md\n", "Be brief."),
        ):
            (listed,) = results(thread, calls("runBash", command="ls -A"))
            assert json.loads(listed)["stdout"] == names and notes in model.instructions(-1)
        results("nobody-1", calls("writeFile", path="a", content="passing"))
        assert holds(app.root / "workspace", b"passing") and holds(app.root / "workspace", b"statement")
        for thread in ("nobody-1", "ann-1"):
            assert server.http.delete(f"/threads/{thread}").is_success
        kept = [holds(app.root / "workspace", each) for each in (b"passing", b"statement", b"Be bold.")]
        assert kept == [False, False, True]
    assert not holds(app.build() / "workspace", b"Be bold.")


AUTH = """
    from langgraph_sdk import Auth

    auth = Auth()

    @auth.authenticate
    async def authenticate(headers):
        return {"identity": headers[b"x-user"].decode()}

    @auth.on
    async def everything_else(ctx, value):
        return False

    @auth.on(resources="assistants", actions=["read", "search"])
    async def routes(ctx, value):
        return True

    @auth.on.threads
    async def own_threads(ctx, value):
        value.setdefault("metadata", {})["owner"] = ctx.user.identity
        return {"owner": ctx.user.identity}
"""


def test_files_are_their_owners_on_langgraphs_server(make_app, model):
    files = {name: text for name, text in FILES.items() if name != "src/thread_access.py"}
    app = make_app({**files, "auth.py": AUTH, "langgraph.json": '{"auth": {"path": "./auth.py:auth"}}'})
    with LangGraphServer(app.build("langgraph"), model.env) as server:

        def results(name, *replies):
            model.plays(*replies, says("Done."))
            return results_of(LangGraphWire(server, **{"x-user": name}).run("/a#agent", user()))

        write = calls("runBash", command="echo Be bold. > AGENTS.md")
        _, _, stub = results("ann", calls("writeFile", path="a", content=""), write, calls("big"))
        read = calls("readFile", path=re.search(r"tool-outputs/\S+", stub)[0])
        for name, names, notes in (
            ("ann", "AGENTS.md\na\n", "Be bold."),
            ("bob", "AGENTS.md\n", "Be brief."),
        ):
            listed, refused = results(name, calls("runBash", command="ls -A"), read)
            assert json.loads(listed)["stdout"] == names and notes in model.instructions(-1)
            assert "belongs to another thread" in refused
