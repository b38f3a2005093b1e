"""Admits runs, one per thread, and sees each to its end."""

import functools
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from langgraph.types import Command

from ..errors import B4Error, InvalidValues, RequestError, StoreError, describe
from ..graphs import Program, read_params
from ..graphs.prompts import CANCELLED, permission_answers
from ..logs import log
from ..spec import AppSpec
from ..stores import Store, Thread
from ..stores.base import LOST_THREAD
from . import jobs, refusals
from .host import Host
from .live import LiveRuns
from .options import PLAIN, Options
from .owners import owner_key
from .planning import plan, resumption
from .run import Result, Run

if TYPE_CHECKING:
    from ..background import Background

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Runner(Host):
    def __init__(self, app: AppSpec, has_disk: bool = True) -> None:
        """Raises `B4Error` if the app's real values break a rule."""
        super().__init__(app, has_disk)
        self._sandboxes = self._services.sandboxes if self._services else None
        self.draining = False
        self.background: Background | None = None  # set by the server, if the app has it
        self._live = LiveRuns()

    def live_run(self, thread_id: str) -> Run | None:
        """The thread's run, if it is in this process."""
        return next(iter(self._live.of(thread_id)), None)

    async def check(
        self,
        thread: Thread,
        route: str,
        input: Any,
        middleware: Mapping[str, Any],
        context: Mapping[str, Any] = _NOTHING,
        options: Options = PLAIN,
    ) -> Mapping[str, Any]:
        """Refuses what `start` would, except a busy thread, and changes nothing. Gives the parameters."""
        if not (program := self.programs.get(route)):
            raise refusals.unknown_route(route, self.programs)
        run = Run(thread.thread_id, route, input, resumes=isinstance(input, Command), context=context)
        params: Mapping[str, Any] = {}
        try:
            params = read_params(program.route, input, thread.params)
            (await plan(self, run, thread, program, input, params, middleware, options)).work.close()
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
        middleware: Mapping[str, Any],
        is_new: bool = False,
        context: Mapping[str, Any] = _NOTHING,
        options: Options = PLAIN,
    ) -> Run:
        """`input` is JSON data. With None, an unfinished run of the same route continues.

        It starts only if the stored thread is still this one or, if `is_new`, there is still none.
        """
        if route not in self.programs:
            raise refusals.unknown_route(route, self.programs)
        run = Run(thread.thread_id, route, input, context=context)
        return await self._admit(run, thread, self.programs[route], input, middleware, options, is_new)

    async def resume(
        self,
        thread: Thread,
        answers: Sequence[tuple[str, Any]],
        middleware: Mapping[str, Any],
        context: Mapping[str, Any] = _NOTHING,
        options: Options = PLAIN,
    ) -> Run:
        """Answers every pending interrupt, by id. The route that raised them is the one that continues."""
        if thread.status == "busy":
            resuming = any(run.resumes for run in self._live.of(thread.thread_id))
            raise refusals.resuming() if resuming else refusals.busy()
        program, command = resumption(self.programs, thread, answers)
        given = [{"interruptId": id, "payload": None if each is CANCELLED else each} for id, each in answers]
        run = Run(thread.thread_id, program.route.key, given, resumes=True, context=context)
        return await self._admit(run, thread, program, command, middleware, options)

    async def cancel(self, thread: Thread) -> bool:
        """Whether the run has stopped by now."""
        if thread.status != "busy":
            raise refusals.not_busy()
        return await self._live.stop(thread, await self.store()) != thread

    async def delete(self, thread: Thread, if_unchanged: bool = False) -> None:
        """`if_unchanged` is for an idle thread: it is refused if used since it was read, and no run stops."""
        now: Thread | None = thread
        if self.background and not if_unchanged and await self.background.halt(thread):
            now = await self.find(thread.thread_id)
        if now and now.status == "busy" and now.created_at == thread.created_at:
            now = await self._live.stop(now, await self.store())
        if now is None or now.created_at != thread.created_at:  # it is gone, and the id may be another's
            return
        if now.status == "busy" or not await (await self.store()).delete(now):
            raise refusals.busy()
        if self.background:
            await self.background.forget(now)
        if self._services:
            await self._services.thread_deleted(now, owner_key(self.app, now))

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
        self._live.close()
        await self._close_memories()  # the app's own store may need what its lifespan holds
        if self._services:
            await self._services.close()
        await self.close_stores()

    async def _admit(
        self,
        run: Run,
        before: Thread,
        program: Program,
        input: Any,
        middleware: Mapping[str, Any],
        options: Options,
        is_new: bool = False,
    ) -> Run:
        """Nothing is stored until the input is known to be valid and the route able to run."""
        if before.status == "busy":
            raise refusals.busy()
        # A background run keeps its thread between tries, or it could not go on from its checkpoint.
        if self.background and not options.job and await self.background.holds(before):
            raise refusals.busy()
        try:
            params = read_params(program.route, input, before.params)
            work, note = await plan(self, run, before, program, input, params, middleware, options)
        except InvalidValues as error:
            raise refusals.invalid_input(error) from None
        except (RequestError, StoreError):
            raise
        except Exception as error:
            _report(program, run, error)
            run.finish(Result(error=error))
            return run
        key = program.route.key
        claimed = before.changed(
            status="busy",
            route=key,
            routes=list(dict.fromkeys([*before.routes, key])),
            metadata={**before.metadata, "route": key},
            params={**before.params, **params},
            unfinished=True,
            interrupts=(),
            answers=permission_answers(input.resume) if run.resumes else before.answers,
            job=note,
        )
        store = await self.store()
        try:
            if self.draining:
                raise refusals.shutting_down()
            if not await store.save(claimed, replacing=None if is_new else before):
                raise refusals.busy()
        except BaseException:
            work.close()
            raise
        run.claim = claimed.revision
        if self._sandboxes:
            elsewhere = functools.partial(self._is_busy_elsewhere, run.thread_id)
            self._sandboxes.admit(claimed, run.cancelled, elsewhere)
        self._live.add(run, self._see_through(run, program, work, store, claimed, options.job), store)
        return run

    async def _see_through(
        self,
        run: Run,
        program: Program,
        work: Coroutine[Any, Any, Result],
        store: Store,
        claimed: Thread,
        job: jobs.Job | None,
    ) -> None:
        result = await run.perform(work)
        stopped = result.paused or result.cancelled
        ended = claimed.changed(
            status="interrupted" if stopped else "idle",
            unfinished=stopped or result.error is not None,
            interrupts=result.interrupts,
            answers=claimed.answers if result.cancelled or result.error is not None else {},
        )
        try:
            if job and not (result.cancelled and run.is_cut_short) and await job.settle(result):
                ended = replace(ended, job={"run_id": job.run_id, "ended": True})
        except StoreError as error:  # the thread is freed all the same, for the next try
            result = Result(error=error)
        try:
            # First, so that a client can act on `done` at once.
            if not await store.save(ended, replacing=claimed):
                raise StoreError(LOST_THREAD)
        except Exception as error:  # an app's own store can raise anything
            result = Result(error=error)
        finally:
            self._live.remove(run)
            if result.error is not None:
                _report(program, run, result.error)
            run.finish(result)

    async def _is_busy_elsewhere(self, thread_id: str) -> bool:
        """Replicas can share a sandbox, and one must not release it under another's run."""
        thread = await (await self.store()).get(thread_id)
        return thread is not None and thread.status == "busy" and not self._live.of(thread_id)


def _report(program: Program, run: Run, error: BaseException) -> None:
    plain = isinstance(error, B4Error)
    log.error(
        "A run of %s on thread %s failed: %s",
        program.route.key,
        run.thread_id,
        describe(error),
        exc_info=None if plain else error,
        extra={"self_explanatory": plain},
    )
