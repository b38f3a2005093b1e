"""What the wires can ask about background runs. The gates have been passed already."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from ..errors import RequestError, StoreError
from ..runs import BackgroundRun, Caller, Runner, jobs, refusals
from ..runs.approvals import Answers, resumption
from ..runs.background_run import Strategy
from ..runs.owners import adopted
from ..runs.planning import PLAIN, Options
from ..runs.rollback import last_run_id, require_rollback, roll_back
from ..stores import Thread
from ..stores.runs import RunStatus
from . import records, schedules
from .crons import Crons, temporary_threads
from .database import RunsDatabase
from .queue import Queue
from .recording import Recording
from .records import key_of, runs
from .requests import IdempotencyKey, RunRequest
from .ticks import Ticks
from .worker import Audience, Worker

T = TypeVar("T")

_DEFAULTS = {"concurrency": 10, "max_pending": 10_000, "max_attempts": 5}
_CANCEL_SECONDS = 5.0


class BackgroundService:
    def __init__(self, runner: Runner) -> None:
        self._runner, app = runner, runner.app
        self._settings: Mapping[str, Any] = {**_DEFAULTS, **(app.config.background or {})}
        self._has_retention = bool((app.config.server or {}).get("thread_ttl_seconds"))
        self._schedules = schedules.entries(app)
        self._queue: Queue | None = None
        self.crons = Crons(runner, self._ask)
        self.audience: Audience | None = None  # set by the wire that has live joins
        self._opening = asyncio.Lock()
        self._adding = asyncio.Lock()  # keeps to the cap exactly within a replica

    async def open(self) -> None:
        if self._queue:
            return
        async with self._opening:
            if not self._queue:
                self._database = RunsDatabase.beside(await self._runner.store())
                self._worker = Worker(
                    self._runner, self._database, self._settings["max_attempts"], lambda: self.audience
                )
                self._recording = Recording(self._runner, self._database)
                queue = Queue(
                    self._database,
                    self._settings["concurrency"],
                    self._runner.programs.keys(),
                    self._schedules,
                    self._worker.perform,
                    Ticks(self._runner, self._database, self.submit),
                    self.crons,
                    self._recording,
                )
                await queue.open()
                self._queue = queue

    def stop_taking(self, seconds: float) -> None:
        if self._queue:
            self._queue.stop_taking(seconds)

    async def close(self) -> None:
        if self._queue:
            await self._queue.close()
            self._queue = None

    async def submit(
        self,
        thread: Thread,
        route: str,
        input: Any,
        caller: Caller,
        is_new: bool = False,
        context: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        strategy: Strategy = "enqueue",
        metadata: Mapping[str, Any] | None = None,
        answers: Answers | None = None,
        command: Any = None,
        options: Options = PLAIN,
    ) -> BackgroundRun:
        """With `answers` it is a resume, and `command` is how the client put them.

        A request that is repeated on a thread with its `idempotency_key` gives the first run.
        """
        if self._runner.draining:
            raise refusals.shutting_down()
        key = key_of(thread)
        named, body = (route, input) if answers is None else (None, command)
        if options.command and answers is None:
            body = options.command
        once = (
            IdempotencyKey.of(thread, idempotency_key, named, body, context or {})
            if idempotency_key
            else None
        )
        if once and (first := await self._ask(lambda db: once.first_run(db, key))):
            return first
        checked = input
        if answers is not None:
            resumed = resumption(self._runner.programs, thread, answers, caller)
            route, checked = resumed.program.route.key, resumed.command
        params = await self._runner.check(thread, route, checked, caller, context or {}, options)
        request = RunRequest(input, caller, context or {}, answers, options).to_json()
        replaces, rolls_back = strategy in ("interrupt", "rollback"), strategy == "rollback"
        if rolls_back:
            require_rollback(await self._runner.store())
        if is_new or replaces:  # a refusal must leave no thread, and cancel nothing
            await self._ask(lambda db: self._check_room(db, options))
        run_id = once.run_id if once else str(uuid.uuid4())
        about = {
            "thread_id": thread.thread_id,
            "route": route,
            "metadata": dict(metadata or {}),
            "params": dict(params),
        }

        def add(db: sa.Connection) -> BackgroundRun:
            assert self._queue
            position = records.last_position(db, key) + 1  # first: a run added after this takes the place
            if position > 1 and once and (same := once.first_run(db, key)):
                return same
            if strategy == "reject" and (
                thread.status == "busy" or records.count_open(db, runs.c.thread_key == key)
            ):
                raise refusals.busy()
            # Behind another run, the answers would reach a question that the client has not seen.
            if answers is not None and records.count_open(
                db, runs.c.thread_key == key, records.is_due(), runs.c.run_id != thread.job.get("run_id", "")
            ):
                raise refusals.busy()
            self._check_room(db, options)
            try:
                run = records.add(db, run_id, key, position, about, request, options.after_seconds)
            except sa.exc.IntegrityError:
                raise _PlaceTaken from None
            if once:
                once.store(db, key)
            if options.deletes_thread:
                db.execute(temporary_threads.insert().values(run_id=run_id, thread_id=thread.thread_id))
            self._queue.enqueue(db, run_id, key, position, run.created_at)
            return run

        async with self._runner.accepting(adopted(self._runner.app, thread, caller.principal)):
            await self._keep(thread, is_new)
            if replaces:
                await self._cancel(thread, runs.c.run_id != run_id, rolls_back=rolls_back)
                if thread.status == "busy" and not jobs.open_run_id(thread):
                    await self._runner.cancel(thread)
                    if rolls_back:
                        await (await self._runner.ledger()).roll_back(
                            thread.thread_id, last_run_id(thread) or ""
                        )
            while True:
                with contextlib.suppress(_PlaceTaken):
                    async with self._adding:
                        run = await self._ask(add)
                    if self._queue:
                        self._queue.wake()
                    with contextlib.suppress(StoreError):  # the run is accepted, and will be recorded later
                        await self._recording.catch_up(key)
                    return run

    async def resumed(
        self, thread: Thread, idempotency_key: str, command: Any, context: Mapping[str, Any]
    ) -> BackgroundRun | None:
        """The run of an earlier resume with this key."""
        once = IdempotencyKey.of(thread, idempotency_key, None, command, context)
        return await self._ask(lambda db: once.first_run(db, key_of(thread)))

    async def find(self, thread: Thread, run_ids: Sequence[str]) -> Sequence[BackgroundRun]:
        return await self._ask(lambda db: records.find(db, key_of(thread), run_ids))

    async def record_changes(self, thread: Thread | None) -> None:
        await self._require_queue()
        await self._recording.catch_up(key_of(thread) if thread else None)

    async def cancel(self, thread: Thread, run_id: str, rolls_back: bool = False) -> RunStatus:
        await self._cancel(thread, runs.c.run_id == run_id, rolls_back=rolls_back)
        return next((each.status for each in await self.find(thread, [run_id])), "interrupted")

    async def delete(self, thread: Thread, run_id: str) -> None:
        await self._ask(lambda db: records.delete(db, key_of(thread), runs.c.run_id == run_id))

    async def open_runs(self) -> Sequence[BackgroundRun]:
        return await self._ask(records.all_open)

    async def has_pending(self, thread: Thread, delayed: bool = False) -> bool:
        its, due = runs.c.thread_key == key_of(thread), sa.true() if delayed else records.is_due()
        return bool(await self._ask(lambda db: records.count_open(db, its, due)))

    async def holds(self, thread: Thread) -> bool:
        run_id = jobs.open_run_id(thread)
        return run_id is not None and bool(await self._ask(lambda db: records.open_among(db, [run_id])))

    async def halt(self, thread: Thread, rolls_back: bool = False) -> bool:
        return await self._cancel(thread, rolls_back=rolls_back)

    async def forget(self, thread: Thread) -> None:
        had_crons = await self.crons.remove(thread_key=key_of(thread))
        if await self._ask(lambda db: records.remove(db, key_of(thread))) or had_crons:
            await self._database.flush_log()

    async def _require_queue(self) -> None:
        if not self._queue and self._runner.draining:
            raise refusals.shutting_down()
        await self.open()
        assert self._queue
        self._queue.check_ready()

    async def _ask(self, work: Callable[[sa.Connection], T]) -> T:
        await self._require_queue()
        return await self._database.run(work)

    async def _cancel(self, thread: Thread, *tests: sa.ColumnElement[bool], rolls_back: bool = False) -> bool:
        key = key_of(thread)

        def cancel(db: sa.Connection) -> Sequence[str]:
            if rolls_back:
                records.ask_rollback(db, key, *tests)
            run_ids = records.cancel(db, key, *tests)
            if rolls_back:  # those that never began leave nothing else to take back
                unbegun = runs.c.status == "interrupted", runs.c.run_id != (jobs.open_run_id(thread) or "")
                records.delete(db, key, runs.c.run_id.in_(run_ids), *unbegun)
            return run_ids

        if not (run_ids := await self._ask(cancel)):
            return False
        await self._worker.stop_unwanted()
        deadline = time.monotonic() + _CANCEL_SECONDS
        while await self._ask(lambda db: records.open_among(db, run_ids)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        id = jobs.open_run_id(thread) or ""
        is_between_tries = thread.status != "busy" and id in run_ids  # so no worker has it
        if (
            rolls_back
            and is_between_tries
            and await roll_back(await self._runner.store(), thread.thread_id, id)
        ):
            await self.delete(thread, id)
        await self._recording.catch_up(key)
        return True

    def _check_room(self, db: sa.Connection, options: Options) -> None:
        """Delayed runs do not count against the others, or one caller could shut the queue for a year."""
        counted = sa.true() if options.after_seconds else records.is_due()
        if records.count_open(db, counted) >= (cap := self._settings["max_pending"]):
            message = (
                f"{cap} background runs are unfinished, which is the limit (`max_pending`). Try again later."
            )
            raise RequestError(429, "too_many_pending", message)

    async def _keep(self, thread: Thread, is_new: bool) -> None:
        """Saves a new thread, and marks an old one as used, so that retention cannot delete it now."""
        store = await self._runner.store()
        if is_new:
            if not await store.save(thread, replacing=None):  # the gates did not judge the one that is there
                raise refusals.busy()
        elif (
            (self._has_retention or thread.ttl)
            and thread.status != "busy"
            and not await store.save(thread.changed(), thread)
        ):
            stored = await store.get(thread.thread_id)
            if stored is None or key_of(stored) != key_of(thread):
                raise refusals.busy()


class _PlaceTaken(Exception):
    """Another replica added a run to the thread at the same moment."""
