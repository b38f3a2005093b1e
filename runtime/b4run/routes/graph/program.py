"""A `graph` route: the app's own LangGraph graph, or a function that makes one."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from ...spec import RouteSpec
from ..acting import acting_as
from ..params import with_params
from ..program import Checkpointer, Graph, Program, ProgramResult, continues
from ..run_context import typed_context
from ..scope import RunLabels, scope_of
from ..services import Services
from .factories import Factory, Held, compiled, is_manager
from .factory_arguments import is_for_execution
from .input import checked_input
from .open_calls import answer_open_calls, end_round, last_checkpoint, save_results
from .server_config import server_config
from .tool_nodes import keeping_calls

_UNCLAIMED_SECONDS = 10.0  # a run can be refused after its graph is made


class GraphProgram(Program):
    relays_models = True
    takes_runtime = False

    def __init__(self, route: RouteSpec, services: Services) -> None:
        super().__init__(route, services)
        self._made: Graph | None = None
        self._making = asyncio.Lock()
        self._held: WeakKeyDictionary[Graph, Held] = WeakKeyDictionary()  # each for one run
        self._lasting: Held | None = None
        if isinstance(route.entry, StateGraph | Pregel) or not callable(route.entry):
            self._made = compiled(route, route.entry)
        else:
            self._factory = Factory(route, route.entry)
            self.is_per_run, self.takes_runtime = self._factory.is_per_run, self._factory.takes_runtime

    def labelled(
        self, config: RunnableConfig, labels: RunLabels, thread_metadata: Mapping[str, Any]
    ) -> RunnableConfig:
        return server_config(self.services.app, self.route, config, labels, thread_metadata)

    async def graph(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph:
        if self.is_per_run:
            return await self.build(checkpointer, config)
        return await super().graph(checkpointer, config)

    async def build(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph:
        if not self.is_per_run:
            async with self._making:
                if self._made is None:
                    with acting_as(None):  # what it starts outlives the first caller, and is not theirs
                        self._made, self._lasting = await self._make(config)
            return self._made.copy({"checkpointer": checkpointer})
        made, held = await self._make(config)
        graph = made.copy({"checkpointer": checkpointer})
        if held and is_for_execution(config):
            self._held[graph] = held
            held.expire_in(_UNCLAIMED_SECONDS)
        elif held:  # no node will run
            await held.release()
        return graph

    @asynccontextmanager
    async def made_for(self, config: RunnableConfig) -> AsyncIterator[Graph]:
        """A new graph from the factory, for a caller that runs it in the same task."""
        async with self._factory.entered(await self._factory.call(config)) as graph:
            yield graph.copy({"checkpointer": None})

    async def run(self, graph: Graph, config: RunnableConfig, input: Any) -> ProgramResult:
        # A replay repeats every call. On LangGraph 1.0 its tasks keep their ids, so they would be skipped.
        replays = config["configurable"].get("checkpoint_id") and getattr(input, "resume", None) is None
        saved = await last_checkpoint(graph, config) if continues(input) and not replays else None
        config = keeping_calls(graph, config, saved)
        if not (held := self._held.pop(graph, None) or self._lasting):
            return await super().run(graph, config, input)
        if self.is_per_run and not held.claim():
            async with self.made_for(config) as made:
                made = made.copy({"checkpointer": graph.checkpointer, "store": made.store or graph.store})
                return await super().run(made, config, input)
        try:
            async with held.variables():
                return await super().run(graph, config, input)
        finally:
            if self.is_per_run:
                await held.release()

    async def accept(
        self, graph: Graph, config: RunnableConfig, input: Any, params: Mapping[str, Any]
    ) -> Any:
        try:
            typed_context(graph, config)
            return await checked_input(graph, config, with_params(input, params))
        except BaseException:
            if held := self._held.pop(graph, None):
                await held.release()
            raise

    async def keep_results(
        self, graph: Graph, config: RunnableConfig, results: Mapping[str, ToolMessage]
    ) -> None:
        await save_results(graph, config, results)

    async def keep_finished(self, graph: Graph, config: RunnableConfig) -> None:
        if self.is_per_run and graph.config and not scope_of(config).is_hosted:
            graph = graph.copy({"config": None})  # a factory's `with_config(config)` holds the context
        await end_round(graph, config)

    async def close_open_calls(self, graph: Graph, config: RunnableConfig, input: Any) -> Any:
        return await answer_open_calls(graph, config, input)

    async def _make(self, config: RunnableConfig) -> tuple[Graph, Held | None]:
        made = await self._factory.call(config)
        if not is_manager(made):
            return compiled(self.route, made), None
        held = Held(self._factory.entered(made), self.route.source)
        return await held.graph(), held
