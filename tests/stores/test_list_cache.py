"""Long threads are read and packed from memory, and still give what a store with no cache gives."""

import copy
import gc
import random
import tracemalloc
from contextlib import AsyncExitStack, suppress
from datetime import date
from enum import StrEnum
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages

from b4run.stores import Thread, values
from b4run.stores.conformance.samples import on
from b4run.stores.list_cache import MIN_ITEMS, ListCache
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.serializer import Serializer
from b4run.stores.sqlite import SqliteStore

pytestmark = pytest.mark.anyio


class State(TypedDict, total=False):
    messages: Annotated[list[Any], add_messages]
    rows: list[Any]


class Signed(HumanMessage):
    author: str = "Ada"


class Mood(StrEnum):
    CALM = "calm"


@pytest.fixture(params=["sqlite", "postgres"])
async def replica(request, tmp_path):
    """Opens one more store on the same database."""
    url = request.getfixturevalue("url") if request.param == "postgres" else None
    async with AsyncExitStack() as stack:

        async def open_one(**cache):
            store = await PostgresStore.open(Settings(url)) if url else SqliteStore(tmp_path)
            stack.push_async_callback(store.close)
            store.checkpointer.cache = ListCache(**cache)
            return store

        yield open_one


def graph_on(store, node=lambda state: {}):
    async def step(state):
        return node(state)

    return StateGraph(State).add_node(step).add_edge(START, "step").compile(store.checkpointer)


def exchange(id):
    call = {"id": f"call{id}", "name": "find", "args": {"where": {"n": 1}}}
    return [
        HumanMessage([{"type": "text", "text": f"Où est {id} ?"}], id=f"h{id}"),
        AIMessage("", tool_calls=[call], id=f"c{id}"),
        ToolMessage("found", tool_call_id=call["id"], artifact={"rows": [1.5, None, b"x"]}, id=f"t{id}"),
        AIMessage("Here.", response_metadata={"n": 1}, id=f"a{id}"),
    ]


def long_state(name="x"):
    messages = [each for n in range(MIN_ITEMS // 4 + 1) for each in exchange(f"{name}{n}")]
    rows = [{"n": n} for n in range(MIN_ITEMS)]
    return {"messages": [SystemMessage("Help.", id="s"), *messages], "rows": [f"{name} " * 2000, *rows]}


def exactly(state):
    """Unlike `==`, it tells 1 from True and a list from a tuple."""
    messages = [(type(each), vars(each), each.model_extra) for each in state.get("messages", ())]
    return repr((messages, state.get("rows")))


ODD = [1, True, 1.0, "calm", Mood.CALM, [1], (1,), {1: 2}, {"1": 2}, date(2030, 1, 1), 2**70, None, b"calm"]


def edit_in_place(state, dice):
    message, odd = dice.choice(state["messages"]), copy.copy(dice.choice(ODD))
    match dice.randrange(6):
        case 0 if isinstance(message.content, list):
            message.content[0]["text"] += "!"
        case 0:
            message.content += "!"
        case 1:
            next(each for each in state["messages"] if each.id[0] == "c").tool_calls[0]["args"]["where"] = odd
        case 2:
            state["messages"][1].response_metadata["n"] = odd
        case 3:
            message.additional_kwargs.setdefault("notes", []).append(odd)
        case 4:
            message.unknown_field = dice.random()
        case 5:
            state["rows"][-1]["n"] = odd


@pytest.mark.parametrize("seed", range(2))
async def test_any_history_reads_as_it_does_with_no_cache(replica, seed):
    dice = random.Random(seed)
    stores = [await replica(), await replica(max_bytes=70_000)]  # the second has room for one thread
    uncached = await replica(max_bytes=0)
    written = {}

    def change(state):
        for _ in range(dice.randrange(3)):
            edit_in_place(state, dice)
        if dice.random() < 0.2:
            raise ZeroDivisionError
        id = dice.choice(state["messages"][5:]).id
        more = dice.choice([[], [], [RemoveMessage(id)], [Signed("instead", id=f"x{dice.random()}")]])
        update = {"messages": [*more, *exchange(dice.random())], "rows": state["rows"]}
        written["last"] = exactly({**update, "messages": add_messages(state["messages"], update["messages"])})
        return update

    async def read(store, config):
        return exactly((await store.checkpointer.aget_tuple(config)).checkpoint["channel_values"])

    for name in "ab":
        await graph_on(stores[0]).ainvoke(long_state(name), on(name))
    for _ in range(30):
        store, name = dice.choice(stores), dice.choice("ab")
        saver, graph = store.checkpointer, graph_on(store, change)
        history = [each async for each in uncached.checkpointer.alist(on(name), limit=4)]
        earlier = dice.choice([each for each in history if "rows" in each.checkpoint["channel_values"]])
        match action := dice.choice(["run", "run", "run", "fork", "undo", "update", "remake", "prune"]):
            case "run" | "fork":
                with suppress(ZeroDivisionError):
                    start = earlier.config if action == "fork" else on(name)
                    await graph.ainvoke({"messages": []}, start, durability="sync")
                    assert await read(uncached, on(name)) == written["last"]
            case "undo":
                await saver.adelete_after(name, earlier.checkpoint["id"])
            case "update":
                update = {"messages": [SystemMessage(str(dice.random()), id="s")]}
                await graph.aupdate_state(on(name), update, as_node="step")
            case "remake":
                await saver.adelete_thread(name)
                await graph_on(store).ainvoke(long_state(dice.choice("ab")), on(name))
            case "prune":
                await saver.aprune([name])
        for config in (on("a"), on("b")):
            assert await read(dice.choice(stores), config) == await read(uncached, config)
        if await uncached.checkpointer.aget_tuple(earlier.config):
            assert await read(dice.choice(stores), earlier.config) == await read(uncached, earlier.config)
    assert stores[0].checkpointer.cache.size > 0 == uncached.checkpointer.cache.size


async def test_an_edit_that_was_not_saved_reaches_no_later_run_and_no_other_thread(replica):
    store = await replica()

    def fail(state):
        state["messages"][1].content[0]["text"] = "edited"
        state["messages"][2].tool_calls[0]["args"]["where"]["n"] = 2
        raise ZeroDivisionError

    for name in "aabb":  # the same messages in both, each read once
        await graph_on(store).ainvoke(long_state(), on(name))
    with pytest.raises(ZeroDivisionError):
        await graph_on(store, fail).ainvoke({"messages": []}, on("a"), durability="sync")
    for name in "ab":
        assert exactly(await graph_on(store).ainvoke({"messages": []}, on(name))) == exactly(long_state())


async def test_a_cached_message_equals_the_one_that_was_stored(replica):
    graph = graph_on(await replica())
    await graph.ainvoke(long_state(), on("a"))
    first, second = [(await graph.aget_state(on("a"))).values["messages"] for _ in range(2)]
    assert first == second == long_state()["messages"]
    assert [each.__getstate__() for each in first] == [each.__getstate__() for each in second]


async def test_a_message_that_validation_changes_is_validated_each_time(replica):
    store, state = await replica(), long_state()
    del state["messages"][2].tool_calls[0]["type"]
    await graph_on(store).ainvoke(state, on("a"))
    for _ in range(3):
        assert exactly((await graph_on(store).aget_state(on("a"))).values) == exactly(long_state())


async def test_a_turn_validates_packs_and_fetches_only_the_new_messages(replica, monkeypatch):
    store, other = await replica(), await replica()
    await graph_on(store).ainvoke(long_state(), on("a"))
    await graph_on(store).aget_state(on("a"))
    await graph_on(other).ainvoke({"messages": exchange("other")}, on("a"))
    met = set()

    def note(value):
        met.add(value.id if hasattr(value, "content") else None)
        return value

    dumps, loads = Serializer.dumps_typed, Serializer.loads_typed
    monkeypatch.setattr(Serializer, "dumps_typed", lambda self, value: dumps(self, note(value)))
    monkeypatch.setattr(Serializer, "loads_typed", lambda self, data: note(loads(self, data)))
    await graph_on(store).ainvoke({"messages": exchange("own")}, on("a"), durability="sync")
    assert met - {None} == {each.id for each in exchange("other") + exchange("own")}
    monkeypatch.setattr(values.Values, "_chain", None)
    assert (await graph_on(store).aget_state(on("a"))).values["messages"][-1].id == "aown"


async def test_a_run_that_holds_its_thread_stores_again_what_was_deleted_elsewhere(replica):
    store, other = await replica(), await replica(max_bytes=0)
    await graph_on(store).ainvoke(long_state(), on("a"))
    await other.checkpointer.adelete_thread("a")
    assert await store.save(Thread("a", status="busy"), None)
    assert (await graph_on(store).aget_state(on("a"))).values == {}
    for _ in range(2):
        await graph_on(store).ainvoke(long_state(), on("a"))
    assert exactly((await graph_on(other).aget_state(on("a"))).values) == exactly(long_state())


async def test_short_and_deleted_threads_take_no_memory(replica):
    store, thread = await replica(), Thread("long")
    await graph_on(store).ainvoke({"messages": exchange(1)}, on("short"))
    assert store.checkpointer.cache.size == 0
    assert await store.save(thread, None)
    await graph_on(store).ainvoke(long_state(), on("long"))
    assert store.checkpointer.cache.size > 0
    assert await store.delete(thread)
    assert store.checkpointer.cache.size == 0


@pytest.mark.parametrize("item_bytes", [2, 1000, 40_000])
def test_the_cache_stays_within_its_bound(item_bytes):
    bound, digest = 2**20, random.Random(0).randbytes
    tracemalloc.start()
    try:
        cache = ListCache(bound)
        for thread in range(200):
            items = [
                values.Item(digest(16), digest(16), "msgpack", bytes(item_bytes)) for _ in range(MIN_ITEMS)
            ]
            cache.update(str(thread), "", {"messages": items})
        del items
        gc.collect(1)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held <= bound
    assert bool(cache.get("199", "")) == (item_bytes * MIN_ITEMS < bound)
    assert not cache.get("0", "")
