"""The main wire's endpoints for background runs."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...runs import Runner
from ...runs.background_run import BackgroundRun
from ...runs.refusals import unknown_run
from ..access.background import STATUSES, BackgroundAccess
from ..access.threads import Access
from ..bodies import context_of, invalid, page, read_object, route_of
from ..responses import json_response
from ..settings import ServerSettings

_READING = "thread.state"  # a run's output is the thread's state
_BRIEF = ("run_id", "thread_id", "status")  # for a caller who may start or stop runs, and perhaps not read
_WHOLE = (*_BRIEF, "route", "created_at", "updated_at", "output", "error")


class BackgroundEndpoints:
    def __init__(self, access: Access, runner: Runner, settings: ServerSettings) -> None:
        self._runs, self._settings = BackgroundAccess(access, runner), settings

    def routes(self) -> list[Route]:
        """They go after `GET .../runs/stream`, whose path would pass for a run's."""
        return [
            Route("/threads/{id}/runs", self.runs, methods=["GET", "POST"]),
            Route("/threads/{id}/runs/{run}", self.get),
            Route("/threads/{id}/runs/{run}/join", self.join),
            Route("/threads/{id}/runs/{run}/cancel", self.cancel, methods=["POST"]),
        ]

    async def runs(self, request: Request) -> Response:
        return await (self._submit if request.method == "POST" else self._recent)(request)

    async def get(self, request: Request) -> Response:
        if request.path_params["run"] == "wait":
            raise HTTPException(405, headers={"allow": "POST"})
        return json_response(_shown(await self._runs.get(request, _READING), _WHOLE))

    async def join(self, request: Request) -> Response:
        run = await self._runs.get(request, _READING)
        if run and not run.has_ended:
            if not await self._runs.ended(request, run):
                return Response(status_code=204)
            run = await self._runs.get(request, _READING)  # other routes may have run meanwhile
        return json_response(_shown(run, _WHOLE))

    async def cancel(self, request: Request) -> Response:
        run = await self._runs.cancel(request, request.path_params["id"], request.path_params["run"])
        return json_response(_shown(run, _BRIEF))

    async def _submit(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        run = await self._runs.submit(
            request,
            "run.create",
            request.path_params["id"],
            route_of(body),
            body.get("input"),
            context_of(body),
        )
        return json_response(_shown(run, _BRIEF), 202)

    async def _recent(self, request: Request) -> Response:
        if (status := request.query_params.get("status")) not in (None, *STATUSES):
            raise invalid(f"`status` must be one of: {', '.join(STATUSES)}.")
        limit, offset = page(request.query_params)
        found = await self._runs.recent(request, _READING, limit, offset, status)
        return json_response([_shown(each, _WHOLE) for each in found])


def _shown(run: BackgroundRun | None, names: tuple[str, ...]) -> dict[str, Any]:
    if run is None:
        raise unknown_run()
    return {name: getattr(run, name) for name in names}
