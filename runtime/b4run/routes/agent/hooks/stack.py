"""An agent's middleware: which hooks each has, and how to call them, sync or async."""

import asyncio
import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, NamedTuple

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.runtime import get_runtime
from langgraph.types import Command

from ....contract.codes import Code
from ....errors import B4Error
from ....spec import RouteSpec, ToolSpec
from ....support.workers import call

Handler = Callable[[Any], Awaitable[Any]]


class Hook(NamedTuple):
    name: str  # also its node's, which is stored with a paused run
    function: Callable[..., Any]
    is_async: bool

    async def run(self, state: dict[str, Any], config: RunnableConfig) -> Any:
        """As a graph's node, it gets what its parameters name."""
        runtime = get_runtime()
        known = {"config": config, "store": runtime.store, "writer": runtime.stream_writer}
        _, *others = inspect.signature(self.function).parameters.values()
        wanted = {
            each.name: known.get(each.name, runtime)
            for each in others
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            and (each.default is each.empty or each.name in (*known, "runtime"))
        }
        return await call(self.function, state, **wanted)

    async def wrap(self, request: Any, handler: Handler) -> Any:
        if self.is_async:
            return await call(self.function, request, handler)
        blocking = _Blocking(handler)
        try:
            return await call(self.function, request, blocking)
        finally:
            blocking.close()


class _Blocking:
    """A handler for a sync hook. Its thread cannot be stopped, but what it calls must end with the run."""

    def __init__(self, handler: Any) -> None:
        self._handler, self._loop = handler, asyncio.get_running_loop()
        self._calls: list[Future[Any]] = []
        self._closed = False

    def __call__(self, request: Any) -> Any:
        self._calls.append(future := asyncio.run_coroutine_threadsafe(self._run(request), self._loop))
        try:
            return future.result()
        except CancelledError:
            raise asyncio.CancelledError from None  # which a hook's `except Exception` does not catch

    def close(self) -> None:
        self._closed = True
        for each in self._calls:
            each.cancel()

    async def _run(self, request: Any) -> Any:
        if self._closed:
            raise asyncio.CancelledError
        return await self._handler(request)


class Stack:
    def __init__(self, route: RouteSpec, middleware: Sequence[Any]) -> None:
        self.middleware = middleware
        self.tools: list[ToolSpec] = []
        names: set[str] = set()
        for each in middleware:
            if not isinstance(each, AgentMiddleware):
                what = f"the class {each.__name__}" if isinstance(each, type) else f"a {type(each).__name__}"
                raise _fault(route, f"holds {what}, not an instance of LangChain's `AgentMiddleware`")
            if _node_name(each) in names:
                raise _fault(route, f"holds `{each.name}` twice. Give one of them another `name`")
            names.add(_node_name(each))
            for tool in getattr(each, "tools", ()):
                if not isinstance(tool, BaseTool):
                    raise _fault(route, f"holds `{each.name}`, whose `tools` must be LangChain tools")
                if any(tool.name == other.name for other in (*route.tools, *self.tools)):
                    raise _fault(route, f"brings a second tool named `{tool.name}`, in `{each.name}`")
                self.tools.append(ToolSpec(tool.name, tool, route.source, {"deferred": True}))

    def hooks(self, kind: str) -> list[Hook]:
        """In the order in which they run. Of a hook's two forms, the async one is preferred."""
        found = []
        for each in self.middleware:
            for method in (f"a{kind}", kind):
                if getattr(type(each), method) is not getattr(AgentMiddleware, method):
                    found.append(Hook(f"{_node_name(each)}.{kind}", getattr(each, method), method != kind))
                    break
        return found[::-1] if kind.startswith("after") else found


def wrapped(hooks: Sequence[Hook], innermost: Handler) -> Handler:
    handler = innermost
    for hook in reversed(hooks):
        handler = functools.partial(hook.wrap, handler=handler)
    return handler


def _node_name(middleware: Any) -> str:
    return re.sub(r"[:|]", "_", middleware.name)  # LangGraph reserves these


def _fault(route: RouteSpec, what: str) -> B4Error:
    return B4Error(f"{route.source}: `agent_middleware` {what}.", Code.AGENT_OPTION)


async def call_model_through(
    hooks: Sequence[Hook], innermost: Handler, request: ModelRequest[Any]
) -> tuple[ModelResponse[Any], list[Command[Any]]]:
    """Runs the `wrap_model_call` hooks. Gives the response and its commands, innermost first.

    A hook's retry drops the commands of the earlier attempt.
    """
    if not hooks:
        return await innermost(request), []
    commands: list[Command[Any]] = []

    async def handler(changed: ModelRequest[Any]) -> ModelResponse[Any]:
        commands.clear()
        response, commands[:] = await call_model_through(hooks[1:], innermost, changed)
        return response

    result = await hooks[0].wrap(request, handler)
    if isinstance(result, ExtendedModelResponse):
        commands += [result.command] if result.command else []
        result = result.model_response
    if isinstance(result, AIMessage):
        result = ModelResponse([result])
    if not isinstance(result, ModelResponse):
        raise B4Error(
            f"`{hooks[0].name}` returned a {type(result).__name__}, not a ModelResponse or an AIMessage."
        )
    return result, commands
