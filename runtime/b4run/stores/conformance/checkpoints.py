"""Checks of the `checkpointer`, as runs use it. LangGraph's own suite covers its interface."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from langgraph import channels
from langgraph.types import Command, interrupt

from ...api.store import Store, Thread
from ...support.assertions import same
from .samples import ODD, Rows, appending, on, one_step, saved


def _extend(state: list[int], writes: Sequence[int]) -> list[int]:
    return [*state, *writes]


def _delta_channel() -> Any:
    if not hasattr(channels, "DeltaChannel"):  # an older LangGraph stores each value whole
        return lambda state, write: [*state, write]
    return channels.DeltaChannel(_extend, snapshot_frequency=2)


class _Deltas(TypedDict):
    rows: list[int]
    deltas: Annotated[list[int], _delta_channel()]


async def check_state_holds_any_text(store: Store) -> None:
    await saved(store, Thread(ODD, status="busy"))
    for _ in range(2):
        await appending(store).ainvoke({"rows": [ODD * 9]}, on(ODD), durability="sync")
    same((await appending(store).aget_state(on(ODD))).values, {"rows": [ODD * 9, ODD] * 2})


async def check_history_and_deltas(store: Store) -> None:
    def step(state: Any) -> dict[str, Any]:
        return {"rows": [*state["rows"], 0], "deltas": len(state["rows"])}

    graph = one_step(_Deltas, step, store.checkpointer)
    await saved(store, Thread("t", status="busy"))
    for input in ({"rows": [0]}, {}, {}):
        await graph.ainvoke(input, on("t"), durability="sync")
    ends = [each.values async for each in graph.aget_state_history(on("t")) if not each.next]
    same(ends, [{"rows": [0] * (n + 1), "deltas": [1, 2, 3][:n]} for n in (3, 2, 1)])


async def check_a_paused_run_resumes(store: Store) -> None:
    await saved(store, Thread("t", status="busy"))
    graph = appending(store, lambda state: {"rows": [interrupt("May I?")]})
    await graph.ainvoke({"rows": [1]}, on("t"))
    same([each.value for each in (await graph.aget_state(on("t"))).interrupts], ["May I?"])
    same(await graph.ainvoke(Command(resume="once"), on("t")), {"rows": [1, "once"]})


async def check_a_sync_node_can_call_a_subgraph(store: Store) -> None:
    inner = one_step(Rows, lambda state: {"rows": [2]})
    await saved(store, Thread("t", status="busy"))
    graph = appending(store, lambda state: inner.invoke({"rows": []}))
    same(await graph.ainvoke({"rows": [1]}, on("t")), {"rows": [1, 2]})


async def check_a_delete_takes_its_checkpoints_or_nothing(store: Store) -> None:
    async def kept() -> set[str]:
        return {each.config["configurable"]["thread_id"] async for each in store.checkpointer.alist(None)}

    ended = {}
    for name in "tu":
        running = await saved(store, Thread(name, status="busy"))
        await appending(store).ainvoke({"rows": []}, on(name))
        ended[name] = running, await saved(store, running.changed(status="idle"), running)
    older, current = ended["t"]
    await store.delete(older)
    same(await kept(), {"t", "u"}, "threads with checkpoints, after a delete of an older revision")
    await store.delete(current)
    same(await kept(), {"u"}, "threads with checkpoints, after a delete")
