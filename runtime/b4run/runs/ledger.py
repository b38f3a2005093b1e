"""The record of every run: opened as the run claims its thread, and ended as it frees it."""

import asyncio
import contextlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from langgraph.errors import GraphRecursionError

from ..api.store import STAMP
from ..errors import RunError, StoreError, describe
from ..routes.scope import user_key
from ..stores import Store, Thread
from ..stores.runs import RunQuery, RunRecord, RunStatus, RunTable, Usage, UsageKey
from ..stores.runs.records import Sums, thread_digest
from ..support.times import timestamp
from . import jobs
from .background_run import BackgroundRun, RunQueue
from .live import LiveRuns
from .rollback import roll_back
from .run import Result, Run

MAX_ERROR_CHARACTERS = 2000
CRASHED = "The run did not end: its process stopped, or lost its database."
_PROGRESS_SECONDS = 1.0  # a run that ends sooner is written only twice
_PAGE = 1000
_STATUSES: Mapping[str, RunStatus] = {"ok": "success", "failed": "error"}


def runs_owner_key(thread: Thread) -> str:
    """A thread is never its own owner here, or each new one would start with fresh limits."""
    if thread.owner:
        return user_key(thread.owner)
    stamp = thread.metadata.get(STAMP)
    return _stamp_key(stamp) if stamp else ""


def owner_key_of(name: str) -> str:
    """For an owner as the sums name one: a principal's id, or a thread policy's stamp in JSON."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(stamp := json.loads(name), dict):
            return _stamp_key(stamp)
    return user_key(name)


def _stamp_key(stamp: Any) -> str:
    return f"stamp:{json.dumps(stamp, sort_keys=True)}"


def new_record(
    thread: Thread, run_id: str, route: str, params: Mapping[str, Any], **fields: Any
) -> RunRecord:
    return RunRecord(
        run_id=run_id,
        thread_id=thread.thread_id,
        thread=thread_digest(thread),
        route=route,
        params=params,
        owner=thread.owner or thread.metadata.get(STAMP),
        owner_key=runs_owner_key(thread),
        **fields,
    )


def taken_up(earlier: RunRecord, fresh: RunRecord) -> RunRecord:
    """A waiting run's record, for its next try. Its thread may get an owner only as the run starts."""
    webhook = fresh.webhook or earlier.webhook  # a try from stored answers has no request to name it
    metadata = {**earlier.metadata, **fresh.metadata}
    return replace(earlier, owner=fresh.owner, owner_key=fresh.owner_key, webhook=webhook, metadata=metadata)


class RunRecorder:
    """Saves a run's thread together with its record. A new try adds to what the earlier ones stored."""

    def __init__(self, store: Store, table: RunTable, run: Run, record: RunRecord | None) -> None:
        """With no record, only the thread is saved."""
        self._store = store
        self._table = table
        self._run = run
        self.opened = record and replace(record, status="running", claim=run.revision, updated_at=timestamp())
        run.content.take_over((record and record.detail) or {})
        self._clock = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._writing: asyncio.Task[None] | None = None

    async def claim(self, thread: Thread, replacing: Thread | None) -> bool:
        opened = self.opened  # with its input, which a crash would lose
        detail = {**((opened and opened.detail) or {}), **self._run.content.kept}
        return await self._save(thread, replacing, opened and replace(opened, detail=detail))

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Stores steps and cost as they come, for budgets and so that a crash loses little of them."""
        loop, report = asyncio.get_running_loop(), self._run.report
        report.on_progress = lambda: self._timer or loop.call_soon_threadsafe(self._write_soon)
        try:
            yield
        finally:
            report.on_progress = None
            if self._timer:
                self._timer.cancel()

    async def release(self, thread: Thread, claimed: Thread, result: Result) -> bool:
        is_tried_again = jobs.open_run_id(thread) == self._run.id
        record = self._record(None if is_tried_again else result)
        if record and record.background and is_tried_again and self._run.is_cut_short:
            record = replace(record, status="pending")  # as in the queue, which has it back
        return await self._save(thread, claimed, record)

    async def end_unclaimed(self, thread: Thread, result: Result) -> None:
        """For a try that could not start. The queue then gives up, but stored answers are tried again."""
        record = self._record(result)
        if record and (record.background or jobs.open_run_id(thread) != self._run.id):
            await self._table.put(record)

    async def _save(self, thread: Thread, replacing: Thread | None, record: RunRecord | None) -> bool:
        if record is None:
            return await self._store.save(thread, replacing)
        return await self._table.save_with_thread(self._store, thread, replacing, record)

    def _record(self, result: Result | None) -> RunRecord | None:
        """As the run stands now. With a result, it has ended."""
        if (earlier := self.opened) is None:
            return None
        if result:
            self._run.content.end(result.outcome, result.output, result.interrupts)
        report, models = self._run.report, dict(earlier.models)
        for name, usage in [*report.models.items()]:
            models[name] = models.get(name, Usage()).plus(usage)
        detail = earlier.detail or {}
        record = replace(
            earlier,
            updated_at=timestamp(),
            duration_ms=(earlier.duration_ms or 0) + round((time.monotonic() - self._clock) * 1000),
            models=models,
            detail={**detail, **report.steps.stored(detail), **self._run.content.kept},
        )
        if result is None:
            return record
        return replace(
            record,
            status=_STATUSES.get(result.outcome, "interrupted"),
            outcome=result.outcome,
            output=result.output if record.webhook else None,
            error=None if result.error is None else describe(result.error)[:MAX_ERROR_CHARACTERS],
            error_type=None if result.error is None else type(result.error).__name__,
            error_is_public=isinstance(result.error, RunError | GraphRecursionError),
        )

    def _write_soon(self) -> None:
        if self._run.report.on_progress and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._start_writing)

    def _start_writing(self) -> None:
        self._timer = None
        if self._writing and not self._writing.done():
            self._write_soon()
        else:
            self._writing = asyncio.create_task(self._write())

    async def _write(self) -> None:
        with contextlib.suppress(StoreError):  # the run's own writes report a failing store
            if record := self._record(None):
                await self._table.update(record)


class Ledger:
    """Reads the records. A process that dies cannot end its own, so whoever reads one next does that."""

    def __init__(self, store: Store, table: RunTable, live: LiveRuns, queue: RunQueue | None = None) -> None:
        self._store = store
        self.table = table
        self._live = live
        self._queue = queue

    async def get(self, run_id: str, thread: Thread | None = None) -> RunRecord | None:
        """`thread` is the run's, if that is known."""
        record = await self.table.get(run_id)
        if self._queue and (record is None or record.background):
            await self._queue.record_changes(thread)
        elif not (record and await self._close_crashed([record])):
            return record
        return await self.table.get(run_id)

    async def search(
        self, query: RunQuery, limit: int, offset: int = 0, with_detail: bool = False
    ) -> Sequence[RunRecord]:
        await self.close_crashed(query)
        return await self.table.search(query, limit, offset, with_detail)

    async def usage(
        self, by: UsageKey, since: datetime | None, owner_key: str | None
    ) -> dict[str | None, Sums]:
        await self.close_crashed(RunQuery(owner_key=owner_key))
        return await self.table.usage(by, since, owner_key)

    async def queued(self, thread: Thread, records: Sequence[RunRecord]) -> dict[str, BackgroundRun]:
        """What the queue has of these runs, by id."""
        run_ids = [each.run_id for each in records if each.background]
        found = await self._queue.find(thread, run_ids) if self._queue and run_ids else ()
        return {each.run_id: each for each in found}

    async def roll_back(self, thread_id: str, run_id: str) -> None:
        """Takes a cancelled run back, if that can be done, and then deletes its record."""
        if await roll_back(self._store, thread_id, run_id):
            await self.table.delete(run_id)

    async def close_crashed(self, among: RunQuery, is_deleting: bool = False) -> None:
        """With `is_deleting`, also the runs that would have been tried again."""
        if self._queue:
            await self._queue.record_changes(among.thread)
        query = RunQuery(thread=among.thread, owner_key=among.owner_key, status="running")
        while page := await self.table.search(query, _PAGE):
            await self._close_crashed(page, is_deleting)
            if len(page) < _PAGE:
                break
            query = replace(query, before=page[-1].serial)

    async def _close_crashed(self, records: Sequence[RunRecord], is_deleting: bool = False) -> bool:
        here = self._live.claims()
        suspects = [each for each in records if each.status == "running" and each.claim not in here]
        if not is_deleting:  # the queue decides how its runs end
            suspects = [each for each in suspects if not each.background]
        if len(suspects) > 1:  # one search clears those that other replicas are running
            claims = {each.revision for each in await self._store.search({}, "busy", 10 * _PAGE, None)}
            suspects = [each for each in suspects if each.claim not in claims]
        has_closed = False
        for record in suspects:
            thread = await self._store.get(record.thread_id)
            if thread and thread.status == "busy" and thread.revision == record.claim:
                continue
            if thread and jobs.open_run_id(thread) == record.run_id and not is_deleting:
                continue
            crashed = replace(record, status="error", outcome="failed", error=CRASHED, error_is_public=True)
            has_closed |= await self.table.update(crashed)
        return has_closed
