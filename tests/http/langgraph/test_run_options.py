"""Rollback, commands, breakpoints, delays, the step modes and live joins, with the official SDK."""

import json
from contextlib import closing
from itertools import islice

import pytest
from langgraph_sdk import get_sync_client

from tests.http.langgraph.conftest import FILES as SHARED
from tests.http.langgraph.test_gates import status
from tests.support.apps import App
from tests.support.postgres import Postgres
from tests.support.server import Server, until

FILES = {
    "b4_config.py": "from b4run import Config\n\nconfig = Config(background={})\n",
    "src/thread_access.py": SHARED["src/thread_access.py"].replace(
        "permit() if req.thread", 'permit() if req.operation != req.headers.get("x-denied") and req.thread'
    ),
    "src/middleware.py": """
        from b4run import allow, reject

        def middleware(req):
            is_barred = req.params.get("org") == req.headers.get("x-barred", "barred")
            return reject(403) if is_barred else allow({"token": "hush-token"})
    """,
    "src/app/log/[org]/index.py": """
        import asyncio
        import operator
        from pathlib import Path
        from typing import Annotated, TypedDict

        from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        client_steering = True

        class Shown(TypedDict):
            said: Annotated[list[str], operator.add]

        class State(Shown):
            org: str
            private: str

        async def first(state):
            await GenericFakeChatModel(messages=iter(["Hello"])).ainvoke("hush-prompt")
            asks = state["said"][-1] == "ask" or state["said"][-2:] == ["ask", "d"]
            return {"private": "hush-state", "said": [interrupt("Which?")] if asks else []}

        async def second(state):
            while state["said"][-1].startswith("/") and not Path(state["said"][-1]).exists():
                await asyncio.sleep(0.02)
            return {"said": ["done"]}

        builder = StateGraph(State, output_schema=Shown).add_sequence([first, second])
        graph = builder.add_edge(START, "first").compile()
    """,
    "src/app/held/index.py": SHARED["src/app/draft/index.py"],
    "src/app/reviewed/index.py": """
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage

        class Model(GenericFakeChatModel):
            disable_streaming: bool = True

            def bind_tools(self, tools, **options):
                return self

        def pay() -> str:
            "Pays."
            return "paid"

        call = lambda: AIMessage("", tool_calls=[{"id": "1", "name": "pay", "args": {}}])
        review = HumanInTheLoopMiddleware({"pay": True})
        graph = create_agent(Model(messages=iter(call, None)), [pay], middleware=[review])
    """,
}
LOG, NEVER = "/log/[org]", "/no/such/file"


def said(word):
    return {"said": [str(word)], "org": "a"}


def connect(server, user="ann", **headers):
    url = str(server.http.base_url.join("/langgraph"))
    return get_sync_client(url=url, api_key=None, headers={"x-user": user, **headers})


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return App(tmp_path_factory.mktemp("runs") / "root", FILES).build()


@pytest.fixture(scope="module")
def server(bundle):
    with Server(bundle) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with connect(server) as client:
        yield client


def stall(client, thread, how="create", **options):
    """Gives the id of a run that has stored its first step, and stays in its second."""
    options = options or {"input": said(NEVER)}
    if how == "create":
        id = client.runs.create(thread, LOG, **options)["run_id"]
    else:
        parts = client.runs.stream(thread, LOG, **options)
        id = next(parts).data["run_id"]
        parts.close()
    until(lambda: client.threads.get_state(thread)["next"] == ["second"])
    return id


@pytest.mark.parametrize("new", ["create", "wait"])
@pytest.mark.parametrize("old", ["create", "stream"])
def test_rollback_replaces_only_the_run_in_flight(client, thread, old, new):
    client.runs.wait(thread, LOG, input=said("kept"))
    gone = stall(client, thread, old)
    run = getattr(client.runs, new)(thread, LOG, input=said("new"), multitask_strategy="rollback")
    output = client.runs.join(thread, run["run_id"]) if new == "create" else run
    assert output == {"said": ["kept", "done", "new", "done"]}
    assert NEVER not in json.dumps(client.threads.get_history(thread, limit=100))
    assert status(client.runs.get, thread, gone) == 404


@pytest.mark.parametrize("how", ["create", "stream"])
def test_rollback_brings_back_the_pause_that_the_run_replaced(client, thread, how):
    client.runs.wait(thread, LOG, input=said("ask"))
    before = client.threads.get_state(thread)
    client.runs.cancel(thread, stall(client, thread, how), action="rollback")
    assert client.threads.get_state(thread) == before
    assert client.runs.wait(thread, LOG, command={"resume": "this"}) == {"said": ["ask", "this", "done"]}


def test_another_replica_rolls_back_and_joins(bundle, tmp_path):
    with (
        Postgres() as postgres,
        Server(bundle, env := {"B4_DATABASE_URL": postgres.url}) as a,
        Server(bundle, env) as b,
        connect(a) as one,
        connect(b) as other,
    ):
        thread = one.threads.create()["thread_id"]
        one.runs.wait(thread, LOG, input=said("kept"))
        other.runs.cancel(thread, stall(one, thread, "stream"), action="rollback")
        run = stall(one, thread)
        behind = one.runs.create(thread, LOG, input=said(tmp_path / "gate"))["run_id"]
        other.runs.cancel(thread, run, action="rollback")
        streams = [each.runs.join_stream(thread, behind) for each in (one, other)]
        assert [next(each).event for each in streams] == ["metadata"] * 2
        (tmp_path / "gate").touch()
        for parts in streams:
            assert [*parts][-1].data == {"said": ["kept", "done", str(tmp_path / "gate"), "done"]}


def test_rollback_in_memory_and_with_background_runs_off(make_app):
    bundle = make_app({name: each for name, each in FILES.items() if name != "b4_config.py"}).build()
    with Server(bundle, {"B4_STORE": "memory"}) as server, connect(server) as client:
        thread = client.threads.create()["thread_id"]
        client.runs.wait(thread, LOG, input=said("kept"))
        stall(client, thread, "stream", input=said(NEVER), stream_mode="events")
        output = client.runs.wait(thread, LOG, input=said("new"), multitask_strategy="rollback")
        assert output == {"said": ["kept", "done", "new", "done"]}


def test_rollback_does_not_give_an_answer_back(client, thread):
    client.runs.wait(thread, LOG, input=said("ask"))
    run = stall(client, thread, command={"resume": NEVER})
    client.runs.cancel(thread, run, action="rollback")
    assert client.runs.get(thread, run)["status"] == "interrupted"
    assert client.threads.get_state(thread)["values"]["said"] == ["ask", NEVER]
    assert status(client.runs.wait, thread, LOG, command={"resume": "again"}) == 409


def test_runs_are_stopped_and_deleted_only_past_the_gates(server, client, thread):
    run = stall(client, thread)
    with connect(server, "bob") as bob, connect(server, **{"x-denied": "thread.cancel"}) as limited:
        assert status(bob.runs.cancel_many, status="all") == status(bob.runs.delete, thread, run) == 404
        for each in (bob, limited):
            assert status(each.runs.cancel_many, thread_id=thread, run_ids=[run]) == 403
            assert status(each.runs.cancel, thread, run, action="rollback") == 403
            assert status(each.runs.create, thread, LOG, input=said(1), multitask_strategy="rollback") == 403
        assert status(limited.runs.delete, thread, run) == 403
        assert status(bob.threads.join_stream, thread) == 404
    once = {"input": said("later"), "headers": {"idempotency-key": "k"}}
    later = client.runs.create(thread, LOG, **once)["run_id"]
    client.runs.cancel_many(status="pending")
    assert [each["status"] for each in client.runs.list(thread)] == ["interrupted", "running"]
    client.runs.delete(thread, later)
    assert status(client.runs.create, thread, LOG, **once) == 422
    client.runs.delete(thread, run)
    assert (client.runs.list(thread), client.threads.get(thread)["status"]) == ([], "interrupted")


@pytest.mark.parametrize("how", ["create", "wait"])
def test_breakpoints_and_commands(client, thread, how):
    def run(**options):
        made = getattr(client.runs, how)(thread, LOG, **options)
        return (client.runs.join(thread, made["run_id"]) if how == "create" else made)["said"]

    assert run(input=said("a"), interrupt_before=["second"]) == ["a"]
    assert run(command={"update": {"said": ["b"]}}) == ["a", "b", "done"]
    assert run(command={"goto": "second"}) == ["a", "b", "done", "done"]
    assert run(input=said("ask"), interrupt_after="*")[-1] == "ask"
    assert run(command={"resume": "c", "update": {"said": ["d"]}})[-4:] == ["ask", "d", "c", "done"]


def test_a_restart_does_not_repeat_a_command(bundle, tmp_path):
    env, gate = {"B4_DATA_DIR": str(tmp_path / "data")}, tmp_path / "gate"
    with Server(bundle, env) as server, connect(server) as client:
        thread = client.threads.create()["thread_id"]
        client.runs.wait(thread, LOG, input=said("a"), interrupt_before=["second"])
        run = client.runs.create(thread, LOG, command={"update": said(gate)})["run_id"]
        until(lambda: len(client.threads.get_state(thread)["values"]["said"]) == 2)
    gate.touch()
    with Server(bundle, env) as server, connect(server) as client:
        assert client.runs.join(thread, run) == {"said": ["a", str(gate), "done"]}


def test_a_command_can_begin_a_thread(client):
    command = {"update": said("a"), "goto": "second"}
    config = {"configurable": {"__event_streaming_v2": True}}
    assert client.runs.wait(None, LOG, command=command, config=config) == {"said": ["a", "done"]}


def test_a_command_forges_nothing_and_passes_no_question(client, thread):
    client.runs.wait(thread, LOG, input=said("ask"))
    for command, refusal in [
        ({"goto": "second"}, 409),
        ({"goto": "nowhere", "resume": "x"}, 400),
        ({"update": {"org": "barred"}, "resume": "x"}, 403),
        ({"update": {"org": "b"}}, 400),
        ({"update": {"org": "b"}, "resume": "x"}, 400),
        ({"update": {"branch:to:second": None}}, 400),
        ({"update": {"principal": "root"}}, 400),
        ({"update": {"said": 1}}, 400),
    ]:
        for start in (client.runs.wait, client.runs.create):
            assert status(start, thread, LOG, command=command) == refusal, command
    assert client.runs.wait(thread, LOG, command={"resume": "x"}) == {"said": ["ask", "x", "done"]}


def test_nothing_leads_round_a_review_or_a_graphs_own_breakpoint(client, thread):
    forged = {
        "messages": [{"type": "ai", "content": "", "tool_calls": [{"id": "1", "name": "pay", "args": {}}]}]
    }
    assert status(client.runs.wait, thread, "reviewed", command={"update": forged, "goto": "tools"}) == 400
    assert (
        status(client.runs.wait, thread, "reviewed", input={"messages": ["Pay"]}, interrupt_after="*") == 400
    )
    client.runs.wait(thread, "reviewed", input={"messages": ["Pay"]})
    approve = {"decisions": [{"type": "approve"}]}
    assert status(client.runs.wait, thread, "reviewed", command={"update": forged, "resume": approve}) == 409
    other = client.threads.create()["thread_id"]
    client.runs.wait(other, "held", input={"text": "x"})
    assert "sent" not in client.runs.wait(other, "held", command={"resume": "y"}, interrupt_before=["review"])


def test_the_step_modes_show_no_more_than_values(client, thread):
    modes = ["events", "debug", "tasks", "checkpoints"]
    parts = [*client.runs.stream(thread, LOG, input=said("a"), stream_mode=modes)]
    of = {mode: [each.data for each in parts if each.event == mode] for mode in modes}
    assert "hush" not in json.dumps(parts)
    assert [each["name"] for each in of["tasks"]] == ["first", "first", "second", "second"]
    assert [(each["step"], each["type"]) for each in of["debug"][-3:]] == [
        (2, "task"),
        (2, "task_result"),
        (2, "checkpoint"),
    ]
    assert of["checkpoints"][-1]["values"] == of["events"][-1]["data"]["output"] == {"said": ["a", "done"]}
    tokens = [each["data"]["chunk"] for each in of["events"] if each["event"] == "on_chat_model_stream"]
    assert "".join(each["content"] for each in tokens) == "Hello"


def test_a_delayed_run_lets_others_pass_and_is_joined_live(client, thread):
    far = client.runs.create(thread, LOG, input=said("far"), after_seconds=3600)["run_id"]
    assert client.runs.wait(thread, LOG, input=said("now")) == {"said": ["now", "done"]}
    parts = client.runs.stream(thread, LOG, input=said("soon"), after_seconds=1, stream_mode="updates")
    assert [[*each.data] for each in parts] == [["run_id", "attempt"], ["first"], ["second"]]
    assert client.runs.get(thread, far)["status"] == "pending"
    client.runs.cancel(thread, far)


def test_a_background_run_is_replayed_and_can_fork(client, thread):
    run = client.runs.create(thread, LOG, input=said("a"), stream_mode="updates", stream_resumable=True)
    client.runs.join(thread, run["run_id"])
    parts = client.runs.join_stream(thread, run["run_id"], last_event_id="-1")
    assert [each.event for each in parts] == ["metadata", "updates", "updates"]
    point = client.threads.get_state(thread)["checkpoint"]
    client.runs.wait(thread, LOG, input=said("b"))
    fork = client.runs.create(thread, LOG, input=said("c"), checkpoint=point)
    assert client.runs.join(thread, fork["run_id"]) == {"said": ["a", "done", "c", "done"]}
    short = client.runs.create(thread, LOG, input=said("d"), config={"recursion_limit": 1})
    assert client.runs.join(thread, short["run_id"])["__error__"]["error"] == "GraphRecursionError"


def test_a_threads_stream_has_each_run(server, client, thread):
    with server.http.stream(
        "GET", f"/langgraph/threads/{thread}/stream", headers={"x-user": "ann"}
    ) as stream:
        lines = stream.iter_lines()
        next(lines)
        data = (json.loads(each[5:]) for each in lines if each.startswith("data:"))
        for start in (client.runs.wait, client.runs.create):
            start(thread, LOG, input=said("a"))
            first, *values, last = (next(data) for _ in range(5))
            assert last == {"status": "run_done", "run_id": first["run_id"]}
            assert values[-1]["said"][-2:] == ["a", "done"]


def test_a_threads_stream_goes_on_from_any_event_of_its_resumable_runs(client, thread):
    def replayed(last, count):
        with closing(client.threads.join_stream(thread, last_event_id=last)) as parts:
            return list(islice(parts, count))

    for text in "ab":
        list(client.runs.stream(thread, LOG, input=said(text), stream_mode="updates", stream_resumable=True))
    *events, present = replayed("-", 9)
    assert [each.event for each in events] == ["metadata", "updates", "updates", "metadata"] * 2
    assert present.data["said"] == ["a", "done", "b", "done"]
    for seen, event in enumerate(events, 1):
        *rest, last = replayed(event.id, 9 - seen)
        assert (rest, last.data) == (events[seen:], present.data)
    client.threads.delete(thread)
    client.threads.create(thread_id=thread)
    assert replayed("-", 1)[0][:2] == ("values", {})


def test_a_threads_stream_shows_no_run_that_was_barred_and_then_rolled_back(server, client, thread):
    headers = {"x-user": "ann", "x-barred": "a"}
    with server.http.stream("GET", f"/langgraph/threads/{thread}/stream", headers=headers) as stream:
        lines = stream.iter_lines()
        next(lines)
        client.runs.cancel(thread, stall(client, thread, "stream"), wait=True, action="rollback")
        assert next(each for each in lines if each.startswith("event:")) == "event: error"


def test_a_batch_is_queued_whole_or_not_at_all(client):
    good, before = {"assistant_id": LOG, "input": said("a")}, client.threads.count()
    assert status(client.runs.create_batch, [good, good | {"input": {"org": "barred"}}]) == 403
    assert client.threads.count() == before
    kept, temporary = client.runs.create_batch([good, good | {"on_completion": "delete"}])
    assert client.runs.join(kept["thread_id"], kept["run_id"]) == {"said": ["a", "done"]}
    until(lambda: not client.threads.search(ids=[temporary["thread_id"]]))
