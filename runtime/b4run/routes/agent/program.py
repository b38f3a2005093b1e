"""Connects the agent loop to the run lifecycle."""

import functools
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError
from langgraph.graph import END

from ...api.agent import Agent
from ...contract.codes import Code
from ...contract.hints import install_command
from ...errors import B4Error, InvalidValues, StateMismatch
from ...models.conversation import read_messages
from ...spec import RouteSpec
from ...support.logs import log
from ..program import Checkpointer, Graph, Program, ProgramResult
from ..scope import RunLabels, at_checkpoint, scope_of, with_scope
from ..services import Services
from .abilities import memory_of
from .loop import Loop

_MAX_FITTING = 10_000  # forgetting one costs only another read of its state


class AgentProgram(Program):
    def __init__(self, route: RouteSpec, services: Services) -> None:
        super().__init__(route, services)
        if not isinstance(route.entry, Agent):
            message = f"`agent` must be a `b4run.Agent`, not a {type(route.entry).__name__}."
            hint = "Export a graph, such as one from `create_agent`, as `graph`."
            raise B4Error(f"{route.source}: {message} {hint}", Code.ENTRY_SHAPE)
        self._loop = _loop_class(route, route.entry)(route, route.entry, services)
        self._fitting: dict[str, None] = {}  # threads whose stored state this code has accepted
        memory = memory_of(route, services)
        if memory and memory.collection.records_episodes:
            from ...capabilities.memory.episodes import Episode

            def record(graph: Graph, config: RunnableConfig) -> AbstractAsyncContextManager[None]:
                episode = Episode(memory, config, lambda: graph.aget_state(at_checkpoint(config, None)))
                return episode.recording(lambda: scope_of(config).cancelled.is_set())

            self.recorder = record

    async def build(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph:
        return self._loop.compile(checkpointer)

    def labelled(
        self, config: RunnableConfig, labels: RunLabels, thread_metadata: Mapping[str, Any]
    ) -> RunnableConfig:
        config = super().labelled(config, labels, thread_metadata)
        scope = replace(
            scope_of(config), client_tools=labels.client_tools, client_results=labels.client_results
        )
        return with_scope(config, scope) if self.route.client_tools else config

    def warm_up(self) -> None:
        answerer = self._loop.answerer
        for model in (answerer.model, *answerer.fallbacks):
            try:
                model.warm_up()
            except (B4Error, ImportError) as error:
                _warn_once(f"{error} Until that is fixed, runs of the agents that use it will fail.")

    async def prepare(self) -> None:
        await self._loop.prepare()

    async def accept(
        self, graph: Graph, config: RunnableConfig, input: Any, params: Mapping[str, Any]
    ) -> Any:
        input = {} if input is None else input
        if not isinstance(input, dict):
            raise InvalidValues([("input", "Must be an object with `messages`")])
        messages = read_messages(input.get("messages", []))
        update = self._loop.state.from_input({**input, **params})
        if update or not messages or not self._is_checked(config):
            # LangGraph's server gives a run with no thread no checkpointer.
            current = (await graph.aget_state(config)).values if graph.checkpointer else {}
            self.check_stored(config, current)
            own = {name: each for name, each in current.items() if name not in scope_of(config).foreign}
            if not (messages or current.get("messages")):
                raise InvalidValues([("messages", "A thread's first run needs at least one message")])
            update = self._loop.state.checked(update, own) if update else {}
        return {**params, **update, "messages": messages}

    def check_stored(self, config: RunnableConfig, values: Any) -> None:
        if self._is_checked(config):
            return
        scope = scope_of(config)
        for name in self._loop.state.fields.keys() & values.keys():
            try:
                self._loop.state.fields[name].check_stored(values[name])
            except StateMismatch:
                if not any(other.may_hold(name, values[name]) for other in scope.other_routes):
                    raise
                scope.foreign.add(name)
        self._fitting[config["configurable"]["thread_id"]] = None
        if len(self._fitting) > _MAX_FITTING:
            del self._fitting[next(iter(self._fitting))]

    def _is_checked(self, config: RunnableConfig) -> bool:
        is_known = config["configurable"]["thread_id"] in self._fitting and not scope_of(config).other_routes
        return is_known or not self._loop.state.fields

    def may_hold(self, name: str, value: Any) -> bool:
        try:
            self._loop.state.fields[name].check_stored(value)
        except (KeyError, StateMismatch):
            return False
        return True

    def continues(self, input: Any, *, failed: bool) -> bool:
        return input is None or input == {}

    async def keep_finished(self, graph: Graph, config: RunnableConfig) -> None:
        # This applies the finished tasks' results and drops the others. The reducer then answers those.
        if (await graph.aget_state(config)).tasks:
            await graph.aupdate_state(config, None, as_node=END)

    def check_edit(self, route_id: str | None, tool: str, arguments: Mapping[str, Any]) -> None:
        self._loop.check_edit(route_id, tool, arguments)

    def lacks_tool(self, route_id: str | None, tool: str) -> bool:
        return self._loop.lacks_tool(route_id, tool)

    def on_update(self, update: Mapping[str, Any], config: RunnableConfig) -> None:
        self._loop.announce(update, config)

    async def run(self, graph: Graph, config: RunnableConfig, input: Any) -> ProgramResult:
        try:
            if self.recorder:
                async with self.recorder(graph, config):
                    return await super().run(graph, config, input)
            return await super().run(graph, config, input)
        except GraphRecursionError as error:
            raise self._loop.explained(error) from None


def _loop_class(route: RouteSpec, agent: Agent) -> type[Loop]:
    if not agent.agent_middleware:
        return Loop
    try:
        from .hooks import HookedLoop
    except ModuleNotFoundError as error:
        command = install_command("langchain>=1.7,<2")
        message = f"`agent_middleware` needs the `langchain` package: {error}. Run: {command}"
        raise B4Error(f"{route.source}: {message}", Code.AGENT_OPTION) from error
    return HookedLoop


@functools.cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
