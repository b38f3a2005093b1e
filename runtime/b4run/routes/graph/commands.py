"""How a client steers a run of a `graph` route: `command.update`, `command.goto` and breakpoints."""

from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START

from ...errors import InvalidValues
from ...langgraph_internals import ROOT_CHANNEL
from .input import checked_input
from .updates import REVIEW_NODE, writable


def check_breakpoints(graph: Any, breakpoints: Mapping[str, Any]) -> None:
    """An edit at a stop between a review and its tools could change a call that was approved."""
    for field, given in breakpoints.items():
        names = graph.nodes if given == "*" else given
        _check_nodes(graph, field, names, START)
        if _has_review(names):
            raise InvalidValues([(field, "A run cannot stop at a node that may review tool calls")])


async def checked_update(
    graph: Any, config: RunnableConfig, command: Mapping[str, Any], params: Mapping[str, Any]
) -> dict[str, Any]:
    """The command's update as the graph takes it. Raises `InvalidValues`, also for its `goto`."""
    _check_nodes(graph, "command.goto", command["goto"], END)
    state = await graph.aget_state(config)
    if START in command["goto"]:
        raise InvalidValues([("command.goto", "A run starts from the beginning with `input`")])
    if ({*command["goto"]} - {END} and _has_review(graph.nodes)) or (
        command["update"] and _has_review(state.next)
    ):
        raise InvalidValues([("command", "This could lead round a review of tool calls")])
    if ROOT_CHANNEL in graph.channels:
        if command["update"]:
            raise InvalidValues([("command.update", "The graph's state has no keys")])
        return {}
    values = writable(command["update"], params)
    if unknown := [name for name in values if name not in graph.builder.channels]:
        raise InvalidValues([(f"command.update.{unknown[0][:100]}", "Must be a key of the graph's state")])
    for name in params.keys() & graph.builder.channels.keys() - state.values.keys():
        values[name] = params[name]
    return dict(await checked_input(graph, config, values)) if values else {}


def _check_nodes(graph: Any, field: str, names: Collection[str], also: str) -> None:
    if unknown := [name for name in names if name not in graph.nodes and name != also]:
        raise InvalidValues([(field, f"The graph has no node `{unknown[0][:100]}`")])


def _has_review(names: Collection[str]) -> bool:
    return any(name.endswith(REVIEW_NODE) for name in names)
