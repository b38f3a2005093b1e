"""A `graph` route: the app's own LangGraph graph, or a function that makes one."""

import asyncio
import operator
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.graph import StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.pregel import Pregel
from pydantic import BaseModel, ValidationError

from ..errors import InvalidValues
from ..spec import RouteSpec
from .factories import Factory, Held, compiled, is_manager
from .history import read_messages
from .leftovers import answer_open_calls, end_round, last_checkpoint, merges_by_id, save_results
from .params import with_params
from .program import Checkpointer, Graph, Outcome, Program
from .run_context import typed_context
from .scope import Scope, scope_of
from .services import Services

_UNCLAIMED_SECONDS = 10.0  # a run can be refused after its graph is made


class GraphProgram(Program):
    relays_models = True

    def __init__(self, route: RouteSpec, services: Services) -> None:
        super().__init__(route, services)
        self._made: Graph | None = None
        self._making = asyncio.Lock()
        self._held: WeakKeyDictionary[Graph, Held] = WeakKeyDictionary()  # each for one run
        self._lasting: Held | None = None
        self.is_per_run = False
        if isinstance(route.entry, StateGraph | Pregel) or not callable(route.entry):
            self._made = compiled(route, route.entry)
        else:
            self._factory = Factory(route, route.entry)
            self.is_per_run = self._factory.takes_config

    async def graph(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph:
        if self.is_per_run:
            return await self.build(checkpointer, config)
        return await super().graph(checkpointer, config)

    async def build(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph:
        if not self.is_per_run:
            async with self._making:
                if self._made is None:
                    self._made, self._lasting = await self._make(config)
            return self._made.copy({"checkpointer": checkpointer})
        made, held = await self._make(config)
        graph = made.copy({"checkpointer": checkpointer})
        if held and any(isinstance(each, Scope) for each in config["configurable"].values()):
            self._held[graph] = held
            held.expire_in(_UNCLAIMED_SECONDS)
        elif held:  # only to read the state
            await held.release()
        return graph

    @asynccontextmanager
    async def made_for(self, config: RunnableConfig) -> AsyncIterator[Graph]:
        """A new graph from the factory, for a caller that runs it in the same task."""
        async with self._factory.entered(await self._factory.call(config)) as graph:
            yield graph.copy({"checkpointer": None})

    async def run(self, graph: Graph, config: RunnableConfig, *args: Any, **options: Any) -> Outcome:
        if not (held := self._held.pop(graph, None) or self._lasting):
            return await super().run(graph, config, *args, **options)
        if self.is_per_run and not held.claim():
            async with self.made_for(config) as made:
                made = made.copy({"checkpointer": graph.checkpointer, "store": made.store or graph.store})
                return await super().run(made, config, *args, **options)
        try:
            async with held.variables():
                return await super().run(graph, config, *args, **options)
        finally:
            if self.is_per_run:
                await held.release()

    async def accept(
        self, graph: Graph, config: RunnableConfig, input: Any, params: Mapping[str, Any]
    ) -> Any:
        try:
            typed_context(graph, config)
            return await self._accept(graph, config, with_params(input, params))
        except BaseException:
            if held := self._held.pop(graph, None):
                await held.release()
            raise

    async def _accept(self, graph: Graph, config: RunnableConfig, input: Any) -> Any:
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
        if self.is_per_run and graph.config and not scope_of(config).is_hosted:
            graph = graph.copy({"config": None})  # a factory's `with_config(config)` holds the context
        await end_round(graph, config)

    async def answer_leftovers(self, graph: Graph, config: RunnableConfig, input: Any) -> Any:
        return await answer_open_calls(graph, config, input)

    async def _make(self, config: RunnableConfig) -> tuple[Graph, Held | None]:
        made = await self._factory.call(config)
        if not is_manager(made):
            return compiled(self.route, made), None
        held = Held(self._factory.entered(made), self.route.source)
        return await held.graph(), held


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
