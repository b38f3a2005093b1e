"""What every store promises."""

import asyncio
import operator
from contextlib import ExitStack
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, StateGraph

from b4run.stores import Thread
from b4run.stores.memory import MemoryStore
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.sqlite import SqliteStore

pytestmark = pytest.mark.anyio

ODD = "nul \0, \\x00, 100%s {é} '😀"


@pytest.fixture(params=["memory", "sqlite", "postgres", "pgbouncer"])
async def store(request, tmp_path):
    with ExitStack() as stack:
        if request.param in ("memory", "sqlite"):
            store = MemoryStore() if request.param == "memory" else SqliteStore(tmp_path)
        else:
            postgres = request.getfixturevalue("postgres")
            url = postgres.url
            if request.param == "pgbouncer":
                url = stack.enter_context(postgres.behind_pgbouncer(url))
            store = await PostgresStore.open(Settings(url, schema=f"s{Thread('').revision}"))
        yield store
        await store.close()


class State(TypedDict):
    rows: Annotated[list, operator.add]


def appending(store, node=lambda state: {"rows": [ODD]}):
    return StateGraph(State).add_node("step", node).add_edge(START, "step").compile(store.checkpointer)


def on(thread_id):
    return {"configurable": {"thread_id": thread_id}}


async def test_the_checkpointer_conforms(store):
    @checkpointer_test(name="b4run")
    async def checkpointer():
        yield store.checkpointer

    report = await validate(checkpointer)
    assert report.passed_all_base(), report.to_dict()


async def test_one_of_many_writers_wins(store):
    created = [Thread("t") for _ in range(12)]
    won = await asyncio.gather(*(store.save(each, None) for each in created))
    assert won.count(True) == 1
    claims = [created[won.index(True)].changed(status="busy") for _ in created]
    before = await store.get("t")
    won = await asyncio.gather(*(store.save(each, before) for each in claims))
    assert won.count(True) == 1
    assert await store.get("t") == claims[won.index(True)]


async def test_any_text_is_kept(store):
    thread = Thread(ODD, {ODD: ODD + "\ud800"}, status="busy")
    await store.save(thread, None)
    for _ in range(2):
        await appending(store).ainvoke({"rows": [ODD * 9]}, on(ODD), durability="sync")
        await store.grants.add(ODD, ODD * 500)
    assert (await appending(store).aget_state(on(ODD))).values == {"rows": [ODD * 9, ODD] * 2}
    assert await store.search(thread.metadata, "busy", 5, None) == [thread]
    assert (await store.grants.patterns(ODD), await store.grants.patterns("nul ")) == ([ODD * 500], [])


async def test_history_and_deltas(store):
    class Deltas(TypedDict):
        rows: list
        deltas: Annotated[list, DeltaChannel(lambda state, writes: [*state, *writes], snapshot_frequency=2)]

    def step(state):
        return {"rows": [*state["rows"], 0], "deltas": len(state["rows"])}

    graph = StateGraph(Deltas).add_node(step).add_edge(START, "step").compile(store.checkpointer)
    await store.save(Thread("t", status="busy"), None)
    for input in ({"rows": [0]}, {}, {}):
        await graph.ainvoke(input, on("t"), durability="sync")
    ends = [each.values async for each in graph.aget_state_history(on("t")) if not each.next]
    assert ends == [{"rows": [0] * (n + 1), "deltas": [1, 2, 3][:n]} for n in (3, 2, 1)]


async def test_a_sync_node_can_call_a_subgraph(store):
    inner = StateGraph(State).add_node("a", lambda state: {"rows": [2]}).add_edge(START, "a").compile()
    await store.save(Thread("t", status="busy"), None)
    graph = appending(store, lambda state: inner.invoke({"rows": []}))
    assert await graph.ainvoke({"rows": [1]}, on("t")) == {"rows": [1, 2]}


async def test_a_delete_takes_everything_or_nothing(store):
    first = Thread("t", {"a": 1})
    second = first.changed()
    await store.save(first, None)
    await store.save(second, first)
    for name in "tu":
        await appending(store).ainvoke({"rows": []}, on(name))
    assert not await store.delete(first)
    assert await store.checkpointer.aget_tuple(on("t"))
    assert await store.delete(second)
    assert (await store.get("t"), await store.search({"a": 1}, None, 5, None)) == (None, [])
    assert {each.config["configurable"]["thread_id"] async for each in store.checkpointer.alist(None)} == {
        "u"
    }


async def test_search(store):
    async def found(metadata, status=None, limit=9, after=None):
        return "".join(each.thread_id for each in await store.search(metadata, status, limit, after))

    threads = [
        Thread("z", {"a.b": 1, "o": {"x": 1, "y": 2}}),
        Thread("a", {"a.b": True, "o": {"x": 1}}, status="interrupted"),
        Thread("m", {"a": {"b": 1}, "n": None}, status="busy"),
        Thread("b", {"a.b": 1.0, "n": None}),
    ]
    for thread in threads:
        await store.save(thread, None)
    assert [await found({}, each) for each in (None, "idle", "busy", "interrupted")] == [
        "bmaz",
        "bz",
        "m",
        "a",
    ]
    asked = [{"a.b": 1}, {"a.b": "1"}, {"o": {"x": 1}}, {"o": {"y": 2, "x": 1}}, {"n": None, "a.b": 1}]
    assert [await found(each) for each in asked] == ["bz", "", "a", "z", "b"]
    await store.save(threads[0].changed(metadata={"new": 1}), threads[0])
    await store.delete(threads[3])
    assert (await found({"a.b": 1}), await found({"new": 1})) == ("", "z")
    assert await found({}, limit=2, after=threads[3]) == "ma"
