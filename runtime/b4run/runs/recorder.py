"""Writes a run's record: opened as the run claims its thread, and ended as it frees it."""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from langgraph.errors import GraphRecursionError

from ..api.store import STAMP
from ..errors import RunError, StoreError, describe
from ..stores import Store, Thread
from ..stores.runs import RunRecord, RunStatus, RunTable, Usage
from ..stores.runs.records import thread_digest
from ..support.times import timestamp
from . import jobs
from .owners import runs_owner_key
from .planning import Options
from .run import Result, Run

MAX_ERROR_CHARACTERS = 2000
_PROGRESS_SECONDS = 1.0  # a run that ends sooner is written only twice
_STATUSES: Mapping[str, RunStatus] = {"ok": "success", "failed": "error"}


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


async def make_recorder(
    store: Store, table: RunTable, run: Run, thread: Thread, params: Mapping[str, Any], options: Options
) -> RunRecorder:
    record = None
    if not options.writes_only:  # a change of state is no run
        metadata = options.labels.metadata if options.labels else {}
        record = new_record(thread, run.id, run.route, params, webhook=options.webhook, metadata=metadata)
        if earlier := await table.get(run.id) if options.job else None:
            record = taken_up(earlier, record)
    return RunRecorder(store, table, run, record)
