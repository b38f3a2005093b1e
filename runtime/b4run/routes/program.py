"""What the run lifecycle needs from a route, whatever its kind."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt, StateSnapshot, StreamMode
from pydantic import ValidationError

from ..errors import B4Error, InvalidValues, StoreError, describe
from ..langgraph_internals import INTERRUPT, state_values, waiting_nodes, with_stream_writer
from ..spec import RouteSpec
from ..support.compat import is_invalid_resume
from ..support.jsonable import NotJson, jsonable
from ..support.logs import log
from .interrupts import as_event, pending
from .run_context import typed_context, with_context
from .scope import RunLabels, at_checkpoint, scope_of
from .services import Services

if TYPE_CHECKING:
    from .relay import Relay

Graph = Pregel[Any, Any, Any, Any]
Checkpointer = BaseCheckpointSaver[Any] | None


class ProgramResult(NamedTuple):
    output: Any  # plain JSON data
    interrupts: Sequence[Mapping[str, Any]]
    paused: bool  # also at a static breakpoint, which has no interrupt to answer


class Program(ABC):
    """A route, ready to run. The constructor only checks it: whatever is costly waits for the first run."""

    relays_models = False  # whether events come from watching the models that the app's own code calls
    is_per_run = False  # whether the app's own code makes a graph for each run
    # Wraps each run, on any host. It reads the run's checkpoints afterwards.
    recorder: Callable[[Graph, RunnableConfig], AbstractAsyncContextManager[None]] | None = None

    def __init__(self, route: RouteSpec, services: Services) -> None:
        self.route = route
        self.services = services
        self._built: tuple[Checkpointer, Graph] | None = None

    @abstractmethod
    async def build(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph: ...

    @abstractmethod
    async def accept(
        self, graph: Graph, config: RunnableConfig, input: Any, params: Mapping[str, Any]
    ) -> Any:
        """The graph's input for a client's. Raises `InvalidValues`."""

    async def graph(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph:
        if self._built is None or self._built[0] is not checkpointer:
            self._built = checkpointer, await self.build(checkpointer, config)
        return self._built[1]

    def labelled(
        self, config: RunnableConfig, labels: RunLabels, thread_metadata: Mapping[str, Any]
    ) -> RunnableConfig:
        """A run's config, with what the route's code expects its server to add."""
        return config

    def warm_up(self) -> None:
        """Slow work that a server should do before it listens."""
        return

    async def prepare(self) -> None:
        """Raises `B4Error` if the environment lacks something that a run needs."""
        return

    def check_stored(self, config: RunnableConfig, values: Any) -> None:
        """Raises `StateMismatch` if a deploy has changed a type, and the thread's value does not fit it."""
        return

    def may_hold(self, name: str, value: Any) -> bool:
        """Whether this route can have stored the value under that name."""
        return self.route.kind == "graph"

    def continues(self, input: Any, *, failed: bool) -> bool:
        """Whether this input asks to go on with the thread's unfinished run."""
        return input is None

    async def keep_results(
        self, graph: Graph, config: RunnableConfig, results: Mapping[str, ToolMessage]
    ) -> None:
        """When a run stops early, gets the results of the tools that the app's own code called."""
        return

    async def keep_finished(self, graph: Graph, config: RunnableConfig) -> None:
        """Before new input replaces this route's unfinished run, saves the work that did finish."""
        return

    async def close_open_calls(self, graph: Graph, config: RunnableConfig, input: Any) -> Any:
        """The input, with results for the tool calls that the thread's earlier runs left unanswered."""
        return input

    def context_for(self, graph: Graph, config: RunnableConfig) -> Any:
        """The run's context, as the graph takes it."""
        return typed_context(graph, config, self.route.entry)

    def check_edit(self, route_id: str | None, tool: str, arguments: Mapping[str, Any]) -> None:
        """Raises `InvalidValues` if a person's arguments do not fit the tool. `route_id` is a subagent's."""
        return

    def lacks_tool(self, route_id: str | None, tool: str) -> bool:
        """Whether the tool is certainly not offered. `route_id` is a subagent's."""
        return False

    def on_update(self, update: Mapping[str, Any], config: RunnableConfig) -> None:
        """Called with a node's update, once it is on its way to the store."""
        return

    def for_other_hosts(self, graph: Graph) -> Graph:
        """A copy whose own state and output are what `state_of` and `output_of` give."""
        if not self.relays_models:
            return graph.copy()
        from .call_guard import HostedCallGuard

        return graph.with_config(callbacks=[HostedCallGuard(graph)])

    def input_schema(self) -> dict[str, Any] | None:
        """None if it is the graph's own."""
        return None

    def output_schema(self) -> dict[str, Any] | None:
        """None if the route declares none."""
        return None

    def output_of(self, values: Any) -> Any:
        return values

    def state_of(self, values: Any) -> Any:
        return values

    async def run(self, graph: Graph, config: RunnableConfig, input: Any) -> ProgramResult:
        callbacks = self.services.app.config.callbacks or ()
        if not self.relays_models:
            return await self._stream(
                graph, {**config, "callbacks": [*callbacks]} if callbacks else config, input, None
            )
        from .call_guard import CallGuard
        from .relay import Relay

        relay, guard = Relay(scope_of(config).emit), CallGuard(graph)
        outcome = None
        try:
            # The guard is first, so that the relay announces the calls as the graph gets them.
            outcome = await self._stream(
                graph, {**config, "callbacks": [guard, relay, *callbacks]}, input, relay
            )
            if not outcome.paused:
                guard.check_output(outcome.output)
            return outcome
        finally:
            relay.flush()
            if outcome is None or outcome.paused:
                await self.keep_results(graph, at_checkpoint(config, None), relay.results)

    async def _stream(
        self, graph: Graph, config: RunnableConfig, input: Any, relay: "Relay | None"
    ) -> ProgramResult:
        emit, tap, trail = scope_of(config).emit, scope_of(config).tap, scope_of(config).trail
        modes: list[StreamMode] = ["values", "updates", "custom"]
        modes += tap.extra_modes if tap else ()
        if relay:
            modes.append("messages")  # which also makes `invoke` on a model stream
        context = self.context_for(graph, config)
        if tap:
            tap.on_graph(graph, scope_of(config).principal)
        start: Any = partial(_with_events, graph) if tap and tap.wants_events else graph.astream
        if not (tap or relay):
            start = partial(_own_parts, graph)
        stream = start(
            input,
            with_context(graph, config, context, self.route.entry, continues(input)),
            stream_mode=modes,
            subgraphs=True,
            output_keys=graph.output_channels,
            durability="sync",
            **breakpoints_of(graph, config),
        )
        values, paused = None, False
        interrupts: dict[str, Interrupt] = {}
        try:
            async with aclosing(cast(AsyncGenerator[Any, None], stream)) as parts:
                async for namespace, mode, data in parts:
                    if tap:
                        tap.on_part(namespace, mode, data)
                    if mode in ("tasks", "checkpoints", "events"):
                        continue
                    if mode == "custom" and relay:
                        relay.on_custom(data)
                    elif mode == "custom":
                        emit("custom", data)
                    elif mode == "messages" and relay:
                        relay.on_node_message(data[0])
                    elif namespace:
                        continue
                    elif mode == "values":
                        values = _without_interrupts(data, values)
                        if trail:
                            trail.on_values(values)
                    elif INTERRUPT in data:
                        paused = True
                        interrupts.update((each.id, each) for each in data[INTERRUPT])
                    else:
                        self.on_update(data, config)
        except ValidationError as error:
            if not is_invalid_resume(error):
                raise
            # Only the task knows the type that its `interrupt()` asks for, so the question is put again.
            log.warning("%s asks again: %s", self.route.key, InvalidValues.of(error.errors(), "payload"))
            waiting = (await graph.aget_state(at_checkpoint(config, None))).interrupts
            paused, interrupts = True, {each.id: each for each in waiting}
        if values is None and not isinstance(graph.output_channels, str):  # the run changed none of them
            stored = (await graph.aget_state(at_checkpoint(config, None))).values
            values = {name: stored[name] for name in graph.output_channels if name in stored}
        if len(interrupts) > 1:  # in the order of the state's tasks, since some clients answer by position
            waiting = (await graph.aget_state(at_checkpoint(config, None))).interrupts
            interrupts = {each.id: each for each in waiting if each.id in interrupts} | interrupts
        prompts = [pending(each) for each in interrupts.values()]
        output = self.as_json(self.output_of(values))
        if prompts:
            listed = [{**as_event(each), "value": each["value"]} for each in prompts]
            output = {**(output if isinstance(output, dict) else {}), INTERRUPT: listed}
        return ProgramResult(output, prompts, paused)

    def as_json(self, output: Any) -> Any:
        try:
            return jsonable(output)
        except NotJson as error:
            raise B4Error(f"The output of {self.route.source} cannot be sent: {error}.") from None


async def _with_events(graph: Any, *arguments: Any, **options: Any) -> AsyncGenerator[Any, None]:
    """The parts that `astream` gives, with LangChain's events between them."""
    async with aclosing(graph.astream_events(*arguments, version="v2", **options)) as events:
        async for event in events:
            is_part = event["event"] == "on_chain_stream" and not event["parent_ids"]
            yield event["data"]["chunk"] if is_part else ((), "events", event)


async def _own_parts(
    graph: Any, input: Any, config: RunnableConfig, **options: Any
) -> AsyncGenerator[Any, None]:
    """The graph's values and updates alone. What its nodes write goes straight to the viewers."""
    loop, scope, is_open = asyncio.get_running_loop(), scope_of(config), True

    def write(data: Any) -> None:
        if is_open:
            loop.call_soon_threadsafe(scope.emit, "custom", data)

    options |= {"stream_mode": ["values", "updates"], "subgraphs": False}
    try:
        async with aclosing(graph.astream(input, with_stream_writer(config, write), **options)) as parts:
            async for mode, data in parts:
                yield (), mode, data
                # A step's only node is awaited directly, so its code can swallow the run's cancellation.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError
    finally:
        is_open = False


def breakpoints_of(graph: Graph, config: RunnableConfig) -> dict[str, Any]:
    """The client's, with the graph's own, which LangGraph would let the client's replace."""
    merged = {}
    for name, given in scope_of(config).breakpoints.items():
        own = getattr(graph, f"{name}_nodes")
        merged[name] = "*" if "*" in (given, own) else [*own, *given]
    return merged


def continues(input: Any) -> bool:
    """Whether LangGraph takes this input as an order to go on from the checkpoint."""
    return input is None or isinstance(input, Command)


def _without_interrupts(values: Any, earlier: Any) -> Any:
    if not (isinstance(values, dict) and INTERRUPT in values):
        return values
    return {name: value for name, value in values.items() if name != INTERRUPT} or earlier


async def read_state(
    program: Program | None, checkpointer: BaseCheckpointSaver[Any], config: RunnableConfig
) -> StateSnapshot | None:
    """A thread's state as its route sees it, or as it is stored if the route is gone or cannot read it."""
    if program:
        try:
            snapshot = await (await program.graph(checkpointer, config)).aget_state(config)
            return (
                snapshot._replace(values=program.state_of(snapshot.values)) if snapshot.created_at else None
            )
        except StoreError:
            raise
        except Exception as error:
            log.warning("%s cannot read a thread's state: %s", program.route.key, describe(error))
    if (saved := await checkpointer.aget_tuple(config)) is None:
        return None
    values, waiting = state_values(saved.checkpoint), waiting_nodes(saved.checkpoint)
    return StateSnapshot(
        values, waiting, saved.config, saved.metadata, saved.checkpoint["ts"], saved.parent_config, (), ()
    )
