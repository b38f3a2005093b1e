"""A LangGraph project, and what a client does with it. Only the calls of `sdk` are compared.

`sdk.note` counts what `setup` read for the method whose effect it shows.
"""

import contextlib
import json
import uuid
import warnings

import httpx

from tests.http.langgraph.conftest import TALK
from tests.support.server import until, user

STEPS = """
    import asyncio
    import operator
    from typing import Annotated

    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt
    from typing_extensions import TypedDict

    class State(TypedDict, total=False):
        log: Annotated[list[str], operator.add]
        text: str

    class Context(TypedDict, total=False):
        tone: str

    def first(state, runtime):
        return {"log": [(runtime.context or {}).get("tone", "first")]}

    async def second(state):
        if state.get("text") == "fail":
            raise ValueError("no")
        if state.get("text") == "typed":
            interrupt("How many?", response_schema={"type": "integer"})
        if state.get("text") == "hang":
            await asyncio.Event().wait()
        return {"log": [interrupt("Which?") if state.get("text") == "ask" else "second"]}

    class Text(TypedDict, total=False):
        text: str

    inner = StateGraph(Text).add_node("shout", lambda state: {"text": state.get("text", "") + "!"})
    builder = StateGraph(State, context_schema=Context).add_edge(START, "first")
    third = inner.add_edge(START, "shout").compile()
    graph = builder.add_sequence([first, second, ("third", third)]).compile()
"""
GRAPHS = {"talk": "./talk.py:graph", "steps": "./steps.py:graph"}
PROJECT = {
    "talk.py": TALK,
    "steps.py": STEPS,
    "langgraph.json": json.dumps({"dependencies": ["."], "graphs": GRAPHS}),
}
YEARLY = "0 0 29 2 *"
SCRIPTS = []


def script(function):
    SCRIPTS.append(function)
    return function


def refused():
    """The refusal's status is compared like any answer."""
    return contextlib.suppress(httpx.HTTPStatusError)


def new_thread(setup, text=None, **metadata):
    thread = setup.threads.create(metadata=metadata)["thread_id"]
    if text:
        setup.runs.wait(thread, "steps", input={"text": text}, raise_error=False)
    return thread


def hanging(setup):
    thread = new_thread(setup)
    run = setup.runs.create(thread, "steps", input={"text": "hang"})["run_id"]
    until(lambda: setup.threads.get_state(thread)["next"] == ["second"], 20)
    return thread, run


@script
def graphs(sdk, setup):
    (found,) = sdk.assistants.search(graph_id="steps")
    sdk.assistants.count()
    sdk.assistants.get(id := found["assistant_id"])
    sdk.assistants.get_graph(id)
    sdk.assistants.get_graph(id, xray=True)
    sdk.assistants.get_schemas(id)
    sdk.assistants.get_schemas(setup.assistants.search(graph_id="talk")[0]["assistant_id"])
    sdk.assistants.get_subgraphs(id)
    with refused():
        sdk.assistants.get(str(uuid.uuid4()))


@script
def saved_assistants(sdk, setup):
    made = sdk.assistants.create("steps", context={"tone": "warm"}, metadata={"topic": "a"}, name="Warm")
    id = made["assistant_id"]
    sdk.assistants.update(id, context={"tone": "dry"}, description="Second")
    sdk.runs.wait(None, id, input={"text": "a"})
    sdk.assistants.get_versions(id)
    sdk.assistants.search(metadata={"topic": "a"})
    sdk.assistants.set_latest(id, 1)
    sdk.assistants.count(name="Warm")
    with refused():
        sdk.assistants.create("steps", assistant_id=id)
    sdk.assistants.delete(id)
    with refused():
        sdk.assistants.get(id)


@script
def conversation(sdk, setup):
    thread = new_thread(setup)
    sdk.threads.get_state(thread)
    sdk.runs.stream(
        thread, "talk", input=user("hi"), stream_mode=["values", "updates", "custom", "messages-tuple"]
    )
    first = sdk.threads.get_state(thread)
    sdk.runs.stream(thread, "talk", input=user("again"), stream_mode="messages")
    sdk.runs.stream(thread, "talk", input=user("ask"), stream_mode=["values", "updates"])
    sdk.threads.get_state(thread)
    sdk.threads.get(thread)
    sdk.runs.wait(thread, "talk", command={"resume": "this"})
    sdk.threads.get_history(thread, limit=2)
    sdk.runs.wait(thread, "talk", input=user("other"), checkpoint=first["checkpoint"])
    sdk.runs.wait(thread, "talk", checkpoint=first["parent_checkpoint"])
    sdk.threads.update_state(thread, user("noted"))
    sdk.note("threads.update_state", setup.threads.get_state(thread))


@script
def whole_history(sdk, setup):
    setup.runs.wait(thread := new_thread(setup), "talk", input=user("hi"))
    sdk.threads.get_history(thread)


@script
def typed_interrupt(sdk, setup):
    sdk.runs.wait(thread := new_thread(setup), "steps", input={"text": "typed"})
    sdk.threads.get_state(thread)


@script
def failures(sdk, setup):
    sdk.runs.stream(thread := new_thread(setup), "talk", input=user("fail"), stream_mode="updates")
    sdk.runs.wait(thread, "talk", input=user("fail"), raise_error=False)
    sdk.threads.get(thread)
    sdk.runs.wait(None, "talk", input=user("hi"))


@script
def run_options(sdk, setup):
    thread = new_thread(setup)
    sdk.runs.wait(thread, "steps", input={"text": "a"}, interrupt_before=["second"])
    sdk.runs.wait(thread, "steps", command={"update": {"text": "b"}})
    sdk.runs.stream(
        None, "steps", input={"text": "a"}, stream_mode=["updates", "tasks"], stream_subgraphs=True
    )
    history = sdk.threads.get_history(thread := new_thread(setup, "a"), limit=2)
    sdk.threads.get_history(thread, before={"configurable": history[-1]["checkpoint"]})
    sdk.threads.get_state(thread, checkpoint=history[-1]["checkpoint"])


@script
def records(sdk, setup):
    empty = sdk.threads.create(metadata={"topic": "records"})["thread_id"]
    with refused():
        sdk.threads.create(thread_id=empty)
    sdk.threads.delete(empty)
    with refused():
        sdk.threads.get(empty)
    one, two = (new_thread(setup, text, topic="records") for text in ("a", "ask"))
    sdk.threads.update(one, metadata={"topic": "records", "rank": 1})
    for order in ({}, {"sort_by": "updated_at", "sort_order": "desc"}):
        sdk.threads.search(metadata={"topic": "records"}, **order)
    sdk.threads.search(
        ids=[one, two], values={"text": "a!"}, select=["status"], extract={"a": "values.log[-1]"}
    )
    sdk.threads.count(metadata={"topic": "records"}, status="interrupted")
    copy = sdk.threads.copy(two)["thread_id"]
    sdk.note("threads.copy", setup.threads.get_history(copy, limit=2))
    sdk.threads.prune([one, str(uuid.uuid4())])


@script
def updates_as_nodes(sdk, setup):
    for text, values, node in [
        ("ask", {"log": ["u"]}, "second"),
        ("ask", None, "__end__"),
        ("fail", {}, "first"),
    ]:
        sdk.threads.update_state(thread := new_thread(setup, text), values, as_node=node)
        sdk.note("threads.update_state", [setup.threads.get_state(thread), setup.threads.get(thread)])
    steps = [{"updates": [{"values": {"log": [node]}, "as_node": node}]} for node in ("first", "second")]
    sdk.runs.wait(sdk.threads.create(graph_id="steps", supersteps=steps)["thread_id"], "steps")


@script
def background_runs(sdk, setup):
    thread = new_thread(setup)
    run = sdk.runs.create(thread, "steps", input={"text": "a"}, metadata={"topic": "x"})["run_id"]
    sdk.runs.join(thread, run)
    sdk.runs.get(thread, run)
    sdk.runs.list(thread)
    sdk.runs.delete(thread, run)
    with refused():
        sdk.runs.get(thread, run)
    sdk.runs.create_batch([{"assistant_id": "steps", "input": {"text": "a"}}])


@script
def cancels(sdk, setup):
    thread, run = hanging(setup)
    sdk.runs.cancel(thread, run, wait=True)
    sdk.runs.list(thread, select=["status"])
    thread, run = hanging(setup)
    sdk.runs.cancel_many(thread_id=thread, run_ids=[run])
    until(lambda: setup.runs.get(thread, run)["status"] == "interrupted", 20)


@script
def joins(sdk, setup):
    thread = new_thread(setup)
    run = setup.runs.create(
        thread, "steps", input={"text": "a"}, stream_mode="updates", stream_resumable=True
    )
    sdk.runs.join_stream(thread, run["run_id"], last_event_id="-1")


@script
def thread_joins(sdk, setup):
    thread = new_thread(setup)
    for seconds in (1, 60):  # the second ends the stream if a slow machine joined too late for the first
        setup.runs.create(thread, "steps", input={"text": "a"}, after_seconds=seconds)
    sdk.threads.join_stream(thread, until=lambda part: part.data.get("status") == "run_done")


@script
def protocol(sdk, setup):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        stream = setup.threads.stream(assistant_id="steps")
    with stream:
        sdk.note("threads.stream", stream.run.start(input={"text": "a"}))
        sdk.note("threads.stream", stream.output)


@script
def crons(sdk, setup):
    thread = new_thread(setup)
    made = sdk.crons.create("steps", schedule=YEARLY, input={"text": "a"}, metadata={"topic": "x"})
    other = sdk.crons.create_for_thread(thread, "steps", schedule=YEARLY, input={"text": "b"})
    sdk.crons.update(made["cron_id"], enabled=False, input={"text": "c"})
    sdk.crons.search(thread_id=thread)
    sdk.crons.count()
    for each in (made, other):
        sdk.crons.delete(each["cron_id"])
    sdk.crons.count()


@script
def items(sdk, setup):
    sdk.store.put_item(["a", "b"], "k", {"v": 1})
    for key in ("k", "none"):
        sdk.store.get_item(["a", "b"], key)
    sdk.store.search_items(["a"], filter={"v": 1})
    sdk.store.list_namespaces(["a"])
    sdk.store.delete_item(["a", "b"], "k")
    sdk.store.search_items(["a"])
