"""Checks a client's input against the state of a `graph` route, before any of it is stored."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.graph import StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from pydantic import BaseModel, PydanticUserError, ValidationError

from ...errors import InvalidValues
from ...langgraph_internals import ROOT_CHANNEL
from ...models.conversation import read_messages
from ...support.compat import DeltaChannel, Overwrite
from ...tools.annotations import adapter_for, split
from ..program import Graph
from .open_calls import last_checkpoint, merges_by_id


async def checked_input(graph: Graph, config: RunnableConfig, input: Any) -> Any:
    """Raises `InvalidValues`."""
    builder = getattr(graph, "builder", None)
    whole: set[str] = set()  # the keys whose values take the place of the stored ones
    if isinstance(input, dict):
        whole = {name for name, value in input.items() if isinstance(value, Overwrite)}
        input = {name: value.value if name in whole else value for name, value in input.items()}
    if not isinstance(builder, StateGraph) or ROOT_CHANNEL in graph.channels:
        return input
    if not isinstance(input, dict):
        raise InvalidValues([("input", "Must be an object")])
    reducers = {
        name: each.operator
        for name, each in graph.channels.items()
        if isinstance(each, BinaryOperatorAggregate)
    }
    for name in input.keys() & reducers.keys():
        if merges_by_id(graph.channels[name]):
            input[name] = await _graph_messages(graph, config, name, input[name])
        elif reducers[name] is operator.add and name not in whole:
            _check_addable(graph.channels[name], name, input[name])
    if isinstance(builder.input_schema, type) and issubclass(builder.input_schema, BaseModel):
        await _check_model(builder.input_schema, graph, config, input, whole)
    for name in whole & builder.schemas[builder.input_schema].keys() & graph.channels.keys():
        input[name] = await _replacement(graph, config, name, input[name])
    return input


async def _replacement(graph: Graph, config: RunnableConfig, name: str, value: Any) -> Any:
    """The write that sets a key past its reducer. A conversation is never replaced, only added to."""
    channel: Any = graph.channels[name]
    is_reduced = isinstance(channel, BinaryOperatorAggregate | DeltaChannel)
    if merges_by_id(channel) or not (is_reduced or isinstance(channel, LastValue)):
        return value
    if value is not None or is_reduced:  # many a graph starts a key as None without saying so in its type
        try:
            value = adapter_for(split(channel.ValueType)[0]).validate_python(value, by_name=True)
        except ValidationError as error:
            raise InvalidValues.of(error.errors(), name) from None
        except (NameError, PydanticUserError):  # a type that exists only for type checkers
            pass
    # An empty channel stores its first write as it is, even an `Overwrite`.
    has_value = is_reduced and (channel.is_available() or name in await _stored(graph, config))
    return Overwrite(value) if has_value or isinstance(channel, DeltaChannel) else value


async def _graph_messages(graph: Graph, config: RunnableConfig, name: str, given: Any) -> list[Any]:
    """`add_messages` also takes a lone message, and removals."""
    items = given if isinstance(given, list) else [given]
    removals = {index: id for index, item in enumerate(items) if (id := _removal(item)) is not None}
    try:
        # With a stand-in for each removal, so that an error has the right index.
        messages = read_messages(["" if index in removals else item for index, item in enumerate(items)])
    except InvalidValues as error:
        raise InvalidValues(
            (name + path.removeprefix("messages"), why) for path, why in error.issues
        ) from None
    stored = (await _stored(graph, config)).get(name, ()) if removals else ()
    ids = {getattr(each, "id", None) for each in stored}
    for index, message in enumerate(messages):
        if index not in removals:
            ids.add(message.id)
        elif (id := removals[index]) == REMOVE_ALL_MESSAGES:
            messages[index], ids = RemoveMessage(id), set()
        elif id in ids and REMOVE_ALL_MESSAGES not in removals.values():  # or it is stored as a message
            messages[index] = RemoveMessage(id)
        else:
            raise InvalidValues([(f"{name}.{index}.id", "Must be the id of a message in the thread")])
    channel: Any = graph.channels[name]
    if not channel.is_available():  # it would store its first write without the reducer
        return messages
    return [_as_sent(item, message) for item, message in zip(items, messages, strict=True)]


def _as_sent(item: Any, message: BaseMessage) -> Any:
    """The history shows a run's input, so an item keeps its form if the reducer reads it as this message."""
    if isinstance(item, dict) and not isinstance(message, RemoveMessage):
        with suppress(Exception):  # a form that only b4c reads
            if convert_to_messages([sent := {**item, "id": message.id}]) == [message]:
                return sent
    return message


def _removal(item: Any) -> str | None:
    """The id that the item asks to remove, which is empty if it gives none."""
    match item:
        case {"lc": 1, "id": [*_, "RemoveMessage"], "kwargs": dict(fields)}:
            id = fields.get("id")
        case dict() if item.get("role", item.get("type")) == "remove":
            id = item.get("id")
        case RemoveMessage():
            id = item.id
        case _:
            return None
    return id if isinstance(id, str) else ""


def _check_addable(channel: Any, name: str, value: Any) -> None:
    if channel.is_available():
        try:
            channel.get() + value
        except TypeError:
            raise InvalidValues([(name, f"Must be of type {type(channel.get()).__name__}")]) from None


async def _check_model(
    schema: type[BaseModel], graph: Graph, config: RunnableConfig, input: Mapping[str, Any], whole: set[str]
) -> None:
    """LangGraph validates only after it has stored the input, and blames the first node."""
    stored = await _stored(graph, config)
    given = {name: value for name, value in {**stored, **input}.items() if name in schema.model_fields}
    try:
        schema.model_validate(given, by_name=True)
    except ValidationError as error:
        # What a reducer takes need not be of the field's type.
        reduced = {name for name, channel in graph.channels.items() if not isinstance(channel, LastValue)}
        faults = [each for each in error.errors() if each["loc"] and each["loc"][0] not in reduced - whole]
        if faults:
            raise InvalidValues.of(faults) from None


async def _stored(graph: Graph, config: RunnableConfig) -> Mapping[str, Any]:
    saved = await last_checkpoint(graph, config)
    return saved.checkpoint["channel_values"] if saved else {}
