"""The endpoints of crons. Only an app with background runs carries them."""

import asyncio
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import Response

from ...api.store import new_revision
from ...background import BackgroundService
from ...background.crons import Cron
from ...background.records import key_of
from ...contract.schedules import check_schedule
from ...errors import RequestError
from ...runs import Runner
from ...stores.assistants import SHARED
from ...support.times import timestamp
from ..access.allowed import Allowed
from ..access.threads import Access
from ..bodies import invalid, metadata_of, page, read_object
from ..responses import json_response
from ..settings import ServerSettings
from .assistants import UUID, Assistants, Endpoint, paged
from .cron_runs import TIMES, CronRuns
from .fields import choice, field, only
from .json_paths import checked_pattern, contains
from .runs import Runs
from .saving import no_owner, require_small, require_within_filter

MOST_CRONS, MOST_SHARED_CRONS = 100, 10_000  # for each user; for the operator, or an app with one owner
_CHANGEABLE = (
    *TIMES,
    *("input", "config", "context", "metadata", "on_run_completed", "multitask_strategy"),
    *("interrupt_before", "interrupt_after", "stream_mode", "stream_subgraphs", "stream_resumable"),
    *("durability", "checkpoint_during", "webhook"),
)
_ORDERS = ("created_at", "updated_at", "cron_id", "assistant_id", "thread_id", "next_run_date", "end_time")


class CronEndpoints:
    def __init__(
        self, access: Access, runner: Runner, assistants: Assistants, runs: Runs, settings: ServerSettings
    ) -> None:
        self._access, self._assistants, self._settings = access, assistants, settings
        self._crons = cast(BackgroundService, runner.background).crons
        self._app = runner.app
        self._adding = asyncio.Lock()  # keeps to the limit exactly within a replica
        self._runs = CronRuns(access, runner, assistants, runs)
        self._crons.fire = self._runs.fire

    def table(self) -> list[Endpoint]:
        return [
            ("POST", "/runs/crons", self.create),
            ("POST", "/threads/{id}/runs/crons", self.create),
            ("POST", "/runs/crons/search", self.search),
            ("POST", "/runs/crons/count", self.count),
            ("GET", "/runs/crons/{cron}", self.get),
            ("PATCH", "/runs/crons/{cron}", self.update),
            ("DELETE", "/runs/crons/{cron}", self.delete),
        ]

    async def create(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "assistant_id", *_CHANGEABLE)
        payload, id, now = await _checked(body), str(uuid.uuid4()), timestamp()
        thread_id = request.path_params.get("id")
        principal = self._access.gates.signed_in(request).principal
        value = {
            "cron_id": id,
            "thread_id": thread_id,
            "user_id": principal and principal.id,
            "schedule": payload["schedule"],
            "end_time": _time(payload.get("end_time")),
        }
        allowed, metadata = await self._ask_to_write(request, "create", value, payload)
        require_within_filter(allowed, metadata)
        assistant_id, thread, maker = await self._runs.authorize(request, thread_id, payload)
        if (owner := await self._assistants.owner(request)) is None:
            raise no_owner("cron")
        cron = Cron(
            cron_id=id,
            assistant_id=assistant_id,
            thread_id=thread_id,
            thread_key=key_of(thread) if thread_id else None,
            payload=payload | {"assistant_id": assistant_id},
            metadata=metadata,
            created_at=now,
            updated_at=now,
            owner=owner,
            maker=maker,
        )
        async with self._adding:
            if not await self._crons.add(cron, most := MOST_SHARED_CRONS if owner == SHARED else MOST_CRONS):
                raise RequestError(
                    409, "too_many_crons", f"An owner can have {most} crons. Delete one first."
                )
        return json_response(_shown(cron))

    async def get(self, request: Request) -> Response:
        allowed = await self._ask(request, "read", {"cron_id": request.path_params["cron"]})
        return json_response(_shown(await self._find(request, allowed)))

    async def update(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, *_CHANGEABLE)
        require_small("A cron", body)
        given = {name: each for name, each in body.items() if each is not None or name == "end_time"}
        value = {"cron_id": request.path_params["cron"], "schedule": given.get("schedule")}
        allowed, metadata = await self._ask_to_write(request, "update", value, given)
        while True:  # until no other change comes between the read and the write
            old = await self._find(request, allowed)
            merged = metadata_of({"metadata": old.metadata | metadata})
            payload = await _checked(old.payload | given | {"metadata": merged})
            require_within_filter(allowed, merged)
            new = replace(
                old, payload=payload, metadata=merged, updated_at=timestamp(), revision=new_revision()
            )
            if given.keys() - TIMES or "end_time" in given:  # which decides whether it has roles
                # Whoever says what the runs are is whom they run as, so nobody can borrow another's rights.
                # The operator has every right, and leaves a user's cron running as that user.
                *_, maker = await self._runs.authorize(request, old.thread_id, payload)
                if old.owner == SHARED or not self._access.gates.signed_in(request).is_operator:
                    new = replace(new, maker=maker)
            if await self._crons.change(new, old):
                return json_response(_shown(new))

    async def delete(self, request: Request) -> Response:
        allowed = await self._ask(request, "delete", {"cron_id": request.path_params["cron"]})
        await self._crons.remove(cron_id=(await self._find(request, allowed)).cron_id)
        return Response(status_code=204)

    async def search(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        order, descending = (
            choice(body, "sort_by", *_ORDERS),
            choice(body, "sort_order", "desc", "asc") == "desc",
        )
        found = await self._matching(request, body)
        shown = await asyncio.to_thread(lambda: [_shown(each) for each in found])
        shown.sort(key=lambda each: (each[order] or "", each["cron_id"]), reverse=descending)
        return paged([each | {"now": timestamp()} for each in shown] if body.get("select") else shown, body)

    async def count(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        return json_response(len(await self._matching(request, body)))

    async def _matching(self, request: Request, body: Mapping[str, Any]) -> list[Cron]:
        only(
            body,
            "assistant_id",
            "thread_id",
            "enabled",
            "metadata",
            "limit",
            "offset",
            "sort_by",
            "sort_order",
            "select",
        )
        name, thread_id = field(body, "assistant_id", str), field(body, "thread_id", str)
        assistant_id = self._app.assistant_id(key) if (key := self._assistants.key_of(name)) else name
        enabled, (limit, offset) = field(body, "enabled", bool), page(body)
        wanted = checked_pattern("metadata", metadata_of(body))
        value = {"assistant_id": assistant_id, "thread_id": thread_id, "limit": limit, "offset": offset}
        allowed = await self._ask(request, "search", value | {"metadata": dict(wanted)})
        if allowed.is_handled or self._access.gates.signed_in(request).is_operator:
            found = await self._crons.find(containing=allowed.json_fragment())
        else:
            owner = await self._assistants.owner(request)
            found = [] if owner is None else await self._crons.find(owner=owner)
        return [
            each
            for each in found
            if assistant_id in (None, each.assistant_id)
            and thread_id in (None, each.thread_id)
            and enabled in (None, each.payload.get("enabled") is not False)
            and contains(each.metadata, wanted)
            and await self._is_visible(request, allowed, each)
        ]

    async def _find(self, request: Request, allowed: Allowed) -> Cron:
        """One that the caller may not see answers just as one that does not exist."""
        id = request.path_params["cron"].lower()
        for cron in await self._crons.find(cron_id=id) if UUID.fullmatch(id) else ():
            if await self._is_visible(request, allowed, cron):
                return cron
        raise RequestError(404, "cron_not_found", "There is no such cron.")

    async def _is_visible(self, request: Request, allowed: Allowed, cron: Cron) -> bool:
        is_operator = self._access.gates.signed_in(request).is_operator
        is_own = is_operator or cron.owner == await self._assistants.owner(request)
        if not allowed.permits(cron.metadata, is_own):
            return False
        # A user can always stop their own cron. For any other, the middleware judges its route.
        return (is_own and cron.owner != SHARED) or await self._runs.may_see(request, cron)

    async def _ask(self, request: Request, action: str, value: dict[str, Any]) -> Allowed:
        return await self._access.authorize_resource(request, "crons", action, value)

    async def _ask_to_write(
        self, request: Request, action: str, value: Mapping[str, Any], payload: Mapping[str, Any]
    ) -> tuple[Allowed, dict[str, Any]]:
        """Also gives the metadata, as the handler left it."""
        asked = {**value, "payload": dict(payload), "metadata": dict(metadata_of(payload))}
        return await self._ask(request, action, asked), asked["metadata"]


async def _checked(body: Mapping[str, Any]) -> dict[str, Any]:
    """The body without its nulls, once its times are known to be valid."""
    require_small("A cron", body)
    field(body, "enabled", bool)
    choice(body, "on_run_completed", "delete", "keep")
    choice(body, "multitask_strategy", "enqueue", "reject", "interrupt", "rollback")
    options = {"cron": field(body, "schedule", str, True), "timezone": field(body, "timezone", str) or "UTC"}
    for problem in await asyncio.to_thread(check_schedule, options):
        raise invalid(f"Invalid `schedule` or `timezone`: {problem.message}. {problem.hint}")
    end = _time(field(body, "end_time", str))
    return {
        name: each for name, each in {**body, "end_time": end and end.isoformat()}.items() if each is not None
    }


def _time(text: str | None) -> datetime | None:
    """One with no offset is in UTC."""
    try:
        given = datetime.fromisoformat(text) if text else None
        return given and given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise invalid("`end_time` must be an ISO 8601 time, such as `2030-01-01T09:00:00Z`.") from None


def _shown(cron: Cron) -> dict[str, Any]:
    payload, due = cron.payload, cron.next_tick(time.time())
    return {
        **{
            name: getattr(cron, name)
            for name in ("cron_id", "assistant_id", "thread_id", "payload", "metadata")
        },
        **{name: payload.get(name) for name in ("schedule", "timezone", "end_time")},
        "enabled": payload.get("enabled") is not False,
        "on_run_completed": None if cron.thread_id else payload.get("on_run_completed", "delete"),
        "user_id": (cron.maker["principal"] or {}).get("id", ""),
        "next_run_date": due and datetime.fromtimestamp(due, UTC).isoformat(),
        "created_at": cron.created_at,
        "updated_at": cron.updated_at,
    }
