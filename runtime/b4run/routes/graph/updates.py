"""A client's update of a `graph` route's state, made as one of its nodes: `as_node`, and `supersteps`."""

import copy
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver, CheckpointTuple
from langgraph.errors import InvalidUpdateError
from langgraph.graph import END, START
from langgraph.types import Command, StateUpdate

from ...errors import InvalidValues, describe
from ...langgraph_internals import NULL_TASK_ID, OWN_CHANNELS, ROOT_CHANNEL
from ...support.compat import DeltaChannel
from ..run_context import with_guarded_checkpointer
from ..scope import at_checkpoint
from .input import checked_input
from .open_calls import end_round

_INPUT, _COPY = "__input__", "__copy__"
REVIEW_NODE = ".after_model"  # `HumanInTheLoopMiddleware` reviews tool calls in such a node


async def plan_updates(
    graph: Any,
    saver: BaseCheckpointSaver[Any],
    config: RunnableConfig,
    updates: Sequence[Mapping[str, Any]],
    params: Mapping[str, Any],
) -> Callable[[], Awaitable[RunnableConfig]]:
    """Works out one step, whose updates have `as_node`, `values` and `goto`. Gives what then stores it.

    A reducer or an edge can fail, and must not leave a part of the step behind. Raises `InvalidValues`.
    """
    latest = None if config["configurable"].get("checkpoint_id") else config
    if saved := await saver.aget_tuple(config):
        config = at_checkpoint(config, saved.checkpoint["id"])
    step = [await _checked(graph, config, each, params, saved is None) for each in updates]
    if step[0].as_node == _INPUT and saved and (await graph.aget_state(config)).next:
        why = "The waiting nodes would pass for a new turn's. End the run first, as `__end__`"
        raise InvalidValues([("as_node", why)])
    deferred: Any = copy.copy(saver)
    if saved and step[0].as_node in graph.nodes and (first := _with_edits(graph, saved, step)) is not step[0]:
        step[0], deferred.aget_tuple = first, partial(_without_edits, graph, saver)
    calls: list[tuple[Callable[..., Awaitable[Any]], tuple[Any, ...], dict[str, Any]]] = []

    async def put(*arguments: Any, **options: Any) -> RunnableConfig:
        calls.append((saver.aput, arguments, options))
        return at_checkpoint(arguments[0], arguments[1]["id"])

    async def put_writes(*arguments: Any, **options: Any) -> None:
        calls.append((saver.aput_writes, arguments, options))

    deferred.aput, deferred.aput_writes = put, put_writes
    trial = graph.copy({"checkpointer": deferred})
    # Under the id of this run, LangGraph would take a later run for a retry of it.
    unnamed: RunnableConfig = {**config, "metadata": {**config.get("metadata", {}), "run_id": ""}}
    try:
        written = await trial.abulk_update_state(with_guarded_checkpointer(trial, unnamed), [step])
    except InvalidUpdateError as error:
        raise InvalidValues([("values", describe(error))]) from None

    async def store() -> RunnableConfig:
        if saved and latest and step[0].as_node == END:
            await end_round(graph, latest)  # which keeps the results of the tools that did finish
            if (last := await saver.aget_tuple(latest)) and last.checkpoint["id"] != saved.checkpoint["id"]:
                return latest
        for method, arguments, options in calls:
            await method(*arguments, **options)
        return at_checkpoint(config, written["configurable"]["checkpoint_id"])

    return store


async def _checked(
    graph: Any, config: RunnableConfig, update: Mapping[str, Any], params: Mapping[str, Any], is_first: bool
) -> StateUpdate:
    node, values, goto = update["as_node"], update["values"], update["goto"]
    if node in (END, _COPY):
        if values or goto:
            raise InvalidValues([("values", f"Must be null for an update as `{node}`")])
        return StateUpdate(None, node)
    for field, name in (("as_node", node), *(("command.goto", each) for each in goto)):
        if name not in graph.nodes and name != (_INPUT if field == "as_node" else END):
            raise InvalidValues([(field, f"The graph has no node `{name[:100]}`")])
    if node.endswith(REVIEW_NODE) or (goto and any(name.endswith(REVIEW_NODE) for name in graph.nodes)):
        why = "This could lead round a review of tool calls. Update as the model's node, with no `goto`"
        raise InvalidValues([("as_node", why)])
    if ROOT_CHANNEL not in graph.channels:
        values = await checked_input(graph, config, writable({} if values is None else values, params))
        values |= {name: value for name, value in params.items() if value and is_first}
    if goto and node in (START, _INPUT):
        raise InvalidValues([("command.goto", "Only a node of the graph's own can have this")])
    written: Any = Command(update=values, goto=goto) if goto else values
    return StateUpdate(written, node)


def writable(values: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """Without the route's parameters, which a client may repeat and never change."""
    if not isinstance(values, dict):
        raise InvalidValues([("values", "Must be an object")])
    for name, value in values.items():
        if name in params and value != params[name]:
            raise InvalidValues([(name, "A route parameter cannot be changed")])
        if name.startswith(("b4_", *OWN_CHANNELS)) or name == "jump_to":
            raise InvalidValues([(name[:100], "Clients cannot write this key")])
    return {name: value for name, value in values.items() if name not in params}


async def _without_edits(
    graph: Any, saver: BaseCheckpointSaver[Any], config: RunnableConfig
) -> CheckpointTuple | None:
    """An older LangGraph would apply them a second time.

    Those of a `DeltaChannel` stay. Seeing them, LangGraph stores its whole value, and does not replay them.
    """
    if not (saved := await saver.aget_tuple(config)):
        return None
    writes = [
        (task, name, value)
        for task, name, value in saved.pending_writes or ()
        if task != NULL_TASK_ID or isinstance(graph.channels.get(name), DeltaChannel)
    ]
    return saved._replace(pending_writes=writes)


def _with_edits(graph: Any, saved: CheckpointTuple, step: Sequence[StateUpdate]) -> StateUpdate:
    """The step's first update, after the edits of this pause, which LangGraph would leave behind."""
    given: list[Command[Any]] = [
        each.values if isinstance(each.values, Command) else Command(update=each.values) for each in step
    ]
    written = {name for each in given if isinstance(each.update, dict) for name in each.update}
    edits = [
        (name, value)
        for task, name, value in saved.pending_writes or ()
        if task == NULL_TASK_ID
        and name not in WRITES_IDX_MAP
        and not (name in written and isinstance(graph.channels.get(name), LastValue))
    ]
    if not edits or not isinstance(own := given[0].update, dict):
        return step[0]
    update: Any = Command(update=[*edits, *own.items()], goto=given[0].goto)
    return step[0]._replace(values=update)
