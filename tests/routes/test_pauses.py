"""Prompts and subagents on b4c's own wire, across restarts, and at a terminal."""

import json

import pytest

from tests.support import family
from tests.support.apps import App, agent
from tests.support.family import ROUTE, task
from tests.support.model import Reply, calls, says
from tests.support.server import answer, messages, refusal, user
from tests.support.terminal import in_terminal

FILES = {
    **family.FILES,
    "src/app/a/index.py": agent('tools={"approve": ["audit"]}'),
    "src/tools/nap.py": "import asyncio\n\nasync def nap() -> None:\n    await asyncio.sleep(600)\n",
}
A, HELLO = "/a#agent", user(tenant="acme")


def entry(prompt, payload):
    return {"interruptId": prompt["interruptId"], "status": "resolved", "payload": payload}


def test_the_events_of_nested_subagents(server, model):
    todos = [{"content": "File", "status": "pending"}]
    model.plays(
        Reply(calls=[(*task("clerk", "x"), "outer")]),
        Reply(calls=[("writeTodos", {"todos": todos}, "plan"), (*task("b", "y"), "inner")]),
        says("deep answer"),
        says("Filed"),
    )
    events = server.stream(ROUTE, HELLO)
    clerk = {
        "call_id": "outer",
        "subagent": "clerk",
        "route_id": "/lead/[tenant]/subagents/clerk",
        "depth": 1,
    }
    b = {"call_id": "inner", "subagent": "b", "route_id": f"{clerk['route_id']}/subagents/b", "depth": 2}
    assert events.named("subagent.start") == [
        clerk | {"description": "Files things."},
        b | {"description": None, "parent_call_id": "outer"},
    ]
    assert events.named("subagent.end") == [
        b | {"final_message": "deep answer"},
        clerk | {"final_message": "Filed"},
    ]
    assert events.named("subagent.plan_update") == [clerk | {"todos": todos, "tool_call_id": "plan"}]
    ended = events.named("subagent.message_end")[0]["messageId"]
    assert events.named("subagent.token")[:2] == [
        b | {"data": text, "messageId": ended} for text in ("deep", " answer")
    ]
    assert {each["id"] for each in events.named("subagent.tool_result")} == {"plan", "inner"}
    assert ([each["id"] for each in events.named("tool_result")], events.named("chunk")) == (
        ["outer"],
        ["ok"],
    )


def test_a_childs_prompt_survives_a_restart(server, model, thread):
    model.plays(Reply(calls=[(*task("clerk", "x"), "outer")]), calls("refund"), says("Refunded"))
    (prompt,) = server.stream(ROUTE, HELLO, thread).named("interrupt")
    assert prompt.pop("callId") == "outer"
    server.kill()
    server.start()
    assert (server.status(thread), [each["value"] for each in server.pending(thread)]) == (
        "interrupted",
        [prompt],
    )
    assert server.resume(ROUTE, thread, [entry(prompt, "once")]).results[0]["content"] == "Refunded"


def test_an_answer_fits_only_the_prompt_that_was_shown(server, model, thread):
    def post(*entries):
        return server.http.post(f"/threads/{thread}/resume", json={"route": ROUTE, "resume": entries})

    model.plays(Reply(calls=[task("checked", "x")]), calls("audit"))
    (first,) = server.wait(ROUTE, HELLO, thread)["__interrupt__"]
    for payload in ("yes", None, ["once"]):
        assert refusal(post(entry(first, payload))) == (400, "invalid_request")
    (second,) = server.resume(ROUTE, thread, [entry(first, "once")]).named("interrupt")
    assert refusal(post(entry(first, "once"))) == (409, "interrupt_set_mismatch")
    events = server.resume(ROUTE, thread, [{"interruptId": second["interruptId"], "status": "cancelled"}])
    assert "B4_E3001" in events.named("subagent.tool_result")[0]["output"]["kwargs"]["content"]


def test_a_run_with_no_input_asks_the_same_again(server, model, thread):
    model.plays(calls("audit"))
    assert server.wait(A, user(), thread)["__interrupt__"] == server.wait(A, None, thread)["__interrupt__"]


def test_a_cancel_stops_a_child_and_the_thread_goes_on(server, model, thread):
    model.plays(Reply(calls=[task("clerk", "x")]), calls("nap"), says("Still here"))
    server.begin(ROUTE, HELLO, thread, until_event="subagent.tool_call")
    assert server.http.post(f"/threads/{thread}/cancel").status_code == 200
    output = server.wait(ROUTE, user(), thread)
    assert (messages(output, "ToolMessage")[0]["status"], answer(output)) == ("error", "Still here")


@pytest.mark.parametrize("remote", [False, True])
def test_run_asks_at_a_terminal(bundle, server, model, remote):
    app = App(bundle.parents[2])
    arguments = ["run", "/a", *(["--url", str(server.http.base_url)] if remote else [])]
    model.plays(calls("audit"), calls("audit"))
    shown = in_terminal(app, *arguments, env=model.env, input=json.dumps(user()), keys="what\no\n\n")
    assert shown.count("Allow it?") == 3 and '"audit 1"' in shown and "B4_E3001" in shown

    model.plays(calls("audit"))
    done = app.b4c(*arguments, env=model.env, input=json.dumps(user()))
    assert json.loads(done.stdout)["__interrupt__"] and "has paused" in done.stderr
