"""The one event loop that the app runs on, so that a test needs no loop of its own."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from b4run.support.workers import adopt_loop

_T = TypeVar("_T")
_starting = threading.Lock()
_running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None


def call(coroutine: Coroutine[Any, Any, _T], timeout: float | None = None) -> _T:
    """Runs it there, with the caller's context variables, and waits."""
    loop, thread = _started()
    if threading.current_thread() is thread:
        coroutine.close()
        raise RuntimeError("This is the app's own event loop, which cannot wait for itself. Use `await`.")
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return future.result(timeout)
    finally:
        future.cancel()  # after Ctrl-C or a test's timeout


def _started() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    global _running
    with _starting:
        if _running is None:
            loop = asyncio.new_event_loop()
            loop.call_soon(adopt_loop)
            _running = loop, threading.Thread(target=loop.run_forever, name="b4c-app", daemon=True)
            _running[1].start()
        return _running
