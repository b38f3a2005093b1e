"""Keeps the record of runs in step with the queue, which is in another database.

The runner records each try. What only the queue knows (a submit, an end with no try, a deletion) is copied
from here. A row notes which status was copied, so what a crash or an earlier release left out is found later.
"""

import json
import zlib
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from ..runs import Runner
from ..runs.recorder import MAX_ERROR_CHARACTERS, new_record
from ..runs.run import CANCELLED_OUTPUT
from ..stores import Thread
from ..stores.runs import RunRecord, RunTable, Usage
from . import records
from .database import RunsDatabase

_PAGE = 200
_NOT_COUNTED = {"unknown": Usage(unpriced_calls=1)}  # so that its cost is null, and not zero


class Recording:
    def __init__(self, runner: Runner, database: RunsDatabase) -> None:
        self._runner = runner
        self._database = database

    async def catch_up(self, thread_key: str | None = None) -> bool:
        """Copies all of one thread's changes, or else a page of everyone's. True if there may be more."""
        while rows := await self._database.run(lambda db: records.unrecorded(db, thread_key, _PAGE)):
            for row in rows:
                await self.copy(row)
            await self._database.run(lambda db: records.mark_recorded(db, rows))
            if thread_key is None or len(rows) < _PAGE:
                break
        return len(rows) == _PAGE

    async def copy(self, row: sa.Row[Any]) -> None:
        table = await self._runner.run_table()
        record = await table.get(row.run_id)
        if record is None and row.status != records.DELETED:
            await self._add(table, row)
        elif record and row.status not in ("pending", "running"):
            if not record.has_ended:  # also before it is deleted, so that the sums have what it used
                await table.put(_ended(record, row))
            if row.status == records.DELETED:
                await table.delete(row.run_id)

    async def _add(self, table: RunTable, row: sa.Row[Any]) -> None:
        about = json.loads(row.about)
        if not (thread := await self._thread_of(row)):
            return
        record = new_record(
            thread,
            row.run_id,
            about["route"],
            about.get("params", {}),
            status="pending",
            background=True,
            serial=_serial(row),
            created_at=row.created_at,
            updated_at=row.updated_at,
            models=_NOT_COUNTED if row.tries else {},
        )
        if row.status in ("pending", "running"):
            await table.add(record)
        elif row.tries:  # an earlier release ran it, so its end is no news for a webhook
            await table.add(_ended(record, row))
        else:
            await table.put(_ended(record, row))
        if not await self._thread_of(row):  # it was deleted meanwhile
            await table.delete(row.run_id)

    async def _thread_of(self, row: sa.Row[Any]) -> Thread | None:
        thread = await self._runner.find(json.loads(row.about)["thread_id"])
        return thread if thread and records.key_of(thread) == row.thread_key else None


def _ended(record: RunRecord, row: sa.Row[Any]) -> RunRecord:
    status: Any = "interrupted" if row.status == records.DELETED else row.status
    is_cancelled = not row.output or json.loads(row.output).get("value") == CANCELLED_OUTPUT
    outcomes = {"success": "ok", "error": "failed", "interrupted": "cancelled" if is_cancelled else "paused"}
    error = json.loads(row.error or "null")
    return replace(
        record,
        status=status,
        outcome=outcomes[status],
        created_at=min(record.created_at, row.updated_at),  # a delayed run can end before its time
        updated_at=row.updated_at,
        error=error and error[:MAX_ERROR_CHARACTERS],
        error_is_public=True,  # the queue keeps an error as the run's caller may see it
    )


def _serial(row: sa.Row[Any]) -> int:
    """When it was accepted. The digits below a millisecond keep a thread's order, and tell threads apart."""
    accepted = datetime.fromisoformat(min(row.created_at, row.updated_at))
    tie = int(row.position) % 100 * 10**4 + zlib.crc32(row.run_id.encode()) % 10**4
    return round(accepted.timestamp() * 1000) * 10**6 + tie
