"""The endpoints that stop runs, take them back and delete them."""

import contextlib
from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response

from ...errors import RequestError
from ...runs import Runner, refusals
from ...runs.approvals import awaits_approval
from ...runs.rollback import last_run_id, require_rollback, roll_back
from ..access.background import BackgroundAccess
from ..access.gates import REFUSALS
from ..access.thread_policy import Ask
from ..access.threads import Access
from ..bodies import invalid, read_object
from ..responses import json_response
from ..settings import ServerSettings
from .fields import choice, field, only, strings
from .joins import Joins, is_running

_MOST_RUNS = 1000


class Cancels:
    def __init__(self, access: Access, runner: Runner, joins: Joins, settings: ServerSettings) -> None:
        self._access, self._runner, self._joins, self._settings = access, runner, joins, settings
        self._background = BackgroundAccess(access, runner)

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
        """Its steps stay in the thread. A run that has not ended is cancelled first."""
        run = await self._joins.find(request)
        if not (thread := await self._runner.find(run.thread_id)):
            raise refusals.unknown_thread()
        await self._access.require_delete(request, thread)
        if run.status in ("pending", "running"):
            await self._access.require_cancel(request, thread)
            with contextlib.suppress(RequestError):  # it has ended by now
                await self._stop(request, run.thread_id, run.run_id, rolls_back=False)
        if is_running(run.run_id, await self._runner.find(run.thread_id)):
            raise refusals.busy()
        await self._background.delete(thread, run.run_id)
        self._joins.forget(run.run_id)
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
        return await self._stop(request, thread_id, id, await self._rolls_back(request))

    async def _stop(self, request: Request, thread_id: str, id: str, rolls_back: bool) -> bool:
        """Whether the run has stopped. A caller who may cancel it need not be allowed to read it."""
        background = self._background if self._runner.background else None
        if background and (run := await background.cancel(request, thread_id, id, rolls_back)):
            return run.has_ended
        has_ended = await self._access.cancel(
            request, thread_id, lambda thread: is_running(id, thread) or awaits_approval(thread)
        )
        if rolls_back and await roll_back(await self._runner.store(), thread_id, id):
            self._joins.forget(id)
        return has_ended
