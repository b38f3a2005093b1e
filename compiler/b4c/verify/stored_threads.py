"""Reads a store's threads a page at a time. Nothing is created, migrated or written."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from langgraph.checkpoint.base import BaseCheckpointSaver

from b4run.api.config import Config
from b4run.errors import StoreError
from b4run.stores import Thread
from b4run.stores.choice import choose_store
from b4run.support.data_folder import THREADS_FILE

_PAGE = 200
_NOT_YET = "There is no store yet."


class NoStore(Exception):
    """There is none that can be read, and the message says why."""


class StoredThreads(NamedTuple):
    checkpointer: BaseCheckpointSaver[Any]
    # The ids and records after an id. Every format of the tables has that order.
    page: Callable[[str], Awaitable[Sequence[Any]]]

    async def parked_first(self) -> AsyncIterator[Thread | str]:
        """A thread whose record cannot be read comes as its id."""
        for unfinished in (True, False):
            after = ""
            while rows := await self.page(after):
                after = rows[-1][0]
                for id, record in rows:
                    try:
                        thread = Thread.from_json(record)
                    except (ValueError, TypeError, KeyError, AttributeError):
                        if unfinished:
                            yield str(id)
                    else:
                        if thread.unfinished == unfinished:
                            yield thread


@asynccontextmanager
async def open_threads(config: Config, has_disk: bool) -> AsyncIterator[StoredThreads]:
    """Raises `NoStore`. If the store cannot be used, the `stores` check is the one that fails."""
    kind, url, folder, is_forced = choose_store(has_disk)
    if config.store and not is_forced:
        raise NoStore("`Config(store=...)` was not called, since that could change the store.")
    if kind == "postgres" and url:
        opening = _postgres(url, config)
    elif kind == "sqlite" and has_disk:
        opening = _sqlite(folder.absolute() / THREADS_FILE)
    else:
        raise NoStore("There is no store that keeps threads.")
    is_open = False
    try:
        async with opening as stored:
            is_open = True
            yield stored
    except StoreError as error:
        if is_open:
            raise
        raise NoStore(f"The store was not read: {error}") from None


@asynccontextmanager
async def _sqlite(path: Path) -> AsyncIterator[StoredThreads]:
    from b4run.stores.sqlite.checkpointer import SqliteCheckpointer
    from b4run.stores.sqlite.database import SqliteDatabase

    if not path.is_file():
        raise NoStore(_NOT_YET)
    database = SqliteDatabase(path, read_only=True)
    query = f"SELECT thread_id, record FROM threads WHERE thread_id > ? ORDER BY thread_id LIMIT {_PAGE}"
    try:
        if not await database.run(lambda db: db.execute("SELECT 1 FROM sqlite_master").fetchone()):
            raise NoStore(_NOT_YET)
        yield StoredThreads(
            SqliteCheckpointer(database),
            lambda after: database.run(lambda db: db.execute(query, (after,)).fetchall()),
        )
    finally:
        database.close()


@asynccontextmanager
async def _postgres(url: str, config: Config) -> AsyncIterator[StoredThreads]:
    from b4run.stores.postgres.checkpointer import PostgresCheckpointer
    from b4run.stores.postgres.database import SLOW_SECONDS, PostgresDatabase
    from b4run.stores.postgres.migrations import MIGRATIONS
    from b4run.stores.postgres.settings import Settings

    database = PostgresDatabase(Settings.of(url, config), read_only=True)
    query = "SELECT thread_id, record FROM {threads} WHERE thread_id > %(after)s ORDER BY 1 LIMIT %(page)s"
    try:
        table = {"table": database.tables["format"]}
        if not (await database.rows("SELECT to_regclass(%(table)s::text)::text", table))[0][0]:
            raise NoStore(_NOT_YET)
        if (await database.rows("SELECT coalesce(max(version), 0) FROM {format}"))[0][0] > len(MIGRATIONS):
            raise NoStore("The store was not read: a newer b4c wrote it.")
        yield StoredThreads(
            PostgresCheckpointer(database),
            lambda after: database.rows(query, {"after": after, "page": _PAGE}, seconds=SLOW_SECONDS),
        )
    finally:
        await database.close()
