"""What `b4c data copy` runs: it copies a data folder from SQLite into Postgres, in one transaction.

Exit status 2: nothing was copied.
"""

import argparse
import asyncio
import functools
import os
import sqlite3
import struct
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from psycopg.errors import UniqueViolation

from ..api.thread_index import labels
from ..errors import StoreError, describe
from ..memory import Embedding
from ..memory.rows import MemoryRow
from ..stores import Thread
from ..stores.checkpoints import end_in_write, ends_in_channels
from ..stores.choice import RUNS_FILE
from ..stores.memories import sqlite_schema
from ..stores.memories.postgres_tables import COLUMNS, fitted, memory_database
from ..stores.memories.postgres_vectors import Stored, Vectors, stored
from ..stores.postgres import Settings
from ..stores.postgres.database import PostgresDatabase
from ..stores.postgres.grants import ADD, grant_values
from ..stores.postgres.pool import Connection
from ..stores.postgres.text import escaped, unescaped
from ..stores.runs.sql import ADD_TO_SUMS, RUN_COLUMNS, SUM_COLUMNS
from ..stores.sqlite import database as sqlite
from ..stores.sqlite.migrations import MIGRATIONS, Migration
from ..stores.sqlite.store import FILE_NAME, SqliteStore
from ..support.data_folder import data_folder
from . import load_app

_NOUNS = {
    "threads": ("thread", "threads"),
    "checkpoints": ("checkpoint", "checkpoints"),
    "run_records": ("recorded run", "recorded runs"),
    "files": ("file", "files"),
    "grants": ("grant", "grants"),
    "store_items": ("store item", "store items"),
    "assistants": ("assistant", "assistants"),
    "memories": ("memory", "memories"),
    "runs": ("background run", "background runs"),
}
_ALWAYS_NAMED = ("threads", "checkpoints", "grants")
_ROWS = (
    f"SELECT {', '.join(f'memories.{name}' for name in MemoryRow._fields)}, model, vector"
    " FROM memories LEFT JOIN embeddings ON id = memory_id"
)
_NAMED = 5  # threads in a message
_THREAD_COLUMNS = "thread_id", "revision", "record", "status", "serial", "labels"


async def _fill(
    db: Connection, table: str, rows: Iterable[Sequence[Any]], what: str, columns: Sequence[str] = ()
) -> int:
    """Counts the rows. With no `columns`, a row has all of the table's."""
    count = 0
    listed = f"({', '.join(columns)})" if columns else ""
    try:
        async with db.cursor().copy(f"COPY {table} {listed} FROM STDIN") as copy:
            for row in rows:
                await copy.write_row(row)
                count += 1
    except UniqueViolation:
        raise StoreError(f"Postgres already has some of these {what}. Nothing was copied.") from None
    return count


async def _copy_threads(
    source: sqlite3.Connection, db: Connection, tables: Mapping[str, str]
) -> dict[str, int]:
    """Copies `b4.sqlite`: threads with their checkpoints, runs and files, assistants, grants and items."""
    await _refuse_taken(source, db, tables)
    counts = {"threads": await _fill(db, tables["threads"], _threads(source), "threads", _THREAD_COLUMNS)}
    for table in ("checkpoints", "writes", "items"):
        counts[table] = await _fill(db, tables[table], _rows(source, table), "threads")
    for table in ("assistants", "assistant_versions"):
        counts[table] = await _fill(db, tables[table], source.execute(f"SELECT * FROM {table}"), "assistants")
    for table in ("files", "file_chunks"):
        counts[table] = await _fill(db, tables[table], source.execute(f"SELECT * FROM {table}"), "files")
    runs = source.execute(f"SELECT {RUN_COLUMNS} FROM runs")
    counts["run_records"] = await _fill(db, tables["runs"], runs, "runs")
    values = ", ".join(["%s"] * len(SUM_COLUMNS))
    await db.cursor().executemany(
        f"INSERT INTO {tables['run_sums']} AS stored VALUES ({values}) {ADD_TO_SUMS}",
        source.execute("SELECT * FROM run_sums"),
    )
    await db.cursor().executemany(
        f"INSERT INTO {tables['run_starts']} VALUES (%s, %s) ON CONFLICT DO NOTHING",
        source.execute("SELECT * FROM run_starts"),
    )
    await _fill(
        db, tables["deliveries"], source.execute("SELECT * FROM webhook_deliveries"), "webhook events"
    )
    grants = [grant_values(*row) for row in source.execute("SELECT key, pattern FROM grants")]
    for grant in grants:
        await db.execute(ADD.format_map(tables), grant)
    items = await _fill(db, tables["store_items"], source.execute("SELECT * FROM store_items"), "store items")
    vectors = (
        (*row, list(struct.unpack(f"<{len(packed) // 4}f", packed)))
        for *row, packed in source.execute("SELECT * FROM store_vectors")
    )
    await _fill(db, tables["store_vectors"], vectors, "store items")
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
        names = ", ".join(repr(unescaped(thread_id)) for (thread_id,) in both[:_NAMED])
        raise StoreError(f"Postgres already has {len(both)} of these threads ({names}). Nothing was copied.")


def _threads(source: sqlite3.Connection) -> Iterator[list[Any]]:
    for (record,) in source.execute("SELECT record FROM threads"):
        thread = Thread.from_json(record)
        if thread.status == "busy":  # its process died
            thread = replace(thread, status="interrupted")
        name, marks = escaped(thread.thread_id), sorted(labels(thread.metadata))
        yield [name, thread.revision, thread.to_json(), thread.status, thread.serial, marks]


def _rows(source: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    for values in source.execute(f"SELECT * FROM {table}"):
        row: list[Any] = [escaped(value) if isinstance(value, str) else value for value in values]
        if table == "checkpoints":
            row.append(ends_in_channels(row[4]))
        elif table == "writes":
            row.append(end_in_write(row[7]))
        yield row


async def _prepare_memories(source: sqlite3.Connection, threads: PostgresDatabase) -> str:
    """Makes the table and its indexes, and gives its name."""
    target = memory_database(threads)
    await target.rows("SELECT true")
    vectors = Vectors(target)
    for sample in source.execute("SELECT model, vector FROM embeddings GROUP BY model").fetchall():
        if vector := _vector(*sample):
            await vectors.prepare(vector.space)
    return target.tables["memories"]


async def _copy_memories(source: sqlite3.Connection, table: str, db: Connection) -> int:
    rows = (
        (*fitted(MemoryRow(*row)), *(_vector(model, vector) or (None, None)))
        for *row, model, vector in source.execute(_ROWS)
    )
    return await _fill(db, table, rows, "memories", COLUMNS)


async def _prepare_runs(
    source: sqlite3.Connection, folder: Path, settings: Settings
) -> Callable[[Connection], Awaitable[int]]:
    """Makes the tables of background runs, and gives the function that copies them.

    DBOS's own tables stay behind, so a server queues the unfinished runs again.
    """
    try:
        from ..background import crons, database, outputs, records, schedules
    except ImportError as error:
        why = f"copying {RUNS_FILE} needs the package `dbos` ({describe(error)})"
        raise StoreError(f"{why}. Install it, or move that file away. Nothing was copied.") from None
    target = database.RunsDatabase(settings, folder)
    try:
        await database.off_loop(target.set_up)
    finally:
        target.engine.dispose()
    schema = '"{}"'.format(str(target.schema).replace('"', '""'))

    async def copy(db: Connection) -> int:
        count = 0
        present = {name for (name,) in source.execute("SELECT name FROM sqlite_master")}
        of_crons = crons.crons, crons.temporary_threads
        for table in (*of_crons, outputs.messages, records.digests, schedules.schedules, records.runs):
            if table.name not in present:  # the file has not been opened since the table was added
                continue
            stored = {row[1] for row in source.execute(f"PRAGMA table_info({table.name})")}
            columns = [each.name for each in table.columns if each.name in stored]
            values = (str(records.UNQUEUED) if name == "turn" else name for name in columns)
            rows = source.execute(f"SELECT {', '.join(values)} FROM {table.name}")
            count = await _fill(db, f"{schema}.{table.name}", rows, "background runs", columns)
        return count

    return copy


def _vector(key: str | None, packed: bytes) -> Stored | None:
    if key is None:
        return None
    dimensions, _, model = key.partition(" ")
    return stored(Embedding(model, struct.unpack(f"<{dimensions}f", packed)))


async def copy_store(folder: Path, settings: Settings) -> Mapping[str, int]:
    """The number of rows of each table. Raises `StoreError`, having copied nothing."""
    if not (folder / FILE_NAME).is_file():
        raise StoreError(f"there is no {FILE_NAME} in {folder}. Set B4_DATA_DIR to the folder that has it.")
    target = PostgresDatabase(settings)
    try:
        await _refuse_running(folder)
        with ExitStack() as stack:
            threads = _reading(stack, folder / FILE_NAME, MIGRATIONS)
            others: dict[str, Callable[[Connection], Awaitable[int]]] = {}
            if (path := folder / sqlite_schema.FILE_NAME).is_file():
                source = _reading(stack, path, sqlite_schema.MIGRATIONS)
                others["memories"] = functools.partial(
                    _copy_memories, source, await _prepare_memories(source, target)
                )
            if (path := folder / RUNS_FILE).is_file():
                source = stack.enter_context(closing(sqlite3.connect(path)))
                source.execute("BEGIN")
                others["runs"] = await _prepare_runs(source, folder, settings)

            async def copy(db: Connection) -> dict[str, int]:
                async with db.transaction():
                    counts = await _copy_threads(threads, db, target.tables)
                    return counts | {name: await each(db) for name, each in others.items()}

            return await target.once(copy, seconds=None)
    finally:
        await target.close()


def _reading(stack: ExitStack, path: Path, migrations: Sequence[Migration]) -> sqlite3.Connection:
    file = stack.enter_context(closing(sqlite.SqliteDatabase(path, migrations)))
    return stack.enter_context(file.transaction())


async def _refuse_running(folder: Path) -> None:
    store = SqliteStore(folder)
    try:
        if busy := await store.search({}, "busy", _NAMED, None):
            names = ", ".join(repr(thread.thread_id) for thread in busy)
            raise StoreError(f"runs are in progress on {names}. Stop the server first. Nothing was copied.")
    finally:
        await store.close()


def _main() -> int:
    parser = argparse.ArgumentParser(prog="b4c data copy")
    if not (url := os.environ.get("B4_DATABASE_URL")):
        parser.error("B4_DATABASE_URL is not set")
    config = load_app(parser).config
    try:
        counts = asyncio.run(copy_store(data_folder().absolute(), Settings.of(url, config)))
    except StoreError as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        return 2
    *most, last = (
        f"{count:,} {one if count == 1 else many}"
        for table, (one, many) in _NOUNS.items()
        if (count := counts.get(table, 0)) or table in _ALWAYS_NAMED
    )
    print(f"Copied {', '.join(most)} and {last}.")
    return 0


if __name__ == "__main__":
    sys.exit(_main())
