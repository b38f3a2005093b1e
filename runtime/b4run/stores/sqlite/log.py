"""A database's write-ahead log: syncing it to the disk, and erasing deleted rows from it."""

import asyncio
import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from ...errors import StoreError

_QUICK_TRIES = 10
_QUICK_PAUSE_SECONDS = 0.02
_RETRY_SECONDS = 0.5


class SharedCall:
    """Calls a function in a thread. Those who ask before a call has begun all wait for that one."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._thread = ThreadPoolExecutor(1, "b4-sqlite-log")
        self._lock = threading.Lock()
        self._next: Future[None] | None = None

    async def __call__(self) -> None:
        with self._lock:
            if self._next is None or self._next.running() or self._next.done():
                self._next = self._thread.submit(self._function)
            call = self._next
        await asyncio.shield(asyncio.wrap_future(call))


class Eraser:
    """Deleted rows linger in the log until it is truncated, which no one can do while a reader needs it."""

    def __init__(self, truncate: Callable[[], bool]) -> None:
        """`truncate` must not wait, and says whether it succeeded."""
        self._truncate = truncate
        self._lock = threading.Lock()
        self._is_retrying = False
        self._erase = SharedCall(self._try_briefly)

    async def erase(self) -> None:
        """At once if the database is free, and otherwise as soon as it is."""
        await self._erase()

    def erase_later(self) -> None:
        with self._lock:
            if not self._is_retrying:
                self._is_retrying = True
                threading.Thread(target=self._retry, name="b4-sqlite-erase", daemon=True).start()

    def _try_briefly(self) -> None:
        for _ in range(_QUICK_TRIES):
            with self._lock:
                if self._try() or self._is_retrying:
                    return
            time.sleep(_QUICK_PAUSE_SECONDS)
        self.erase_later()

    def _retry(self) -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            with self._lock:
                if self._try():
                    self._is_retrying = False
                    return

    def _try(self) -> bool:
        with contextlib.suppress(StoreError, sqlite3.Error):  # such as a full disk, which may pass
            return self._truncate()
        return False


def truncate_log(connection: sqlite3.Connection) -> bool:
    is_blocked, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_blocked


def log_size(database: str | os.PathLike[str]) -> int:
    try:
        return os.path.getsize(f"{os.path.realpath(database)}-wal")
    except OSError:
        return 0


def sync_log(database: str) -> None:
    """Makes every commit so far durable. SQLite has no locks on this file, so closing it drops none."""
    with open(f"{database}-wal", "rb", buffering=0) as file:
        getattr(os, "fdatasync", os.fsync)(file.fileno())
