"""Built bundles on Postgres."""

import asyncio
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from b4run.stores import Thread
from b4run.stores.sqlite import SqliteStore
from tests.support.apps import App, clean_environment
from tests.support.postgres import sql
from tests.support.server import Server, refusal, until

ROUTE = "/notes#graph"
FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(database={"schema": "shop", "lease_seconds": 6})
    """,
    "src/app/notes/index.py": """
        import asyncio
        import operator
        import os
        from typing import Annotated, TypedDict

        from langgraph.config import get_stream_writer
        from langgraph.graph import START, StateGraph

        class Notes(TypedDict):
            notes: Annotated[list[str], operator.add]
            gate: str

        async def step(state):
            get_stream_writer()("waiting")
            while not os.path.exists(state["gate"]):
                await asyncio.sleep(0.02)
            return {"notes": ["done"]}

        graph = StateGraph(Notes).add_node(step).add_edge(START, "step").compile()
    """,
}
ONE_SHOT = """
import asyncio, httpx, json, sys
from asgi import app

client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
print(asyncio.run(client.post("/threads/t/runs/wait", json=json.loads(sys.argv[1]))).text)
"""


def note(text, gate="."):
    return {"notes": [text], "gate": str(gate)}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App(tmp_path_factory.mktemp("app"), FILES)


@pytest.fixture(scope="module")
def bundle(app):
    return app.build()


def test_replicas_behind_pgbouncer(bundle, postgres, url, tmp_path):
    gate = tmp_path / "gate"
    with (
        postgres.behind_pgbouncer(url) as pooled,
        Server(bundle, {"B4_DATABASE_URL": pooled}) as one,
        Server(bundle, {"B4_DATABASE_URL": pooled.replace("postgresql:", "postgres:")}) as two,
    ):
        one.begin(ROUTE, note("a\0", gate), "t", "custom")
        assert refusal(two.post_run(ROUTE, note("b"), "t")) == (409, "run_in_flight")
        assert two.http.post("/threads/t/cancel").status_code == 200
        assert two.wait(ROUTE, note("b"), "t")["notes"] == ["a\0", "b", "done"]

        with ThreadPoolExecutor(6) as pool:
            runs = pool.map(lambda n: (one, two)[n % 2].post_run(ROUTE, note("n"), "u"), range(30))
            statuses = [each.status_code for each in runs]
        assert set(statuses) <= {200, 409}
        assert one.state("u")["notes"] == ["n", "done"] * statuses.count(200)

        with one.streaming(ROUTE, note("frozen", gate), "v") as events:
            assert "custom" in (name for name, _ in events)
            one.process.send_signal(signal.SIGSTOP)
            until(lambda: two.status("v") == "interrupted")
            kept = two.wait(ROUTE, note("b"), "v")["notes"]
            gate.touch()
            one.process.send_signal(signal.SIGCONT)
            assert "lost its lease" in list(events)[-1][1]["output"]["error"]
        assert (one.status("v"), one.state("v")["notes"]) == ("idle", kept)


def test_an_outage(bundle, postgres, url, tmp_path):
    server = Server(bundle, {"B4_DATABASE_URL": url.replace("postgres@", "postgres:hunter2@")})
    postgres.stop()
    try:
        server.start()
        answers = [server.http.get("/readyz"), server.post_run(ROUTE, note("a"), "t")]
    finally:
        postgres.start()
    try:
        assert [each.status_code for each in answers] == [503, 503]
        assert "the database is unavailable" in answers[1].text
        until(lambda: server.http.get("/readyz").status_code == 200)
        with server.streaming(ROUTE, note("a", tmp_path / "gate"), "t") as events:
            assert "custom" in (name for name, _ in events)
            with postgres.stopped():
                (tmp_path / "gate").touch()
            assert list(events)[-1][1]["output"]["notes"] == ["a", "done"]
        assert "hunter2" not in server.log + answers[1].text
        assert "Traceback" not in server.log
    finally:
        server.__exit__()


def test_one_shot_edge_processes_share_a_thread_and_leave_quietly(app, url):
    command = [sys.executable, "-c", ONE_SHOT, json.dumps({"route": ROUTE, "input": note("a")})]
    bundle, env = app.build("edge"), clean_environment(DATABASE_URL=url)
    for turn in (1, 2):
        done = subprocess.run(command, cwd=bundle, env=env, capture_output=True, text=True, check=True)
        assert json.loads(done.stdout.splitlines()[-1])["notes"] == ["a", "done"] * turn
        assert not any(word in done.stderr for word in ("Traceback", "Warning", "destroyed")), done.stderr


def test_data_copy(app, bundle, url):
    def run(text, thread, **env):
        done = app.b4c("run", ROUTE, "--thread", thread, input=json.dumps(note(text)), env=env)
        return json.loads(done.stdout)["notes"]

    assert "no b4.sqlite" in app.b4c("data", "copy", "--to", url, status=2).stderr
    long = "\0" + str([*range(5000)])  # large enough to be split
    run(long, "t")
    assert "1 thread" in app.b4c("data", "copy", "--to", url).stdout
    assert run("b", "t", B4_DATABASE_URL=url) == [long, "done", "b", "done"]
    store = SqliteStore(app.root / ".b4/data")
    asyncio.run(store.save(Thread("u"), None))
    asyncio.run(store.close())
    assert "Nothing was copied" in app.b4c("data", "copy", env={"B4_DATABASE_URL": url}, status=2).stderr
    assert sql(url, "SELECT thread_id FROM shop.b4_threads") == [("t",)]
