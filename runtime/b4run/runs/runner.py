"""Admits runs, one per thread, and sees each to its end."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Coroutine, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from langgraph.types import Command, StateSnapshot

from ..errors import B4Error, InvalidValues, RequestError, StoreError, describe
from ..graphs import Program, Scope, load_programs, read_params, read_state, run_config, run_context
from ..graphs.prompts import CANCELLED, permission_answers, resume_value
from ..graphs.scope import at_checkpoint
from ..logs import log
from ..spec import AppSpec
from ..stores import Store, Thread, open_store
from ..stores.base import LOST_THREAD
from . import refusals
from .edits import is_editable, plan_edit, save_edit
from .options import PLAIN, Options, check_replay, check_write, fork_point, limited, write_state
from .run import Result, Run

if TYPE_CHECKING:
    from ..background import Background
    from ..memory import MemoryStore

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_POLL_SECONDS = 0.25  # for what another process does
_CANCEL_SECONDS = 5.0  # how long to wait for a cancelled run to stop


class Runner:
    def __init__(self, app: AppSpec, has_disk: bool = True) -> None:
        """Raises `B4Error` if the app's real values break a rule."""
        self.programs = load_programs(app, "server" if has_disk else "edge")
        self._services = next((each.services for each in self.programs.values()), None)
        self._sandboxes = self._services.sandboxes if self._services else None
        self.draining = False
        self.background: Background | None = None  # set by the server, if the app has it
        self._config = app.config
        self._has_disk = has_disk
        self._store: Store | None = None
        self.has_memory = bool(self._services and self._services.has_memory)
        self._memories: MemoryStore | None = None
        self._opening = asyncio.Lock()
        self._runs: dict[Run, asyncio.Task[None]] = {}
        self._listener: asyncio.Task[None] | None = None

    async def store(self) -> Store:
        """Opened at first use, since not every host sends lifespan events."""
        if self._store is None:
            async with self._opening:
                self._store = self._store or await open_store(self._config, self._has_disk)
        return self._store

    async def memories(self) -> "MemoryStore":
        if self._memories is None:
            from ..stores.memories import open_memories

            store = await self.store()
            await self.open()  # the app's own store may need what its lifespan holds
            async with self._opening:
                if self._memories is None:
                    self._memories = await open_memories(self._config, store, self._has_disk)
        return self._memories

    async def open(self) -> None:
        """Enters the app's lifespan and opens its toolsets, if that has not happened yet."""
        if self._services:
            await self._services.open()

    async def find(self, thread_id: str) -> Thread | None:
        refusals.check_thread_id(thread_id)
        return await (await self.store()).get(thread_id)

    def live_run(self, thread_id: str) -> Run | None:
        """The thread's run, if it is in this process."""
        return next(iter(self._runs_of(thread_id)), None)

    async def state(self, thread: Thread) -> StateSnapshot:
        program = self.programs.get(thread.route or "")
        snapshot = await read_state(
            program, (await self.store()).checkpointer, run_config(thread.thread_id, thread.params)
        )
        if snapshot is None:
            raise refusals.no_checkpoint()
        return snapshot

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
            resuming = any(run.resumes for run in self._runs_of(thread.thread_id))
            raise refusals.resuming() if resuming else refusals.busy()
        pending = sorted(interrupt["interruptId"] for interrupt in thread.interrupts)
        if not pending or pending != sorted(name for name, _ in answers):
            raise refusals.wrong_interrupts()
        if not (program := self.programs.get(thread.route or "")):
            raise refusals.never_run()
        payloads = dict(answers)
        try:
            resume = {
                each["resumeKey"]: resume_value(each["value"], payloads[each["interruptId"]])
                for each in thread.interrupts
            }
        except InvalidValues as error:
            raise RequestError(400, "invalid_request", f"Invalid resume: {error}.") from None
        given = [{"interruptId": id, "payload": None if each is CANCELLED else each} for id, each in answers]
        run = Run(thread.thread_id, program.route.key, given, resumes=True, context=context)
        return await self._admit(run, thread, program, Command(resume=resume), middleware, options)

    async def cancel(self, thread: Thread) -> bool:
        """Whether the run has stopped by now."""
        if thread.status != "busy":
            raise refusals.not_busy()
        return await self._stop(thread) != thread

    async def delete(self, thread: Thread) -> None:
        now = await self._stop(thread) if thread.status == "busy" else thread
        if now is None or now.created_at != thread.created_at:  # it is gone, and the id may be another's
            return
        if now.status == "busy" or not await (await self.store()).delete(now):
            raise refusals.busy()
        if self._sandboxes:
            await self._sandboxes.thread_deleted(now)

    async def drain(self, seconds: float) -> None:
        """Refuses new runs, gives the current ones this long to finish, and cancels the rest."""
        self.draining = True
        if self._runs and seconds:
            await asyncio.wait(self._runs.values(), timeout=seconds)
        for run in self._runs:
            run.cancel()
        if self._runs:
            await asyncio.wait(self._runs.values(), timeout=_CANCEL_SECONDS)

    async def close(self) -> None:
        await self.drain(0)
        if self._listener:
            self._listener.cancel()
        await self._close_memories()  # the app's own store may need what its lifespan holds
        if self._services:
            await self._services.close()
        await self.close_stores()

    async def close_stores(self) -> None:
        """The next use opens them again."""
        await self._close_memories()
        if store := self._store:
            self._store = None
            await store.close()

    async def _close_memories(self) -> None:
        if (memories := self._memories) is not None:
            from ..stores.memories import close_memories

            self._memories = None
            await close_memories(memories)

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
        try:
            params = read_params(program.route, input, before.params)
            work = await self._plan(run, before, program, input, params, middleware, options)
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
        for earlier in self._runs_of(run.thread_id):  # it has lost the thread, and may not know yet
            earlier.cancel()
        run.claim = claimed.revision
        if self._sandboxes:
            elsewhere = functools.partial(self._is_busy_elsewhere, run.thread_id)
            self._sandboxes.admit(claimed, run.cancelled, elsewhere)
        self._runs[run] = asyncio.create_task(self._see_through(run, program, work, store, claimed))
        if not self._listener or self._listener.done():
            self._listener = asyncio.create_task(self._listen_for_cancels(store))
        return run

    async def _plan(
        self,
        run: Run,
        thread: Thread,
        program: Program,
        input: Any,
        params: Mapping[str, Any],
        middleware: Mapping[str, Any],
        options: Options,
    ) -> Coroutine[Any, Any, Result]:
        store = await self.store()
        checkpointer = store.checkpointer
        scope = Scope(
            emit=options.tap.around(run.emit) if options.tap else run.emit,
            tap=options.tap,
            cancelled=run.cancelled,
            grants=store.grants,
            memories=self.memories,
            middleware=middleware,
            context=run_context(program.route, run.context, params, middleware),
        )
        await self.open()
        config = run_config(run.thread_id, params, scope)
        graph = await program.graph(checkpointer, config)
        if graph.store is None:
            graph.store = getattr(store, "items", None)
        previous = self.programs.get(thread.route or "") if thread.unfinished else None
        replays = False
        if options.checkpoint_id and (
            fork := await fork_point(checkpointer, run.thread_id, options.checkpoint_id)
        ):
            if run.resumes:  # the prompts that are pending are those of the last checkpoint
                raise refusals.wrong_interrupts()
            # A fork starts from its checkpoint as it is, with nothing of the unfinished run.
            config, previous = at_checkpoint(config, options.checkpoint_id), None
            if replays := not options.writes_only and program.continues(input, failed=False):
                check_replay(fork, thread, program.route.key, params)
        if options.most_steps:
            config = limited(program, graph, config, options.most_steps)
        if options.writes_only:
            check_write(program, graph, previous is not None and not is_editable(program, thread, params))
        if options.writes_only and previous:
            values = await program.accept(graph, config, input, params)
            changes = {name: value for name, value in values.items() if name not in params}
            edit = await plan_edit(graph, checkpointer, config, changes)

            async def stay_paused() -> Result:
                id = await save_edit(checkpointer, edit)
                return Result(output=id, interrupts=thread.interrupts, paused=True)

            return stay_paused()
        continues = (
            replays
            or run.resumes
            or (
                previous is program
                and program.continues(input, failed=thread.status == "idle")
                and await checkpointer.aget_tuple(config) is not None
            )
        )
        if not continues:
            input = await program.accept(graph, config, input, params)
        else:
            program.context_for(graph, config)  # bad context is refused while the pause still stands
            run.earlier_values = program.state_of((await graph.aget_state(config)).values)
        await program.prepare()

        async def work() -> Result:
            given = input
            if continues and not run.resumes:
                given = Command(resume=dict(thread.answers)) if thread.answers and not replays else None
            if previous and not continues:
                earlier = run_config(run.thread_id, thread.params)
                known = run_config(run.thread_id, {**thread.params, **middleware})  # a factory may read it
                try:
                    its_graph = graph if previous is program else await previous.graph(checkpointer, known)
                except Exception as error:  # a factory can need the context that only its own run has
                    log.warning("%s cannot keep its unfinished work: %s", previous.route.key, describe(error))
                else:
                    await previous.keep_finished(its_graph, earlier)
            if thread.route and not continues:  # even a run that ended well can leave a call open
                given = await program.answer_leftovers(graph, config, given)
            if options.writes_only:
                return Result(output=await write_state(graph, config, given))
            outcome = await program.run(graph, config, given)
            return Result(output=outcome.output, interrupts=outcome.interrupts, paused=outcome.paused)

        return work()

    async def _see_through(
        self, run: Run, program: Program, work: Coroutine[Any, Any, Result], store: Store, claimed: Thread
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
            # First, so that a client can act on `done` at once.
            if not await store.save(ended, replacing=claimed):
                raise StoreError(LOST_THREAD)
        except Exception as error:  # an app's own store can raise anything
            result = Result(error=error)
        finally:
            del self._runs[run]
            if result.error is not None:
                _report(program, run, result.error)
            run.finish(result)

    async def _stop(self, thread: Thread) -> Thread | None:
        """Cancels a busy thread's run, here or in another process, and returns the thread afterwards."""
        store = await self.store()
        if (runs := self._runs_of(thread.thread_id)) and runs[0].claim == thread.revision:
            runs[0].cancel()
            task = self._runs[runs[0]]
            if not (await asyncio.wait([task], timeout=_CANCEL_SECONDS))[0]:
                runs[0].cancel(again=True)
                await asyncio.wait([task], timeout=_POLL_SECONDS * 4)
            return await store.get(thread.thread_id)
        await store.request_cancel(thread)
        deadline = time.monotonic() + _CANCEL_SECONDS
        while (now := await store.get(thread.thread_id)) == thread and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS / 5)
        return now

    async def _listen_for_cancels(self, store: Store) -> None:
        while self._runs:
            await asyncio.sleep(_POLL_SECONDS)
            with contextlib.suppress(StoreError):  # the runs themselves report a failing store
                for thread_id in await store.cancel_requests():
                    for run in self._runs_of(thread_id):
                        run.cancel()

    async def _is_busy_elsewhere(self, thread_id: str) -> bool:
        """Replicas can share a sandbox, and one must not release it under another's run."""
        thread = await (await self.store()).get(thread_id)
        return thread is not None and thread.status == "busy" and not self._runs_of(thread_id)

    def _runs_of(self, thread_id: str) -> list[Run]:
        """Newest first. There is more than one only while a run that lost its lease is stopping."""
        return [run for run in reversed(self._runs) if run.thread_id == thread_id]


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
