"""Admits runs, one per thread, and sees each to its end."""

import contextlib
import functools
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Final

from langgraph.types import Command

from ..api.config import CONCURRENT_RUNS
from ..api.store import LOST_THREAD
from ..errors import InvalidValues, RequestError, StoreError, describe
from ..permissions.grants import forget_owner
from ..routes import Program, read_params
from ..routes.acting import Acting, acting_as
from ..routes.answers import CANCELLED
from ..spec import AppSpec
from ..stores import Thread
from ..stores.runs import RunQuery
from ..support.logs import log
from . import jobs, refusals
from .admission import make_run, mark_busy, read_if_relabelled, record_unstarted
from .approvals import Answers, awaits_approval, log_answers, log_entry, resumption
from .background_run import RunQueue
from .ending import log_failure, thread_after
from .ledger import Ledger
from .live import LiveRuns, is_running
from .owners import (
    Caller,
    adopted,
    answering,
    owner_key,
    thread_key,
)
from .planning import PLAIN, Options, plan
from .recorder import RunRecorder, make_recorder
from .resources import AppResources
from .rollback import ended_note
from .run import Result, Run
from .stored_answers import StoredAnswers, new_job

if TYPE_CHECKING:
    from .limits import RunLimits

_NOTHING: Mapping[str, Any] = MappingProxyType({})
ANYONE = Caller()


class Runner(AppResources):
    def __init__(
        self, app: AppSpec, has_disk: bool = True, make_queue: Callable[["Runner"], RunQueue] | None = None
    ) -> None:
        """Raises `B4Error` if the app's real values break a rule. The queue calls back into its runner."""
        super().__init__(app, has_disk)
        self.draining = False
        self.asgi: Any = None  # the app that serves it, for calls in process
        self.stored_answers = StoredAnswers(self)
        self._live = LiveRuns()
        self._admitting = 0
        self._most_runs = (app.config.limits or {}).get("concurrent_runs", CONCURRENT_RUNS)
        self.limits: RunLimits | None = None
        if app.config.limits:
            from . import limits

            self.limits = limits.RunLimits(self)
        self.background: Final = make_queue(self) if make_queue else None

    def live_run(self, thread_id: str) -> Run | None:
        """The thread's run, if it is in this process."""
        return next(iter(self._live.of(thread_id)), None)

    async def ledger(self) -> Ledger:
        return Ledger(await self.store(), await self.run_table(), self._live, self.background)

    @property
    def is_full(self) -> bool:
        return len(self._live) + self._admitting >= self._most_runs

    def accepting(
        self, thread: Thread, run: Run | None = None, *, is_counted: bool = True
    ) -> AbstractAsyncContextManager[None]:
        """Wraps the write that accepts a run. An owner's limits refuse it here, and never afterwards."""
        return self.limits.accepting(thread, run) if self.limits and is_counted else contextlib.nullcontext()

    async def check(
        self,
        thread: Thread,
        route: str,
        input: Any,
        caller: Caller,
        context: Mapping[str, Any] = _NOTHING,
        options: Options = PLAIN,
    ) -> Mapping[str, Any]:
        """Refuses what `start` would, except a busy thread, and changes nothing. Gives the parameters."""
        if not (program := self.programs.get(route)):
            raise refusals.unknown_route(route, self.programs)
        if not isinstance(input, Command) and awaits_approval(thread):
            raise refusals.approval_pending()
        run, caller = await make_run(self, thread, program, input, input, caller, context, options)
        params: Mapping[str, Any] = {}
        try:
            params = read_params(program.route, options.judged(input), thread.params)
            trial = functools.partial(plan, self, run, thread, program, input, params, caller, options)
            with self._acting_for(run, caller, params):
                try:
                    (await trial(is_check=True)).work.close()
                except (InvalidValues, RequestError):
                    if not program.is_per_run:
                        raise
                    (await trial()).work.close()  # a factory's outline can lack what its real graph has
        except InvalidValues as error:
            raise refusals.invalid_input(error) from None
        except (RequestError, StoreError):
            raise
        except Exception as error:  # not the request's fault, so the run itself reports it
            log.debug("%s cannot be prepared: %s", route, describe(error))
        return params

    async def start(
        self,
        thread: Thread,
        route: str,
        input: Any,
        caller: Caller,
        is_new: bool = False,
        context: Mapping[str, Any] = _NOTHING,
        options: Options = PLAIN,
    ) -> Run:
        """`input` is JSON data. With None, an unfinished run of the same route continues.

        It starts only if the stored thread is still this one or, if `is_new`, there is still none.
        """
        if not (program := self.programs.get(route)):
            raise refusals.unknown_route(route, self.programs)
        if thread.is_answered:  # its run is about to go on
            raise refusals.busy()
        if awaits_approval(thread):
            raise refusals.approval_pending()
        with self._taking_place(options):
            run, caller = await make_run(self, thread, program, input, input, caller, context, options)
            return await self._admit(run, thread, program, input, caller, options, bool(options.job), is_new)

    async def resume(
        self,
        thread: Thread,
        answers: Answers,
        caller: Caller,
        context: Mapping[str, Any] = _NOTHING,
        options: Options = PLAIN,
    ) -> Run:
        """Answers every prompt that waits, by id. The run goes on as its requester, whoever `caller` is."""
        self._require_free(thread)
        if thread.is_answered and not options.job:
            raise refusals.resuming()
        resumed = resumption(self.programs, thread, answers, caller)
        was_accepted = bool(options.job)
        if thread.answers and not options.job:  # some were acknowledged, so they must outlast a crash
            thread = replace(
                thread, answers=resumed.values, requester=answering(thread, caller, context), job={}
            )
            options = replace(options, job=new_job())
        given = [{"interruptId": id, "payload": None if each is CANCELLED else each} for id, each in answers]
        with self._taking_place(options):
            run, caller = await make_run(
                self, thread, resumed.program, resumed.command, given, caller, context, options
            )
            is_retry = options.job is not None and jobs.open_run_id(thread) == options.job.run_id
            entries = [] if is_retry else resumed.entries
            return await self._admit(
                run, thread, resumed.program, resumed.command, caller, options, was_accepted, False, entries
            )

    async def answer(
        self,
        thread: Thread,
        interrupt_id: str,
        payload: Any,
        caller: Caller,
        context: Mapping[str, Any] = _NOTHING,
    ) -> Run | None:
        """Stores the answer to one prompt. Gives the run, if that was the last one and it could start now."""
        self._require_free(thread)
        if self.background and await self.background.holds(thread):
            raise refusals.resuming()
        resumed = resumption(self.programs, thread, [(interrupt_id, payload)], caller, whole=False)
        requester = answering(thread, caller, context)
        answered = thread.changed(
            answers=resumed.values,
            requester=requester,
            approvals=[*thread.approvals, *resumed.entries],
            job={},
        )
        route = resumed.program.route.key
        # The last answer starts a run. It is refused before it is stored, or else not at all.
        with self._taking_place(PLAIN) if answered.is_answered else contextlib.nullcontext():
            await self.check(
                answered, route, resumed.command, Caller.from_json(requester), requester["context"]
            )
            async with self.accepting(answered, is_counted=answered.is_answered):
                if not await (await self.store()).save(answered, replacing=thread):
                    raise refusals.resuming()
        log_answers(thread, resumed.entries)
        return await self.stored_answers.carry_out(answered)

    async def cancel(self, thread: Thread, caller: Caller = ANYONE) -> bool:
        """Whether the run has stopped by now. A run that waits for an approver has its prompts withdrawn."""
        if thread.status == "busy":
            return not is_running(thread, await self._live.stop(thread, await self.store()))
        if not (awaits_approval(thread) or thread.is_answered):
            raise refusals.not_busy()
        await self.withdraw_prompts(thread, caller)
        return True

    async def withdraw_prompts(self, thread: Thread, caller: Caller) -> None:
        """Nothing runs, and the prompts can no longer be answered."""
        entries = filter(None, (log_entry(each, CANCELLED, caller) for each in thread.interrupts))
        withdrawn = thread.changed(interrupts=(), answers={}, job={}, approvals=[*thread.approvals, *entries])
        if not await (await self.store()).save(withdrawn, replacing=thread):
            raise refusals.resuming()

    async def delete(self, thread: Thread, if_unchanged: bool = False, *, on_request: bool = False) -> None:
        """`if_unchanged` is for an idle thread: it is refused if used since it was read, and no run stops.

        `on_request` deletes its episodes too. They outlive a thread that expired or was only temporary.
        """
        now: Thread | None = thread
        if self.background and not if_unchanged and await self.background.halt(thread):
            now = await self.find(thread.thread_id)
        if now and now.status == "busy" and now.created_at == thread.created_at:
            now = await self._live.stop(now, await self.store())
        if now is None or now.created_at != thread.created_at:  # it is gone, and the id may be another's
            return
        if on_request and self.has_memory and (self.memory_settings or {}).get("episodes", {}).get("enabled"):
            from ..capabilities.memory.episodes import delete_episodes

            await delete_episodes(await self.memories(), now)  # first, so that a failure can be tried again
        ledger = await self.ledger()
        await ledger.close_crashed(RunQuery(thread=now), is_deleting=True)  # so that the sums have them
        if now.status == "busy" or not await (await self.store()).delete(now):
            raise refusals.busy()
        await ledger.table.erase(now)
        if self.background:
            await self.background.forget(now)
        owner = owner_key(self.app, now)
        if owner == thread_key(now):  # it was its own owner
            await forget_owner((await self.store()).grants, owner)
        await self.services.thread_deleted(now, owner)

    async def drain(self, seconds: float) -> None:
        """Refuses new runs, gives the current ones this long to finish, and cancels the rest."""
        self.draining = True
        if self.background:
            self.background.stop_taking(seconds)
        await self._live.drain(seconds)

    async def close(self) -> None:
        await self.drain(0)
        if self.background:
            await self.background.close()
        self.stored_answers.close()
        self._live.close()
        await self._close_memories()  # the app's own store may need what its lifespan holds
        await self.services.close()
        await self.close_stores()

    @contextlib.contextmanager
    def _taking_place(self, options: Options) -> Iterator[None]:
        """Counts a run from now until it is live, or a burst would pass while the store is slow."""
        if self.is_full and not options.writes_only:
            raise refusals.overloaded()
        self._admitting += 1
        try:
            yield
        finally:
            self._admitting -= 1

    def _require_free(self, thread: Thread) -> None:
        if thread.status == "busy":
            resuming = any(run.resumes for run in self._live.of(thread.thread_id))
            raise refusals.resuming() if resuming else refusals.busy()

    def _acting_for(
        self, run: Run, caller: Caller, params: Mapping[str, Any]
    ) -> AbstractContextManager[None]:
        return acting_as(Acting(self, caller, run.headers, (run.route, params), run))

    async def _admit(
        self,
        run: Run,
        before: Thread,
        program: Program,
        input: Any,
        caller: Caller,
        options: Options,
        was_accepted: bool,
        is_new: bool = False,
        approvals: Sequence[Mapping[str, Any]] = (),
    ) -> Run:
        """Nothing is stored until the input is known to be valid and the route able to run."""
        if before.status == "busy":
            raise refusals.busy()
        owned = adopted(self.app, before, caller.principal)
        # A background run keeps its thread between tries, or it could not go on from its checkpoint.
        if self.background and not options.job and await self.background.holds(before):
            raise refusals.busy()
        params, is_counted = before.params, not (was_accepted or options.writes_only)
        try:
            params = read_params(program.route, options.judged(input), before.params)
            with self._acting_for(run, caller, params):
                work, note, continues = await plan(self, run, owned, program, input, params, caller, options)
            if program.is_per_run and not is_new and (now := await read_if_relabelled(self, before)):
                before, owned = now, adopted(self.app, now, caller.principal)
        except InvalidValues as error:
            raise refusals.invalid_input(error) from None
        except (RequestError, StoreError):
            raise
        except Exception as error:
            log_failure(run, error)
            with contextlib.suppress(StoreError):  # the run's own error is the one to show
                async with self.accepting(owned, is_counted=is_counted):
                    await record_unstarted(self, run, owned, params, options, is_new, error)
            run.finish(Result(error=error))
            return run
        claimed = mark_busy(owned, run, params, options, note, continues, approvals)
        store = await self.store()
        try:
            async with self.accepting(claimed, run, is_counted=is_counted):
                recorder = await make_recorder(store, await self.run_table(), run, claimed, params, options)
                if self.draining:
                    raise refusals.shutting_down()
                if not await recorder.claim(claimed, replacing=None if is_new else before):
                    raise refusals.busy()
        except BaseException:
            work.close()
            raise
        run.claim, run.params = claimed.revision, claimed.params
        log_answers(claimed, approvals)
        if sandboxes := self.services.sandboxes:
            elsewhere = functools.partial(self._is_busy_elsewhere, run.thread_id)
            sandboxes.admit(claimed, run.cancelled, elsewhere)
        # A change of state leaves the run paused, and still its requester's.
        requester = None if options.writes_only else caller
        with self._acting_for(run, caller, params):
            self._live.add(
                run, self._see_through(run, work, recorder, claimed, requester, options.job), store
            )
        return run

    async def _see_through(
        self,
        run: Run,
        work: Coroutine[Any, Any, Result],
        recorder: RunRecorder,
        claimed: Thread,
        requester: Caller | None,
        job: jobs.RunJob | None,
    ) -> None:
        with recorder.following():
            if self.limits and recorder.opened:
                result = await self.limits.perform(run, recorder.opened, work)
            else:
                result = await run.perform(work)
        ended = thread_after(self.app, run, claimed, result, requester, has_job=job is not None)
        try:
            if (
                job
                and not (result.cancelled and run.is_cut_short)
                and await job.settle(run.for_clients(result))
            ):
                ended = replace(ended, job=ended_note(claimed, job.run_id, result.cancelled)).indexed()
        except StoreError as error:  # the thread is freed all the same, for the next try
            result = Result(error=error)
        try:
            # First, so that a client can act on `done` at once.
            if not await recorder.release(ended, claimed, result):
                raise StoreError(LOST_THREAD)
        except Exception as error:  # an app's own store can raise anything
            result = Result(error=error)
        finally:
            self._live.remove(run)
            if result.error is not None:
                log_failure(run, result.error)
            run.finish(result)

    async def _is_busy_elsewhere(self, thread_id: str) -> bool:
        """Replicas can share a sandbox, and one must not release it under another's run."""
        thread = await (await self.store()).get(thread_id)
        return thread is not None and thread.status == "busy" and not self._live.of(thread_id)
