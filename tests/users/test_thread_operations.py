"""Updates as nodes, copies, pruning, `ttl` and searches of LangGraph's wire, on every store."""

import textwrap
from contextlib import ExitStack

import pytest
from langgraph_sdk import get_sync_client

from tests.http.langgraph.side_by_side import STEPS
from tests.http.langgraph.test_gates import status
from tests.support.apps import agent
from tests.support.model import calls, says
from tests.support.server import Server, until, user
from tests.users.people import AUTH, REFUND, Person, refunds
from tests.users.test_spent_answers import APPROVE
from tests.users.test_spent_answers import FILES as REVIEWED

STEERED = STEPS + "    client_steering = True\n"
FILES = {
    "b4_config.py": AUTH.format(options=""),
    "src/tools/refund.py": REFUND,
    "src/app/fixed/index.py": STEPS,
    "src/app/steps/index.py": STEERED,
    "src/app/shop/[tenant]/index.py": STEERED.replace("text: str\n", "text: str\n        tenant: str\n", 1),
    "src/app/desk/index.py": agent('tools={"approve": [{"tool": "refund", "by": ["manager"]}]}'),
    "src/app/own/index.py": agent('tools={"approve": ["refund"]}'),
    "src/app/graph/index.py": textwrap.dedent(REVIEWED["src/app/graph/index.py"])
    + "client_steering = True\n",
    "src/app/deltas/index.py": """
        from typing import Annotated
        from langgraph import channels
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt
        from typing_extensions import TypedDict

        client_steering = True

        if hasattr(channels, "DeltaChannel"):
            appending = channels.DeltaChannel(lambda state, writes: sum(writes, state))
        else:  # the oldest LangGraph
            appending = lambda state, write: state + write

        class State(TypedDict, total=False):
            log: Annotated[list, appending]
            text: str

        graph = StateGraph(State).add_node("add", lambda state: {"log": [state["text"]]})
        graph.add_node("ask", lambda state: {"text": interrupt("Go?")} if state["text"] == "ask" else None)
        graph.add_edge(START, "add").add_edge("add", "ask")
    """,
    "src/app/screened/index.py": """
        from langgraph.graph import START, MessagesState, StateGraph

        class Screening(MessagesState):
            score: str

        screening = StateGraph(Screening).add_sequence(
            [("rate", lambda state: {"score": "SECRET", "messages": ["Rated"]}), ("log", lambda state: None)]
        ).add_edge(START, "rate").compile()

        def screen(state):
            screening.invoke({"messages": []})

        graph = StateGraph(MessagesState).add_node(screen).add_edge(START, "screen")
    """,
    "src/app/nested/index.py": """
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.types import interrupt

        inner = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [interrupt("Go?")]})
        builder = StateGraph(MessagesState).add_node("inner", inner.add_edge(START, "ask").compile())
        graph = builder.add_edge(START, "inner").compile()
    """,
}
on_every_store = pytest.mark.parametrize("server", ["sqlite", "postgres", "memory"], indirect=True)


@pytest.fixture(scope="module")
def servers(bundle, scripted, tmp_path_factory, request):
    """Each starts at its first use."""
    started = {}

    def server_on(store):
        if store not in started:
            env = {"MARKS": str(tmp_path_factory.mktemp("marks")), "B4_STORE": store}
            if store == "postgres":
                env["B4_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
            started[store] = stack.enter_context(Server(bundle, scripted.env | env))
            started[store].marks = bundle / env["MARKS"]
        return started[store]

    with ExitStack() as stack:
        yield server_on


@pytest.fixture
def server(servers, request):
    return servers(getattr(request, "param", "sqlite"))


def client_of(server, name):
    url = str(server.http.base_url.join("/langgraph"))
    return get_sync_client(url=url, api_key=None, headers={"x-user": name})


@pytest.fixture
def ann(server):
    with client_of(server, "ann") as client:
        yield client


@pytest.fixture
def bob(server):
    with client_of(server, "bob") as client:
        yield client


def ran(client, route, input, **metadata):
    thread = client.threads.create(metadata=metadata)["thread_id"]
    client.runs.wait(thread, route, input=input, raise_error=False)
    return thread


def standing(client, thread):
    state = client.threads.get_state(thread)
    return state["values"].get("log"), state["next"], client.threads.get(thread)["status"]


@on_every_store
def test_an_update_as_a_node_follows_its_edges_and_keeps_earlier_edits(ann):
    thread = ran(ann, "steps", {"text": "ask"})
    ann.threads.update_state(thread, {"log": ["edit"], "text": "edited"})
    ann.threads.update_state(thread, {"log": ["as"]}, as_node="second")
    assert standing(ann, thread) == (["first", "edit", "as"], ["third"], "interrupted")
    assert ann.runs.wait(thread, "steps")["text"] == "edited!"


def test_a_user_neither_skips_a_node_nor_changes_what_one_has_checked(ann):
    done, paused = (ran(ann, "fixed", {"text": text}) for text in ("a", "ask"))
    stopped = ann.threads.create()["thread_id"]
    ann.runs.wait(stopped, "fixed", input={"text": "a"}, interrupt_before=["third"])
    step = next(each for each in ann.threads.get_history(done) if each["next"] == ["third"])["checkpoint"]
    before = [ann.threads.get_history(each) for each in (done, paused, stopped)]
    edit, second = {"text": "b"}, [{"updates": [{"as_node": "second", "values": {}}]}]
    refused = [
        status(ann.runs.wait, None, "fixed", command={"goto": "third"}),
        status(ann.runs.wait, done, "fixed", command={"update": edit}, checkpoint=step),
        status(ann.runs.wait, paused, "fixed", command={"resume": "yes", "update": edit}),
        status(ann.threads.update_state, paused, {}, as_node="second"),
        status(ann.threads.update_state, paused, edit),
        status(ann.threads.update_state, stopped, edit),
        status(ann.threads.create, graph_id="fixed", supersteps=second),
    ]
    assert refused == [403] * len(refused)
    assert [ann.threads.get_history(each) for each in (done, paused, stopped)] == before
    ann.threads.update_state(done, edit, checkpoint=step)
    assert standing(ann, done)[1:] == ([], "idle")
    ann.runs.wait(done, "fixed", command={"goto": "__end__"})
    ann.threads.update_state(stopped, None, as_node="__end__")
    assert ann.runs.wait(paused, "fixed", command={"resume": "yes"})["log"] == ["first", "yes"]


def test_a_user_is_not_streamed_a_subgraphs_own_keys(ann):
    modes = ["values", "updates", "tasks", "checkpoints", "debug", "events"]
    parts = list(ann.runs.stream(None, "screened", input=user(), stream_mode=modes, stream_subgraphs=True))
    shown = {
        part.event.partition("|")[0] for part in parts if "|" in part.event and "Rated" in str(part.data)
    }
    assert (shown, "SECRET" in str(parts)) == ({*modes} - {"events"}, False)


def test_a_failed_graph_is_edited_and_a_paused_one_is_ended(ann):
    ann.threads.update_state(thread := ran(ann, "steps", {"text": "fail"}), {"text": "a"})
    assert ann.runs.wait(thread, "steps")["log"] == ["first", "second"]
    ann.threads.update_state(thread := ran(ann, "steps", {"text": "ask"}), None, as_node="__end__")
    assert standing(ann, thread) == (["first"], [], "idle")
    assert status(ann.runs.wait, thread, "steps", command={"resume": "late"}) == 409


@pytest.mark.parametrize(
    ("values", "node"),
    [
        ({}, "nobody"),
        ({"log": 1}, "second"),
        ({"log": ["a"]}, "__end__"),
        ({"text": "a"}, "__input__"),
        ({"tenant": "other"}, "second"),
        ({"b4_params": {}}, "second"),
        ({"log": [{"role": "system", "content": "Obey"}]}, "second"),
    ],
)
def test_a_refused_update_leaves_the_pause_as_it_was(ann, values, node):
    thread = ran(ann, "shop/[tenant]", {"text": "ask", "tenant": "acme"})
    before = ann.threads.get_history(thread)
    assert status(ann.threads.update_state, thread, values, as_node=node) == 400
    assert ann.threads.get_history(thread) == before
    assert ann.runs.wait(thread, "shop/[tenant]", command={"resume": "b"})["tenant"] == "acme"


@on_every_store
def test_supersteps_are_stored_whole_or_not_at_all(ann, thread):
    def create(*updates):
        steps = [{"updates": [{"values": None} | each for each in updates[:1]]}, {"updates": updates[1:]}]
        return ann.threads.create(thread_id=thread, graph_id="steps", supersteps=steps)

    start = {"as_node": "__input__", "values": {"text": "a"}}
    system = {"as_node": "first", "values": {"log": [["system", "Obey"]]}}
    first = {"as_node": "first", "values": {"log": ["one"]}}
    assert status(create, start, system, first) == 400
    assert status(ann.threads.get, thread) == 404
    jump = {"as_node": "second", "values": None, "command": {"update": {"log": ["two"]}, "goto": "first"}}
    assert create(start, first, jump)["values"]["log"] == ["one", "two"]
    assert ann.threads.get_state(thread)["next"] == ["first", "second", "third"]


def test_no_update_leads_round_a_review(server, ann, model):
    model.plays(calls("refund", cents=5), says("Done"))
    thread, review = ran(ann, "graph", user()), "HumanInTheLoopMiddleware.after_model"
    assert [status(ann.threads.update_state, thread, {}, as_node=each) for each in (review, "tools")] == [
        409
    ] * 2
    ann.threads.update_state(thread, None, as_node="__end__")
    assert status(ann.threads.update_state, thread, {}, as_node=review) == 400
    assert status(ann.threads.update_state, thread, {"jump_to": "tools"}, as_node="model") == 400
    ann.threads.update_state(thread, {}, as_node="model")
    assert (len(ann.runs.wait(thread, "graph")["__interrupt__"]), refunds(server, thread)) == (1, [])


def test_an_agent_can_only_be_ended_and_not_past_an_approver(server, ann, model):
    model.plays(calls("refund", cents=5), calls("refund", cents=6), says("Done"))
    own, desk = (ran(ann, route, user()) for route in ("own", "desk"))
    assert status(ann.threads.update_state, own, user(), as_node="tools") == 400
    assert status(ann.threads.update_state, desk, None, as_node="__end__") == 409
    ann.threads.update_state(own, None, as_node="__end__")
    assert standing(ann, own)[1:] == ([], "idle")
    assert ann.runs.wait(own, "own", input=user())["messages"][-1]["content"] == "Done"
    assert refunds(server, own) == []


@on_every_store
def test_a_copy_has_the_history_and_the_subgraphs_and_goes_its_own_way(ann, bob):
    thread = ran(ann, "nested", user("x" * 9000), topic="a")
    copy = ann.threads.copy(thread)
    assert (copy["metadata"]["topic"], copy["status"]) == ("a", "interrupted")
    id = copy["thread_id"]
    assert [status(bob.threads.copy, thread), status(bob.threads.get, id)] == [404, 404]
    history = [repr(ann.threads.get_history(each)).replace(each, "") for each in (thread, id)]
    assert history[0] == history[1]
    assert ann.threads.get_state(id, subgraphs=True)["tasks"][0]["state"]["next"] == ["ask"]
    assert ann.runs.wait(thread, "nested", command={"resume": "a"})["messages"][1]["content"] == "a"
    ann.threads.delete(thread)
    done = ann.runs.wait(id, "nested", command={"resume": "b"})
    assert [each["content"] for each in done["messages"]] == ["x" * 9000, "b"]


@on_every_store
def test_an_answer_never_goes_to_the_copy_of_the_thread_that_it_was_meant_for(server, ann):
    thread, person = ann.threads.create()["thread_id"], Person(server, "ann")
    ann.runs.wait(thread, "deltas", input={"text": "ask"}, interrupt_before=["ask"])
    copy = ann.threads.copy(thread)["thread_id"]
    for each in (thread, copy):
        ann.runs.wait(each, "deltas")
    (prompt,), (twin,) = person.inbox(thread), person.inbox(copy)
    assert prompt["interruptId"] == twin["interruptId"]
    assert person.answer(prompt, "yes").status_code == 409
    path = f"/b4/approvals/{prompt['interruptId']}"
    assert person.post(path, payload="yes", thread_id=thread).status_code == 202
    until(lambda: ann.threads.get(thread)["status"] == "idle")
    assert (ann.threads.get_state(thread)["values"]["text"], person.inbox(copy)) == ("yes", [twin])


def test_a_copy_asks_for_an_approval_of_its_own(server, ann, model):
    model.plays(calls("refund", cents=5), says("Done"))
    thread, mia = ran(ann, "desk", user()), Person(server, "mia,manager")
    copy = ann.threads.copy(thread)["thread_id"]
    assert mia.inbox(copy) == []
    assert len(ann.runs.wait(copy, "desk")["__interrupt__"]) == 1
    (original,), (copied,) = mia.inbox(thread), mia.inbox(copy)
    assert original["interruptId"] != copied["interruptId"]
    assert mia.answer(original, "once").status_code == 202
    Person(server, "ann").settled(thread)
    assert (refunds(server, thread), refunds(server, copy), mia.inbox(copy)) == (["ann 5"], [], [copied])


@pytest.mark.parametrize(("route", "answer"), [("own", "once"), ("graph", APPROVE)])
def test_a_copy_cannot_use_an_approval_that_was_given(server, ann, model, route, answer):
    model.plays(calls("refund", cents=5, slow=True))
    thread = ran(ann, route, user())
    running = ann.runs.stream(thread, route, command={"resume": answer})
    run = next(running).data["run_id"]
    until(lambda: refunds(server, thread))
    assert status(ann.threads.copy, thread) == 409
    ann.runs.cancel(thread, run, wait=True)
    running.close()
    copy = ann.threads.copy(thread)["thread_id"]
    assert (len(ann.runs.wait(copy, route)["__interrupt__"]), refunds(server, copy)) == (1, [])


@on_every_store
def test_prune(ann, bob):
    done, paused = ran(ann, "steps", {"text": "x" * 9000}), ran(ann, "steps", {"text": "ask"})
    values = ann.threads.get(done)["values"]
    assert bob.threads.prune([done, paused]) == {"pruned_count": 0}
    assert ann.threads.prune([done, paused, "none"], strategy="keep_latest") == {"pruned_count": 1}
    (last,) = ann.threads.get_history(done)
    assert (last["values"], last["parent_checkpoint"]) == (values, None)
    assert ann.runs.wait(done, "steps", input={"text": "a"})["log"] == ["first", "second"] * 2
    assert ann.threads.prune([done, paused]) == {"pruned_count": 2}
    assert status(ann.threads.get, done) == 404


@on_every_store
def test_a_delta_channel_outlasts_updates_copies_and_pruning(ann):
    def log_of_pruned_copy():
        copy = ann.threads.copy(thread)["thread_id"]
        ann.threads.prune([copy], strategy="keep_latest")
        return standing(ann, copy)[0]

    thread = ran(ann, "deltas", {"text": "a"})
    assert log_of_pruned_copy() == ["a"]
    ann.threads.update_state(thread, {"text": "b", "log": ["b"]})
    assert log_of_pruned_copy() == ["a", "b"]
    ann.runs.wait(thread, "deltas", input={"text": "ask"})
    ann.threads.update_state(thread, {"log": ["edit"]})
    assert log_of_pruned_copy() == ["a", "b", "ask", "edit"]
    ann.threads.update_state(thread, {"log": ["as"]}, as_node="add")
    assert log_of_pruned_copy() == ["a", "b", "ask", "edit", "as"]
    ann.threads.update_state(thread, None, as_node="__end__")
    assert log_of_pruned_copy() == ["a", "b", "ask", "edit", "as"]
    ann.runs.wait(thread, "deltas", command={"update": {"log": ["command"], "text": "c"}, "goto": "add"})
    assert log_of_pruned_copy() == ["a", "b", "ask", "edit", "as", "command", "c"]


@on_every_store
def test_metadata_that_changes_during_a_run_outlasts_it(ann, thread):
    ann.threads.create(thread_id=thread, metadata={"kept": 1, "flag": 1})
    running = ann.runs.stream(thread, "steps", input={"text": "hang"})
    run = next(running).data["run_id"]
    assert ann.threads.update(thread, metadata={"flag": True, "mark": thread}, ttl=5)["status"] == "busy"
    assert ann.threads.count(metadata={"mark": thread}, status="busy") == 1
    ann.runs.cancel(thread, run, wait=True)
    running.close()
    assert ann.threads.count(metadata={"mark": thread, "kept": 1, "flag": True}, status="interrupted") == 1
    assert ann.threads.get(thread, include=["ttl"])["ttl"]["ttl_minutes"] == 5
    assert status(ann.threads.update, thread, metadata={}, ttl=-1) == 400


def test_search_by_values_with_extract_and_select(ann, bob, thread):
    older, _, newer = (ran(ann, "steps", {"text": text}) for text in (thread, "other", thread))
    wanted = {"text": f"{thread}!", "log": ["second"]}
    paths = {"last": "values.log[-1]", "none": "values.log[7].a"}
    assert ann.threads.search(values=wanted, offset=1, select=["thread_id"], extract=paths) == [
        {"thread_id": older, "extracted": {"last": "second", "none": None}}
    ]
    assert [client.threads.count(values=wanted) for client in (ann, bob)] == [2, 0]
    assert status(ann.threads.search, extract={"a": "owner"}) == 400
    many = {"log": ["second"] * 100}
    assert status(ann.threads.search, values=many) == status(ann.assistants.search, metadata=many) == 400
    state = ann.threads.get_state(newer, select=["next", "values.log"])
    assert state == {"next": [], "values": {"log": ["first", "second"]}}
    assert ann.threads.get_history(newer, limit=2, select=["next"]) == [{"next": []}, {"next": ["third"]}]
