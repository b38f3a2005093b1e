"""Background runs by their ids. An id that is not one of theirs goes on to `Joins`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import Response

from ...errors import B4Error, RequestError
from ..background_access import STATUSES, BackgroundAccess, unknown_run
from ..responses import Answer, json_response
from ..settings import Settings
from .assistants import assistant_id
from .feed import frame, stream_response
from .fields import page, selected
from .joins import Joins, refuse_rollback
from .shapes import error_of, plain

if TYPE_CHECKING:
    from ...runs.background_run import BackgroundRun

_RECORD, _OUTPUT = "thread.attach", "thread.state"  # the operations that the thread policy is asked about


def shown(run: "BackgroundRun", strategy: str = "enqueue") -> dict[str, Any]:
    names = ("run_id", "thread_id", "status", "created_at", "updated_at")
    own = {"assistant_id": assistant_id(run.route), "multitask_strategy": strategy}
    return own | {"metadata": dict(run.metadata or {})} | {name: getattr(run, name) for name in names}


class Queued:
    def __init__(self, runs: BackgroundAccess, joins: Joins, settings: Settings) -> None:
        self._runs, self._joins, self._settings = runs, joins, settings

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
        found = [shown(each) for each in await self._runs.recent(request, _RECORD, offset + limit, 0, status)]
        found += [each.shown() for each in reversed(others) if status in (None, each.status)]
        found.sort(key=lambda each: each["created_at"], reverse=True)
        return json_response([selected(each, query.getlist("select")) for each in found[offset:][:limit]])

    async def get(self, request: Request) -> Response:
        run = await self._runs.get(request, _RECORD)
        return json_response(shown(run)) if run else await self._joins.get(request)

    async def join(self, request: Request) -> Response:
        if not (run := await self._runs.get(request, _OUTPUT)):
            return await self._joins.join(request)
        if not await self._runs.ended(request, run):
            return Response(status_code=204)
        return json_response(await self.output(request, await self._again(request)))

    async def stream(self, request: Request) -> Response:
        if not (run := await self._runs.get(request, _OUTPUT)):
            return await self._joins.stream(request)
        cancels = request.query_params.get("cancel_on_disconnect") in ("1", "true")
        return stream_response(self._frames(request, run, cancels))

    async def cancel(self, request: Request) -> Response:
        refuse_rollback(request)
        run = await self._runs.cancel(request, request.path_params["id"], request.path_params["run"])
        if not run:
            return await self._joins.cancel(request)
        return Response(status_code=204 if run.has_ended else 202)

    async def output(self, request: Request, run: "BackgroundRun") -> Any:
        if run.status == "error":
            return {"__error__": _error(run)}
        return plain(run.output) if run.status == "success" else await self._joins.values(request)

    async def abandon(self, request: Request, run: "BackgroundRun") -> None:
        """Cancels the run if the gates let this caller. Nobody is left to hear of a refusal."""
        with contextlib.suppress(RequestError, Answer, B4Error):
            await self._runs.cancel(request, run.thread_id, run.run_id)

    async def _again(self, request: Request) -> "BackgroundRun":
        """Through the gates once more, since other routes may have run during a wait."""
        if not (run := await self._runs.get(request, _OUTPUT)):
            raise unknown_run()
        return run

    async def _frames(self, request: Request, run: "BackgroundRun", cancels: bool) -> AsyncIterator[bytes]:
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
                    yield frame("values", await self.output(request, run))
        except Answer:
            yield frame("error", {"error": "RequestError", "message": "The caller may not read the run."})
        except (RequestError, B4Error) as error:
            yield frame("error", error_of(error))
        finally:
            ending.cancel()
            if cancels:
                self._joins.spawn(self.abandon(request, run))


def _error(run: "BackgroundRun") -> dict[str, str]:
    """The stored text starts with the exception's class, unless the words are b4c's own."""
    kind, colon, message = (run.error or "").partition(": ")
    if colon and kind.isidentifier():
        return {"error": kind, "message": message}
    return {"error": "B4Error", "message": run.error or ""}
