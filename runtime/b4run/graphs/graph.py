"""A `graph` route: the app's own LangGraph graph, or a function that makes one."""

import asyncio
import inspect
import operator
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.graph import StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.pregel import Pregel
from pydantic import BaseModel, ValidationError

from ..contract.codes import Code
from ..errors import B4Error, InvalidValues, describe
from ..spec import RouteSpec
from ..workers import call
from .history import read_messages
from .leftovers import answer_open_calls, end_round, last_checkpoint, merges_by_id, save_results
from .params import with_params
from .program import Checkpointer, Graph, Program
from .services import Services

_WANTED = "a StateGraph, a compiled graph, or a function that takes nothing or `config` and returns one"


class GraphProgram(Program):
    relays_models = True

    def __init__(self, route: RouteSpec, services: Services) -> None:
        super().__init__(route, services)
        self._made: Graph | None = None
        self._making = asyncio.Lock()
        self._takes_config = False
        if isinstance(route.entry, StateGraph | Pregel) or not callable(route.entry):
            self._made = self._compiled(route.entry)
            return
        parameters = inspect.signature(route.entry).parameters
        required = [name for name, each in parameters.items() if _is_required(each)]
        self._takes_config = bool(required) or "config" in parameters
        if len(required) > 1:
            message = f"`graph` must be {_WANTED}. For a function of `(state, ctx)`, name it `workflow`."
            raise B4Error(f"{route.source}: {message}", Code.ENTRY_SHAPE)

    async def graph(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph:
        if self._takes_config:
            return await self.build(checkpointer, config)
        return await super().graph(checkpointer, config)

    async def build(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph:
        factory: Any = self.route.entry
        if self._takes_config:
            # A copy with nothing of the runtime's in it, which the factory may keep or change.
            public = {
                name: value for name, value in config["configurable"].items() if not name.startswith("__")
            }
            given = {"configurable": public}
            parameter = inspect.signature(factory).parameters.get("config")
            by_name = parameter and parameter.kind is not parameter.POSITIONAL_ONLY
            made = self._compiled(await (call(factory, config=given) if by_name else call(factory, given)))
        else:
            async with self._making:
                made = self._made = self._made or self._compiled(await call(factory))
        return made.copy({"checkpointer": checkpointer})

    async def accept(
        self, graph: Graph, config: RunnableConfig, input: Any, params: Mapping[str, Any]
    ) -> Any:
        input = with_params(input, params)
        builder = getattr(graph, "builder", None)
        if not isinstance(builder, StateGraph) or "__root__" in graph.channels:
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
            elif reducers[name] is operator.add:
                _check_addable(graph.channels[name], name, input[name])
        if isinstance(builder.input_schema, type) and issubclass(builder.input_schema, BaseModel):
            await _check_model(builder.input_schema, graph, config, input)
        return input

    async def keep_results(
        self, graph: Graph, config: RunnableConfig, results: Mapping[str, ToolMessage]
    ) -> None:
        await save_results(graph, config, results)

    async def keep_finished(self, graph: Graph, config: RunnableConfig) -> None:
        await end_round(graph, config)

    async def answer_leftovers(self, graph: Graph, config: RunnableConfig, input: Any) -> Any:
        return await answer_open_calls(graph, config, input)

    def _compiled(self, made: object) -> Graph:
        if isinstance(made, Pregel):
            return made
        if not isinstance(made, StateGraph):
            message = f"`graph` must be {_WANTED}, not a {type(made).__name__}."
            raise B4Error(f"{self.route.source}: {message}", Code.ENTRY_SHAPE)
        try:
            return made.compile()
        except ValueError as error:
            message = f"the graph does not compile: {describe(error)}"
            raise B4Error(f"{self.route.source}: {message}", Code.ENTRY_SHAPE) from error


def _is_required(parameter: inspect.Parameter) -> bool:
    variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not variadic


async def _graph_messages(graph: Graph, config: RunnableConfig, name: str, given: Any) -> list[BaseMessage]:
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
    return messages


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
    schema: type[BaseModel], graph: Graph, config: RunnableConfig, input: Mapping[str, Any]
) -> None:
    """LangGraph validates only after it has stored the input, and blames the first node."""
    stored = await _stored(graph, config)
    given = {name: value for name, value in {**stored, **input}.items() if name in schema.model_fields}
    try:
        schema.model_validate(given, by_name=True)
    except ValidationError as error:
        # What a reducer takes need not be of the field's type.
        reduced = {name for name, channel in graph.channels.items() if not isinstance(channel, LastValue)}
        faults = [each for each in error.errors() if each["loc"] and each["loc"][0] not in reduced]
        if faults:
            raise InvalidValues.of(faults) from None


async def _stored(graph: Graph, config: RunnableConfig) -> Mapping[str, Any]:
    saved = await last_checkpoint(graph, config)
    return saved.checkpoint["channel_values"] if saved else {}
