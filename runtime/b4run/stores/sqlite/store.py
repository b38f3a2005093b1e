"""Thread records in SQLite."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...contract.codes import Code
from ...errors import StoreError
from ..base import Thread
from .checkpointer import Checkpointer, delete_checkpoints
from .database import Database
from .grants import SqliteGrants
from .owners import Owner

FILE_NAME = "b4.sqlite"


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / FILE_NAME)
        try:
            self._owner = Owner(folder / "owners")
        except OSError as error:
            self._database.close()
            raise StoreError(f"the data folder cannot be used: {error}.", Code.DATA_FORMAT) from error
        self._held: set[str] = set()
        self.checkpointer = Checkpointer(self._database)
        self.grants = SqliteGrants(self._database)

    async def get(self, thread_id: str) -> Thread | None:
        with self._database.transaction() as db:
            row = db.execute("SELECT record, owner FROM threads WHERE thread_id = ?", (thread_id,)).fetchone()
        if row is None:
            return None
        thread, owner = Thread(**json.loads(row[0])), row[1]
        if owner is None:
            return thread
        running = thread_id in self._held if owner == self._owner.name else self._owner.is_alive(owner)
        return thread if running else replace(thread, status="interrupted")

    async def save(self, thread: Thread, replacing: Thread | None) -> bool:
        busy = thread.status == "busy"
        if replacing and replacing.status == "busy":
            self._held.discard(thread.thread_id)  # first, so that a failed write cannot leave it stuck
        values = (thread.revision, json.dumps(vars(thread)), self._owner.name if busy else None)
        with self._database.transaction(write=True) as db:
            if replacing is None:
                cursor = db.execute(
                    "INSERT OR IGNORE INTO threads (revision, record, owner, thread_id) VALUES (?, ?, ?, ?)",
                    (*values, thread.thread_id),
                )
            else:
                cursor = db.execute(
                    "UPDATE threads SET revision = ?, record = ?, owner = ?, cancel_requested = 0"
                    " WHERE thread_id = ? AND revision = ?",
                    (*values, thread.thread_id, replacing.revision),
                )
        if busy and cursor.rowcount:
            self._held.add(thread.thread_id)
        return bool(cursor.rowcount)

    async def delete(self, thread: Thread) -> bool:
        with self._database.transaction(write=True) as db:
            statement = "DELETE FROM threads WHERE thread_id = ? AND revision = ?"
            if not db.execute(statement, (thread.thread_id, thread.revision)).rowcount:
                return False
            delete_checkpoints(db, thread.thread_id)
        self._database.flush_log()
        return True

    async def request_cancel(self, thread: Thread) -> None:
        with self._database.transaction(write=True) as db:
            statement = "UPDATE threads SET cancel_requested = 1 WHERE thread_id = ? AND revision = ?"
            db.execute(statement, (thread.thread_id, thread.revision))

    async def cancel_requests(self) -> Sequence[str]:
        with self._database.transaction() as db:
            query = "SELECT thread_id FROM threads WHERE owner = ? AND cancel_requested"
            return [thread_id for (thread_id,) in db.execute(query, (self._owner.name,))]

    async def ping(self) -> None:
        with self._database.transaction() as db:
            db.execute("SELECT 1 FROM threads LIMIT 1").fetchone()

    async def close(self) -> None:
        self._database.close()
        self._owner.close()
