"""A DBOS queue, partitioned by thread, whose workflows hand runs to the server's loop."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import json
import logging
import math
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, EnqueueOptions, Serializer

from ..errors import StoreError, describe, redact
from ..support.logs import log
from . import records, schedules
from .crons import Crons
from .database import RunsDatabase, off_loop
from .recording import Recording
from .replicas import Replicas, replicas_of
from .ticks import Ticks
from .timetable import Timetable

T = TypeVar("T")

_QUEUE = "runs"
_RUN, _TICK = "b4run.run", "b4run.tick"
_POLL_SECONDS = 0.25  # for runs that another replica accepted
_VERSION = "1"  # pinned, so that new code takes over the runs of old code
_APP = "b4run"
_logger = logging.getLogger("dbos")
_KEPT = timedelta(hours=2)
_RECORD_SECONDS = 1
_PRUNE_SECONDS = 60
_PRUNE_BATCH = 1000


class HandedOver(BaseException):
    """Ends a workflow with no outcome, so that it is recovered. DBOS would record an `Exception`."""


class Queue:
    """`perform` runs on the server's loop, and gives False to leave the work to another process."""

    def __init__(
        self,
        database: RunsDatabase,
        concurrency: int,
        routes: Collection[str],
        wanted: Sequence[schedules.ScheduleEntry],
        perform: Callable[[str, int], Coroutine[Any, Any, bool]],
        ticks: Ticks,
        crons: Crons,
        recording: Recording,
    ) -> None:
        self._database = database
        self._concurrency = concurrency
        self._wanted = wanted
        self._perform = perform
        self._ticks, self._crons, self._recording = ticks, crons, recording
        self._loop = asyncio.get_running_loop()
        self._replicas = replicas_of(database, routes)
        self._client: DBOSClient | None = None
        self._is_ready = asyncio.Event()
        self._tasks: set[asyncio.Task[bool]] = set()
        self._keeper: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """A Postgres that is down is tried again until it is back."""
        try:
            await self._launch()
        except StoreError as error:
            if not self._database.settings or getattr(error.__cause__, "sqlstate", "") is not None:
                raise
            log.warning("Background runs wait for the database. %s", error)
        self._keeper = asyncio.create_task(self._keep(), context=contextvars.Context())

    def check_ready(self) -> None:
        if not self._is_ready.is_set():
            raise StoreError("Background runs are waiting for their database.")

    def enqueue(self, db: sa.Connection, run_id: str, thread_key: str, position: int, due: str) -> None:
        """In the caller's transaction. The time alone could not order two runs of one millisecond."""
        delay = datetime.fromisoformat(due).timestamp() - time.time()
        self._add(db, run_id, thread_key, position, run_id, delay=delay)

    def wake(self) -> None:
        if self._is_ready.is_set() and not self._stopping:
            DBOS.wake_queue(_QUEUE)

    def stop_taking(self, seconds: float) -> None:
        if self._is_ready.is_set() and not self._stopping:
            _logger.setLevel(logging.CRITICAL)  # DBOS reports each workflow that is handed over as an error
            patience = math.ceil(seconds) + 10 if self._tasks else 0
            self._stopping = asyncio.create_task(asyncio.to_thread(_destroy_dbos, patience))

    async def close(self) -> None:
        """What this process has not finished is then free for another to recover."""
        self.stop_taking(0)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=3)
        for task in self._tasks:
            task.cancel()
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
        if self._stopping:
            await asyncio.wait([self._stopping], timeout=3)  # it is slow if the database is down
        with contextlib.suppress(StoreError):  # the heartbeat lapses by itself
            await off_loop(self._replicas.leave)
        await asyncio.to_thread(self._database.engine.dispose)

    async def _launch(self) -> None:
        await off_loop(self._start_dbos)
        self._is_ready.set()

    def _start_dbos(self) -> None:
        try:
            self._database.set_up()
            self._replicas.beat()
            self._replicas.announce()
            _create_dbos(self._database, self._replicas.name)
            DBOS.workflow(name=_RUN, max_recovery_attempts=None)(lambda *given: self._run(*given))
            DBOS.workflow(name=_TICK, max_recovery_attempts=None)(lambda when, entry: self._tick(when, entry))
            DBOS.launch()
            DBOS.register_queue(
                _QUEUE,
                worker_concurrency=self._concurrency,
                partition_concurrency=1,
                polling_interval_sec=_POLL_SECONDS,
                on_conflict="always_update",
            )
            schedules.apply(self._database, self._wanted)
            self._client = DBOSClient(
                system_database_engine=self._database.engine,
                dbos_system_schema=self._database.schema,
                serializer=_Json(),
                application_name=_APP,
            )
            self._database.transact(self._enqueue_copied)
        except BaseException:
            _destroy_dbos(0)
            raise

    def _enqueue_copied(self, db: sa.Connection) -> None:
        for row in records.take_unqueued(db):
            self.enqueue(db, row.run_id, row.thread_key, row.position, row.created_at)

    def _add(
        self, db: sa.Connection, id: str, partition: str, place: int, *given: Any, delay: float = 0
    ) -> None:
        assert self._client
        options: EnqueueOptions = {
            "queue_name": _QUEUE,
            "workflow_name": _RUN,
            "workflow_id": id,
            "app_version": _VERSION,
            "queue_partition_key": partition,
            "priority": place,
        }
        if delay > 0:
            options["delay_seconds"] = delay
        self._client.enqueue_in_transaction(db, options, *given)

    def _pass_on(self, partition: str, place: int, *given: Any) -> None:
        """As a new workflow, since DBOS cannot give one back without forgetting its count of recoveries."""
        self._on_loop(self._is_ready.wait)
        id = records.id_from(f"after {DBOS.workflow_id}")
        self._look_up(lambda: self._database.transact(lambda db: self._add(db, id, partition, place, *given)))

    def _run(self, run_id: str, route: str = "", earlier_turns: int = 0, *from_newer_code: Any) -> None:
        """Replicas of two versions share the queue, and arguments that do not fit would strand the run."""
        workflow_id = DBOS.workflow_id or ""
        status = self._look_up(lambda: DBOS.get_workflow_status(workflow_id))
        if status and status.executor_id == self._replicas.name:
            turn = earlier_turns + (status.recovery_attempts or 0)
            route = route or self._route_of(run_id)
            if self._look_up(lambda: self._replicas.only_others_have(route)):
                partition, place = status.queue_partition_key or "", status.priority or 0
                self._pass_on(partition, place, run_id, route, turn)
                return  # with no wake-up, or this replica would take it again at once
            self._on_loop(lambda: self._perform(run_id, turn))
        # DBOS frees the slot just after this returns, and has no hook for that.
        for delay in (0.01, 0.05):
            self._loop.call_soon_threadsafe(
                self._loop.call_later, delay, self.wake, context=contextvars.Context()
            )

    def _route_of(self, run_id: str) -> str:
        return self._look_up(lambda: self._database.transact(lambda db: records.open_route(db, run_id)))

    def _tick(self, when: str, entry: schedules.ScheduleEntry) -> None:
        """A tick that an earlier release left to DBOS. Like any other, it gives way to a later one."""
        due = datetime.fromisoformat(when).timestamp()
        self._on_loop(self._is_ready.wait)
        while entry in self._wanted and not Timetable(entry["cron"], entry["timezone"]).latest(
            due, time.time()
        ):
            with contextlib.suppress(HandedOver):
                return self._on_loop(lambda: self._ticks.fire(entry, due))
            if self._stopping:
                raise HandedOver
            time.sleep(1)

    def _look_up(self, read: Callable[[], T]) -> T:
        """Outside the workflow, where DBOS would record the answer and repeat it after a recovery."""
        while not self._stopping:
            try:
                return contextvars.Context().run(read)
            except Exception as error:  # raised, it would end the workflow and strand its run
                log.warning("Cannot read the queue: %s", describe(error))
                time.sleep(1)
        raise HandedOver

    def _on_loop(self, work: Callable[[], Awaitable[bool]]) -> None:
        async def tracked() -> bool:
            task = asyncio.current_task()
            assert task
            self._tasks.add(task)
            try:
                return await work()
            finally:
                self._tasks.discard(task)

        if self._stopping:
            raise HandedOver
        # In an empty context, so that the app's code is not inside DBOS's workflow.
        future = contextvars.Context().run(asyncio.run_coroutine_threadsafe, tracked(), self._loop)
        with contextlib.suppress(concurrent.futures.CancelledError):
            if future.result():
                return
        raise HandedOver

    async def _keep(self) -> None:
        chores: list[asyncio.Task[None]] = []
        try:
            while True:
                with contextlib.suppress(StoreError):  # the store reports an outage
                    await (off_loop(self._replicas.beat) if self._is_ready.is_set() else self._launch())
                    # In tasks of their own, so that they never delay a heartbeat.
                    chores = chores or [
                        asyncio.create_task(self._recover_and_prune()),
                        asyncio.create_task(self._keep_recording()),
                        asyncio.create_task(self._ticks.keep_firing()),
                        asyncio.create_task(self._crons.keep_firing()),
                    ]
                await asyncio.sleep(self._replicas.pause)
        finally:
            for chore in chores:
                chore.cancel()

    async def _keep_recording(self) -> None:
        while not self._stopping:
            try:
                if await self._recording.catch_up():
                    continue
            except Exception as error:  # an app's own store can raise anything
                if not (self._stopping or isinstance(error, StoreError)):
                    log.warning("Cannot record background runs: %s", describe(error))
            await asyncio.sleep(_RECORD_SECONDS)

    async def _recover_and_prune(self) -> None:
        """Every replica recovers the workflows of dead ones, and deletes DBOS's old records."""
        next_prune = time.monotonic() + _PRUNE_SECONDS
        while not self._stopping:
            try:
                if recovered := await off_loop(lambda: _recover(self._replicas)):
                    log.info("Background runs taken over from a process that stopped: %d", recovered)
                    self.wake()
                if time.monotonic() > next_prune and await off_loop(_prune) < _PRUNE_BATCH:
                    await off_loop(self._replicas.announce)  # another may have taken this one for dead
                    next_prune = time.monotonic() + _PRUNE_SECONDS
            except Exception as error:
                if not (self._stopping or isinstance(error, StoreError)):
                    log.warning("Cannot look for abandoned background runs: %s", describe(error))
            await asyncio.sleep(self._replicas.pause)


def _recover(replicas: Replicas) -> int:
    taken = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
    dead = replicas.dead_among({each.executor_id for each in taken if each.executor_id} - {replicas.name})
    return len(DBOS.recover_workflows(sorted(dead))) if dead else 0


def _prune() -> int:
    before = (datetime.now(UTC) - _KEPT).isoformat()
    old = DBOS.list_workflows(
        completed_before=before, limit=_PRUNE_BATCH, load_input=False, load_output=False
    )
    if old:
        DBOS.delete_workflows([each.workflow_id for each in old])
    return len(old)


def _create_dbos(database: RunsDatabase, executor: str) -> None:
    """Makes the process's one instance, not yet launched."""
    _logger.handlers = _logger.handlers or [_ToOurLog()]
    _logger.propagate = False
    DBOS(
        config={
            "name": _APP,
            "application_version": _VERSION,
            "executor_id": executor,
            "system_database_engine": database.engine,
            "dbos_system_schema": database.schema,
            "serializer": _Json(),
            "use_listen_notify": False,  # it does not hold behind PgBouncer
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )


def _destroy_dbos(patience: int) -> None:
    DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=patience)


class _Json(Serializer):
    """In place of pickle."""

    def serialize(self, data: Any) -> str:
        return json.dumps(
            data, default=lambda each: each.isoformat() if isinstance(each, datetime) else describe(each)
        )

    def deserialize(self, serialized_data: str) -> Any:
        return json.loads(serialized_data)

    def name(self) -> str:
        return "b4run_json"


class _ToOurLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = f" {describe(getattr(error, 'orig', None) or error)}" if error else ""
        log.log(record.levelno, "DBOS: %s%s", redact(record.getMessage()), cause)
