"""Thread records and permission grants in SQLite."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar, cast

from ...api.store import Status, Store, Thread
from ...api.thread_index import labels
from ...contract.codes import Code
from ...errors import StoreError
from ...support.data_folder import THREADS_FILE
from ..runs import RunRecord
from ..runs.sqlite import SqliteRuns, erase_runs, write_run
from .assistants import SqliteAssistants
from .checkpointer import SqliteCheckpointer
from .database import SqliteDatabase
from .files import SqliteFiles, erase_files
from .items import SqliteItems
from .owners import Owner

FILE_NAME = THREADS_FILE

_HAS_LABELS = """NOT EXISTS (
    SELECT 1 FROM json_each(?) WHERE NOT EXISTS (
        SELECT 1 FROM labels WHERE label = value AND serial = walked.serial AND thread_id = walked.thread_id
    )
)"""
T = TypeVar("T")


class _SqliteGrants:
    """Permission grants in SQLite."""

    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database

    async def patterns(self, key: str) -> Sequence[str]:
        query = "SELECT pattern FROM grants WHERE key = ?"
        return await self._database.run(lambda db: [pattern for (pattern,) in db.execute(query, (key,))])

    async def add(self, key: str, pattern: str) -> None:
        await self._change("INSERT OR IGNORE INTO grants (key, pattern) VALUES (?, ?)", [(key, pattern)])

    async def list_grants(self) -> Sequence[tuple[str, str]]:
        return await self._database.run(lambda db: db.execute("SELECT key, pattern FROM grants").fetchall())

    async def revoke_grants(self, keys: Sequence[str], pattern: str | None) -> None:
        statement = "DELETE FROM grants WHERE key = ? AND pattern = coalesce(?, pattern)"
        await self._change(statement, [(key, pattern) for key in keys])

    async def _change(self, statement: str, rows: Sequence[tuple[str, str | None]]) -> None:
        if await self._database.run(lambda db: db.executemany(statement, rows).rowcount, write=True):
            await self._database.sync()


class _RunsBesideThreads(SqliteRuns):
    async def save_with_thread(
        self, store: Store, thread: Thread, replacing: Thread | None, record: RunRecord
    ) -> bool:
        return await cast(SqliteStore, store).save(thread, replacing, self.announced(record))


def _record(db: Connection, thread_id: str, revision: str) -> str | None:
    query = "SELECT record FROM threads WHERE thread_id = ? AND revision = ?"
    return next((record for (record,) in db.execute(query, (thread_id, revision)).fetchall()), None)


def _write_labels(db: Connection, thread: Thread) -> None:
    db.execute("DELETE FROM labels WHERE thread_id = ?", (thread.thread_id,))
    rows = [(label, thread.serial, thread.thread_id, thread.updated_at) for label in labels(thread.metadata)]
    db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", rows)


class SqliteStore:
    """The default `Store`, in the file `b4.sqlite` of a folder that one machine's processes can share."""

    def __init__(self, folder: Path) -> None:
        self._database = SqliteDatabase(folder / FILE_NAME)
        try:
            self._owner = Owner(folder / "owners")
        except OSError as error:
            self._database.close()
            raise StoreError(f"the data folder cannot be used: {error}.", Code.DATA_FORMAT) from error
        self._held: set[tuple[str, str]] = set()  # the id and revision of each thread that runs here
        self.checkpointer = SqliteCheckpointer(self._database)
        self.assistants = SqliteAssistants(self._database)
        self.runs = _RunsBesideThreads(self._database)
        self.grants = _SqliteGrants(self._database)
        self.files = SqliteFiles(self._database)
        self.items = SqliteItems(self._database)

    async def get(self, thread_id: str) -> Thread | None:
        def read(db: Connection) -> Thread | None:
            row = db.execute("SELECT record, owner FROM threads WHERE thread_id = ?", (thread_id,)).fetchone()
            return self._read(*row) if row else None

        return await self._database.run(read)

    async def search(
        self, metadata: Mapping[str, Any], status: Status | None, limit: int, after: Thread | None
    ) -> Sequence[Thread]:
        return await self._search(metadata, status, limit, after, ("serial", "thread_id"))

    async def search_by_change(
        self, metadata: Mapping[str, Any], status: Status | None, limit: int, after: Thread | None
    ) -> Sequence[Thread]:
        return await self._search(metadata, status, limit, after, ("updated_at", "serial", "thread_id"))

    async def _search(
        self,
        metadata: Mapping[str, Any],
        status: Status | None,
        limit: int,
        after: Thread | None,
        order: Sequence[str],
    ) -> Sequence[Thread]:
        wanted = sorted(labels(metadata))
        # One label's index gives the order, and the others are looked up row by row.
        source = "labels AS walked JOIN threads USING (thread_id)" if wanted else "threads AS walked"
        tests = ["walked.label = ?", _HAS_LABELS] if wanted else []
        values: list[str | int] = [wanted[0], json.dumps(wanted[1:])] if wanted else []
        if status:
            tests.append("status = 'idle'" if status == "idle" else "status != 'idle'")
        columns = [f"walked.{name}" for name in order]
        if after:
            tests.append(f"({', '.join(columns)}) < ({', '.join('?' * len(order))})")
            values += (getattr(after, name) for name in order)
        query = (
            f"SELECT record, owner FROM {source} WHERE {' AND '.join(tests) or 1}"
            f" ORDER BY {' DESC, '.join(columns)} DESC"
        )

        def read(db: Connection) -> Sequence[Thread]:
            with closing(db.execute(query, values)) as rows:
                threads = (self._read(*row) for row in rows)
                return list(islice((each for each in threads if status in (None, each.status)), limit))

        return await self._database.run(read)

    async def save(self, thread: Thread, replacing: Thread | None, run: RunRecord | None = None) -> bool:
        """The start of a run is not synced. Its end is, and with it all that the run wrote."""
        busy, claim = thread.status == "busy", (thread.thread_id, thread.revision)
        is_new_claim, saved = busy and claim not in self._held, False
        if is_new_claim:
            self._held.add(claim)  # first, since others may read the record before this call goes on
        try:
            saved = await self._database.run(lambda db: self._write(db, thread, replacing, run), write=True)
        finally:
            if is_new_claim and not saved:
                self._held.discard(claim)
            if (
                replacing
                and replacing.status == "busy"
                and not (busy and replacing.revision == thread.revision)
            ):
                self._held.discard((thread.thread_id, replacing.revision))  # a failed write frees it too
        if saved and not busy:
            await self._database.sync()
        return saved

    async def amend(self, thread_id: str, revision: str, change: Callable[[Thread], Thread]) -> Thread | None:
        def write(db: Connection) -> Thread | None:
            if not (record := _record(db, thread_id, revision)):
                return None
            thread = change(Thread.from_json(record))
            db.execute("UPDATE threads SET record = ? WHERE thread_id = ?", (thread.to_json(), thread_id))
            _write_labels(db, thread)
            return thread

        if amended := await self._database.run(write, write=True):
            await self._database.sync()
        return amended

    async def delete(self, thread: Thread) -> bool:
        def remove(db: Connection) -> bool:
            statement = "DELETE FROM threads WHERE thread_id = ? AND revision = ?"
            if not db.execute(statement, (thread.thread_id, thread.revision)).rowcount:
                return False
            db.execute("DELETE FROM labels WHERE thread_id = ?", (thread.thread_id,))
            self.checkpointer.erase(db, thread.thread_id)
            erase_runs(db, thread)
            erase_files(db, thread)
            return True

        if deleted := await self._database.run(remove, write=True, slow=True):
            await self._database.flush_log()
        return deleted

    async def request_cancel(self, thread: Thread) -> None:
        statement = "UPDATE threads SET cancel_requested = 1 WHERE thread_id = ? AND revision = ?"
        values = thread.thread_id, thread.revision
        await self._database.run(lambda db: db.execute(statement, values).rowcount, write=True)

    async def cancel_requests(self) -> Sequence[str]:
        query = "SELECT thread_id FROM threads WHERE owner = ? AND cancel_requested"
        return await self._database.run(lambda db: [id for (id,) in db.execute(query, (self._owner.name,))])

    async def ping(self) -> None:
        await self._database.run(lambda db: db.execute("SELECT 1 FROM threads LIMIT 1").fetchall())
        await self._database.check_writable()

    async def close(self) -> None:
        await self._database.aclose()
        self._owner.close()

    def _write(self, db: Connection, thread: Thread, replacing: Thread | None, run: RunRecord | None) -> bool:
        if replacing and replacing.status == "busy":
            record = _record(db, thread.thread_id, replacing.revision)
            if record and record != replacing.to_json():
                claimed, replacing = replacing, Thread.from_json(record)
                thread = thread.with_amendments(claimed, replacing)
        owner = self._owner.name if thread.status == "busy" else None
        change = thread.updated_at, thread.thread_id
        values = (thread.revision, thread.to_json(), thread.status, thread.serial, owner, *change)
        if replacing is None:
            cursor = db.execute(
                "INSERT OR IGNORE INTO threads"
                " (revision, record, status, serial, owner, updated_at, thread_id)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                values,
            )
        else:
            cursor = db.execute(
                "UPDATE threads SET revision = ?, record = ?, status = ?, serial = ?, owner = ?,"
                " updated_at = ?, cancel_requested = 0 WHERE thread_id = ? AND revision = ?",
                (*values, replacing.revision),
            )
        if not cursor.rowcount:
            return False
        if replacing is None or json.dumps(replacing.metadata) != json.dumps(thread.metadata):
            _write_labels(db, thread)
        else:
            db.execute("UPDATE labels SET updated_at = ? WHERE thread_id = ?", change)
        if run:
            write_run(db, run)
        return True

    def _read(self, record: str, owner: str | None) -> Thread:
        thread = Thread.from_json(record)
        if owner is None:
            return thread
        claim = thread.thread_id, thread.revision
        running = claim in self._held if owner == self._owner.name else self._owner.is_alive(owner)
        return thread if running else replace(thread, status="interrupted")
