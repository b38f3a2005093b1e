"""Starts runs, directly or in the background queue, through the same gates as the main wire."""

import asyncio
import contextlib
import functools
import uuid
import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import Response

from ...errors import RequestError, StoreError
from ...langgraph_internals import INTERRUPT
from ...runs import Result, Run, Runner, refusals
from ...runs.approvals import awaits_approval
from ...runs.background_run import BackgroundRun, Strategy
from ...runs.planning import Options
from ...stores import Thread
from ..access.background import BackgroundAccess
from ..access.runs import RunAccess
from ..access.threads import Access
from ..bodies import BODY, invalid, metadata_of, read_json, read_object
from ..responses import json_response, refusal_response, run_cancelled, stream_response
from ..settings import ServerSettings
from .assistants import Assistants, saved_id_in
from .feed import Feed
from .fields import choice, field, only
from .joins import Joins, shown
from .run_bodies import (
    SERVED,
    answers_in,
    cancels_in,
    context_in,
    creates_in,
    modes_in,
    options_in,
    resume_in,
)
from .shapes import error_of, interrupts_of, location, plain
from .translator import Translator

_POLL_SECONDS = 0.25
_MOST_IN_BATCH = 100


class Runs:
    def __init__(
        self, access: Access, runner: Runner, assistants: Assistants, joins: Joins, settings: ServerSettings
    ) -> None:
        self._access, self._runner, self._assistants = access, runner, assistants
        self._joins, self._settings = joins, settings
        self._background = BackgroundAccess(access, runner)
        self._recorded = RunAccess(access, runner)
        self._lines = weakref.WeakValueDictionary[str, asyncio.Lock]()  # of those who wait for a thread

    async def stream(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        cancels, feed = cancels_in(body), Feed(bool(field(body, "stream_resumable", bool)))
        if body.get("after_seconds"):
            queued = await self._enqueue(request, "run.stream", body)
            joined = self._joins.joined_frames(request, queued, cancels)
            return stream_response(joined, location(queued.thread_id, queued.run_id))
        translator = Translator(modes_in(body), bool(field(body, "stream_subgraphs", bool)), feed.send)
        run, _ = await self.begin(request, "run.stream", body, feed, translator)
        frames = self._joins.frames(request, run.thread_id, run.id, feed, cancels)
        feed.send("", "metadata", {"run_id": run.id, "attempt": 1})
        return stream_response(frames, location(run.thread_id, run.id))

    async def wait(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        cancels, feed = cancels_in(body), Feed(resumable=False)
        if body.get("after_seconds"):
            return await self._wait_in_queue(request, body)
        translator = Translator(["values"], False, feed.send)  # for those who join
        try:
            run, ending = await self.begin(request, "run.wait", body, feed, translator)
        except _MustQueue:
            return await self._wait_in_queue(request, body)
        while cancels and not (await asyncio.wait([ending], timeout=_POLL_SECONDS))[0]:
            if await request.is_disconnected():
                await self._joins.abandon(request, run.thread_id, run.id)
                break
        result: Result = await asyncio.shield(ending)
        output, headers = plain(result.output), location(run.thread_id, run.id)
        if result.error is not None:
            output = {"__error__": error_of(result.error)}
        elif result.cancelled:
            return refusal_response(run_cancelled(), headers)
        elif result.interrupts:
            output[INTERRUPT] = interrupts_of(result.interrupts)
        return json_response(output, headers=headers)

    async def create(self, request: Request) -> Response:
        """Queues a background run."""
        body = await read_object(request, self._settings.max_body_bytes)
        run = await self._enqueue(request, "run.create", body)
        about = shown(self._runner.app, run, _strategy_in(body))
        return json_response(about, headers=location(run.thread_id, run.run_id))

    async def create_batch(self, request: Request) -> Response:
        """Queues runs that have no thread. The gates and the checks pass them all before any is queued."""
        bodies = await read_json(request, self._settings.max_body_bytes)
        is_batch = isinstance(bodies, list) and all(isinstance(each, dict) for each in bodies)
        if not (is_batch and 0 < len(bodies) <= _MOST_IN_BATCH):
            raise invalid(f"The body must be an array of 1 to {_MOST_IN_BATCH} runs.")
        for body in bodies:
            thread = await self._check(Request({**request.scope, BODY: body}), body)
        if limits := self._runner.limits:
            await limits.check(thread, len(bodies))
        runs = [
            await self._enqueue(Request({**request.scope, BODY: each}), "run.create", each) for each in bodies
        ]
        return json_response([shown(self._runner.app, each) for each in runs])

    async def _check(self, request: Request, body: Mapping[str, Any]) -> Thread:
        only(body, *SERVED)
        _strategy_in(body)
        if resume_in(body):
            raise invalid("A run with no thread has nothing to resume.")
        body, id = await self._assistants.apply(request, body), str(uuid.uuid4())
        route, input, options = (
            self._assistants.route_in(body),
            body.get("input"),
            options_in(body, self._runner.app.config),
        )
        thread, caller, _ = await self._access.authorize_run(
            request, "run.create", id, route, options.judged(input), creates=True
        )
        await self._runner.check(thread, route, input, caller, context_in(body, id), options)
        return thread

    async def _enqueue(self, request: Request, operation: str, body: Mapping[str, Any]) -> BackgroundRun:
        only(body, *SERVED)
        return await self.submit(request, operation, body, _strategy_in(body))

    async def _wait_in_queue(self, request: Request, body: Mapping[str, Any]) -> Response:
        """A `runs/wait` that is delayed, or whose thread is taken."""
        queued = await self._enqueue(request, "run.wait", body)
        headers = location(queued.thread_id, queued.run_id)
        if not (run := await self._recorded.wait_for_end(request, queued.thread_id, queued.run_id)):
            if cancels_in(body):
                await self._joins.abandon(request, queued.thread_id, queued.run_id)
            return Response(status_code=204)
        if run.record.outcome == "cancelled":
            return refusal_response(run_cancelled(), headers)
        return json_response(await self._joins.output(request, run), headers=headers)

    async def submit(
        self, request: Request, operation: str, body: Mapping[str, Any], strategy: Strategy
    ) -> BackgroundRun:
        if "id" not in request.path_params and "idempotency-key" in request.headers:
            raise invalid(
                "`Idempotency-Key` needs a thread: without one, each repeat would run on a new thread."
            )
        id = request.path_params.get("id") or str(uuid.uuid4())
        body = await self._assistants.apply(request, body)
        route, context, metadata = self._assistants.route_in(body), context_in(body, id), metadata_of(body)
        deletes = choice(body, "on_completion", "keep", "delete") == "delete"
        options = replace(
            options_in(body, self._runner.app.config, saved_id_in(body)),
            deletes_thread=deletes and "id" not in request.path_params,
        )
        if command := resume_in(body):
            return await self._background.resume(
                request, id, command, lambda thread: answers_in(thread, command), context, metadata, options
            )
        return await self._background.submit(
            request,
            operation,
            id,
            route,
            body.get("input"),
            context,
            strategy,
            metadata,
            creates_in(body, request.path_params),
            options,
        )

    async def begin(
        self, request: Request, operation: str, body: Mapping[str, Any], feed: Feed, translator: Translator
    ) -> tuple[Run, asyncio.Task[Result]]:
        """The run has not taken a step by the time this returns."""
        only(body, *SERVED)
        body = await self._assistants.apply(request, body)
        given_id = request.path_params.get("id")
        is_temporary = choice(body, "on_completion", "delete", "keep") == "delete" and not given_id
        strategy = choice(body, "multitask_strategy", "reject", "interrupt", "enqueue", "rollback")
        thread_id = given_id or str(uuid.uuid4())
        options = replace(options_in(body, self._runner.app.config, saved_id_in(body)), tap=translator)
        run = await self._start_by_strategy(request, operation, thread_id, body, options, strategy)
        translator.program = self._runner.programs[run.route]
        if run.claim and not is_temporary:
            self._joins.feeds.direct[run.id] = feed
            self._joins.feeds.announce(run, feed)

        async def finish() -> Result:
            result = await run.result()
            try:
                translator.end(result)
                with contextlib.suppress(RequestError, StoreError):  # the run's result stands
                    thread = await self._runner.find(thread_id) if is_temporary else None
                    if thread and not awaits_approval(thread):  # an approver must still find it
                        await self._runner.delete(thread)
            finally:
                self._joins.feeds.retire(thread_id, feed)
                feed.end()
            return result

        return run, self._joins.spawn(finish())

    async def _start_by_strategy(
        self,
        request: Request,
        operation: str,
        thread_id: str,
        body: Mapping[str, Any],
        options: Options,
        strategy: str,
    ) -> Run:
        start = functools.partial(self._start, request, operation, thread_id, body, options)
        try:
            return await start()
        except RequestError as error:
            # A busy thread has no interrupts, so no strategy can help a resume.
            if error.reason != "run_in_flight" or strategy == "reject" or resume_in(body):
                raise
        route, input, context = (
            self._assistants.route_in(body),
            body.get("input"),
            context_in(body, thread_id),
        )
        if strategy in ("interrupt", "rollback"):
            await self._access.cancel_for_new_run(
                request, operation, thread_id, route, input, context, options, strategy == "rollback"
            )
            return await start()
        if operation == "run.wait" and self._runner.background:
            raise _MustQueue
        # A stream's events exist only in the process that runs it, so it waits here and not in the queue.
        async with self._lines.setdefault(thread_id, asyncio.Lock()):
            while not await request.is_disconnected():
                if self._runner.draining:
                    raise refusals.shutting_down()
                if await self._is_free(thread_id):
                    try:
                        return await start()
                    except RequestError as error:
                        if error.reason != "run_in_flight":
                            raise
                await asyncio.sleep(_POLL_SECONDS)
        raise refusals.busy()

    async def _is_free(self, thread_id: str) -> bool:
        thread, background = await self._runner.find(thread_id), self._runner.background
        return not (
            thread and (thread.status == "busy" or (background and await background.has_pending(thread)))
        )

    async def _start(
        self, request: Request, operation: str, thread_id: str, body: Mapping[str, Any], options: Options
    ) -> Run:
        route, context = self._assistants.route_in(body), context_in(body, thread_id)
        if command := resume_in(body):
            return await self._access.resume(
                request, "run.resume", thread_id, lambda thread: answers_in(thread, command), context, options
            )
        return await self._access.start(
            request,
            operation,
            thread_id,
            route,
            body.get("input"),
            context,
            options,
            creates_in(body, request.path_params),
        )


def _strategy_in(body: Mapping[str, Any]) -> Strategy:
    """Of a background run."""
    return cast(Strategy, choice(body, "multitask_strategy", "enqueue", "reject", "interrupt", "rollback"))


class _MustQueue(Exception):
    """The thread is taken, and the run can wait for it as a background run."""
