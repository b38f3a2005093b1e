"""Copies `b4.sqlite`: threads with their checkpoints, grants and store items."""

import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...errors import StoreError
from ...stores import Thread
from ...stores.checkpoints import end_in_write, ends_in_channels
from ...stores.labels import labels
from ...stores.postgres.grants import ADD, grant_values
from ...stores.postgres.pool import Connection
from ...stores.postgres.text import escaped, unescaped
from .tables import fill

NAMED = 5  # threads in a message
_THREAD_COLUMNS = "thread_id", "revision", "record", "status", "serial", "labels"


async def copy_threads(
    source: sqlite3.Connection, db: Connection, tables: Mapping[str, str]
) -> dict[str, int]:
    await _refuse_taken(source, db, tables)
    counts = {"threads": await fill(db, tables["threads"], _threads(source), "threads", _THREAD_COLUMNS)}
    for table in ("checkpoints", "writes", "items"):
        counts[table] = await fill(db, tables[table], _rows(source, table), "threads")
    grants = [grant_values(*row) for row in source.execute("SELECT key, pattern FROM grants")]
    for grant in grants:
        await db.execute(ADD.format_map(tables), grant)
    items = await fill(db, tables["store_items"], source.execute("SELECT * FROM store_items"), "store items")
    return {**counts, "grants": len(grants), "store_items": items}


async def _refuse_taken(source: sqlite3.Connection, db: Connection, tables: Mapping[str, str]) -> None:
    """A thread that is created after this check fails the copy on the primary key."""
    query = "SELECT thread_id FROM threads UNION SELECT thread_id FROM checkpoints"
    ids = [escaped(thread_id) for (thread_id,) in source.execute(query)]
    taken = " UNION ".join(
        f"SELECT thread_id FROM {tables[table]} WHERE thread_id = ANY(%(ids)s)"
        for table in ("threads", "checkpoints")
    )
    if both := await (await db.execute(f"{taken} ORDER BY 1", {"ids": ids})).fetchall():
        names = ", ".join(repr(unescaped(thread_id)) for (thread_id,) in both[:NAMED])
        raise StoreError(f"Postgres already has {len(both)} of these threads ({names}). Nothing was copied.")


def _threads(source: sqlite3.Connection) -> Iterator[list[Any]]:
    for (record,) in source.execute("SELECT record FROM threads"):
        thread = Thread.from_json(record)
        if thread.status == "busy":  # its process died
            thread = replace(thread, status="interrupted")
        name, marks = escaped(thread.thread_id), sorted(labels(thread.metadata))
        yield [name, thread.revision, thread.to_json(), thread.status, thread.serial, marks]


def _rows(source: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    for stored in source.execute(f"SELECT * FROM {table}"):
        row: list[Any] = [escaped(value) if isinstance(value, str) else value for value in stored]
        if table == "checkpoints":
            row.append(ends_in_channels(row[4]))
        elif table == "writes":
            row.append(end_in_write(row[7]))
        yield row
