"""Runs statements, and runs them again if the connection fails. So each must be safe to repeat."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

import psycopg

from ...contract.codes import Code
from ...errors import StoreError
from ...support.logs import log
from .migrations import MIGRATIONS, Migration, migrate, table_names
from .pool import Connection, Pool
from .settings import Settings

_Result = TypeVar("_Result")

QUICK_SECONDS = 4.0  # for the answer to a statement about one record
SLOW_SECONDS = 15.0  # for one that moves a thread's history
_GRACE_SECONDS = 2.0  # an outage shorter than this fails no request
_PAUSE_SECONDS = 0.1
_READ_ONLY = "25006"  # a primary that has become a standby
_PASSING = ("08", "57P", "40", "53300", "25P03", _READ_ONLY)  # lost, stopping, deadlocked, full, timed out


class Unreachable(StoreError):
    """The database is down, or will not let this process in."""


class PostgresDatabase:
    def __init__(
        self, settings: Settings, migrations: Sequence[Migration] = MIGRATIONS, *, read_only: bool = False
    ) -> None:
        self.settings = settings
        self.tables = table_names(settings)
        self._migrations = migrations
        self._read_only = read_only
        self._migrated = read_only  # a reader takes the tables as they are
        self._pool = Pool(settings)
        self._password = settings.connection().get("password")
        self._failing_since: float | None = None
        self._reported = False

    def beside(self, migrations: Sequence[Migration], tables: Mapping[str, str]) -> "PostgresDatabase":
        """The same connections, for tables that only some apps have. They keep a `format` of their own."""
        other = PostgresDatabase(self.settings, migrations)
        other.tables, other._pool = tables, self._pool
        return other

    async def rows(
        self,
        statement: str,
        values: Mapping[str, Any] | None = None,
        *,
        until: Callable[[], float] | None = None,
        seconds: float = QUICK_SECONDS,
    ) -> list[Any]:
        """One statement is one round trip, and holds no lock while this process is slow or frozen."""

        async def fetch(db: Connection) -> list[Any]:
            cursor = await db.execute(statement.format_map(self.tables), values, binary=True)
            return await cursor.fetchall() if cursor.rownumber is not None else []

        return await self.run(fetch, until=until, seconds=seconds)

    async def run(
        self,
        work: Callable[[Connection], Awaitable[_Result]],
        *,
        until: Callable[[], float] | None = None,
        seconds: float | None = QUICK_SECONDS,
    ) -> _Result:
        """Tries through the first moments of an outage, or `until` that monotonic time if it is later."""
        started, deadline = time.monotonic(), None
        while True:
            try:
                return await self.once(work, seconds)
            except Unreachable as error:
                now = time.monotonic()
                self._failing_since = self._failing_since or now
                # A second try even in a known outage: it may be over, and that connection left from before.
                deadline = deadline or max(self._failing_since + _GRACE_SECONDS, started + _PAUSE_SECONDS)
                if now > deadline:
                    if not self._reported:
                        self._reported = True
                        log.warning("%s", error)
                    if not until or now > until():
                        raise
            await asyncio.sleep(_PAUSE_SECONDS)

    async def once(self, work: Callable[[Connection], Awaitable[_Result]], seconds: float | None) -> _Result:
        try:
            if not self._migrated:  # here, since the database may have been down at start-up
                await self._attempt(
                    lambda db: migrate(db, self.settings, self._migrations, self.tables), SLOW_SECONDS
                )
                self._migrated = True
            result = await self._attempt(work, seconds)
        except psycopg.Error as error:
            raise self._fault(error) from None
        if self._reported:
            log.info("The database is available again.")
        self._failing_since, self._reported = None, False
        return result

    async def close(self) -> None:
        await self._pool.close()

    async def _attempt(
        self, work: Callable[[Connection], Awaitable[_Result]], seconds: float | None
    ) -> _Result:
        async with self._pool.connection(seconds) as db:
            try:
                if not self._read_only:
                    return await work(db)
                async with db.transaction():
                    await db.execute("SET TRANSACTION READ ONLY")
                    return await work(db)
            except psycopg.Error as error:
                if error.sqlstate == _READ_ONLY:
                    await db.close()  # a new connection may reach the new primary
                raise

    def _fault(self, error: psycopg.Error) -> StoreError:
        why = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        if self._password:
            why = why.replace(self._password, "***")
        state = error.sqlstate
        if state.startswith(_PASSING) if state else isinstance(error, psycopg.OperationalError):
            return Unreachable(f"the database is unavailable: {why}.", Code.DATA_FORMAT)
        return StoreError(f"the database cannot be used: {why}.", Code.DATA_FORMAT)
