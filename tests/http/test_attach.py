"""Reattaching to a thread: the `state` event, the tail after it, and the limits."""

import asyncio
import json
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from langchain_core.messages import AIMessageChunk

from b4run.models.reply import Reply as Answer
from b4run.runs import Result, Run
from b4run.runs.digest import DIGEST_BYTES
from b4run.runs.run import BACKLOG_BYTES
from tests.support.apps import agent
from tests.support.model import Reply, calls, says
from tests.support.server import Events, answer, messages, read_events, refusal, until, user

ROUTE = "/desk#agent"
FILES = {
    "src/app/desk/index.py": agent('tools={"approve": ["refund"]}, retry={"base_delay_seconds": 0.01}'),
    "src/app/desk/subagents/clerk/index.py": agent('retry={"base_delay_seconds": 0.01}'),
    "src/app/desk/tools/refund.py": "def refund() -> str:\n    return 'refunded'\n",
    "src/app/desk/tools/hold.py": """
        import asyncio, os

        async def hold(path: str) -> str:
            open(path + ".held", "w").close()
            while not os.path.exists(path):
                await asyncio.sleep(0.01)
            return "released"
    """,
}


class Hold:
    """A tool call that lasts until the test releases it."""

    def __init__(self, path):
        self.call = "hold", {"path": str(path)}
        self.reached = path.with_suffix(".held").exists
        self.release = path.touch


@pytest.fixture
def hold(tmp_path, server):
    held = Hold(tmp_path / "go")
    yield held
    held.release()
    # A released run asks the model again, and would take the next test's reply.
    until(lambda: not server.http.post("/threads/search", json={"status": "busy"}).json())


@contextmanager
def attached(server, thread):
    with server.http.stream("GET", f"/threads/{thread}/runs/stream") as response:
        assert response.status_code == 200, response.read()
        yield read_events(response.iter_lines())


def first_event(server, thread):
    with attached(server, thread) as events:
        return next(events)


def texts(values):
    return [each["content"] for each in messages(values)]


def test_a_viewer_gets_the_anchor_the_turn_so_far_and_the_rest(server, model, thread, hold):
    model.plays(says("first answer"), Reply("let me look", calls=[hold.call]), says("the end"))
    server.wait(ROUTE, user("one"), thread)
    anchor = server.http.get(f"/threads/{thread}/state").json()["config"]["configurable"]["checkpoint_id"]
    server.begin(ROUTE, user("two"), thread)
    until(hold.reached)
    with attached(server, thread) as events:
        name, state = next(events)
        hold.release()
        rest = Events(events)
    assert (name, state["status"], state["live"], state["resume"]) == ("state", "busy", True, False)
    assert (state["anchor"], state["input"], state["interrupts"]) == (anchor, user("two"), [])
    assert texts(state["values"]) == ["one", "first answer"]
    turn = state["turn"]
    assert [each["type"] for each in turn] == ["chunk", "tool_call_args", "message_end", "usage", "tool_call"]
    assert (turn[0]["data"], json.loads(turn[1]["data"]["delta"])) == ("let me look", hold.call[1])
    assert (rest[0][0], rest.named("chunk"), answer(rest.output)) == (
        "tool_result",
        ["the", " end"],
        "the end",
    )


def test_joining_in_the_middle_of_a_text_misses_and_repeats_nothing(server, model, thread):
    text = " ".join(map(str, range(300)))
    model.plays(says(text, pause=0.003))
    server.begin(ROUTE, user(), thread, until_event="chunk")
    with ExitStack() as stack:
        for events in [stack.enter_context(attached(server, thread)) for _ in range(5)]:
            (_, state), rest = next(events), Events(events)
            so_far = "".join(each["data"] for each in state["turn"] or () if each["type"] == "chunk")
            assert (
                so_far + "".join(rest.named("chunk")) if state["live"] else answer(state["values"])
            ) == text


def test_a_parked_thread_shows_its_prompt_and_a_resumed_one_its_anchor(server, model, thread, hold):
    model.plays(calls("refund"), Reply(calls=[hold.call]))
    server.wait(ROUTE, user("pay"), thread)
    response = server.http.get(f"/threads/{thread}/runs/stream")
    (_, state), done = read_events(response.iter_lines())
    assert (state["status"], state["live"], done) == (
        "interrupted",
        False,
        ("done", {"output": None, "outcome": None}),
    )
    assert (state["interrupts"], state["values"]) == (server.pending(thread), server.state(thread))
    assert "\n\nretry: 2000\n\nevent: done" in response.text
    entry = {"interruptId": state["interrupts"][0]["interruptId"], "status": "resolved", "payload": "once"}
    with server.http.stream("POST", f"/threads/{thread}/resume", json={"route": ROUTE, "resume": [entry]}):
        until(hold.reached)
    _, resumed = first_event(server, thread)
    server.http.post(f"/threads/{thread}/cancel")
    assert (resumed["resume"], resumed["values"], resumed["interrupts"]) == (True, state["values"], [])
    assert resumed["turn"][0]["type"] == "tool_result"


def test_a_resumed_run_shows_the_result_that_came_before_the_prompt(server, model, thread, hold, tmp_path):
    model.plays(Reply(calls=[("hold", {"path": str(tmp_path)}), ("refund", {})]), Reply(calls=[hold.call]))
    server.wait(ROUTE, user("pay"), thread)
    entry = {"interruptId": server.pending(thread)[0]["interruptId"], "status": "resolved", "payload": "once"}
    with server.http.stream("POST", f"/threads/{thread}/resume", json={"route": ROUTE, "resume": [entry]}):
        until(hold.reached)
    _, resumed = first_event(server, thread)
    server.http.post(f"/threads/{thread}/cancel")
    assert texts(resumed["values"])[-1] == "released"


def test_threads_with_nothing_to_show(server):
    new = server.http.post("/threads", json={}).json()["thread_id"]
    assert refusal(server.http.get("/threads/nobody/runs/stream"))[0] == 404
    assert refusal(server.http.get(f"/threads/{new}/runs/stream")) == (409, "thread_route_unknown")


def test_the_seventeenth_viewer_waits_for_one_to_leave(server, model, thread, hold):
    model.plays(Reply(calls=[hold.call]))
    server.begin(ROUTE, user(), thread)
    with ExitStack() as stack:
        viewers = [stack.enter_context(attached(server, thread)) for _ in range(15)]
        with attached(server, thread), attached(server, thread) as refused:
            assert list(refused) == [("detached", {"reason": "capacity"})]
        until(lambda: first_event(server, thread)[0] == "state")
        server.http.post(f"/threads/{thread}/cancel")
        assert [Events(each).output for each in viewers] == [{"cancelled": True}] * 15


def test_a_retried_attempt_is_not_in_the_turn(server, model, thread, hold):
    task = "task", {"subagent": "clerk", "input": "file it"}
    lost = says("lost words", hang_up_after=2)
    model.plays(lost, Reply("kept", calls=[task]), lost, says("all filed"), Reply(calls=[hold.call]))
    with pytest.raises(httpx.ReadTimeout):  # nobody watches this run
        server.http.post(f"/threads/{thread}/runs/wait", json={"route": ROUTE, "input": user()}, timeout=0.2)
    until(hold.reached)
    _, state = first_event(server, thread)
    turn = Events((each["type"], each["data"]) for each in state["turn"])
    assert (state["anchor"], state["values"], turn.named("chunk")) == (None, {}, ["kept"])
    assert [each["data"] for each in turn.named("subagent.token")] == ["all filed"]


def in_a_run(check):
    async def main():
        return await check(Run("t", ROUTE, None))

    return asyncio.run(main())


def test_an_attempt_that_a_late_viewer_has_seen_is_not_retried():
    async def check(run):
        reply = Answer(run.emit)
        reply.add(AIMessageChunk("half"))
        run.join()
        return reply.withdraw()

    assert in_a_run(check) is False


def test_subagents_that_speak_at_once_are_joined_apart():
    async def check(run):
        for text in "abc":
            for call in "xy":
                run.emit("subagent.token", {"data": text + call, "messageId": "m", "call_id": call})
        return json.loads(run.join()[1])

    assert [each["data"]["data"] for each in in_a_run(check)] == ["axbxcx", "aybycy"]


def test_a_long_turn_is_dropped_whole_and_the_tail_goes_on(server, model, thread, hold):
    model.plays(Reply("x" * (DIGEST_BYTES + 1), calls=[hold.call]), says("end"))
    server.begin(ROUTE, user(), thread)
    with attached(server, thread) as events:
        _, state = next(events)
        hold.release()
        assert (state["turn"], state["turn_truncated"], Events(events).named("chunk")) == (
            None,
            True,
            ["end"],
        )


def test_a_viewer_that_reads_nothing_is_detached():
    async def check(run):
        viewer, _ = run.join()
        for _ in range(BACKLOG_BYTES // 2**20 + 2):
            run.emit("chunk", "x" * 2**20)
        run.finish(Result())
        return await viewer.take(None)

    assert in_a_run(check) == [("detached", b'{"reason":"overflow"}')]
