"""The connection: opening, migrating and transactions.

Statements run on the caller's thread. They take microseconds, less than a hop to another thread would.
What can take longer stays off the event loop: waiting for a lock, and syncing to the disk.
"""

import asyncio
import contextvars
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ...contract.codes import Code
from ...errors import StoreError
from .log import Eraser, SharedCall, log_size, sync_log, truncate_log
from .migrations import MIGRATIONS, Migration

T = TypeVar("T")

_BUSY_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 0.025
_LOG_BYTES = 4 * 2**20  # a longer log is moved into the database at the next sync
_LOG_PAGES = 16_000  # and one this long by the commit itself, if no sync comes
_PROBE_BYTES = 256 * 2**10


class _Busy(StoreError):
    """Another connection holds the database."""


class SqliteDatabase:
    def __init__(
        self, path: Path, migrations: Sequence[Migration] = MIGRATIONS, *, read_only: bool = False
    ) -> None:
        """With `read_only`, the file must exist, and stays in the format that it has."""
        self._path = path
        self._lock = threading.RLock()  # a graph's sync nodes save from worker threads
        self._thread = ThreadPoolExecutor(1, "b4-sqlite")  # the loop's own pool may be full of tools
        self._sync = SharedCall(self._sync_log)
        self._eraser = Eraser(self._truncate_log)
        self._is_closed = False
        if read_only:
            self._open_to_read(len(migrations))
            return
        has_old_log = log_size(path) > 0
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise self._fault(f"{error}. Set B4_DATA_DIR to a folder that can be written") from error
        try:
            self._prepare(migrations)
        except BaseException:
            self._connection.close()
            raise
        if has_old_log:  # the last process may have ended before it could erase what it had deleted
            self._eraser.erase_later()
        else:
            self._start_log()

    async def run(
        self, work: Callable[[sqlite3.Connection], T], *, write: bool = False, slow: bool = False
    ) -> T:
        """In one transaction. Nothing is written after this returns, even if it was cancelled."""

        def attempt() -> T:
            with self._using() as connection, connection:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                return work(connection)

        pauses = _pauses()
        while True:
            try:
                if slow or not self._lock.acquire(blocking=False):
                    return await self._in_thread(attempt)
                try:
                    return attempt()
                finally:
                    self._lock.release()
            except _Busy:
                if (pause := next(pauses, None)) is None:
                    raise
            await asyncio.sleep(pause)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """For code that is not on the event loop, since it blocks while the database is busy."""
        pauses, has_begun = _pauses(), False
        while True:
            try:
                with self._using() as connection, connection:
                    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    connection.execute("PRAGMA schema_version")  # a reader takes its lock at its first read
                    has_begun = True
                    yield connection
                return
            except _Busy:
                if has_begun or (pause := next(pauses, None)) is None:
                    raise
            time.sleep(pause)  # without the lock, so that reads go on

    async def sync(self) -> None:
        """Returns once all that has been committed would survive a power cut."""
        await self._sync()

    async def flush_log(self) -> None:
        """Makes a deletion durable, and erases its rows from the write-ahead log as soon as that can be."""
        try:
            await self._sync()
        except BaseException:
            self._eraser.erase_later()
            raise
        await self._eraser.erase()

    async def check_writable(self) -> None:
        """Raises `StoreError` if the disk refuses writes. Another writer's lock is no fault."""
        with suppress(_Busy):
            await self._in_thread(self._probe)

    async def aclose(self) -> None:
        await self._in_thread(self.close)

    def close(self) -> None:
        with self._using() as connection:
            self._is_closed = True
            connection.close()

    async def _in_thread(self, work: Callable[[], T]) -> T:
        call = self._thread.submit(contextvars.copy_context().run, work)
        result = asyncio.wrap_future(call)
        try:
            return await asyncio.shield(result)
        except asyncio.CancelledError:
            if not call.cancel():  # it has begun, and must not commit after what the caller does next
                await asyncio.gather(result, return_exceptions=True)
            raise

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._connection
        except sqlite3.Error as error:
            damaged = type(error) is sqlite3.DatabaseError
            advice = ". It is damaged: restore a backup, or move it away to start empty" if damaged else ""
            is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            raise self._fault(f"{error}{advice}", _Busy if is_busy else StoreError) from error

    def _sync_log(self) -> None:
        if not self._logged_file:
            return
        try:
            sync_log(self._logged_file)
        except OSError as error:
            if not self._is_closed:  # closing syncs the database, and removes the log
                raise self._fault(str(error)) from error
        if log_size(self._logged_file) > _LOG_BYTES:
            # The commits are safe by now, so a failure here is not theirs.
            with suppress(StoreError), self._using() as connection:
                _, pages, moved = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
                if pages == moved:
                    self._start_log()

    def _truncate_log(self) -> bool:
        with self._using() as connection:
            if self._is_closed:
                return True
            if truncated := truncate_log(connection):
                self._start_log()
            return truncated

    def _start_log(self) -> None:
        """SQLite syncs at the first write to an empty log. This makes that write, so the loop need not."""
        with suppress(StoreError), self._using() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            connection.execute(f"PRAGMA user_version = {version}")

    def _probe(self) -> None:
        """With no cache, the pages go to the log. They are rolled back, so the next write reuses the room."""
        with self._using() as connection:
            (cache_size,) = connection.execute("PRAGMA cache_size").fetchone()
            connection.execute("BEGIN IMMEDIATE")
            try:
                connection.execute("PRAGMA cache_size = 1")
                connection.execute(f"CREATE TABLE probe AS SELECT zeroblob({_PROBE_BYTES})")
            finally:
                connection.rollback()
                connection.execute(f"PRAGMA cache_size = {cache_size}")

    def _open_to_read(self, newest: int) -> None:
        # Even a reader creates the write-ahead log, unless it is told that the file cannot change.
        mode = "mode=ro" if Path(f"{self._path}-wal").exists() else "immutable=1"
        try:
            self._connection = sqlite3.connect(
                f"{self._path.as_uri()}?{mode}", uri=True, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._fault(str(error)) from error
        try:
            with self.transaction() as connection:
                self._version(connection, newest)
        except BaseException:
            self._connection.close()
            raise

    def _prepare(self, migrations: Sequence[Migration]) -> None:
        with self.transaction() as connection:
            version = self._version(connection, len(migrations))  # before anything changes the file
        with self._using() as connection:
            has_log = _use_write_ahead_log(connection)
            self._logged_file: str = (
                connection.execute("PRAGMA database_list").fetchone()[2] if has_log else ""
            )
            connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}")
            connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA secure_delete = ON")
        if version < len(migrations):
            with self.transaction(write=True) as connection:
                # Read again, because another process may have migrated it meanwhile.
                for migration in migrations[self._version(connection, len(migrations)) :]:
                    for step in migration:
                        if isinstance(step, str):
                            connection.execute(step)
                        else:
                            step(connection)
                connection.execute(f"PRAGMA user_version = {len(migrations)}")
        with self._using() as connection:
            connection.execute("PRAGMA busy_timeout = 0")  # SQLite would sleep on the caller's thread

    def _version(self, connection: sqlite3.Connection, newest: int) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > newest:
            raise self._fault(
                f"a newer b4c wrote it (format {version}; this one reads up to {newest}). "
                "Upgrade b4c and build again, or set B4_DATA_DIR to another folder"
            )
        has_tables = connection.execute("SELECT 1 FROM sqlite_master").fetchone()
        if version < 1 and has_tables:
            raise self._fault("another program wrote it. Set B4_DATA_DIR to another folder")
        return version

    def _fault(self, why: str, kind: type[StoreError] = StoreError) -> StoreError:
        return kind(f"the database {self._path} cannot be used: {why}.", Code.DATA_FORMAT)


def _pauses() -> Iterator[float]:
    """How long to sleep before each new try at a busy database, until it is time to give up."""
    deadline, pause = time.monotonic() + _BUSY_SECONDS, 0.001
    while time.monotonic() < deadline:
        yield pause
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _use_write_ahead_log(connection: sqlite3.Connection) -> bool:
    """This statement ignores the busy timeout, and two processes may create the file together."""
    pauses = _pauses()
    while True:
        try:
            return bool(connection.execute("PRAGMA journal_mode = WAL").fetchone() == ("wal",))
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or (pause := next(pauses, None)) is None:
                raise
        time.sleep(pause)
