"""The main wire's endpoints for the record of runs, and for submitting a background run."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...runs import Runner
from ...runs.owners import owner_key_of
from ...runs.views import RunView, usage_rows
from ...stores.runs import RunQuery, RunStatus, UsageKey
from ...support.times import read_instant
from ..access.background import BackgroundAccess
from ..access.runs import READ_STATE, RunAccess
from ..access.sign_in import CALLER
from ..access.threads import Access
from ..bodies import context_of, invalid, number, page, read_object, route_of
from ..responses import json_response, run_header
from ..settings import ServerSettings

_DEFAULT_LIMIT = 100


class RunEndpoints:
    def __init__(self, access: Access, runner: Runner, settings: ServerSettings) -> None:
        self._runs, self._background = RunAccess(access, runner), BackgroundAccess(access, runner)
        self._runner, self._settings = runner, settings

    def routes(self) -> list[Route]:
        """They go after `GET .../runs/stream`, whose path would pass for a run's."""
        return [
            Route("/threads/{id}/runs", self.of_thread, methods=["GET", "POST"]),
            Route("/threads/{id}/runs/{run}", self.get),
            Route("/threads/{id}/runs/{run}/join", self.join),
            Route("/threads/{id}/runs/{run}/cancel", self.cancel, methods=["POST"]),
            Route("/b4/runs", self.search),
            Route("/b4/runs/{run}", self.get_by_id),
            Route("/b4/usage", self.usage),
        ]

    async def of_thread(self, request: Request) -> Response:
        if request.method == "POST":
            return await self._submit(request)
        query = request.query_params
        status, with_detail = _one_of(query, "status", RunStatus), _one_of(query, "detail", None) == "true"
        found = await self._runs.of_thread(request, READ_STATE, *page(query), status, with_detail)
        return json_response([each.to_json() for each in found])

    async def get(self, request: Request) -> Response:
        if request.path_params["run"] == "wait":
            raise HTTPException(405, headers={"allow": "POST"})
        return json_response((await self._named(request)).to_json())

    async def get_by_id(self, request: Request) -> Response:
        run = await self._runs.get_by_id(request, request.path_params["run"])
        return json_response((await self._with_webhooks(request, [run]))[0])

    async def join(self, request: Request) -> Response:
        if not (run := await self._named(request)).has_ended:
            if not await self._runs.wait_for_end(request, run.record.thread_id, run.record.run_id):
                return Response(status_code=204)
            run = await self._named(request)  # other routes may have run meanwhile
        return json_response(run.to_json())

    async def cancel(self, request: Request) -> Response:
        thread_id, run_id = request.path_params["id"], request.path_params["run"]
        status = await self._runs.cancel(request, thread_id, run_id)
        return json_response({"run_id": run_id, "thread_id": thread_id, "status": status})

    async def search(self, request: Request) -> Response:
        given = _only(request, "status", "route", "owner", "since", "limit", "cursor")
        if (cursor := given.get("cursor")) and not _is_cursor(cursor):
            raise invalid("`cursor` must be the `next` of an earlier page.")
        query = RunQuery(
            status=_one_of(given, "status", RunStatus),
            route=given.get("route"),
            owner_key=owner_key_of(given["owner"]) if "owner" in given else None,
            since=_since(given),
            before=int(cursor) if cursor else None,
        )
        found = await self._runs.search(request, query, number(given, "limit", _DEFAULT_LIMIT))
        more = {} if found.before is None else {"next": str(found.before)}
        return json_response({"runs": await self._with_webhooks(request, found.runs), **more})

    async def usage(self, request: Request) -> Response:
        given = _only(request, "by", "since")
        by: UsageKey = _one_of(given, "by", UsageKey) or "route"
        return json_response({"usage": usage_rows(by, await self._runs.usage(request, by, _since(given)))})

    async def _with_webhooks(self, request: Request, runs: Sequence[RunView]) -> list[dict[str, Any]]:
        """The receivers are the operator's, so nobody else is told of their failures."""
        shown, app, caller = [each.to_json() for each in runs], self._runner.app, request.scope.get(CALLER)
        if app.config.webhooks and (not app.has_owners or (caller and caller.is_operator)):
            await (await self._runner.run_table()).outbox().add_failures(shown)
        return shown

    async def _named(self, request: Request) -> RunView:
        return await self._runs.get(
            request, READ_STATE, request.path_params["id"], request.path_params["run"]
        )

    async def _submit(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        run = await self._background.submit(
            request,
            "run.create",
            request.path_params["id"],
            route_of(body),
            body.get("input"),
            context_of(body),
        )
        # No more than this, since a caller who may start runs need not be allowed to read them.
        brief = {"run_id": run.run_id, "thread_id": run.thread_id, "status": run.status}
        return json_response(brief, 202, run_header(run.run_id))


def _only(request: Request, *names: str) -> dict[str, str]:
    """The query, without its empty values. An unknown name is refused: a filter must not be skipped."""
    if extra := sorted(request.query_params.keys() - set(names)):
        raise invalid(f"`{extra[0][:100]}` is not allowed. The query takes: {', '.join(names)}.")
    return {name: value for name, value in request.query_params.items() if value}


def _one_of(query: Mapping[str, str], name: str, literal: Any) -> Any:
    choices = get_args(literal) or ("true", "false")
    if (value := query.get(name)) not in (None, *choices):
        raise invalid(f"`{name}` must be one of: {', '.join(choices)}.")
    return value


def _is_cursor(text: str) -> bool:
    return text.isdecimal() and len(text) < 20 and int(text) < 2**63


def _since(query: Mapping[str, str]) -> datetime | None:
    try:
        return read_instant(query["since"]) if "since" in query else None
    except ValueError:
        raise invalid(
            "`since` must be a date or a time in ISO 8601, such as `2026-01-31T09:00:00Z`."
        ) from None
