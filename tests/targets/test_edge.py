import subprocess
import sys

import pytest

from tests.support.apps import agent, clean_environment
from tests.support.compiler import WORKFLOW, diagnose
from tests.support.hosts import EdgeServer

FAILING = {"src/app/(g)/[id]/index.py": "def workflow(state: dict):\n    return 1 / 0\n"}


@pytest.mark.parametrize("env", [{}, {"B4_STORE": "sqlite"}])
def test_with_no_store_requests_say_so(make_app, env):
    with EdgeServer(make_app(FAILING).build("edge"), env) as server:
        assert [server.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert server.post_run("/[id]#workflow", {"id": "1"}).json()["error"]["code"] == "B4_E5301"
        assert "FORBIDDEN" not in server.log


def test_files_are_refused(make_app):
    app = make_app({"src/app/a/index.py": "async def workflow(state, ctx):\n    await ctx.fs.list_dir()\n"})
    with EdgeServer(app.build("edge"), {"B4_STORE": "memory"}) as server:
        assert "B4_E1005" in server.post_run("/a#workflow", {}).text


def test_a_traceback_from_the_zip_names_the_authors_file(make_app):
    with EdgeServer(make_app(FAILING).build("edge"), {"B4_STORE": "memory"}) as server:
        assert server.post_run("/[id]#workflow", {"id": "1"}).status_code == 500
        assert 'File "src/app/(g)/[id]/index.py", line 2' in server.log


def test_every_target_reports_all_that_it_refuses_in_one_run(make_app):
    app = make_app({
        "b4_config.py": 'from b4run import Config\nconfig = Config(build={"targets": ["edge", "langgraph"]})',
        "src/app/a/index.py": WORKFLOW,
        "src/app/a/schedule.py": "",
        "workspace/notes.md": "",
    })  # fmt: skip
    refused = [file for code, file in diagnose(app) if code == "B4_E1005"]
    assert refused == ["src/app/a/schedule.py", "src/app/a/schedule.py", "workspace"]
    app.b4c("build", status=1)
    assert not (app.root / ".b4").exists()


def test_a_host_that_makes_a_new_event_loop_for_each_request(make_app, model):
    script = """
import asyncio, httpx
from asgi import app

async def request():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
        body = {"route": "/a#agent", "input": {"messages": [{"role": "user", "content": "Hi"}]}}
        return (await client.post("/threads/t/runs/wait", json=body)).json()

print([len(asyncio.run(request())["messages"]) for _ in range(3)])
"""
    bundle = make_app({"src/app/a/index.py": agent()}).build("edge")
    env = clean_environment(**model.env, B4_STORE="memory")
    done = subprocess.run([sys.executable, "-c", script], cwd=bundle, env=env, capture_output=True, text=True)
    assert (done.stdout, len(model.requests)) == ("[2, 4, 6]\n", 3), done.stderr
