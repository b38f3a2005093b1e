"""Sees a run that the queue has handed to this process to its end, in as many tries as it takes."""

import asyncio
import contextlib
import contextvars
import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import sqlalchemy as sa

from ..errors import RequestError, StoreError, describe, unexpected
from ..routes.scope import Tap
from ..runs import Result, Run, Runner, jobs, refusals
from ..runs.planning import Options
from ..runs.rollback import last_run_id, roll_back
from ..runs.run import CANCELLED_OUTPUT
from ..stores import Thread
from ..stores.runs import RunStatus
from ..support.logs import log
from . import records
from .database import RunsDatabase
from .recording import Recording
from .requests import RunRequest

_PAUSE_SECONDS = 0.2
_OUTAGE_SECONDS = 300
_NOT_NOW = ("run_in_flight", "resume_in_progress", "shutting_down", "overloaded")


class Audience(Protocol):
    """Those who may join the runs that this process performs."""

    def tap(self, run_id: str, route: str, options: Options) -> Tap: ...

    def follow(self, run: Run, tap: Any) -> None: ...


class Worker:
    def __init__(
        self,
        runner: Runner,
        database: RunsDatabase,
        max_attempts: int,
        audience: Callable[[], Audience | None],
    ) -> None:
        self._audience = audience
        self._runner = runner
        self._database = database
        self._recording = Recording(runner, database)
        self._max_attempts = max_attempts
        self._live: dict[Run, tuple[str, int]] = {}  # each with its run's id and turn
        self._watcher: asyncio.Task[None] | None = None
        # Last tries go one at a time, so that a run that kills the process does not take others with it.
        self._last_try = asyncio.Lock()

    async def perform(self, run_id: str, turn: int) -> bool:
        """False if the server is stopping first."""
        while True:
            try:
                if await self._advance(run_id, turn):
                    return True
            except StoreError:  # the store reports an outage, and the run outlasts it
                await asyncio.sleep(_PAUSE_SECONDS)
            except Exception as error:
                log.error("Background run %s failed: %s", run_id, describe(error), exc_info=error)
                why = unexpected(run_id) if self._runner.app.has_owners else describe(error)
                with contextlib.suppress(StoreError):
                    return await self._end(run_id, turn, "error", error=why)
            if self._runner.draining:
                return False
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _advance(self, run_id: str, turn: int) -> bool:
        """Whether there is nothing more for this worker to do."""
        row = await self._database.run(lambda db: records.read_open(db, run_id))
        if row is None or row.turn > turn:
            return True
        about = json.loads(row.about)
        thread = await self._runner.find(about["thread_id"])
        if thread is None or records.key_of(thread) != row.thread_key:
            await self._database.run(lambda db: records.remove(db, row.thread_key))
            return True
        if jobs.has_ended(thread, run_id):
            return await self._publish(row, turn)
        if thread.status == "busy" or self._runner.draining:
            return False
        if row.cancel_requested:
            await self._roll_back_if_asked(row)
            return await self._end(run_id, turn, "interrupted", CANCELLED_OUTPUT)
        if row.tries >= self._max_attempts:
            why = f"Its process or its database failed in each of {row.tries} tries (`max_attempts`)."
            log.error("Background run %s of %s: %s", run_id, about["route"], why)
            return await self._end(run_id, turn, "error", error=why)
        if self._runner.is_full:
            return False
        if not 0 < row.tries == self._max_attempts - 1:
            return await self._try(row, turn, thread, about["route"])
        if self._last_try.locked():
            return False
        async with self._last_try:
            return await self._try(row, turn, thread, about["route"])

    async def _try(self, row: sa.Row[Any], turn: int, thread: Thread, route: str) -> bool:
        run_id = row.run_id
        was_offered = is_settled = False

        async def change(**values: Any) -> bool:
            return await self._database.run(lambda db: records.change(db, run_id, turn, **values))

        async def settle(result: Result) -> bool:
            nonlocal was_offered, is_settled
            was_offered = True
            if not isinstance(result.error, StoreError):
                ending = _ending(result)
                is_settled = await self._write_through_outage(
                    lambda db: records.settle(db, run_id, turn, row.thread_key, *ending)
                )
            return is_settled

        await self._recording.copy(row)  # the try adds to the record, which the submit may not have made yet
        if not await change(status="running", tries=row.tries + 1):
            return True
        request = RunRequest.from_json(row.request)
        audience = self._audience() if request.options.stream else None
        tap = audience.tap(run_id, route, request.options) if audience else None
        options = replace(request.options, job=jobs.RunJob(run_id, settle), tap=tap)
        try:
            run = await self._start(jobs.before_first_try(thread, run_id), route, request, options)
        except (RequestError, StoreError) as error:
            if isinstance(error, RequestError) and error.reason not in _NOT_NOW:
                log.error("Background run %s of %s cannot start: %s", run_id, route, error)
                return await self._end(run_id, turn, "error", error=str(error))
            await change(status="pending", tries=row.tries)
            return False
        if audience and run.claim:
            audience.follow(run, tap)
        result = await self._follow(run, run_id, turn)
        if run.claim is None:  # the route could not be prepared
            return await self._end(run_id, turn, *_ending(result))
        if not was_offered:  # a shutdown is not a try
            await change(status="pending", tries=row.tries)
        elif is_settled and not isinstance(result.error, StoreError):
            return await self._publish(row, turn)
        return False

    async def _publish(self, row: sa.Row[Any], turn: int) -> bool:
        await self._roll_back_if_asked(row)
        await self._database.run(lambda db: records.publish(db, row.run_id, turn))
        return True

    async def _roll_back_if_asked(self, row: sa.Row[Any]) -> None:
        """Here, since the thread's next run cannot start until this worker is done."""
        thread = await self._runner.find(json.loads(row.about)["thread_id"])
        if not (thread and last_run_id(thread) == row.run_id):
            return
        if await self._database.run(lambda db: records.wants_rollback(db, row.run_id)):
            with contextlib.suppress(RequestError):  # something else has the thread, so the run stays listed
                if await roll_back(await self._runner.store(), thread.thread_id, row.run_id):
                    this = records.runs.c.run_id == row.run_id
                    await self._database.run(lambda db: records.delete(db, row.thread_key, this))

    async def _write_through_outage(self, write: Callable[[sa.Connection], bool]) -> bool:
        """A result that is not stored costs another try, in which a workflow starts from its beginning."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return await self._database.run(write)
            except StoreError:
                if self._runner.draining or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _start(self, thread: Thread, route: str, request: RunRequest, options: Options) -> Run:
        input, caller, context, answers, _ = request
        if answers is None:
            return await self._runner.start(thread, route, input, caller, False, context, options)
        if thread.route != route:  # the gates judged this route
            raise refusals.wrong_interrupts()
        return await self._runner.resume(thread, answers, caller, context, options)

    async def _follow(self, run: Run, run_id: str, turn: int) -> Result:
        self._live[run] = run_id, turn
        if not self._watcher or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch(), context=contextvars.Context())
        try:
            return await run.result()
        finally:
            del self._live[run]

    async def _watch(self) -> None:
        """Stops the runs that were cancelled, deleted or taken over, from whichever replica."""
        while self._live:
            await asyncio.sleep(_PAUSE_SECONDS)
            with contextlib.suppress(StoreError):
                await self.stop_unwanted()

    async def stop_unwanted(self) -> None:
        if live := dict(self._live):
            rows = await self._database.run(
                lambda db: records.open_among(db, [id for id, _ in live.values()])
            )
            for run, (run_id, turn) in live.items():
                if (row := rows.get(run_id)) is None or row.cancel_requested or row.turn > turn:
                    run.cancel()

    async def _end(
        self, run_id: str, turn: int, status: RunStatus, output: Any = None, error: str | None = None
    ) -> bool:
        """For a run that does not hold its thread."""
        await self._database.run(
            lambda db: (
                records.settle(db, run_id, turn, "", status, output, error)
                and records.publish(db, run_id, turn)
            )
        )
        return True


def _ending(result: Result) -> tuple[RunStatus, Any, str | None]:
    if result.cancelled:
        return "interrupted", CANCELLED_OUTPUT, None
    if result.error is not None:
        return "error", None, describe(result.error)
    return "interrupted" if result.paused else "success", result.output, None
