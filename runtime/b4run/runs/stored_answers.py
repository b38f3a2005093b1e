"""Carries out answers that were stored with no client waiting for the run, also after a crash.

The thread's record is the queue. Its index marks the threads whose prompts are all answered, and the run is
tried as a job, so whichever process finds the mark goes on from the last checkpoint.
"""

import asyncio
import contextvars
import time
import uuid
from dataclasses import replace
from typing import TYPE_CHECKING

from ..api.thread_index import ANSWERED
from ..errors import RequestError, StoreError, describe
from ..stores import Thread
from ..support.logs import log
from . import jobs
from .owners import Caller
from .planning import Options
from .run import Result, Run

if TYPE_CHECKING:
    from .runner import Runner

MAX_TRIES = 5  # so that a call which kills its process does not do so for ever
_SWEEP_SECONDS = 5.0
_RETRY_SECONDS = 300  # for a run that cannot start, as after a bad deploy. Its answers are kept.
_PAGE = 100


class StoredAnswers:
    def __init__(self, runner: "Runner") -> None:
        self._runner = runner
        self._sweeper: asyncio.Task[None] | None = None
        self._failed_at: dict[str, float] = {}  # by the revision of the thread

    def watch(self) -> None:
        """Looks for such threads now and from time to time, since another replica may die with one."""
        if self._sweeper is None or self._sweeper.done():
            self._sweeper = asyncio.create_task(self._keep_sweeping(), context=contextvars.Context())

    def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            self._sweeper = None

    async def carry_out(self, thread: Thread) -> Run | None:
        """None if there is nothing to do, or it cannot be done now and a later sweep must try."""
        if thread.status == "busy" or not thread.is_answered or thread.revision in self._failed_at:
            return None
        run_id, tries = jobs.open_run_id(thread), thread.job.get("tries", 0) + 1
        try:
            if run_id and tries >= MAX_TRIES:
                log.error(
                    "The answered run on thread %s failed in each of %d tries.", thread.thread_id, tries
                )
                given_up = thread.changed(job={}, interrupts=(), answers={})
                await (await self._runner.store()).save(given_up, replacing=thread)
                return None
            if run_id:
                thread = jobs.before_first_try(replace(thread, job={**thread.job, "tries": tries}), run_id)
            options = Options(job=new_job(run_id))
            requester = Caller.from_json(thread.requester) if thread.requester else Caller()
            run = await self._runner.resume(
                thread, [], requester, thread.requester.get("context", {}), options
            )
            if run.claim is None:  # the route could not be prepared, which the run has logged
                self._failed_at[thread.revision] = time.monotonic()
            return run
        except RequestError as error:
            if error.reason not in ("run_in_flight", "resume_in_progress", "shutting_down", "overloaded"):
                log.error("The answered run on thread %s cannot go on: %s", thread.thread_id, error)
                self._failed_at[thread.revision] = time.monotonic()
        except StoreError:  # which the store reports
            pass
        return None

    async def _keep_sweeping(self) -> None:
        while True:
            recent = time.monotonic() - _RETRY_SECONDS
            self._failed_at = {key: when for key, when in self._failed_at.items() if when > recent}
            try:
                store, after = await self._runner.store(), None
                while page := await store.search({ANSWERED: True}, "interrupted", _PAGE, after):
                    for thread in page:
                        await self.carry_out(thread)
                    after = page[-1]
            except Exception as error:  # an app's own store can raise anything
                log.debug("Stored answers wait for the next sweep: %s", describe(error))
            await asyncio.sleep(_SWEEP_SECONDS)


def new_job(run_id: str | None = None) -> jobs.RunJob:
    return jobs.RunJob(run_id or str(uuid.uuid4()), _settle)


async def _settle(result: Result) -> bool:
    return not isinstance(result.error, StoreError)
