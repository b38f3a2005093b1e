"""Thread records in SQLite."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ...contract.codes import Code
from ...errors import StoreError
from ..base import Status, Thread
from ..labels import labels
from .checkpointer import Checkpointer, delete_checkpoints
from .database import Database
from .grants import SqliteGrants
from .items import SqliteItems
from .owners import Owner

FILE_NAME = "b4.sqlite"

_HAS_LABELS = """NOT EXISTS (
    SELECT 1 FROM json_each(?) WHERE NOT EXISTS (
        SELECT 1 FROM labels WHERE label = value AND serial = walked.serial AND thread_id = walked.thread_id
    )
)"""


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
        self.items = SqliteItems(self._database)

    async def get(self, thread_id: str) -> Thread | None:
        with self._database.transaction() as db:
            row = db.execute("SELECT record, owner FROM threads WHERE thread_id = ?", (thread_id,)).fetchone()
        return self._read(*row) if row else None

    async def search(
        self, metadata: Mapping[str, Any], status: Status | None, limit: int, after: Thread | None
    ) -> Sequence[Thread]:
        wanted = sorted(labels(metadata))
        # One label's index gives the order, and the others are looked up row by row.
        source = "labels AS walked JOIN threads USING (thread_id)" if wanted else "threads AS walked"
        tests = ["walked.label = ?", _HAS_LABELS] if wanted else []
        values: list[str | int] = [wanted[0], json.dumps(wanted[1:])] if wanted else []
        if status:
            tests.append("status = 'idle'" if status == "idle" else "status != 'idle'")
        if after:
            tests.append("(walked.serial, walked.thread_id) < (?, ?)")
            values += after.serial, after.thread_id
        query = (
            f"SELECT record, owner FROM {source} WHERE {' AND '.join(tests) or 1}"
            " ORDER BY walked.serial DESC, walked.thread_id DESC"
        )
        with self._database.transaction() as db, closing(db.execute(query, values)) as rows:
            threads = (self._read(*row) for row in rows)
            return list(islice((each for each in threads if status in (None, each.status)), limit))

    async def save(self, thread: Thread, replacing: Thread | None) -> bool:
        busy = thread.status == "busy"
        if replacing and replacing.status == "busy":
            self._held.discard(thread.thread_id)  # first, so that a failed write cannot leave it stuck
        owner = self._owner.name if busy else None
        values = (thread.revision, thread.to_json(), thread.status, thread.serial, owner, thread.thread_id)
        with self._database.transaction(write=True) as db:
            if replacing is None:
                cursor = db.execute(
                    "INSERT OR IGNORE INTO threads (revision, record, status, serial, owner, thread_id)"
                    " VALUES (?, ?, ?, ?, ?, ?)",
                    values,
                )
            else:
                cursor = db.execute(
                    "UPDATE threads SET revision = ?, record = ?, status = ?, serial = ?, owner = ?,"
                    " cancel_requested = 0 WHERE thread_id = ? AND revision = ?",
                    (*values, replacing.revision),
                )
            if not cursor.rowcount:
                return False
            if replacing is None or json.dumps(replacing.metadata) != json.dumps(thread.metadata):
                db.execute("DELETE FROM labels WHERE thread_id = ?", (thread.thread_id,))
                rows = [(label, thread.serial, thread.thread_id) for label in labels(thread.metadata)]
                db.executemany("INSERT INTO labels VALUES (?, ?, ?)", rows)
        if busy:
            self._held.add(thread.thread_id)
        return True

    async def delete(self, thread: Thread) -> bool:
        with self._database.transaction(write=True) as db:
            statement = "DELETE FROM threads WHERE thread_id = ? AND revision = ?"
            if not db.execute(statement, (thread.thread_id, thread.revision)).rowcount:
                return False
            db.execute("DELETE FROM labels WHERE thread_id = ?", (thread.thread_id,))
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

    def _read(self, record: str, owner: str | None) -> Thread:
        thread = Thread.from_json(record)
        if owner is None:
            return thread
        running = thread.thread_id in self._held if owner == self._owner.name else self._owner.is_alive(owner)
        return thread if running else replace(thread, status="interrupted")
