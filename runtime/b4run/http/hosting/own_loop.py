"""Runs every request on one event loop of the app's own.

Some function hosts make a new loop for each request. The connections that a model's client keeps open
would then belong to a loop that is gone.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from ...support.workers import start_loop_thread


class OwnLoop:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process: a fork has no thread to run one
        self._starting = threading.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        hosts = asyncio.get_running_loop()
        await _on(self._loop(), self._app)(scope, _on(hosts, receive), _on(hosts, send))

    def _loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if os.getpid() not in self._loops:
                self._loops[os.getpid()] = start_loop_thread("b4run-loop")
            return self._loops[os.getpid()]


def _on(
    loop: asyncio.AbstractEventLoop, function: Callable[..., Awaitable[Any]]
) -> Callable[..., Awaitable[Any]]:
    async def there(*arguments: Any) -> Any:
        return await function(*arguments)

    return lambda *arguments: asyncio.wrap_future(asyncio.run_coroutine_threadsafe(there(*arguments), loop))
