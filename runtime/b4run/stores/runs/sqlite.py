"""The runs in SQLite: in the threads' file, or in a file of their own."""

import re
import sqlite3
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ...api.store import Thread
from .records import RunQuery, RunRecord, thread_digest
from .sql import (
    ADD_TO_SUMS,
    DELIVERY_COLUMNS,
    IF_ABSENT,
    RUN_COLUMNS,
    RUN_VALUES,
    SUM_COLUMNS,
    UNLESS_ENDED,
    UPDATE_CLAIMED,
    SqlRuns,
    sum_rows,
)

if TYPE_CHECKING:  # its migrations import this module
    from ..sqlite.database import SqliteDatabase

# A migration of each database that holds runs. To change the format, append another to both.
RUN_TABLES = [
    """CREATE TABLE runs (
        run_id TEXT PRIMARY KEY,
        serial INTEGER NOT NULL,
        thread TEXT NOT NULL,
        owner TEXT NOT NULL,
        route TEXT NOT NULL,
        status TEXT NOT NULL,
        claim TEXT,
        cost REAL NOT NULL,
        record TEXT NOT NULL,
        detail TEXT
    )""",
    "CREATE INDEX runs_by_age ON runs (serial)",
    "CREATE INDEX runs_by_thread ON runs (thread, serial)",
    "CREATE INDEX runs_by_owner ON runs (owner, serial)",
    "CREATE INDEX runs_by_route ON runs (route, serial)",
    "CREATE INDEX runs_by_status ON runs (status, serial)",
    """CREATE TABLE run_sums (
        owner TEXT NOT NULL,
        day TEXT NOT NULL,
        route TEXT NOT NULL,
        model TEXT NOT NULL,
        owner_name TEXT NOT NULL,
        runs INTEGER NOT NULL,
        failed INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        known_cost_usd REAL NOT NULL,
        unpriced_calls INTEGER NOT NULL,
        PRIMARY KEY (owner, day, route, model)
    ) WITHOUT ROWID""",
    "CREATE INDEX run_sums_by_day ON run_sums (day)",
    "CREATE TABLE run_starts (owner TEXT PRIMARY KEY, starts TEXT NOT NULL) WITHOUT ROWID",
]
DELIVERY_TABLES = [
    """CREATE TABLE webhook_deliveries (
        id TEXT PRIMARY KEY,
        run_id TEXT NOT NULL,
        receiver TEXT NOT NULL,
        host TEXT NOT NULL,
        created REAL NOT NULL,
        due REAL,
        attempts INTEGER NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '',
        url TEXT NOT NULL,
        body TEXT NOT NULL
    )""",
    "CREATE INDEX webhook_deliveries_by_due ON webhook_deliveries (receiver, due)",
    "CREATE INDEX webhook_deliveries_by_run ON webhook_deliveries (run_id)",
    "CREATE INDEX webhook_deliveries_waiting ON webhook_deliveries (receiver, created) WHERE due > 0",
    "CREATE INDEX webhook_deliveries_given_up ON webhook_deliveries (created) WHERE due IS NULL",
]
ADD_DELIVERY = (
    f"INSERT OR IGNORE INTO webhook_deliveries ({DELIVERY_COLUMNS})"
    " VALUES (:id, :run_id, :receiver, :host, :url, :body, :created, :created)"
)
_INSERT = f"INSERT INTO {{runs}} AS stored ({RUN_COLUMNS}) VALUES ({RUN_VALUES})"
_PUT = f"{_INSERT} {UNLESS_ENDED}"
_ADD = f"INSERT INTO run_sums AS stored VALUES ({', '.join('?' * len(SUM_COLUMNS))}) {ADD_TO_SUMS}"


@lru_cache
def for_sqlite(statement: str) -> str:
    named = statement.format(
        runs="runs", run_sums="run_sums", run_starts="run_starts", deliveries="webhook_deliveries"
    )
    return re.sub(r"%\((\w+)\)s", r":\1", named)


def write_run(db: sqlite3.Connection, record: RunRecord, statement: str = _PUT) -> bool:
    if is_written := bool(db.execute(for_sqlite(statement), record.row()).rowcount):
        db.executemany(_ADD, sum_rows(record))
        db.executemany(ADD_DELIVERY, map(vars, record.deliveries))
    return is_written


def erase_runs(db: sqlite3.Connection, thread: Thread) -> int:
    return db.execute("DELETE FROM runs WHERE thread = ?", (thread_digest(thread),)).rowcount


class SqliteRuns(SqlRuns):
    def __init__(self, database: "SqliteDatabase") -> None:
        self._database = database

    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]:
        return await self._database.run(lambda db: db.execute(for_sqlite(query), values).fetchall())

    async def _change(self, statement: str, values: Mapping[str, Any]) -> bool:
        query = for_sqlite(statement)
        return await self._database.run(lambda db: bool(db.execute(query, values).rowcount), write=True)

    def _as_tested(self, column: str, query: RunQuery) -> str:
        """SQLite has no statistics here, so a `+` keeps it from all but the likely narrowest index."""
        is_given = {
            "thread": query.thread is not None,
            "status": query.status in ("pending", "running"),
            "owner": query.owner_key is not None,
            "route": query.route is not None and query.status in (None, "success"),
        }
        best = next((name for name, given in is_given.items() if given), "status")
        return column if column in (best, "serial") else f"+{column}"

    async def put(self, record: RunRecord) -> bool:
        return await self._write(self.announced(record), _PUT)

    async def add(self, record: RunRecord) -> bool:
        return await self._write(record, f"{_INSERT} {IF_ABSENT}")

    async def update(self, record: RunRecord) -> bool:
        return await self._write(self.announced(record), UPDATE_CLAIMED)

    async def _write(self, record: RunRecord, statement: str) -> bool:
        is_written = await self._database.run(lambda db: write_run(db, record, statement), write=True)
        if is_written and record.has_ended:
            await self._database.sync()
        return is_written


class SeparateRuns(SqliteRuns):
    """For threads that are kept in the app's own store."""

    async def erase(self, thread: Thread) -> None:
        if await self._database.run(lambda db: erase_runs(db, thread), write=True):
            await self._database.flush_log()

    async def close(self) -> None:
        await self._database.aclose()
