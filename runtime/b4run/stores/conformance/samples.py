"""Threads, text and a graph for the checks."""

import operator
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph

from ...api.store import Store, Thread
from ...support.assertions import same

ODD = "nul \0, \\x00, 100%s {é} '😀"


class Rows(TypedDict):
    rows: Annotated[list[Any], operator.add]


def one_step(state: type[Any], node: Callable[[Any], Any], checkpointer: Any = None) -> Any:
    graph: Any = StateGraph(state)
    return graph.add_node("step", node).add_edge(START, "step").compile(checkpointer)


def appending(store: Store, node: Callable[[Any], Any] = lambda state: {"rows": [ODD]}) -> Any:
    return one_step(Rows, node, store.checkpointer)


def on(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


async def saved(store: Store, thread: Thread, replacing: Thread | None = None) -> Thread:
    same(await store.save(thread, replacing), True, "a save that nothing competes with")
    return thread
