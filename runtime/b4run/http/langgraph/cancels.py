"""The endpoints that stop runs, take them back and delete them."""

from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response

from ...errors import RequestError
from ...runs import Runner
from ...runs.rollback import last_run_id, require_rollback
from ..access.background import BackgroundAccess
from ..access.gates import REFUSALS
from ..access.runs import RunAccess
from ..access.thread_policy import Ask
from ..access.threads import Access
from ..bodies import invalid, read_object
from ..responses import json_response
from ..settings import ServerSettings
from .fields import choice, field, only, strings
from .joins import Joins

_MOST_RUNS = 1000


class Cancels:
    def __init__(self, access: Access, runner: Runner, joins: Joins, settings: ServerSettings) -> None:
        self._access, self._runner, self._joins, self._settings = access, runner, joins, settings
        self._background, self._runs = BackgroundAccess(access, runner), RunAccess(access, runner)

    async def one(self, request: Request) -> Response:
        has_ended = await self._cancel(request, request.path_params["id"], request.path_params["run"])
        if has_ended and request.query_params.get("wait") in ("1", "true"):
            return json_response({})
        return Response(status_code=204 if has_ended else 202)

    async def many(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "thread_id", "run_ids", "status")
        thread_id, ids = field(body, "thread_id", str), strings(body, "run_ids")
        status, found = choice(body, "status", "all", "pending", "running"), False
        if bool(ids) == bool(body.get("status")) or (ids and not thread_id) or len(ids) > _MOST_RUNS:
            raise invalid(f"Give `status`, or `thread_id` with at most {_MOST_RUNS} `run_ids`.")
        await self._rolls_back(request)
        if thread_id:
            await self._access.authorize_update(Ask(request, "thread.cancel"), thread_id)
        for run in [(thread_id, id) for id in ids] or await self._open_runs(request, thread_id, status):
            try:
                await self._cancel(request, *run)
                found = True
            except REFUSALS as error:  # it has ended, or the caller may only read it
                if (
                    getattr(error, "reason", None) == "rollback_refused"
                    or getattr(error, "status", 500) >= 500
                ):
                    raise
        if not found:
            raise RequestError(404, "run_not_found", "There is no such run to cancel.")
        return Response(status_code=204)

    async def delete(self, request: Request) -> Response:
        await self._runs.delete(request, await self._joins.find(request))
        return Response(status_code=204)

    async def _open_runs(
        self, request: Request, thread_id: str | None, status: str
    ) -> Sequence[tuple[str, str]]:
        """Those that wait come first, so that none starts. Only threads that a search would show count."""
        queued = await self._background.open_runs()
        waiting = {each.thread_id for each in queued}
        if thread_id:
            threads = [each for each in [await self._runner.find(thread_id)] if each]
        else:
            threads = await self._access.search(
                request, {}, None, 2**31, 0, lambda each: each.status == "busy" or each.thread_id in waiting
            )
        reached = {each.thread_id for each in threads}
        runs = [(each.thread_id, each.run_id) for each in queued if status in ("all", each.status)]
        if status != "pending":
            runs += [(each.thread_id, last_run_id(each) or "") for each in threads if each.status == "busy"]
        return [each for each in dict.fromkeys(runs) if each[0] in reached]

    async def _rolls_back(self, request: Request) -> bool:
        if rolls_back := choice(request.query_params, "action", "interrupt", "rollback") == "rollback":
            require_rollback(await self._runner.store())
        return rolls_back

    async def _cancel(self, request: Request, thread_id: str, id: str) -> bool:
        """Whether the run has stopped."""
        return await self._runs.cancel(request, thread_id, id, await self._rolls_back(request)) != "running"
