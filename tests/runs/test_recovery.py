"""A thread never breaks: cancels, crashes, failures, shutdowns and a second process."""

import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.apps import agent
from tests.support.model import Reply, calls, fails, says
from tests.support.server import Events, Server, answer, messages, refusal, until, user

ROUTE = "/a#agent"
FILES = {
    "src/app/a/index.py": agent('retry={"max_attempts": 1}'),
    "src/app/a/state.py": """
        from pydantic import BaseModel

        class State(BaseModel):
            log: list[str] = []
            notes: list[str] = []
    """,
    "src/app/a/reducers/notes.py": """
        def notes(current: list[str], incoming: list[str]) -> list[str]:
            return current + incoming
    """,
    "src/app/echo/index.py": "def workflow(state: dict) -> dict:\n    return state\n",
    "src/tools/mark.py": """
        from b4run import ToolResult

        def mark(path: str) -> ToolResult:
            with open(path, "a") as file:
                file.write("x")
            return ToolResult("marked", state={"log": ["marked"]})
    """,
    "src/tools/pay.py": """
        import time
        from pathlib import Path
        from b4run import ToolContext

        def pay(path: str, gate: str, checks: bool, ctx: ToolContext) -> str:
            with open(path, "a") as file:
                file.write("x")
            while not Path(gate).exists():
                if checks and ctx.cancelled.is_set():
                    Path(gate + ".cancelled").touch()
                    return "stopped"
                time.sleep(0.01)
            return "paid"
    """,
    "src/tools/confirm.py": """
        from langgraph.types import interrupt

        def confirm() -> str:
            return interrupt("Sure?")
    """,
    "src/tools/hold.py": '''
        import time
        from pathlib import Path
        from b4run import ToolContext

        def hold(gate: str, ctx: ToolContext) -> str:
            """Returns once the gate file exists, whether or not the run is cancelled."""
            while not Path(gate).exists():
                if ctx.cancelled.is_set():
                    Path(gate + ".cancelled").touch()
                time.sleep(0.01)
            return "released"
    ''',
}


@pytest.fixture
def gate(tmp_path):
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


@pytest.fixture
def marks(tmp_path):
    return tmp_path / "marks"


@pytest.fixture
def half_done(model, gate, marks, thread):
    """Starts a run in which one call has finished and another waits at the gate."""

    def on(server):
        model.plays(Reply(calls=[("mark", {"path": str(marks)}), ("hold", {"gate": str(gate)})]))
        server.begin(ROUTE, user(), thread, until_event="tool_result")

    return on


def outcomes(output):
    return [(each["name"], each["status"]) for each in messages(output, "ToolMessage")]


@pytest.mark.parametrize("detour", [False, True])
def test_a_new_message_after_a_cancel_keeps_finished_results(server, half_done, thread, gate, marks, detour):
    half_done(server)
    assert server.status(thread) == "busy"
    assert refusal(server.post_run(ROUTE, user(), thread)) == (409, "run_in_flight")
    assert server.http.post(f"/threads/{thread}/cancel").json() == {
        "thread_id": thread,
        "status": "interrupted",
    }
    assert (server.status(thread), server.pending(thread)) == ("interrupted", [])
    until(gate.with_suffix(".cancelled").exists)
    if detour:
        server.wait("/echo#workflow", {}, thread)
    output = server.wait(ROUTE, user(), thread)
    assert outcomes(output) == [("mark", "success"), ("hold", "error")]
    assert (output["log"], answer(output), marks.read_text()) == (["marked"], "ok", "x")


@pytest.mark.parametrize(("checks", "runs"), [(False, "x"), (True, "xx")])
def test_a_continue_repeats_a_sync_call_only_if_it_saw_the_cancel(
    server, model, thread, gate, marks, checks, runs
):
    model.plays(calls("pay", path=str(marks), gate=str(gate), checks=checks))
    server.begin(ROUTE, user(), thread)
    until(marks.exists)
    server.http.post(f"/threads/{thread}/cancel")
    if checks:
        until(gate.with_suffix(".cancelled").exists)
    else:  # a run that waits for the earlier call is cancelled too
        with server.streaming(ROUTE, None, thread):
            assert server.http.post(f"/threads/{thread}/cancel").json()["status"] == "interrupted"
    with server.streaming(ROUTE, None, thread) as events:
        gate.touch()
        output = Events(events).output
    assert (messages(output, "ToolMessage")[0]["content"], marks.read_text()) == ("paid", runs)


@pytest.mark.parametrize("resumed", [True, False])
def test_a_tools_interrupt_does_not_repeat_its_siblings(server, model, marks, thread, resumed):
    model.plays(Reply(calls=[("mark", {"path": str(marks)}), ("confirm", {})]))
    (asked,) = server.wait(ROUTE, user(), thread)["__interrupt__"]
    assert server.stream(ROUTE, None, thread).named("interrupt") == [asked]
    entry = {"interruptId": asked["interruptId"], "status": "resolved", "payload": "yes"}
    events = server.resume(ROUTE, thread, [entry]) if resumed else server.stream(ROUTE, user(), thread)
    assert outcomes(events.output) == [("mark", "success"), ("confirm", "success" if resumed else "error")]
    assert (events.output["log"], marks.read_text(), server.pending(thread)) == (["marked"], "x", [])


def test_a_cancel_is_reported_to_the_client(server, model, gate, thread):
    model.plays(*[calls("hold", gate=str(gate))] * 2)
    with server.streaming(ROUTE, user(), thread) as events:
        next(events)
        server.http.post(f"/threads/{thread}/cancel")
        assert Events(events).output == {"cancelled": True}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.post_run, ROUTE, user(), thread)
        until(lambda: len(model.requests) == 2)
        server.http.post(f"/threads/{thread}/cancel")
        assert refusal(waiting.result()) == (409, "run_cancelled")


def test_a_run_outlives_its_client(server, half_done, gate, thread):
    half_done(server)
    gate.touch()
    until(lambda: server.status(thread) == "idle")
    assert answer(server.state(thread)) == "ok"


def test_no_input_continues_after_a_failure(server, model, marks, thread):
    model.plays(calls("mark", path=str(marks)), fails(500))
    assert server.post_run(ROUTE, user(), thread).status_code == 500
    assert server.status(thread) == "idle"
    assert (answer(server.wait(ROUTE, None, thread)), marks.read_text()) == ("ok", "x")


def test_no_input_continues_after_a_crash(bundle, model, half_done, gate, marks, thread):
    with Server(bundle, model.env) as server:
        half_done(server)
        server.kill()
        server.start()
        assert server.status(thread) == "interrupted"
        gate.touch()
        events = server.stream(ROUTE, None, thread)
        assert [each["name"] for each in events.results] == ["hold"]
        assert outcomes(events.output) == [("mark", "success"), ("hold", "success")]
        assert (events.output["log"], marks.read_text()) == (["marked"], "x")


def test_a_second_process_respects_the_first(server, bundle, model, half_done, thread):
    half_done(server)
    with Server(bundle, server.env) as second:
        assert second.status(thread) == "busy"
        assert refusal(second.post_run(ROUTE, user(), thread)) == (409, "run_in_flight")
        assert second.http.post(f"/threads/{thread}/cancel").status_code == 200
        assert server.status(thread) == "interrupted"
        with ThreadPoolExecutor(6) as pool:
            racing = pool.map(lambda each: each.post_run(ROUTE, user(), "raced"), [server, second] * 15)
            statuses = [response.status_code for response in racing]
        assert set(statuses) <= {200, 409}
        assert len(second.state("raced")["messages"]) == 2 * statuses.count(200)
        half_done(second)
    assert server.status(thread) == "interrupted"
    assert answer(server.wait(ROUTE, user(), thread)) == "ok"


def test_deleting_a_busy_thread_stops_it_and_leaves_nothing(bundle, model, half_done, thread):
    # In a new file: among other threads' rows, SQLite can leave a stray copy as it rearranges pages.
    with Server(bundle, model.env) as server:
        half_done(server)
        assert server.http.delete(f"/threads/{thread}").status_code == 204
        assert refusal(server.http.get(f"/threads/{thread}")) == (404, "thread_not_found")
        assert not [path for path in server.data.glob("b4.sqlite*") if thread.encode() in path.read_bytes()]


def test_sigterm_lets_a_run_finish(bundle, model, gate, thread):
    model.plays(calls("hold", gate=str(gate)), says("finished"))
    with Server(bundle, model.env) as server, server.streaming(ROUTE, user(), thread) as events:
        next(events)
        server.process.send_signal(signal.SIGTERM)
        gate.touch()
        assert answer(Events(events).output) == "finished"
        assert server.process.wait() == 0
        assert [path.name for path in server.data.rglob("*") if path.is_file()] == ["b4.sqlite"]


def test_sigterm_does_not_wait_for_ever(bundle, model, gate, thread):
    model.plays(calls("hold", gate=str(gate)))
    with Server(bundle, {**model.env, "B4_DRAIN_SECONDS": "0.2"}) as server:
        with server.streaming(ROUTE, user(), thread) as events:
            assert "tool_call" in (name for name, _ in events)
            server.process.send_signal(signal.SIGTERM)
            assert Events(events).output == {"cancelled": True}
        assert (server.process.wait(), "Traceback" in server.log) == (0, False)


def test_storage_grows_linearly(server, model, thread):
    def size_after(turns):
        for _ in range(turns):
            server.wait(ROUTE, user("m" * 500, log=["l" * 500], notes=["n" * 500]), thread)
        sizes = {"items": "data", "writes": "value", "checkpoints": "data || channels"}
        with closing(sqlite3.connect(server.data / "b4.sqlite")) as db:
            query = "SELECT sum(length(CAST({1} AS BLOB))) FROM {0} WHERE thread_id = ?"
            return sum(db.execute(query.format(*each), (thread,)).fetchone()[0] for each in sizes.items())

    assert size_after(10) * 4.2 > size_after(30)
