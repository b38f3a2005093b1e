"""Starts runs, through the same gates as the main wire."""

import asyncio
import contextlib
import functools
import uuid
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from ...errors import RequestError, StoreError
from ...runs import Result, Run, Runner, refusals
from ...runs.options import Options
from ..access import Access
from ..background_access import BackgroundAccess
from ..bodies import metadata_of, read_object
from ..responses import failure, json_response
from ..settings import Settings
from .assistants import Assistants
from .feed import Feed, run_id, stream_response
from .fields import choice, field, only
from .joins import Joins, Record
from .queued import Queued, shown
from .run_bodies import (
    SERVED,
    answers_in,
    cancels_in,
    context_in,
    fork_in,
    modes_in,
    most_steps_in,
    resume_in,
)
from .shapes import interrupts_of, plain
from .translator import INTERRUPT, Translator

if TYPE_CHECKING:
    from ...runs.background_run import BackgroundRun, Strategy

_POLL_SECONDS = 0.25


class Runs:
    def __init__(
        self,
        access: Access,
        runner: Runner,
        assistants: Assistants,
        joins: Joins,
        queued: Queued,
        settings: Settings,
    ) -> None:
        self._access, self._runner, self._assistants = access, runner, assistants
        self._joins, self._queued, self._settings = joins, queued, settings
        self._background = BackgroundAccess(access, runner)
        self._lines = weakref.WeakValueDictionary[str, asyncio.Lock]()  # of those who wait for a thread

    async def create(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, *SERVED)
        if fork_in(body) or most_steps_in(body):
            raise refusals.not_served("`checkpoint` or `recursion_limit` for a background run")
        if choice(body, "on_completion", "keep", "delete") == "delete" and "id" not in request.path_params:
            raise refusals.not_served("`on_completion: delete` for a background run")
        strategy = choice(body, "multitask_strategy", "enqueue", "reject", "interrupt", "rollback")
        try:
            served = cast("Strategy", "reject" if strategy == "rollback" else strategy)
            run = await self._submit(request, "run.create", body, served)
        except RequestError as error:
            if error.reason == "run_in_flight" and strategy == "rollback":
                raise _unserved_when_busy(strategy) from None
            raise
        return json_response(shown(run, strategy), headers=_location(run.thread_id, run.run_id))

    async def stream(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        cancels, feed = cancels_in(body), Feed(bool(field(body, "stream_resumable", bool)))
        translator = Translator(modes_in(body), bool(field(body, "stream_subgraphs", bool)), feed.send)
        record, _ = await self._begin(request, "run.stream", body, feed, translator)
        frames = self._joins.frames(request, record, feed, cancels)
        feed.send("", "metadata", {"run_id": record.id, "attempt": 1})
        return stream_response(frames, _location(record.thread_id, record.id))

    async def wait(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        cancels, feed = cancels_in(body), Feed(resumable=False)
        translator = Translator(["values"], False, feed.send)  # for those who join
        try:
            record, ending = await self._begin(request, "run.wait", body, feed, translator)
        except _MustQueue:
            return await self._wait_in_queue(request, body)
        while cancels and not (await asyncio.wait([ending], timeout=0.25))[0]:
            if await request.is_disconnected():
                await self._joins.abandon(request, record)
                break
        result: Result = await asyncio.shield(ending)
        output = plain(result.output)
        if record.error:
            output = {"__error__": record.error}
        elif result.cancelled:
            raise RequestError(409, "run_cancelled", "The run was cancelled.")
        elif result.interrupts:
            output[INTERRUPT] = interrupts_of(result.interrupts)
        return json_response(output, headers=_location(record.thread_id, record.id))

    async def update_state(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "values", "checkpoint", "checkpoint_id")
        values, id = field(body, "values", dict, True), request.path_params["id"]
        options = Options(checkpoint_id=fork_in(body), writes_only=True)
        thread = await self._access.read(request, "thread.get", id)
        if not (route := thread.route or self._assistants.key_of(thread.metadata.get("route"))):
            raise refusals.never_run()
        run = await self._access.start(request, "thread.update_state", id, route, values, {}, options, False)
        if (result := await run.result()).error is not None:
            return failure(result.error)
        if result.cancelled:
            raise RequestError(409, "run_cancelled", "The update was cancelled.")
        written = {"thread_id": id, "checkpoint_ns": "", "checkpoint_id": result.output}
        return json_response({"checkpoint": written, "configurable": written, "checkpoint_id": result.output})

    async def _begin(
        self, request: Request, operation: str, body: Mapping[str, Any], feed: Feed, translator: Translator
    ) -> tuple[Record, asyncio.Task[Result]]:
        """The run has not taken a step by the time this returns."""
        only(body, *SERVED)
        metadata, given_id = metadata_of(body), request.path_params.get("id")
        is_temporary = choice(body, "on_completion", "delete", "keep") == "delete" and not given_id
        strategy = choice(body, "multitask_strategy", "reject", "interrupt", "enqueue", "rollback")
        thread_id = given_id or str(uuid.uuid4())
        options = Options(checkpoint_id=fork_in(body), tap=translator, most_steps=most_steps_in(body))
        run = await self._in_turn(request, operation, thread_id, body, options, strategy)
        translator.program = self._runner.programs[run.route]
        record = Record(
            run_id(thread_id, run.claim or uuid.uuid4().hex), thread_id, run.route, feed, metadata
        )
        if run.claim and not is_temporary:
            self._joins.remember(record)

        async def see_out() -> Result:
            result = await run.result()
            try:
                translator.end(result)
                with contextlib.suppress(RequestError, StoreError):  # the run's result stands
                    if is_temporary and (thread := await self._runner.find(thread_id)):
                        await self._runner.delete(thread)
            finally:
                record.end(result)
            return result

        return record, self._joins.spawn(see_out())

    async def _in_turn(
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
            # A busy thread has no prompts, so no strategy can help a resume.
            if error.reason != "run_in_flight" or strategy == "reject" or resume_in(body):
                raise
        route, input, context = self._route(body), body.get("input"), context_in(body, thread_id)
        if strategy == "interrupt":
            await self._access.make_way(request, operation, thread_id, route, input, context, options)
            return await start()
        if strategy == "rollback" or not self._runner.background:
            raise _unserved_when_busy(strategy)
        if operation == "run.wait" and not (options.checkpoint_id or options.most_steps):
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
        route, context = self._route(body), context_in(body, thread_id)
        if command := resume_in(body):
            return await self._access.resume(
                request, "run.resume", thread_id, lambda thread: answers_in(thread, command), context, options
            )
        return await self._access.start(
            request, operation, thread_id, route, body.get("input"), context, options, _creates(request, body)
        )

    async def _submit(
        self, request: Request, operation: str, body: Mapping[str, Any], strategy: "Strategy"
    ) -> "BackgroundRun":
        if "id" not in request.path_params and "idempotency-key" in request.headers:
            message = "`Idempotency-Key` needs a thread: without one, each repeat would run on a new thread."
            raise RequestError(400, "invalid_request", message)
        id = request.path_params.get("id") or str(uuid.uuid4())
        route, context, metadata = self._route(body), context_in(body, id), metadata_of(body)
        if command := resume_in(body):
            return await self._background.resume(
                request, id, lambda thread: answers_in(thread, command), context, metadata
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
            _creates(request, body),
        )

    async def _wait_in_queue(self, request: Request, body: Mapping[str, Any]) -> Response:
        queued = await self._submit(request, "run.wait", body, "enqueue")
        if not (run := await self._background.ended(request, queued)):
            if cancels_in(body):
                await self._queued.abandon(request, queued)
            return Response(status_code=204)
        if run.status == "interrupted" and run.output == {"cancelled": True}:
            raise RequestError(409, "run_cancelled", "The run was cancelled.")
        output = await self._queued.output(request, run)
        return json_response(output, headers=_location(run.thread_id, run.run_id))

    def _route(self, body: Mapping[str, Any]) -> str:
        name: str = field(body, "assistant_id", str, True)
        return self._assistants.key_of(name) or name


class _MustQueue(Exception):
    """The thread is taken, and the run can wait for it as a background run."""


def _creates(request: Request, body: Mapping[str, Any]) -> bool:
    return choice(body, "if_not_exists", "reject", "create") == "create" or "id" not in request.path_params


def _unserved_when_busy(strategy: str) -> RequestError:
    unless = " with background runs off" if strategy == "enqueue" else ""
    return refusals.not_served(f"`multitask_strategy: {strategy}`{unless}, and the thread is busy")


def _location(thread_id: str, id: str) -> dict[str, str]:
    """Where the SDKs read the run's id."""
    return {"content-location": f"/threads/{quote(thread_id, safe='')}/runs/{id}"}
