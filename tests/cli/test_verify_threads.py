"""The `threads` check of `b4c verify`."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest

from b4c.verify import ProbeInput
from b4c.verify.threads import check_threads
from b4run import Config
from b4run.spec import AppSpec
from b4run.stores import Thread
from b4run.stores.sqlite import SqliteStore
from b4run.support.data_folder import THREADS_FILE
from tests.support.apps import agent
from tests.support.compiler import contents, tool
from tests.support.model import calls, says
from tests.support.postgres import Postgres, sql
from tests.support.server import Server, user

GRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

def review(state):
    interrupt("Send?")

graph = StateGraph(MessagesState).add_node(review).add_edge(START, "review")
"""
STATE = "from pydantic import BaseModel\nclass State(BaseModel):\n    orders: list[str] = []\n"
FILES = {
    "src/app/a/index.py": agent('tools={"approve": ["pay", "erase", "send"]}'),
    "src/app/a/state.py": STATE,
    **{f"src/app/a/tools/{name}.py": tool(name, "n: int") for name in ("pay", "erase", "send")},
    "src/app/g/index.py": GRAPH,
    "src/app/old/index.py": GRAPH,
}


def threads(app, env, status=0):
    checks = json.loads(app.b4c("verify", "--json", env=env, status=status).stdout)["checks"]
    return next(each for each in checks if each["name"] == "threads")


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_it_names_each_thread_that_a_change_would_strand(make_app, model, tmp_path, store):
    app, env = make_app(FILES), {"B4_DATA_DIR": str(tmp_path / "data")}
    with ExitStack() as stack:
        if store == "postgres":
            env["B4_DATABASE_URL"] = url = stack.enter_context(Postgres()).url
        assert threads(app, env)["status"] == "skipped" and not (tmp_path / "data").exists()
        if store == "postgres":
            assert sql(url, "SELECT 1 FROM pg_tables WHERE tablename = 'b4_format'") == []
        with Server(app.build(), model.env | env) as server:
            for name in ("pay", "erase", "send"):
                model.plays(calls(name, n=1))
                server.wait("/a#agent", user(), name)
            model.plays(says("Done."))
            server.wait("/a#agent", user(orders=["x"]), "idle")
            server.wait("/g#graph", user(), "node")
            server.wait("/old#graph", user(), "route")
        before = contents(tmp_path)
        assert threads(app, env)["messages"] == ["Every stored thread would go on (6)."]

        shutil.rmtree(app.root / "src/app/old")
        (app.root / "src/app/a/tools/erase.py").unlink()
        app.write({"src/app/a/index.py": agent(), "src/app/a/tools/pay.py": tool("pay", "euros: int")})
        app.write({"src/app/a/state.py": STATE.replace("str", "int")})
        app.write({"src/app/g/index.py": GRAPH.replace("review", "check")})
        found = {each.split("`")[1]: each for each in threads(app, env, status=1)["messages"]}
        reasons = {
            "erase": "`erase`, which the route no longer has",
            "pay": "arguments no longer fit",
            "idle": "stored `orders` does not fit",
            "node": "the node `review`",
            "route": "a route that this app no longer has",
        }
        assert found.keys() == reasons.keys() and all(why in found[id] for id, why in reasons.items())
        assert {path: data for path, data in contents(tmp_path).items() if "-shm" not in path} == {
            path: data for path, data in before.items() if "-shm" not in path
        }


def test_it_reads_every_page_and_names_only_a_few(tmp_path, monkeypatch):
    async def fill():
        store = SqliteStore(tmp_path)
        for n in range(450):
            await store.save(Thread(f"t{n}", status="interrupted", unfinished=True, route="/x#agent"), None)
        await store.save(Thread("idle", route="/x#agent"), None)
        await store.close()

    asyncio.run(fill())
    with closing(sqlite3.connect(tmp_path / THREADS_FILE, isolation_level=None)) as database:
        database.execute("UPDATE threads SET record = '{' WHERE thread_id = 't0'")
    monkeypatch.setenv("B4_STORE", "sqlite")
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))
    before = contents(tmp_path)
    check = check_threads(ProbeInput(AppSpec(name="app", routes=[], config=Config()), ["server"], []))
    assert (check.status, len(check.messages)) == ("failed", 22)
    assert check.messages[0] == "`t0`: Its record is damaged, and cannot be read."
    assert check.messages[-1] == "430 more threads would not go on." and contents(tmp_path) == before
