"""Ends the process although the app's code ignores its cancellation, or blocks."""

import asyncio
import atexit
import contextlib
import math
import os
import sys
import threading
from collections.abc import Coroutine
from typing import Any, NoReturn

from ..errors import B4Error
from .logs import log

_CLEANUP_SECONDS = 10
_LEFTOVER_SECONDS = 2
_SLACK_SECONDS = 12  # for cancelled runs to stop, the stores to close and the last tasks to end


def cleanup_seconds() -> float:
    """How long the app's lifespans may take to close."""
    text = os.environ.get("B4_CLEANUP_SECONDS") or _CLEANUP_SECONDS
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise B4Error(f"B4_CLEANUP_SECONDS must be a number of seconds above zero, not {text!r}.")


def start_watchdog(seconds: float) -> None:
    """The last resort, for a blocked event loop or a thread that Python would wait for."""

    def end() -> None:
        with contextlib.suppress(OSError):  # not logged, since the stuck code may hold the logger's lock
            os.write(2, b"The process did not stop in time, and is ended by force.\n")
        os._exit(1)

    timer = threading.Timer(min(seconds + _SLACK_SECONDS, threading.TIMEOUT_MAX), end)
    timer.daemon = True
    timer.start()


async def finishes(work: Coroutine[Any, Any, None], seconds: float) -> bool:
    """Unlike `wait_for`, this does not wait for late work to accept a cancellation."""
    task = asyncio.create_task(work)
    await asyncio.wait([task], timeout=seconds)
    if task.done():
        task.result()
    return task.done()


async def end_tasks(status: int) -> None:
    """Cancels all other tasks. If some go on, it exits with `status`: asyncio would wait for ever."""
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    if tasks and (left := (await asyncio.wait(tasks, timeout=_LEFTOVER_SECONDS))[1]):
        log.warning("Exiting without %d task(s) that ignored their cancellation.", len(left))
        _exit(status)


def _exit(status: int) -> NoReturn:
    """Python's usual exit would close the coroutines, and one that catches everything would then spin."""
    try:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
