"""Background runs. An id that is not one of theirs goes on to `Joins`."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Mapping
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import Response

from ...errors import B4Error, RequestError
from ...runs import refusals
from ...runs.background_run import BackgroundRun, Strategy
from ...runs.run import CANCELLED_OUTPUT
from ..access.background import STATUSES, BackgroundAccess
from ..bodies import invalid, metadata_of, page, read_object
from ..responses import GateRefusal, json_response, run_cancelled, stream_response
from ..settings import ServerSettings
from .assistants import Assistants, assistant_id
from .feed import frame
from .fields import choice, only, selected
from .joins import Joins, cancels_on_disconnect, refuse_rollback
from .run_bodies import (
    SERVED,
    answers_in,
    cancels_in,
    context_in,
    creates_in,
    fork_in,
    most_steps_in,
    resume_in,
    unserved_when_busy,
)
from .shapes import error_of, location, plain

_RECORD, _OUTPUT = "thread.attach", "thread.state"  # the operations that the thread policy is asked about


def _shown(run: BackgroundRun, strategy: str = "enqueue") -> dict[str, Any]:
    names = ("run_id", "thread_id", "status", "created_at", "updated_at")
    own = {"assistant_id": assistant_id(run.route), "multitask_strategy": strategy}
    return own | {"metadata": dict(run.metadata or {})} | {name: getattr(run, name) for name in names}


class Queued:
    def __init__(
        self, runs: BackgroundAccess, assistants: Assistants, joins: Joins, settings: ServerSettings
    ) -> None:
        self._runs, self._assistants, self._joins, self._settings = runs, assistants, joins, settings

    async def create(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, *SERVED)
        if fork_in(body) or most_steps_in(body):
            raise refusals.not_served("`checkpoint` or `recursion_limit` for a background run")
        if choice(body, "on_completion", "keep", "delete") == "delete" and "id" not in request.path_params:
            raise refusals.not_served("`on_completion: delete` for a background run")
        strategy = choice(body, "multitask_strategy", "enqueue", "reject", "interrupt", "rollback")
        try:
            served = cast(Strategy, "reject" if strategy == "rollback" else strategy)
            run = await self._submit(request, "run.create", body, served)
        except RequestError as error:
            if error.reason == "run_in_flight" and strategy == "rollback":
                raise unserved_when_busy(strategy) from None
            raise
        return json_response(_shown(run, strategy), headers=location(run.thread_id, run.run_id))

    async def wait(self, request: Request, body: Mapping[str, Any]) -> Response:
        """A `runs/wait` on a thread that is taken."""
        queued = await self._submit(request, "run.wait", body, "enqueue")
        if not (run := await self._runs.ended(request, queued)):
            if cancels_in(body):
                await self._abandon(request, queued)
            return Response(status_code=204)
        if run.status == "interrupted" and run.output == CANCELLED_OUTPUT:
            raise run_cancelled()
        output = await self._output(request, run)
        return json_response(output, headers=location(run.thread_id, run.run_id))

    async def recent(self, request: Request) -> Response:
        query = request.query_params
        (limit, offset), status = page(query), query.get("status")
        if status not in (None, *STATUSES):
            return await self._joins.recent(request)
        others = await self._joins.of_thread(request)
        # A background run in flight looks to `Joins` like a run of another process.
        if any(each.feed is None for each in others) and await self._runs.recent(
            request, _RECORD, 1, 0, "running"
        ):
            others = [each for each in others if each.feed]
        found = [
            _shown(each) for each in await self._runs.recent(request, _RECORD, offset + limit, 0, status)
        ]
        found += [each.shown() for each in reversed(others) if status in (None, each.status)]
        found.sort(key=lambda each: each["created_at"], reverse=True)
        return json_response([selected(each, query.getlist("select")) for each in found[offset:][:limit]])

    async def get(self, request: Request) -> Response:
        run = await self._runs.get(request, _RECORD)
        return json_response(_shown(run)) if run else await self._joins.get(request)

    async def join(self, request: Request) -> Response:
        if not (run := await self._runs.get(request, _OUTPUT)):
            return await self._joins.join(request)
        if not await self._runs.ended(request, run):
            return Response(status_code=204)
        return json_response(await self._output(request, await self._again(request)))

    async def stream(self, request: Request) -> Response:
        if not (run := await self._runs.get(request, _OUTPUT)):
            return await self._joins.stream(request)
        cancels = cancels_on_disconnect(request)
        return stream_response(self._frames(request, run, cancels))

    async def cancel(self, request: Request) -> Response:
        refuse_rollback(request)
        run = await self._runs.cancel(request, request.path_params["id"], request.path_params["run"])
        if not run:
            return await self._joins.cancel(request)
        return Response(status_code=204 if run.has_ended else 202)

    async def _submit(
        self, request: Request, operation: str, body: Mapping[str, Any], strategy: Strategy
    ) -> BackgroundRun:
        if "id" not in request.path_params and "idempotency-key" in request.headers:
            raise invalid(
                "`Idempotency-Key` needs a thread: without one, each repeat would run on a new thread."
            )
        id = request.path_params.get("id") or str(uuid.uuid4())
        route, context, metadata = self._assistants.route_in(body), context_in(body, id), metadata_of(body)
        if command := resume_in(body):
            return await self._runs.resume(
                request, id, command, lambda thread: answers_in(thread, command), context, metadata
            )
        return await self._runs.submit(
            request,
            operation,
            id,
            route,
            body.get("input"),
            context,
            strategy,
            metadata,
            creates_in(body, request.path_params),
        )

    async def _output(self, request: Request, run: BackgroundRun) -> Any:
        if run.status == "error":
            return {"__error__": _error(run)}
        return plain(run.output) if run.status == "success" else await self._joins.values(request)

    async def _abandon(self, request: Request, run: BackgroundRun) -> None:
        """Cancels the run if the gates let this caller. Nobody is left to hear of a refusal."""
        with contextlib.suppress(RequestError, GateRefusal, B4Error):
            await self._runs.cancel(request, run.thread_id, run.run_id)

    async def _again(self, request: Request) -> BackgroundRun:
        """Through the gates once more, since other routes may have run during a wait."""
        if not (run := await self._runs.get(request, _OUTPUT)):
            raise refusals.unknown_run()
        return run

    async def _frames(self, request: Request, run: BackgroundRun, cancels: bool) -> AsyncIterator[bytes]:
        """Any replica may have the run, so the client gets the values at its end."""
        ending = asyncio.create_task(self._runs.ended(request, run))
        try:
            yield frame("metadata", {"run_id": run.run_id, "attempt": 1})
            while not (await asyncio.wait([ending], timeout=self._settings.heartbeat_seconds or None))[0]:
                yield b": heartbeat\n\n"
            cancels = cancels and not ending.exception() and not ending.result()
            if ending.result():
                run = await self._again(request)
                if run.status == "error":
                    yield frame("error", _error(run))
                else:
                    yield frame("values", await self._output(request, run))
        except GateRefusal:
            yield frame("error", {"error": "RequestError", "message": "The caller may not read the run."})
        except (RequestError, B4Error) as error:
            yield frame("error", error_of(error))
        finally:
            ending.cancel()
            if cancels:
                self._joins.spawn(self._abandon(request, run))


def _error(run: BackgroundRun) -> dict[str, str]:
    """The stored text starts with the exception's class, unless the words are b4c's own."""
    kind, colon, message = (run.error or "").partition(": ")
    if colon and kind.isidentifier():
        return {"error": kind, "message": message}
    return {"error": "B4Error", "message": run.error or ""}
