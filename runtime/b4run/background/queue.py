"""DBOS, set up for this app: a queue partitioned by thread, and the recovery of dead replicas' work."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import json
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSConfig, EnqueueOptions, Serializer

from ..errors import StoreError, describe
from ..logs import log
from . import schedules
from .database import Database, off_loop
from .replicas import FileLocks, Heartbeats

T = TypeVar("T")

_APP = "b4run"
_VERSION = "1"  # pinned, so that new code takes over the runs of old code
_QUEUE = "runs"
_RUN = "b4run.run"
_POLL_SECONDS = 0.25  # for runs that another replica accepted
_KEPT = timedelta(hours=2)  # DBOS can offer a tick again for an hour, and its record is what refuses it
_PRUNE_SECONDS = 60
_PRUNE_BATCH = 1000


class HandedOver(BaseException):
    """Ends a workflow with no outcome, so that it is recovered. DBOS would record an `Exception`."""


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


class Queue:
    """`perform` and `fire` run on the server's loop, and give False to leave the work to another process."""

    def __init__(
        self,
        database: Database,
        concurrency: int,
        wanted: Sequence[schedules.Entry],
        perform: Callable[[str, int], Coroutine[Any, Any, bool]],
        fire: Callable[[schedules.Entry, datetime], Coroutine[Any, Any, bool]],
    ) -> None:
        self._database = database
        self._concurrency = concurrency
        self._wanted = wanted
        self._perform = perform
        self._fire = fire
        self._loop = asyncio.get_running_loop()
        settings = database.settings
        self._replicas = Heartbeats(database, settings.lease_seconds) if settings else FileLocks(database)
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

    def enqueue(self, db: sa.Connection, run_id: str, thread_key: str, position: int) -> None:
        """In the caller's transaction."""
        assert self._client
        options: EnqueueOptions = {
            "queue_name": _QUEUE,
            "workflow_name": _RUN,
            "workflow_id": run_id,
            "app_version": _VERSION,
            "queue_partition_key": thread_key,
            "priority": position,  # the time alone cannot order two runs of one millisecond
        }
        self._client.enqueue_in_transaction(db, options, run_id)

    def wake(self) -> None:
        if self._is_ready.is_set() and not self._stopping:
            DBOS.wake_queue(_QUEUE)

    def stop_taking(self, seconds: float) -> None:
        if self._is_ready.is_set() and not self._stopping:
            logging.getLogger("dbos").setLevel(logging.CRITICAL)  # it reports what is handed over as errors
            patience = math.ceil(seconds) + 10 if self._tasks else 0
            self._stopping = asyncio.create_task(asyncio.to_thread(_destroy, patience))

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
            await self._replicas.leave()
        await asyncio.to_thread(self._database.engine.dispose)

    async def _launch(self) -> None:
        await off_loop(self._start_dbos)
        self._is_ready.set()

    def _start_dbos(self) -> None:
        logger = logging.getLogger("dbos")
        logger.handlers = logger.handlers or [_ToOurLog()]
        logger.propagate = False
        try:
            self._database.set_up()
            asyncio.run_coroutine_threadsafe(self._replicas.beat(), self._loop).result()
            DBOS(config=self._config())
            DBOS.workflow(name=_RUN, max_recovery_attempts=None)(lambda run_id: self._run(run_id))
            tick = DBOS.workflow(name="b4run.tick", max_recovery_attempts=None)(
                lambda when, entry: self._tick(when, entry)
            )
            DBOS.launch()
            DBOS.register_queue(
                _QUEUE,
                worker_concurrency=self._concurrency,
                partition_concurrency=1,
                polling_interval_sec=_POLL_SECONDS,
                on_conflict="always_update",
            )
            schedules.apply(self._wanted, tick)
            self._client = DBOSClient(
                system_database_engine=self._database.engine,
                dbos_system_schema=self._database.schema,
                serializer=_Json(),
                application_name=_APP,
            )
        except BaseException:
            _destroy(0)
            raise

    def _config(self) -> DBOSConfig:
        return {
            "name": _APP,
            "application_version": _VERSION,
            "executor_id": self._replicas.name,
            "system_database_engine": self._database.engine,
            "dbos_system_schema": self._database.schema,
            "serializer": _Json(),
            "use_listen_notify": False,  # it does not hold behind PgBouncer
            "enable_otlp": False,
            "log_level": "WARNING",
            "scheduler_polling_interval_sec": 2,
        }

    def _run(self, run_id: str) -> None:
        status = self._look_up(lambda: DBOS.get_workflow_status(run_id))
        if status and status.executor_id == self._replicas.name:
            self._on_loop(lambda: self._perform(run_id, status.recovery_attempts or 0))
        # DBOS frees the slot just after this returns, and has no hook for that.
        for delay in (0.01, 0.05):
            self._loop.call_soon_threadsafe(
                self._loop.call_later, delay, self.wake, context=contextvars.Context()
            )

    def _tick(self, when: str, entry: schedules.Entry) -> None:
        due = datetime.fromisoformat(when)
        self._on_loop(self._is_ready.wait)  # by then, a schedule that this deploy removes is gone
        tick_id = DBOS.workflow_id or ""
        if self._look_up(lambda: schedules.is_wanted(entry, due, tick_id)):
            self._on_loop(lambda: self._fire(entry, due))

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
        upkeep: asyncio.Task[None] | None = None
        try:
            while True:
                with contextlib.suppress(StoreError):  # the store reports an outage
                    await (self._replicas.beat() if self._is_ready.is_set() else self._launch())
                    # In a task of its own, so that it never delays a heartbeat.
                    upkeep = upkeep or asyncio.create_task(self._tidy())
                await asyncio.sleep(self._replicas.pause)
        finally:
            if upkeep:
                upkeep.cancel()

    async def _tidy(self) -> None:
        next_prune = time.monotonic() + _PRUNE_SECONDS
        while not self._stopping:
            try:
                await self._recover()
                if time.monotonic() > next_prune and await off_loop(_prune) < _PRUNE_BATCH:
                    next_prune = time.monotonic() + _PRUNE_SECONDS
            except Exception as error:
                if not (self._stopping or isinstance(error, StoreError)):
                    log.warning("Cannot look for abandoned background runs: %s", describe(error))
            await asyncio.sleep(self._replicas.pause)

    async def _recover(self) -> None:
        taken = await off_loop(
            lambda: DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        )
        others = {each.executor_id for each in taken if each.executor_id} - {self._replicas.name}
        if dead := await self._replicas.dead_among(others):
            if recovered := await off_loop(lambda: DBOS.recover_workflows(sorted(dead))):
                log.info("Background runs taken over from a process that stopped: %d", len(recovered))
            self.wake()


class _ToOurLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.log(record.levelno, "DBOS: %s", describe(StoreError(record.getMessage())))


def _destroy(patience: int) -> None:
    DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=patience)


def _prune() -> int:
    before = (datetime.now(UTC) - _KEPT).isoformat()
    old = DBOS.list_workflows(
        completed_before=before, limit=_PRUNE_BATCH, load_input=False, load_output=False
    )
    if old:
        DBOS.delete_workflows([each.workflow_id for each in old])
    return len(old)
