"""Threads' files in Postgres. Writes to one thread take turns by locking the thread's row."""

from collections.abc import Awaitable, Callable, Sequence
from typing import IO

from ...api.store import Thread
from ..files import FILE_COLUMNS, FileTable, StoredFile, check_write, chunks_of
from ..runs.records import thread_digest
from .database import SLOW_SECONDS, PostgresDatabase
from .pool import Connection
from .text import escaped

_WRITE_SECONDS = 60.0
_LIST = f"SELECT {FILE_COLUMNS} FROM {{files}} WHERE thread = %(thread)s"
_CHUNK = """SELECT data FROM {file_chunks}
    WHERE thread = %(thread)s AND version = %(version)s AND position = %(position)s"""
_DELETE = """
    WITH gone AS (DELETE FROM {files} WHERE thread = %(thread)s AND name = %(name)s RETURNING version)
    DELETE FROM {file_chunks} WHERE thread = %(thread)s AND version IN (SELECT version FROM gone)
"""
# One statement, so that both tables are read as they were at one moment.
_COPY = f"""
    WITH copied AS (
        INSERT INTO {{files}} SELECT %(target)s, {FILE_COLUMNS} FROM {{files}} WHERE thread = %(source)s
        ON CONFLICT DO NOTHING RETURNING version
    )
    INSERT INTO {{file_chunks}} SELECT %(target)s, version, position, data FROM {{file_chunks}}
    WHERE thread = %(source)s AND version IN (SELECT version FROM copied)
"""


class PostgresFiles(FileTable):
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database
        self._tables = database.tables

    async def files(self, thread: Thread) -> Sequence[StoredFile]:
        rows = await self._database.rows(_LIST, {"thread": thread_digest(thread)})
        return [StoredFile.from_row(*row) for row in rows]

    async def chunk(self, thread: Thread, version: str, position: int) -> bytes | None:
        values = {"thread": thread_digest(thread), "version": version, "position": position}
        rows = await self._database.rows(_CHUNK, values, seconds=SLOW_SECONDS)
        return rows[0][0] if rows else None

    async def put(self, thread: Thread, file: StoredFile, content: IO[bytes]) -> None:
        key, tables = thread_digest(thread), self._tables

        async def stored(db: Connection) -> list[StoredFile]:
            rows = await (await db.execute(_LIST.format_map(tables), {"thread": key})).fetchall()
            return [StoredFile.from_row(*row) for row in rows]

        async def write(db: Connection) -> None:
            if file in await stored(db):  # an earlier attempt committed, but was not answered
                return
            # The chunks go first, so that a run on the thread does not wait while they travel.
            for position, chunk in enumerate(chunks_of(content)):
                statement = f"INSERT INTO {tables['file_chunks']} VALUES (%s, %s, %s, %b)"
                await db.execute(statement, (key, file.version, position, chunk))
            check_write(thread, await self._lock(db, thread), await stored(db), file.info)
            await db.execute(_DELETE.format_map(tables), {"thread": key, "name": file.info.name})
            statement = f"INSERT INTO {tables['files']} VALUES (%s, %s, %s, %s, %s, %s)"
            await db.execute(statement, (key, file.version, *file.info))

        await self._transact(write)

    async def delete(self, thread: Thread, name: str) -> None:
        async def remove(db: Connection) -> None:
            await self._lock(db, thread)
            values = {"thread": thread_digest(thread), "name": name}
            await db.execute(_DELETE.format_map(self._tables), values)

        await self._transact(remove)

    async def copy(self, source: Thread, target: Thread) -> None:
        values = {"source": thread_digest(source), "target": thread_digest(target)}
        await self._database.rows(_COPY, values, seconds=_WRITE_SECONDS)

    async def _lock(self, db: Connection, thread: Thread) -> Thread | None:
        query = f"SELECT record FROM {self._tables['threads']} WHERE thread_id = %s FOR NO KEY UPDATE"
        row = await (await db.execute(query, (escaped(thread.thread_id),))).fetchone()
        return Thread.from_json(row[0]) if row else None

    async def _transact(self, work: Callable[[Connection], Awaitable[None]]) -> None:
        async def attempt(db: Connection) -> None:
            async with db.transaction():
                await db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                await db.execute("SET LOCAL idle_in_transaction_session_timeout = '10s'")
                await work(db)

        await self._database.run(attempt, seconds=_WRITE_SECONDS)
