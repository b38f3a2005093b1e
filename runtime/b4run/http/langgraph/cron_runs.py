"""Starts a cron's runs as the caller who made it, through the gates of any background run."""

import contextlib
import json
import uuid
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from starlette.requests import Request

from ...api.gates import Allow
from ...background import BackgroundService
from ...background.crons import Cron
from ...background.records import id_from, key_of
from ...background.requests import RunRequest
from ...errors import RequestError
from ...runs import BackgroundRun, Caller, Runner
from ...stores import Thread
from ..access.gates import REFUSALS
from ..access.middleware import DECISIONS
from ..access.sign_in import request_as
from ..access.threads import Access
from ..bodies import BODY
from ..responses import GateRefusal
from .assistants import Assistants, saved_id_in
from .run_bodies import context_in, options_in
from .runs import Runs

TIMES = ("schedule", "timezone", "end_time", "enabled")
_ROLE_DAYS = 30  # nothing tells the server when a user loses a role, so a cron holds one no longer than this


class CronRuns:
    def __init__(self, access: Access, runner: Runner, assistants: Assistants, runs: Runs) -> None:
        self._access, self._runner, self._assistants, self._runs = access, runner, assistants, runs

    async def authorize(
        self, request: Request, thread_id: str | None, payload: Mapping[str, Any]
    ) -> tuple[str, Thread, dict[str, Any]]:
        """Refuses now what each tick would. Gives the assistant's id, the thread, and the caller to store."""
        body = await self._assistants.apply(request, _run_body(payload))
        route, input, id = self._assistants.route_in(body), body.get("input"), thread_id or str(uuid.uuid4())
        options, context = options_in(body, self._runner.app.config), context_in(body, id)

        async def admit(asking: Request) -> tuple[Thread, Caller]:
            thread, caller, _ = await self._access.authorize_run(
                asking, "run.create", id, route, input, not thread_id
            )
            if thread_id and body.get("multitask_strategy") in ("interrupt", "rollback"):
                await self._access.require_cancel(asking, thread)
            return thread, caller

        thread, caller = await admit(request)
        try:
            await self._runner.check(thread, route, input, caller, context, options)
        except RequestError as error:
            if error.reason != "approval_pending":  # which will have passed by a later tick
                raise
        principal, verdicts = caller.principal, await self._verdicts_to_keep(request, caller)
        if principal and principal.roles and not _ends_soon(payload):
            principal = replace(principal, roles=())
            message = (
                f"A cron has its maker's roles only if its `end_time` is within {_ROLE_DAYS} days, "
                "and the app's gates do not admit its runs without them or without headers."
            )
            if verdicts:  # the middleware may have given them for those roles
                raise RequestError(403, "thread_access_denied", message)
        else:
            message = "A cron's runs come with no headers, and the thread policy refuses such a run."
        maker = replace(caller, principal=principal, middleware={}, depth=0).to_json() | {
            "verdicts": verdicts
        }
        try:
            await admit(_request_as(maker, id, _run_body(payload)))
        except (GateRefusal, RequestError):
            raise RequestError(403, "thread_access_denied", message) from None
        return saved_id_in(body) or self._runner.app.assistant_id(route), thread, maker

    async def _verdicts_to_keep(self, request: Request, caller: Caller) -> list[Any]:
        """What the middleware allowed this request, if it would not say the same without the headers.

        Headers are not stored. Wherever the middleware does not need them, each tick asks it again.
        """
        kept, bare = [], request_as(replace(caller, middleware={}), request.method, request.scope["path"])
        for (key, params), verdict in request.scope.get(DECISIONS, {}).items():
            if isinstance(verdict, Allow):
                with contextlib.suppress(*REFUSALS):
                    again = await self._access.gates.middleware.admit(
                        bare, caller.principal, key, json.loads(params), is_guess=True
                    )
                    if again == verdict.context:
                        continue
                RunRequest(None, Caller(middleware=verdict.context), {}, None).to_json()  # it must be JSON
                kept.append([key, params, dict(verdict.context)])
        return kept

    async def may_see(self, request: Request, cron: Cron) -> bool:
        """Whether the middleware admits the caller to the cron's route, with its parameters."""
        if not self._access.gates.asks_middleware(request):
            return True
        saved = await self._assistants.stored(cron.assistant_id)
        key = self._assistants.route_of(saved) if saved else self._assistants.key_of(cron.assistant_id)
        thread = await self._runner.find(cron.thread_id) if cron.thread_id else None
        try:
            params = thread.params if thread else {}
            await self._access.gates.admit_to_route(request, key or "", cron.payload.get("input"), params)
        except REFUSALS:
            return False
        return True

    async def fire(self, cron: Cron) -> BackgroundRun | None:
        """A cron whose thread has gone is deleted."""
        if cron.thread_id:
            thread = await self._runner.find(cron.thread_id)
            if thread is None or key_of(thread) != cron.thread_key:
                await cast(BackgroundService, self._runner.background).crons.remove(cron_id=cron.cron_id)
                return None
        tick = id_from(f"{cron.cron_id} {cron.due}")
        body = _run_body(cron.payload) | ({} if cron.thread_id else {"if_not_exists": "create"})
        body["metadata"] = cron.metadata | {"cron_id": cron.cron_id}
        request = _request_as(cron.maker, cron.thread_id or tick, body, tick)
        strategy: Any = body.get("multitask_strategy", "enqueue")
        try:
            return await self._runs.submit(request, "run.create", body, strategy)
        except GateRefusal as refusal:
            raise RequestError(refusal.status, "access_denied", "A gate refused its maker.") from None


def _ends_soon(payload: Mapping[str, Any]) -> bool:
    end = payload.get("end_time")
    return end is not None and datetime.fromisoformat(end) <= datetime.now(UTC) + timedelta(days=_ROLE_DAYS)


def _run_body(payload: Mapping[str, Any]) -> dict[str, Any]:
    body = {name: each for name, each in payload.items() if name not in (*TIMES, "on_run_completed")}
    if isinstance(config := body.get("config"), dict) and isinstance(config.get("configurable"), dict):
        # A tick's thread may not exist yet, so whichever id the client gave yields to the real one.
        given = {name: each for name, each in config["configurable"].items() if name != "thread_id"}
        body["config"] = config | {"configurable": given}
    return body


def _request_as(
    maker: Mapping[str, Any], thread_id: str, body: Mapping[str, Any], idempotency_key: str = ""
) -> Request:
    path = f"/langgraph/threads/{thread_id}/runs"
    scope = request_as(Caller.from_json(maker), "POST", path).scope
    scope[DECISIONS] = {(key, params): Allow(context) for key, params, context in maker["verdicts"]}
    scope["headers"] = [(b"idempotency-key", idempotency_key.encode())] if idempotency_key else []
    return Request({**scope, BODY: body, "path_params": {"id": thread_id}})
