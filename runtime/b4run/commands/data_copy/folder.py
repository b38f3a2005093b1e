"""Copies every database of a data folder, in one transaction."""

import functools
import sqlite3
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from ...errors import StoreError, describe
from ...stores.choice import RUNS_FILE
from ...stores.memories import sqlite_schema
from ...stores.postgres import Settings
from ...stores.postgres.database import Database
from ...stores.postgres.pool import Connection
from ...stores.sqlite import database as sqlite
from ...stores.sqlite.migrations import MIGRATIONS, Migration
from ...stores.sqlite.store import FILE_NAME, SqliteStore
from .memories import copy_memories, prepare_memories
from .threads import NAMED, copy_threads


async def copy_store(folder: Path, settings: Settings) -> Mapping[str, int]:
    """The number of rows of each table. Raises `StoreError`, having copied nothing."""
    if not (folder / FILE_NAME).is_file():
        raise StoreError(f"there is no {FILE_NAME} in {folder}. Set B4_DATA_DIR to the folder that has it.")
    target = Database(settings)
    try:
        await _refuse_running(folder)
        with ExitStack() as stack:
            threads = _reading(stack, folder / FILE_NAME, MIGRATIONS)
            others: dict[str, Callable[[Connection], Awaitable[int]]] = {}
            if (path := folder / sqlite_schema.FILE_NAME).is_file():
                source = _reading(stack, path, sqlite_schema.MIGRATIONS)
                others["memories"] = functools.partial(
                    copy_memories, source, await prepare_memories(source, target)
                )
            if (path := folder / RUNS_FILE).is_file():
                try:
                    from .runs import copy_runs, prepare_runs
                except ImportError as error:
                    why = f"copying {RUNS_FILE} needs the package `dbos` ({describe(error)})"
                    raise StoreError(
                        f"{why}. Install it, or move that file away. Nothing was copied."
                    ) from None
                source = stack.enter_context(closing(sqlite3.connect(path)))
                source.execute("BEGIN")
                others["runs"] = functools.partial(copy_runs, source, await prepare_runs(folder, settings))

            async def copy(db: Connection) -> dict[str, int]:
                async with db.transaction():
                    counts = await copy_threads(threads, db, target.tables)
                    return counts | {name: await each(db) for name, each in others.items()}

            return await target.once(copy, seconds=None)
    finally:
        await target.close()


def _reading(stack: ExitStack, path: Path, migrations: Sequence[Migration]) -> sqlite3.Connection:
    file = stack.enter_context(closing(sqlite.Database(path, migrations)))
    return stack.enter_context(file.transaction())


async def _refuse_running(folder: Path) -> None:
    store = SqliteStore(folder)
    try:
        if busy := await store.search({}, "busy", NAMED, None):
            names = ", ".join(repr(thread.thread_id) for thread in busy)
            raise StoreError(f"runs are in progress on {names}. Stop the server first. Nothing was copied.")
    finally:
        await store.close()
