"""Thread records in Postgres. Nothing is cached, so replicas see writes at once."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from ...api.store import Status, Thread
from ...api.thread_index import OWNER, labels
from ..runs.records import RunRecord, thread_digest
from .assistants import PostgresAssistants
from .checkpointer import PostgresCheckpointer
from .database import QUICK_SECONDS, SLOW_SECONDS, PostgresDatabase, Unreachable
from .files import PostgresFiles
from .grants import PostgresGrants
from .items import PostgresItems
from .leases import EXPIRY, LAPSED, LIVE, Leases, lease_end
from .pool import Connection
from .runs import PostgresRuns, run_values, with_run
from .settings import Settings
from .text import escaped

_READ = f"SELECT record, {LIVE}, {LAPSED} FROM {{threads}}"
_LEASE = f"CASE WHEN %(status)s = 'busy' THEN {EXPIRY} END"
# Both also match the new revision, which is there if an earlier attempt committed but was not answered.
_CREATE = f"""
    INSERT INTO {{threads}} AS stored
    VALUES (%(thread)s, %(revision)s, %(record)s, %(status)s, %(serial)s, %(labels)s, {_LEASE})
    ON CONFLICT (thread_id) DO UPDATE SET revision = stored.revision WHERE stored.revision = %(revision)s
    RETURNING true
"""
_REPLACE = f"""
    UPDATE {{threads}} SET
        revision = %(revision)s, record = %(record)s, status = %(status)s, labels = %(labels)s,
        lease_until = {_LEASE}, cancel_requested = cancel_requested AND revision = %(revision)s
    WHERE thread_id = %(thread)s AND (
        revision = %(revision)s
        OR revision = %(replacing)s AND (%(running)s::text IS NULL OR {LIVE} AND record = %(running)s)
    )
    RETURNING true
"""
_AMEND = """
    UPDATE {threads} SET record = %(record)s, labels = %(labels)s
    WHERE thread_id = %(thread)s AND record IN (%(before)s, %(record)s) RETURNING true
"""
_HAS_STATUS = {
    None: "true",
    "idle": "status = 'idle'",
    "busy": f"status = 'busy' AND {LIVE}",
    "interrupted": f"status <> 'idle' AND NOT {LIVE}",
}


def _columns(thread: Thread) -> dict[str, Any]:
    return {"record": thread.to_json(), "labels": sorted(labels(thread.metadata))}


class PostgresStore:
    def __init__(self, settings: Settings) -> None:
        self.database = PostgresDatabase(settings)
        self._leases = Leases(self.database)
        self.checkpointer = PostgresCheckpointer(self.database)
        self.assistants = PostgresAssistants(self.database)
        self.runs = PostgresRuns(self.database, self.save)
        self.files = PostgresFiles(self.database)
        self.grants = PostgresGrants(self.database)
        self.items = PostgresItems(self.database, asyncio.get_running_loop())

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        """Refuses tables that it cannot use. A database that is down is checked once it is back."""
        store = cls(settings)
        try:
            with contextlib.suppress(Unreachable):
                await store.ping()
        except BaseException:
            await store.close()
            raise
        return store

    async def get(self, thread_id: str) -> Thread | None:
        query = f"{_READ} WHERE thread_id = %(thread)s"
        found = await self._find(query, {"thread": escaped(thread_id)}, QUICK_SECONDS)
        return found[0] if found else None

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
        tests = [_HAS_STATUS[status]]
        values: dict[str, Any] = {"limit": limit, "labels": sorted(labels(metadata))}
        if OWNER in metadata:
            tests.append("labels[1] = %(owner)s")
            values["owner"] = values["labels"].pop(0)
        if values["labels"]:
            tests.append("labels @> %(labels)s::text[]")
        if after:
            tests.append(f"({', '.join(order)}) < ({', '.join(f'%({name})s' for name in order)})")
            values |= {name: getattr(after, name) for name in order} | {"thread_id": escaped(after.thread_id)}
        query = f"{_READ} WHERE {' AND '.join(tests)} ORDER BY {' DESC, '.join(order)} DESC LIMIT %(limit)s"
        if status == "interrupted":  # the query passes over a lease that is not yet revoked
            await self._leases.revoke_lapsed()
        return await self._find(query, values, SLOW_SECONDS)

    async def save(self, thread: Thread, replacing: Thread | None, run: RunRecord | None = None) -> bool:
        running = replacing if replacing and replacing.status == "busy" else None
        values = {
            "thread": escaped(thread.thread_id),
            "revision": thread.revision,
            **_columns(thread),
            "status": thread.status,
            "serial": thread.serial,
            "seconds": self.database.settings.lease_seconds,
            "replacing": replacing and replacing.revision,
            "running": running and running.to_json(),
        }
        since = time.monotonic()
        try:
            statement = _REPLACE if replacing else _CREATE
            if run:
                statement, values = with_run(statement, run), values | run_values(run)
            saved = await self.database.rows(statement, values, until=lease_end if running else None)
            while running and not saved:  # it was amended meanwhile, or the lease is lost
                record = await self._record(thread.thread_id, running.revision)
                if record is None or record == values["running"]:
                    break
                values |= _columns(thread.with_amendments(running, Thread.from_json(record)))
                values["running"] = record
                saved = await self.database.rows(statement, values, until=lease_end)
        except BaseException:
            for each in (thread, running):
                if each and each.status == "busy":
                    self._leases.abandon(each)
            raise
        finally:
            if running:
                self._leases.drop(running)
        if saved and thread.status == "busy":
            self._leases.hold(thread, since)
        return bool(saved)

    async def amend(self, thread_id: str, revision: str, change: Callable[[Thread], Thread]) -> Thread | None:
        while record := await self._record(thread_id, revision):
            thread = change(Thread.from_json(record))
            values = {"thread": escaped(thread_id), "before": record, **_columns(thread)}
            if await self.database.rows(_AMEND, values):
                return thread
        return None

    async def delete(self, thread: Thread) -> bool:
        tables, name = self.database.tables, escaped(thread.thread_id)
        may_have_committed = False

        async def remove(db: Connection) -> bool:
            nonlocal may_have_committed
            # Not one statement: it would miss the rows of a write that it had to wait for.
            async with db.transaction():
                await db.execute("SET LOCAL idle_in_transaction_session_timeout = '10s'")
                statement = f"DELETE FROM {tables['threads']} WHERE thread_id = %s AND revision = %s"
                if not (await db.execute(statement, (name, thread.revision))).rowcount:
                    query = f"SELECT FROM {tables['threads']} WHERE thread_id = %s"
                    return may_have_committed and not (await db.execute(query, (name,))).rowcount
                for table in ("checkpoints", "writes", "items"):
                    await db.execute(f"DELETE FROM {tables[table]} WHERE thread_id = %s", (name,))
                for table in ("runs", "files", "file_chunks"):
                    await db.execute(
                        f"DELETE FROM {tables[table]} WHERE thread = %s", (thread_digest(thread),)
                    )
                may_have_committed = True
            return True

        if deleted := await self.database.run(remove, seconds=SLOW_SECONDS):
            self.checkpointer.cache.forget(thread.thread_id)
        return deleted

    async def request_cancel(self, thread: Thread) -> None:
        await self.database.rows(
            "UPDATE {threads} SET cancel_requested = true"
            " WHERE thread_id = %(thread)s AND revision = %(revision)s",
            {"thread": escaped(thread.thread_id), "revision": thread.revision},
        )

    async def cancel_requests(self) -> Sequence[str]:
        return await self._leases.to_stop()

    async def wait_for_lease(self) -> None:
        """Before a tool starts, since a replica that is cut off may no longer have the run's thread."""
        await self._leases.wait_until_renewed()

    async def ping(self) -> None:
        query = "SELECT current_setting('transaction_read_only') = 'on', (SELECT true FROM {threads} LIMIT 1)"
        [(is_read_only, _)] = await self.database.rows(query)
        if is_read_only:  # this fails as any write does, unless a new connection finds a new primary
            await self.database.rows("UPDATE {threads} SET revision = revision WHERE false")

    async def close(self) -> None:
        await self._leases.close()
        await self.items.close()
        await self.database.close()

    async def _record(self, thread_id: str, revision: str) -> str | None:
        query = "SELECT record FROM {threads} WHERE thread_id = %(thread)s AND revision = %(revision)s"
        values = {"thread": escaped(thread_id), "revision": revision}
        return next((record for (record,) in await self.database.rows(query, values, until=lease_end)), None)

    async def _find(self, query: str, values: Mapping[str, Any], seconds: float) -> list[Thread]:
        rows = await self.database.rows(query, values, seconds=seconds)
        if any(has_lapsed for _, _, has_lapsed in rows):
            await self._leases.revoke_lapsed()
            rows = await self.database.rows(query, values, seconds=seconds)
        return [self._read(record, is_leased) for record, is_leased, _ in rows]

    def _read(self, record: str, is_leased: bool) -> Thread:
        thread = Thread.from_json(record)
        if thread.status == "busy" and (not is_leased or self._leases.is_abandoned(thread)):
            return replace(thread, status="interrupted")
        return thread
