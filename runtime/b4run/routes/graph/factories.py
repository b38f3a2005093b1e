"""A function that makes a route's graph. It may return a context manager, as in `langgraph.json`."""

import asyncio
import contextvars
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    suppress,
)
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from ...contract.codes import Code
from ...errors import B4Error, describe
from ...spec import RouteSpec
from ...support.logs import log
from ...support.workers import call
from ..program import Graph
from .factory_arguments import factory_config, factory_runtime, runtime_type

_WANTED = (
    "a StateGraph, a compiled graph, or a function that makes one from nothing, `config` or a `ServerRuntime`"
)
_open: set[asyncio.Task[None]] = set()  # the loop keeps only weak references


def compiled(route: RouteSpec, made: object) -> Graph:
    if isinstance(made, Pregel):
        return made
    if not isinstance(made, StateGraph):
        message = f"`graph` must be {_WANTED}, not a {type(made).__name__}."
        raise B4Error(f"{route.source}: {message}", Code.ENTRY_SHAPE)
    try:
        return made.compile()
    except ValueError as error:
        message = f"the graph does not compile: {describe(error)}"
        raise B4Error(f"{route.source}: {message}", Code.ENTRY_SHAPE) from error


def is_manager(made: object) -> bool:
    return isinstance(made, AbstractAsyncContextManager | AbstractContextManager)


class Factory:
    def __init__(self, route: RouteSpec, function: Callable[..., Any]) -> None:
        self._route = route
        self._function = function
        parameters = inspect.signature(function).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._runtime, self._context_schema = None, None
        for each in named:
            is_runtime, schema = runtime_type(function, each)
            if is_runtime and self._runtime is None:
                self._runtime, self._context_schema = each, schema
        required = [each for each in named if each.default is each.empty and each is not self._runtime]
        if len(required) > 1:
            message = f"`graph` must be {_WANTED}. For a function of `(state, ctx)`, name it `workflow`."
            raise B4Error(f"{route.source}: {message}", Code.ENTRY_SHAPE)
        optional = [
            each for each in named if each.name == "config" or "RunnableConfig" in str(each.annotation)
        ]
        takes = next(iter(required or optional), None), self._runtime
        self._parameters = [each for each in named if each in takes]
        self.is_per_run, self.takes_runtime = bool(self._parameters), self._runtime is not None

    async def call(self, config: RunnableConfig) -> object:
        positional, named = [], {}
        for each in self._parameters:
            is_runtime = each is self._runtime
            value = (
                await factory_runtime(config, self._context_schema) if is_runtime else factory_config(config)
            )
            if each.kind is each.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[each.name] = value
        return await call(self._function, *positional, **named)

    @asynccontextmanager
    async def entered(self, made: object) -> AsyncIterator[Graph]:
        """The graph of what `call` returned."""
        failure = None
        async with AsyncExitStack() as stack:
            if isinstance(made, AbstractAsyncContextManager):
                made = await stack.enter_async_context(made)
            elif isinstance(made, AbstractContextManager):
                made = stack.enter_context(made)
            try:
                yield compiled(self._route, made)
            except BaseException as error:  # the manager tidies up as usual, and cannot swallow it
                failure = error
        if failure is not None:
            raise failure


class Held:
    """Keeps a factory's context manager entered, until `release` or the end of the loop.

    It has a task of its own: a run is admitted in one task and performed in another, and anyio's scopes,
    which MCP sessions use, must be left in the task that entered them.
    """

    def __init__(self, manager: AbstractAsyncContextManager[Graph], source: str) -> None:
        self._source = source
        self._entered: asyncio.Future[Graph] = asyncio.get_running_loop().create_future()
        self._released = asyncio.Event()
        self._variables: dict[contextvars.ContextVar[Any], Any] = {}
        self._expiry: asyncio.TimerHandle | None = None
        self._task = asyncio.create_task(self._hold(manager))
        _open.add(self._task)
        self._task.add_done_callback(_open.discard)

    async def graph(self) -> Graph:
        try:
            return await self._entered
        except asyncio.CancelledError:
            self._task.cancel()
            raise

    def expire_in(self, seconds: float) -> None:
        self._expiry = asyncio.get_running_loop().call_later(seconds, self._released.set)

    def claim(self) -> bool:
        """Stops the expiry. False if that is too late."""
        if self._expiry:
            self._expiry.cancel()
        return not self._released.is_set()

    @asynccontextmanager
    async def variables(self) -> AsyncIterator[None]:
        """With the context variables that the manager set, as `tracing_context` does."""
        tokens = [variable.set(value) for variable, value in self._variables.items()]
        try:
            yield
        finally:
            for token in tokens:
                token.var.reset(token)

    async def release(self) -> None:
        self._released.set()
        await asyncio.wait([self._task])

    async def _hold(self, manager: AbstractAsyncContextManager[Graph]) -> None:
        before = contextvars.copy_context()
        try:
            async with manager as graph:
                self._variables = {
                    variable: value
                    for variable, value in contextvars.copy_context().items()
                    if variable not in before or before[variable] is not value
                }
                with suppress(asyncio.CancelledError, asyncio.InvalidStateError):  # nobody waits any more
                    self._entered.set_result(graph)
                    await self._released.wait()
        except Exception as error:
            if self._entered.done():
                log.warning("%s: the graph factory failed to close: %s", self._source, describe(error))
            else:
                self._entered.set_exception(error)
        finally:
            self._released.set()
            self._entered.cancel()
