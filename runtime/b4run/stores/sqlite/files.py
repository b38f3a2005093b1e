"""Threads' files in SQLite."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import IO

from ...api.store import Thread
from ..files import FILE_COLUMNS, FileTable, StoredFile, check_write, chunks_of
from ..runs.records import thread_digest
from .database import SqliteDatabase


class SqliteFiles(FileTable):
    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database

    async def files(self, thread: Thread) -> Sequence[StoredFile]:
        return await self._database.run(lambda db: _files(db, thread))

    async def chunk(self, thread: Thread, version: str, position: int) -> bytes | None:
        query = "SELECT data FROM file_chunks WHERE thread = ? AND version = ? AND position = ?"
        values = thread_digest(thread), version, position
        rows = await self._database.run(lambda db: db.execute(query, values).fetchall(), slow=True)
        return rows[0][0] if rows else None

    async def put(self, thread: Thread, file: StoredFile, content: IO[bytes]) -> None:
        key = thread_digest(thread)

        def write(db: Connection) -> bool:
            row = db.execute("SELECT record FROM threads WHERE thread_id = ?", (thread.thread_id,)).fetchone()
            check_write(thread, row and Thread.from_json(row[0]), _files(db, thread), file.info)
            replaces = _delete(db, thread, file.info.name)
            db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", (key, file.version, *file.info))
            rows = ((key, file.version, *each) for each in enumerate(chunks_of(content)))
            db.executemany("INSERT INTO file_chunks VALUES (?, ?, ?, ?)", rows)
            return replaces

        if await self._database.run(write, write=True, slow=True):
            await self._database.flush_log()
        else:
            await self._database.sync()

    async def delete(self, thread: Thread, name: str) -> None:
        if await self._database.run(lambda db: _delete(db, thread, name), write=True, slow=True):
            await self._database.flush_log()

    async def copy(self, source: Thread, target: Thread) -> None:
        def write(db: Connection) -> None:
            for table, columns in (("files", FILE_COLUMNS), ("file_chunks", "version, position, data")):
                statement = f"INSERT INTO {table} SELECT ?, {columns} FROM {table} WHERE thread = ?"
                db.execute(statement, (thread_digest(target), thread_digest(source)))

        await self._database.run(write, write=True, slow=True)


def erase_files(db: Connection, thread: Thread) -> None:
    for table in ("files", "file_chunks"):
        db.execute(f"DELETE FROM {table} WHERE thread = ?", (thread_digest(thread),))


def _files(db: Connection, thread: Thread) -> list[StoredFile]:
    rows = db.execute(f"SELECT {FILE_COLUMNS} FROM files WHERE thread = ?", (thread_digest(thread),))
    return [StoredFile.from_row(*row) for row in rows]


def _delete(db: Connection, thread: Thread, name: str) -> bool:
    key, named = thread_digest(thread), "FROM files WHERE thread = ? AND name = ?"
    for (version,) in db.execute(f"SELECT version {named}", (key, name)).fetchall():
        db.execute("DELETE FROM file_chunks WHERE thread = ? AND version = ?", (key, version))
    return bool(db.execute(f"DELETE {named}", (key, name)).rowcount)
