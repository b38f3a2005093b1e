"""Copies a SQLite store into Postgres, row for row, in one transaction."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from psycopg.errors import UniqueViolation

from ...errors import StoreError
from ..base import Thread
from ..checkpoints import end_in_write, ends_in_channels
from ..labels import labels
from ..memories.copying import memory_copier
from ..sqlite import database as sqlite
from ..sqlite.store import FILE_NAME, SqliteStore
from .database import Database
from .grants import ADD, grant_values
from .pool import Connection
from .settings import Settings
from .text import escaped, unescaped

_TABLES = "threads", "checkpoints", "writes", "items"
_THREAD_COLUMNS = "(thread_id, revision, record, status, serial, labels)"
_MEMORIES = "memory.sqlite"
_NAMED = 5  # threads in a message


async def copy_store(folder: Path, settings: Settings) -> Mapping[str, int]:
    """The number of rows of each table. Raises `StoreError`, having copied nothing."""
    if not (folder / FILE_NAME).is_file():
        raise StoreError(f"there is no {FILE_NAME} in {folder}. Set B4_DATA_DIR to the folder that has it.")
    target = Database(settings)
    try:
        await _refuse_running(folder)
        with closing(sqlite.Database(folder / FILE_NAME)) as file, file.transaction() as source:
            async with AsyncExitStack() as stack:
                memories = None
                if (folder / _MEMORIES).is_file():
                    memories = await stack.enter_async_context(memory_copier(folder / _MEMORIES, target))
                return await target.once(lambda db: _copy(source, db, target.tables, memories), seconds=None)
    finally:
        await target.close()


async def _refuse_running(folder: Path) -> None:
    store = SqliteStore(folder)
    try:
        if busy := await store.search({}, "busy", _NAMED, None):
            names = ", ".join(repr(thread.thread_id) for thread in busy)
            raise StoreError(f"runs are in progress on {names}. Stop the server first. Nothing was copied.")
    finally:
        await store.close()


async def _copy(
    source: sqlite3.Connection,
    db: Connection,
    tables: Mapping[str, str],
    memories: Callable[[Connection], Awaitable[int]] | None,
) -> dict[str, int]:
    counts = dict.fromkeys(_TABLES, 0)
    query = "SELECT thread_id FROM threads UNION SELECT thread_id FROM checkpoints"
    ids = [escaped(thread_id) for (thread_id,) in source.execute(query)]
    async with db.transaction():
        # A thread that is created after this check fails the copy on the primary key.
        taken = " UNION ".join(
            f"SELECT thread_id FROM {tables[table]} WHERE thread_id = ANY(%(ids)s)" for table in _TABLES[:2]
        )
        if both := await (await db.execute(f"{taken} ORDER BY 1", {"ids": ids})).fetchall():
            names = ", ".join(repr(unescaped(thread_id)) for (thread_id,) in both[:_NAMED])
            raise StoreError(
                f"Postgres already has {len(both)} of these threads ({names}). Nothing was copied."
            )
        for table in _TABLES:
            columns = _THREAD_COLUMNS if table == "threads" else ""
            async with db.cursor().copy(f"COPY {tables[table]} {columns} FROM STDIN") as copy:
                for row in _rows(source, table):
                    await copy.write_row(row)
                    counts[table] += 1
        grants = [grant_values(*row) for row in source.execute("SELECT key, pattern FROM grants")]
        for grant in grants:
            await db.execute(ADD.format_map(tables), grant)
        copied = await _copy_items(source, db, tables["store_items"])
        if memories:
            counts["memories"] = await memories(db)
    return {**counts, "grants": len(grants), "store_items": copied}


async def _copy_items(source: sqlite3.Connection, db: Connection, table: str) -> int:
    count = 0
    try:
        async with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in source.execute("SELECT * FROM store_items"):
                await copy.write_row(row)
                count += 1
    except UniqueViolation:
        raise StoreError("Postgres already has some of these store items. Nothing was copied.") from None
    return count


def _rows(source: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    if table == "threads":
        for (record,) in source.execute("SELECT record FROM threads"):
            thread = Thread.from_json(record)
            if thread.status == "busy":  # its process died
                thread = replace(thread, status="interrupted")
            name, marks = escaped(thread.thread_id), sorted(labels(thread.metadata))
            yield [name, thread.revision, thread.to_json(), thread.status, thread.serial, marks]
        return
    for stored in source.execute(f"SELECT * FROM {table}"):
        row: list[Any] = [escaped(value) if isinstance(value, str) else value for value in stored]
        if table == "checkpoints":
            row.append(ends_in_channels(row[4]))
        elif table == "writes":
            row.append(end_in_write(row[7]))
        yield row
