"""Background runs in real processes that are killed, stopped and frozen."""

import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from b4run.background.database import RunsDatabase
from b4run.background.replicas import replicas_of
from tests.support.apps import App
from tests.support.postgres import Postgres
from tests.support.server import Server, refusal, until

FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(
            background={"concurrency": 4, "max_pending": 6, "max_attempts": 2},
            database={"lease_seconds": 2, "schema": "shop"},
        )
    """,
    "src/app/g/index.py": """
        import asyncio, operator, os
        from pathlib import Path
        from typing import Annotated, TypedDict

        from langgraph.graph import START, StateGraph

        class State(TypedDict):
            messages: Annotated[list[str], operator.add]

        def mark(state: State):
            with Path(os.environ["MARKS"], "marks").open("a") as file:
                print(state["messages"][-1], file=file)

        async def wait(state: State):
            name = state["messages"][-1]
            Path(os.environ["MARKS"], f"{name}.{os.getpid()}").touch()
            while name.startswith("held") and not Path(os.environ["MARKS"], name).exists():
                await asyncio.sleep(0.02)
            if name == "held-fatal":
                os._exit(1)
            return {"messages": ["done"]}

        graph = StateGraph(State).add_sequence([mark, wait]).add_edge(START, "mark").compile()
    """,
    "src/app/w/index.py": """
        import asyncio, os
        from pathlib import Path

        async def workflow(state: dict) -> str:
            with Path(os.environ["MARKS"], "started").open("a") as file:
                print(state["name"], file=file)
            while not Path(os.environ["MARKS"], state["name"]).exists():
                await asyncio.sleep(0.02)
            return "done"
    """,
}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return App(tmp_path_factory.mktemp("app"), FILES).build()


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    return tmp_path_factory.mktemp("marks")


@pytest.fixture(scope="module")
def server(bundle, marks):
    with Server(bundle, {"MARKS": str(marks), "B4_DRAIN_SECONDS": "0"}) as server:
        yield server


def post(server, thread, name):
    return server.http.post(
        f"/threads/{thread}/runs", json={"route": "/g#graph", "input": {"messages": [name]}}
    )


def submit(server, thread, name):
    response = post(server, thread, name)
    assert response.status_code == 202, response.text
    return f"/threads/{thread}/runs/{response.json()['run_id']}"


def join(server, run):
    return server.http.get(f"{run}/join").json()


def reaches(server, marks, name):
    return (marks / f"{name}.{server.process.pid}").exists()


def stored(server, table):
    with closing(sqlite3.connect(server.data / "background.sqlite")) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_the_cap_holds_and_deleting_a_thread_removes_its_runs(server, marks, thread):
    before = stored(server, "runs")
    runs = [submit(server, thread, "held-forever") for _ in range(6)]
    assert refusal(post(server, "another", "x")) == (429, "too_many_pending")
    assert server.http.get("/threads/another").status_code == 404
    until(lambda: reaches(server, marks, "held-forever"))
    assert server.http.post(f"{runs[1]}/cancel").json()["status"] == "interrupted"
    assert server.http.delete(f"/threads/{thread}").is_success
    assert stored(server, "runs") == before
    assert b"held-forever" not in (server.data / "background.sqlite-wal").read_bytes()


def test_outputs_share_their_messages(server, thread):
    before = stored(server, "run_messages")
    runs = [submit(server, thread, name) for name in "abc"]
    outputs = [join(server, run)["output"]["messages"] for run in runs]
    assert outputs == [["a", "done", "b", "done", "c", "done"][:length] for length in (2, 4, 6)]
    assert stored(server, "run_messages") - before == 4


def test_a_shutdown_is_no_try_and_a_run_that_kills_its_process_is_given_up(server, marks):
    fatal, behind = submit(server, "t", "held-fatal"), submit(server, "t", "behind")
    until(lambda: reaches(server, marks, "held-fatal"))
    server.process.terminate()
    assert server.process.wait() == 0, server.log
    for _ in range(2):
        server.start()
        until(lambda: reaches(server, marks, "held-fatal"))
        (marks / "held-fatal").touch()
        server.process.wait()
        (marks / "held-fatal").unlink()
    server.start()
    assert "2 tries" in join(server, fatal)["error"]
    assert join(server, behind)["output"]["messages"] == ["held-fatal", "behind", "done"]
    assert (marks / "marks").read_text().split().count("held-fatal") == 1


def test_a_frozen_replica_is_replaced_behind_pgbouncer_and_finishes_nothing(bundle, marks):
    with (
        Postgres() as postgres,
        postgres.behind_pgbouncer(url := postgres.new_database()) as pooled,
        Server(bundle, {"MARKS": str(marks), "B4_DATABASE_URL": pooled}) as one,
    ):
        first, second = submit(one, "t", "held-frozen"), submit(one, "t", "second")
        until(lambda: reaches(one, marks, "held-frozen"))
        one.process.send_signal(signal.SIGSTOP)
        with Server(bundle, {"MARKS": str(marks), "B4_DATABASE_URL": url}) as two:
            until(lambda: reaches(two, marks, "held-frozen"))
            (marks / "held-frozen").touch()
            one.process.send_signal(signal.SIGCONT)
            assert join(one, first)["output"]["messages"] == ["held-frozen", "done"]
            assert join(two, second)["output"]["messages"] == ["held-frozen", "done", "second", "done"]
    assert (marks / "marks").read_text().split().count("held-frozen") == 1


@pytest.mark.parametrize("outage", ["paused", "stopped"])
def test_an_outage_longer_than_the_lease_repeats_nothing(bundle, tmp_path, outage):
    def started():
        return sorted((tmp_path / "started").read_text().split())

    (tmp_path / "started").touch()
    with Postgres() as postgres, ThreadPoolExecutor() as pool:
        env = {"MARKS": str(tmp_path), "B4_DATABASE_URL": postgres.url}
        with Server(bundle, env) as one, Server(bundle, env) as two:
            runs, waits = [], []
            for server, ends in [(one, "during"), (two, "after")]:
                body = {"route": "/w#workflow", "input": {"name": ends}}
                run = server.http.post(f"/threads/{ends}/runs", json=body).json()
                runs.append(f"/threads/{ends}/runs/{run['run_id']}")
                waits.append(pool.submit(server.wait, "/w#workflow", {"name": ends}, f"wait-{ends}"))
            until(lambda: len(started()) == 4)
            with getattr(postgres, outage)():
                (tmp_path / "during").touch()
                time.sleep(5)
            until(lambda: one.http.get("/readyz").is_success)
            assert refusal(one.post_run("/w#workflow", {"name": "x"}, "wait-after")) == (409, "run_in_flight")
            time.sleep(3)  # in which a replica would take the other for dead
            (tmp_path / "after").touch()
            assert [join(one, run)["output"] for run in runs] + [each.result() for each in waits] == [
                "done"
            ] * 4
            assert started() == ["after", "after", "during", "during"]
            assert "taken over" not in one.log + two.log


ADDED = {
    "src/app/added/index.py": "def workflow(state: dict) -> dict:\n    return state\n",
    "src/app/added/schedule.py": """
        from b4run import Schedule

        schedule = Schedule(cron="* * * * * *", input={})
    """,
}


def test_an_old_replica_passes_a_new_routes_work_on_while_another_has_the_route(server, marks, tmp_path):
    def submit_behind(hold):
        body = {"route": "/added#workflow", "input": {"after": hold}}
        return f"/threads/{hold}/runs/{new.http.post(f'/threads/{hold}/runs', json=body).json()['run_id']}"

    def queued(name):
        return stored(server, f"workflow_status WHERE queue_name = 'runs' AND name = 'b4run.{name}'")

    for hold in ("held-deploy", "held-rollback"):
        submit(server, hold, hold)
    until(lambda: reaches(server, marks, "held-deploy") and reaches(server, marks, "held-rollback"))
    database = RunsDatabase(None, server.data)
    idle = replicas_of(database, ["/added#workflow"])  # it takes nothing, so the old replica is first
    idle.announce()
    with Server(App(tmp_path, FILES | ADDED).build(), server.env) as new:
        added, stranded = submit_behind("held-deploy"), submit_behind("held-rollback")
        behind = submit(new, "held-deploy", "behind")
        new.kill()
        before = queued("run")
        (marks / "held-deploy").touch()
        until(lambda: queued("run") > before + 1)
        assert [server.http.get(each).json()["status"] for each in (added, behind)] == ["pending"] * 2
        assert "skipped its tick" not in server.log
        new.start()
        assert join(new, added)["output"] == {"after": "held-deploy"}
        assert join(new, behind)["status"] == "success"
    idle.leave()
    database.engine.dispose()
    (marks / "held-rollback").touch()
    assert "no route `/added#workflow`" in join(server, stranded)["error"]
