"""What the app holds while it runs: its lifespan and, inside that, its toolsets."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from ..contract.codes import Code
from ..errors import B4Error, describe
from ..spec import AppSpec
from ..support.logs import log
from ..toolsets import ToolSource, source_for

_FILE = "src/lifespan.py"


class Lifetime:
    """One task enters and leaves it all, as task groups demand, whichever request happens to come first."""

    def __init__(self, app: AppSpec, *, starts_processes: bool) -> None:
        self.checks: list[Callable[[], object]] = []  # called once the toolsets are open
        self._lifespan = app.lifespan
        self._sources: dict[int, ToolSource] = {}
        for spec in (each for route in app.routes for each in route.toolsets):
            if id(spec.toolset) not in self._sources:
                self._sources[id(spec.toolset)] = source_for(spec, starts_processes=starts_processes)
        self._task: asyncio.Task[None] | None = None
        self._opened: asyncio.Future[Exception | None]
        self._leave: asyncio.Event

    def source(self, toolset: object) -> ToolSource:
        return self._sources[id(toolset)]

    async def open(self) -> None:
        """Raises `B4Error`, with nothing left open. The next call then tries again."""
        if self._task is None or self._task.done():
            self._opened, self._leave = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._task = asyncio.create_task(self._hold(), context=contextvars.Context())
        if error := await asyncio.shield(self._opened):
            raise error

    async def close(self) -> None:
        if self._task and not self._task.done():
            # On an edge host, requests run on another loop than lifespan events do.
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._end(), self._task.get_loop()))

    async def _end(self) -> None:
        assert self._task
        self._leave.set()
        if not self._opened.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _hold(self) -> None:
        fault: Exception = B4Error("The app was stopped while it started.", Code.HOSTING)
        try:
            # No fault is thrown into the lifespan, so what follows its `yield` runs without a `finally`.
            async with AsyncExitStack() as stack:
                with suppress(asyncio.CancelledError):  # how a host without a shutdown hook ends it
                    try:
                        await self._enter(stack)
                    except Exception as error:
                        fault = error
                    else:
                        self._opened.set_result(None)
                        await self._leave.wait()
        except Exception as error:
            log.error("%s: %s raised while it was left.", Code.HOSTING, _FILE, exc_info=error)
        finally:
            if not self._opened.done():
                self._opened.set_result(fault)

    async def _enter(self, stack: AsyncExitStack) -> None:
        if self._lifespan is not None:
            await _enter_lifespan(self._lifespan, stack)
        stack.push_async_callback(self._close_sources)
        opening = (source.open() for source in self._sources.values())
        for outcome in await asyncio.gather(*opening, return_exceptions=True):
            if outcome is not None:
                raise outcome
        faults = []
        for check in self.checks:
            try:
                check()
            except B4Error as error:
                faults.append(str(error))
        if faults:
            raise B4Error("\n".join(dict.fromkeys(faults)))

    async def _close_sources(self) -> None:
        await asyncio.gather(*(source.close() for source in self._sources.values()))


async def _enter_lifespan(function: Any, stack: AsyncExitStack) -> None:
    try:
        manager = (asynccontextmanager(function) if inspect.isasyncgenfunction(function) else function)()
        if hasattr(manager, "__aenter__"):
            await stack.enter_async_context(manager)
            return
    except (Exception, SystemExit) as error:
        log.error("%s raised.", _FILE, exc_info=error)
        raise B4Error(f"{_FILE}: `lifespan` failed to start: {describe(error)}", Code.HOSTING) from None
    if inspect.iscoroutine(manager):
        manager.close()
    message = f"`lifespan` returned a {type(manager).__name__}, not an async context manager."
    raise B4Error(f"{_FILE}: {message} Use `@asynccontextmanager`, and `yield` once.", Code.HOSTING)
