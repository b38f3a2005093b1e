"""The one event loop that the app runs on, so that a test needs no loop of its own."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from b4run.support.workers import start_loop_thread

_T = TypeVar("_T")
_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


def call(coroutine: Coroutine[Any, Any, _T], timeout: float | None = None) -> _T:
    """Runs it there, with the caller's context variables, and waits."""
    global _loop
    with _starting:
        _loop = _loop or start_loop_thread("b4c-app")
    if asyncio._get_running_loop() is _loop:
        coroutine.close()
        raise RuntimeError("This is the app's own event loop, which cannot wait for itself. Use `await`.")
    future = asyncio.run_coroutine_threadsafe(coroutine, _loop)
    try:
        return future.result(timeout)
    finally:
        future.cancel()  # after Ctrl-C or a test's timeout
