"""Nothing is reachable on this wire that the main one refuses."""

import httpx
import pytest
from langgraph_sdk import get_sync_client
from starlette.requests import Request

from b4run.errors import RequestError
from b4run.http.access.threads import Access
from b4run.http.langgraph.router import router
from b4run.http.settings import ServerSettings
from b4run.runs import Runner
from b4run.spec import NO_GATE, AppSpec
from tests.support.hosts import results
from tests.support.model import Reply, calls, says
from tests.support.server import user


def status(call, *arguments, **options):
    with pytest.raises(httpx.HTTPStatusError) as refused:
        list(call(*arguments, **options) or ())
    return refused.value.response.status_code


def test_the_key_header_holds_here_alone(server):
    def get(path, key):
        return server.http.get(path, headers={"x-api-key": key}).status_code

    assert [get("/langgraph/info", "key"), get("/langgraph/info", "no"), get("/threads/t", "key")] == [
        200,
        401,
        401,
    ]


@pytest.mark.parametrize(
    ("gate", "key", "is_open"), [(NO_GATE, False, True), (id, True, True), (id, False, False)]
)
def test_shared_data_needs_the_key_once_an_app_has_gates(gate, key, is_open):
    access = Access(Runner(AppSpec(name="app", routes=[], middleware=gate)), key)
    request = Request({"type": "http"})
    if is_open:
        assert access.require_shared_data(request, "the store") is None
    else:
        with pytest.raises(RequestError, match="B4_API_KEY"):
            access.require_shared_data(request, "the store")


def test_a_thread_is_its_owners_alone(client, url, thread, request):
    client.runs.wait(thread, "talk", input=user("ask"))
    run, point = client.runs.list(thread)[0]["run_id"], client.threads.get_state(thread)["checkpoint"]
    bob = get_sync_client(url=url, api_key="key", headers={"x-user": "bob"})
    request.addfinalizer(bob.close)
    for read in (bob.threads.get, bob.threads.get_state, bob.threads.get_history, bob.runs.list):
        assert status(read, thread) == 404
    assert {status(read, thread, run) for read in (bob.runs.get, bob.runs.join, bob.runs.join_stream)} == {
        404
    }
    assert status(bob.threads.create, thread_id=thread, if_exists="do_nothing") == 404
    assert status(bob.threads.update_state, thread, user()) == 404
    assert status(bob.threads.update, thread, metadata={"a": 1}) == status(bob.threads.delete, thread) == 403
    assert status(bob.runs.cancel, thread, run) == 403
    assert status(bob.runs.wait, thread, "talk", command={"resume": "x"}) == 403
    assert bob.threads.search() == []
    his = bob.threads.create()["thread_id"]
    assert status(bob.runs.wait, his, "talk", input=user(), checkpoint=point) == 404
    bob.runs.wait(his, "talk", input=user())
    assert status(bob.threads.get_state, his, point) == status(bob.runs.join, his, run) == 404
    changed = client.threads.update(thread, metadata={"b4:access": {"by": "bob"}})
    assert changed["metadata"]["b4:access"] == {"by": "ann"}


def test_every_path_of_a_thread_is_gated_and_hides_whether_it_exists(server, client, thread):
    client.runs.wait(thread, "talk", input=user())
    ids = {"run": client.runs.list(thread)[0]["run_id"], "checkpoint": "c"}
    runner = Runner(AppSpec(name="app", routes=[]))
    routes = [
        each
        for each in router(Access(runner, False), runner, ServerSettings()).routes
        # The protocol's two paths, which may come before their thread, have tests of their own.
        if each.path.startswith("/threads/{id}")
        and not each.path.endswith(("/commands", "/events", "/crons"))
    ]
    assert len(routes) >= 15
    for route in routes:
        (method,) = route.methods - {"HEAD"}
        body = {"assistant_id": "talk"} if "/runs" in route.path else {}
        if (method, route.path) == ("POST", "/threads/{id}/state"):
            body = {"values": {}}
        taken, free = (
            server.http.request(
                method,
                "/langgraph" + route.path.format(id=id, **ids),
                json=body,
                headers={"x-api-key": "key", "x-user": "bob"},
            )
            for id in (thread, "unused")
        )
        assert taken.status_code in (403, 404) and taken.text == free.text, route


def test_middleware_guards_a_route_and_what_it_made(client, thread):
    assert status(client.runs.wait, thread, "staff") == status(client.runs.wait, None, "staff") == 403
    assert client.runs.wait(thread, "staff", headers={"x-staff": "1"}) == {"secret": 1}
    assert status(client.threads.get_history, thread) == status(client.threads.get_state, thread) == 403
    assert status(client.threads.get, thread) == status(client.threads.delete, thread) == 403
    assert "/staff#workflow" not in [each["graph_id"] for each in client.assistants.search()]
    assert client.assistants.get("/a#agent")["graph_id"] == "/a#agent"


def test_configurable_is_context(client, thread):
    for given in ({"name": "bob"}, {"thread_id": "other"}, {"checkpoint_ns": "x"}):
        assert status(client.runs.wait, thread, "made", config={"configurable": given}) == 400
    client.runs.wait(thread, "made", input=user(), config={"configurable": {"tone": "warm"}})
    assert [each["value"] for each in client.threads.get_state(thread)["interrupts"]] == ["Go?"]
    assert client.threads.get_history(thread)[0]["tasks"][0]["interrupts"]
    done = client.runs.wait(thread, "made", command={"resume": "yes"}, context={"tone": "dry"})
    assert done["messages"][-1]["content"] == "ann dry yes"


def test_nothing_gets_round_an_approval(client, model, thread):
    model.plays(calls("refund"), says("Done"))
    client.runs.wait(thread, "a", input=user())
    paused = client.threads.get_state(thread)["checkpoint"]
    assert status(client.runs.wait, thread, "a", command={"goto": "tools"}) == 501
    assert status(client.runs.wait, thread, "a", command={"resume": "once", "update": {"a": 1}}) == 501
    assert status(client.runs.wait, thread, "a", command={"resume": {"decision": "approve"}}) == 400
    assert status(client.threads.update_state, thread, user(), as_node="tools") == 400
    assert status(client.threads.update_state, thread, user()) == 409
    assert results(client.runs.wait(thread, "a", command={"resume": "once"}, checkpoint=paused)) == [
        "refund 1"
    ]
    again = client.runs.wait(thread, "a", checkpoint=paused)
    assert (len(again["__interrupt__"]), results(again)) == (1, [])
    assert status(client.runs.wait, thread, "a", command={"resume": "once"}, checkpoint=paused) == 409


def test_a_replay_asks_again_for_a_subagents_call(client, model, thread):
    model.plays(calls("task", subagent="clerk", input="x"), calls("pay"), says("a"), says("b"), calls("pay"))
    client.runs.wait(thread, "a", input=user())
    paused = client.threads.get_state(thread)["checkpoint"]
    assert results(client.runs.wait(thread, "a", command={"resume": "once"})) == ["a"]
    (prompt,) = client.runs.wait(thread, "a", checkpoint=paused)["__interrupt__"]
    assert prompt["value"]["action_requests"][0]["name"] == "pay"


def test_an_answer_to_another_interrupt_is_not_taken_for_a_value(client, thread):
    client.runs.wait(thread, "talk", input=user("ask"))
    assert status(client.runs.wait, thread, "talk", command={"resume": {"0" * 32: "x"}}) == 409


def test_decisions_go_to_the_calls_in_the_order_shown(client, model, thread):
    model.plays(Reply(calls=[("refund", {"order": name}) for name in "AB"]), says("Done"))
    waiting = client.runs.wait(thread, "a", input=user())["__interrupt__"]
    assert waiting == [
        each | {"response_schema": None} for each in client.threads.get_state(thread)["interrupts"]
    ]
    assert [each["value"]["action_requests"][0]["args"]["order"] for each in waiting] == ["A", "B"]
    assert status(client.runs.wait, thread, "a", command={"resume": "once"}) == 400
    decisions = [{"type": "reject"}, {"type": "approve"}]
    denied, done = results(client.runs.wait(thread, "a", command={"resume": {"decisions": decisions}}))
    assert "B4_E3001" in denied and done == "refund 1"


def test_a_replay_keeps_to_the_parameters_that_were_judged(client, thread):
    client.runs.wait(thread, "t/[tenant]", input={"tenant": "x"})
    before = client.threads.get_state(thread)["parent_checkpoint"]
    assert client.runs.wait(thread, "t/[tenant]", checkpoint=before) == {"for": "x"}
    client.runs.wait(thread, "t/[tenant]", input={"tenant": "y"})
    assert status(client.runs.wait, thread, "t/[tenant]", checkpoint=before) == 409


def test_bad_and_unserved_requests(client, model, thread):
    client.runs.wait(thread, "a", input=user())
    assert status(client.threads.update_state, thread, {"messages": [{"role": "king"}]}) == 400
    client.threads.update_state(thread, user("Noted"))
    state = client.threads.get_state(thread)
    assert (state["values"]["messages"][-1]["content"], state["next"]) == ("Noted", [])
    assert status(client.store.put_item, [""], "k", {}) == status(client.threads.search, limit=-1) == 400
    assert status(client.runs.wait, thread, "nobody") == 404
    assert status(client.runs.create, thread, "a") == 409  # background runs are off
    assert status(client.runs.wait, thread, "a", webhook="/done") == 501
    assert status(client.runs.wait, thread, "a", interrupt_before=["tools"]) == 501
    assert status(client.runs.stream, thread, "a", stream_mode="events") == 501


def test_the_steps_of_other_kinds_of_route_show_no_context(client, model):
    model.plays(says("Hi"))
    for route, input in [("a", user()), ("/t/[tenant]", {"tenant": "x"})]:
        *_, last = parts = [*client.runs.stream(None, route, input=input, stream_mode=["values", "debug"])]
        assert last.data["payload"]["values"] == [each for each in parts if each.event == "values"][-1].data
        assert "'ann'" not in str(parts)
