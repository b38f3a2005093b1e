"""The connection: opening, migrating and transactions.

Statements run on the caller's thread. They take microseconds, less than a hop to another thread would.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...contract.codes import Code
from ...errors import StoreError
from .migrations import MIGRATIONS, Migration

_BUSY_SECONDS = 5.0


class Database:
    def __init__(self, path: Path, migrations: Sequence[Migration] = MIGRATIONS) -> None:
        self._path = path
        self._lock = threading.Lock()  # a graph's sync nodes save from worker threads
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

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._using() as connection, connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def flush_log(self) -> None:
        """Deleted rows linger in the write-ahead log until this."""
        with self._using() as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._using() as connection:
            connection.close()

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._connection
        except sqlite3.Error as error:
            damaged = type(error) is sqlite3.DatabaseError
            advice = ". It is damaged: restore a backup, or move it away to start empty" if damaged else ""
            raise self._fault(f"{error}{advice}") from error

    def _prepare(self, migrations: Sequence[Migration]) -> None:
        with self.transaction() as connection:
            version = self._version(connection, len(migrations))  # before anything changes the file
        with self._using() as connection:
            _use_write_ahead_log(connection)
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

    def _fault(self, why: str) -> StoreError:
        return StoreError(f"the database {self._path} cannot be used: {why}.", Code.DATA_FORMAT)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """This statement ignores the busy timeout, and two processes may create the file together."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
