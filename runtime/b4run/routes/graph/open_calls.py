"""Answers the tool calls that earlier runs left open in the state of a `graph` route."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages

from ...langgraph_internals import ROOT_CHANNEL
from ...models.conversation import missing_results
from ...support.compat import DeltaChannel
from ..program import Graph
from ..run_context import with_guarded_checkpointer
from .tool_nodes import finished_results

_RESULT = "__b4_result"  # a pending write that belongs to no task and no channel, so LangGraph ignores it
_NO_TASK = str(uuid.UUID(int=0))  # LangGraph applies this id's pending writes before any other


def merges_by_id(channel: Any) -> bool:
    """Whether its reducer is `add_messages`, with or without options."""
    reducer = channel.operator if isinstance(channel, BinaryOperatorAggregate) else None
    return getattr(getattr(reducer, "func", reducer), "__module__", None) == add_messages.__module__


async def last_checkpoint(graph: Graph, config: RunnableConfig) -> CheckpointTuple | None:
    saver = graph.checkpointer
    return None if isinstance(saver, bool | None) else await saver.aget_tuple(config)


async def save_results(graph: Graph, config: RunnableConfig, results: Mapping[str, ToolMessage]) -> None:
    """Keeps the results of open calls, which the node that ran them has not returned."""
    if results and (saved := await last_checkpoint(graph, config)):
        for id in _open_calls(await _conversations(graph, saved)) & results.keys():
            await _write(graph, saved, str(uuid.uuid5(uuid.NAMESPACE_OID, id)), {_RESULT: results[id]})


async def end_round(graph: Graph, config: RunnableConfig) -> None:
    """LangGraph drops an unfinished step whole. That stays so, except for a round of tool calls."""
    if (saved := await last_checkpoint(graph, config)) and _open_calls(await _conversations(graph, saved)):
        await _apply_writes(graph, config)
        await save_results(graph, config, _saved_results(saved))


async def answer_open_calls(graph: Graph, config: RunnableConfig, input: Any) -> Any:
    """The results join the input, or go straight to the state if the input has no place for them."""
    if not (saved := await last_checkpoint(graph, config)):
        return input
    direct = {}
    for name, stored in (await _conversations(graph, saved)).items():
        in_input = isinstance(input, dict) and _takes(graph, name)
        given = input.get(name, []) if in_input else []
        given = given if isinstance(given, list) else [given]
        update = _repair(stored, given, _saved_results(saved), merges_by_id(graph.channels[name]))
        if update and in_input:
            input = {**input, name: update}
        elif update:
            direct[name] = update
    if direct and not config["configurable"].get("checkpoint_id"):  # a fork must not alter its origin
        await _write(graph, saved, _NO_TASK, direct)
        await _apply_writes(graph, config)
    return input


def _repair(
    stored: list[Any], given: list[Any], results: Mapping[str, ToolMessage], by_id: bool
) -> list[Any] | None:
    """What to give the reducer in place of `given`, if any call needs a result."""
    if not by_id:  # all that is known of the reducer is that it appends
        supplied = [each for each in given if isinstance(each, ToolMessage)]
        last = [results.get(each.tool_call_id, each) for each in missing_results([*stored, *supplied])]
        return [*last, *given] if last else None
    merged = _merged(stored, given)
    whole: list[Any] = []
    added: list[ToolMessage] = []
    known = {each.id for each in _merged(stored, [])}
    for index, message in enumerate(merged):
        whole.append(message)
        # The calls of a new message are the client's own affair.
        if message.id in known and (missing := missing_results([message])):
            answered = _answered_after(merged, index, {each.tool_call_id for each in missing})
            missing = [each for each in missing if each.tool_call_id not in answered]
            whole += (found := [results.get(each.tool_call_id, each) for each in missing])
            added += found
    if not added:
        return None
    # Results for the last round can be appended. Any others need the list written anew.
    appended = _merged(stored, [*added, *given])
    if _rounds(appended) == _rounds(whole):
        return [*added, *given]
    return [RemoveMessage(REMOVE_ALL_MESSAGES), *whole]


def _answered_after(messages: Sequence[Any], index: int, ids: set[str]) -> set[str]:
    answered: set[str] = set()
    for later in range(index + 1, len(messages)):
        if isinstance(message := messages[later], ToolMessage):
            answered.add(message.tool_call_id)
        # Some gateways repeat ids, so what follows another call of the same id does not count.
        if ids <= answered or any(each.tool_call_id in ids for each in missing_results([message])):
            break
    return answered


def _rounds(messages: Sequence[Any]) -> list[str | None]:
    """The order of a conversation, in which one result is as good as another."""
    return [None if isinstance(each, ToolMessage) else each.id for each in messages]


def _merged(stored: list[Any], given: list[Any]) -> list[Any]:
    merged: Any = add_messages(stored, given)
    return list(merged)


def _takes(graph: Graph, name: str) -> bool:
    builder = getattr(graph, "builder", None)
    return isinstance(builder, StateGraph) and name in builder.schemas[builder.input_schema]


async def _conversations(graph: Graph, saved: CheckpointTuple) -> dict[str, list[Any]]:
    """The lists of messages that new ones are added to, whatever their names."""
    values = saved.checkpoint["channel_values"]
    if any(isinstance(each, DeltaChannel) for each in graph.channels.values()):  # only the graph reads those
        state = (await graph.aget_state(saved.config)).values
        values = state if isinstance(state, dict) else {ROOT_CHANNEL: state}
    return {
        name: value
        for name, value in values.items()
        if isinstance(channel := graph.channels.get(name), BinaryOperatorAggregate | DeltaChannel)
        and (name == "messages" or merges_by_id(channel))
        and isinstance(value, list)
        and any(isinstance(each, AIMessage) for each in value)
    }


def _open_calls(conversations: Mapping[str, list[Any]]) -> set[str]:
    return {each.tool_call_id for messages in conversations.values() for each in missing_results(messages)}


def _saved_results(saved: CheckpointTuple) -> dict[str, ToolMessage]:
    kept = {value.tool_call_id: value for _, name, value in saved.pending_writes or () if name == _RESULT}
    return finished_results(saved) | kept


async def _write(graph: Graph, saved: CheckpointTuple, task_id: str, writes: Mapping[str, Any]) -> None:
    if not isinstance(saver := graph.checkpointer, bool | None):
        await saver.aput_writes(saved.config, list(writes.items()), task_id)


async def _apply_writes(graph: Graph, config: RunnableConfig) -> None:
    # Under the id of this run, LangGraph would take the run for a retry, and drop its input.
    metadata = {**config.get("metadata", {}), "run_id": ""}
    await graph.aupdate_state(
        with_guarded_checkpointer(graph, {**config, "metadata": metadata}), None, as_node=END
    )
