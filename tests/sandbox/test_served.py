"""A served app in real bubblewrap: approvals, a cancel and a restart."""

import time

from tests.support.apps import agent
from tests.support.model import calls, says
from tests.support.programs import program
from tests.support.server import Server, user

A = "/a#agent"
FILES = {
    "b4_config.py": """
        from b4run import Config
        from b4run.sandbox import BubblewrapSandbox

        config = Config(
            sandbox={"provider": BubblewrapSandbox(), "network": {"mode": "deny"}},
            permissions={"allow": {"bash": ["sleep", "touch"]}},
        )
    """,
    "src/app/a/index.py": agent(),
    "src/app/w/index.py": "async def workflow(state: dict, ctx):\n    return await ctx.fs.list_dir()\n",
}


def test_an_approved_command_runs_inside_and_its_files_last(make_app, model):
    program("bwrap")
    environment = {"OPENAI_API_KEY": "unused", "OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1"}
    with Server(make_app(FILES).build(), environment) as server:
        model.plays(calls("runBash", command="pwd | tee where"), says("Done."))
        (prompt,) = server.stream(A, user(), "t").named("interrupt")
        entry = {"interruptId": prompt["interruptId"], "status": "resolved", "payload": "once"}
        assert '"/workspace\\n"' in server.resume(A, "t", [entry]).results[0]["content"]

        model.plays(calls("runBash", command="sleep 1; touch late"))
        server.begin(A, user(), "t")
        assert server.http.post("/threads/t/cancel").json()["status"] == "interrupted"
        time.sleep(1.2)

        server.kill()
        server.start()
        assert server.wait("/w#workflow", {}, "t") == ["where"]
        assert server.wait("/w#workflow", {}, "other") == []
