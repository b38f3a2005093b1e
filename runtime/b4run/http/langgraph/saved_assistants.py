"""Creates, changes and deletes saved assistants."""

import asyncio
import contextlib
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from starlette.requests import Request
from starlette.responses import Response

from ...api.config import Config
from ...api.store import SAVED_ASSISTANT, new_revision
from ...errors import RequestError
from ...runs import Runner, refusals
from ...stores.assistants import AssistantTable, SavedAssistant
from ...support.times import timestamp
from ..access.allowed import Allowed
from ..access.thread_policy import Ask
from ..access.threads import Access
from ..bodies import context_of, invalid, metadata_of, number, page, read_object
from ..responses import json_response
from ..settings import ServerSettings
from .assistants import UUID, Assistants, Endpoint, shown
from .fields import choice, field, only
from .json_paths import checked_pattern, contains
from .run_bodies import context_in, options_in
from .saving import no_owner, require_small, require_within_filter

if TYPE_CHECKING:
    from ...background import BackgroundService

MOST_ASSISTANTS = 1000  # for each owner
MOST_VERSIONS = 1000
_FIELDS = ("graph_id", "config", "context", "metadata", "name", "description")


class SavedAssistants:
    def __init__(
        self, access: Access, runner: Runner, assistants: Assistants, settings: ServerSettings
    ) -> None:
        self._access, self._runner, self._assistants, self._settings = access, runner, assistants, settings
        self._adding = asyncio.Lock()  # keeps to the limit exactly within a replica

    def table(self) -> list[Endpoint]:
        return [
            ("POST", "/assistants", self.create),
            ("POST", "/assistants/{id:path}/versions", self.versions),
            ("POST", "/assistants/{id:path}/latest", self.set_latest),
            ("PATCH", "/assistants/{id:path}", self.update),
            ("DELETE", "/assistants/{id:path}", self.delete),
        ]

    async def create(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, *_FIELDS, "assistant_id", "if_exists")
        if_exists = choice(body, "if_exists", "raise", "do_nothing")
        id, now = (field(body, "assistant_id", str) or str(uuid.uuid4())).lower(), timestamp()
        if not UUID.fullmatch(id):
            raise invalid("`assistant_id` must be a UUID.")
        graph_id = field(body, "graph_id", str, True)
        value = _for_handler(body) | {"assistant_id": id, "if_exists": if_exists}
        allowed = await self._assistants.ask(request, "create", value)
        blank = SavedAssistant(assistant_id=id, graph_id=graph_id, created_at=now, updated_at=now)
        new = await self._changed(request, blank, body | {"metadata": value["metadata"]}, allowed)
        if (owner := await self._assistants.owner(request)) is None:
            raise no_owner("assistant")
        table = await self._table()
        async with self._adding:
            if not (self._assistants.key_of(id) or await table.get(id)):
                if await table.count(owner) >= MOST_ASSISTANTS:
                    message = f"An owner can have {MOST_ASSISTANTS} assistants. Delete one first."
                    raise RequestError(409, "too_many_assistants", message)
                if await table.save(replace(new, owner=owner), None):
                    return json_response(shown(new))
        if if_exists == "do_nothing":
            with contextlib.suppress(RequestError):  # it is someone else's
                return json_response(shown((await self._assistants.find(request, id))[0]))
        raise RequestError(409, "assistant_exists", "There is already an assistant with this id.")

    async def update(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, *_FIELDS)
        while True:  # until no other change comes between the read and the write
            value = _for_handler(body)
            old, allowed = await self._changeable(request, "update", value)
            if (version := old.last_version + 1) > MOST_VERSIONS:
                message = f"An assistant can have {MOST_VERSIONS} versions. Create a new assistant."
                raise RequestError(409, "too_many_versions", message)
            new = await self._changed(request, old, body | {"metadata": value["metadata"]}, allowed)
            new = replace(new, version=version, last_version=version)
            if await (await self._table()).save(new, old):
                return json_response(shown(new))

    async def set_latest(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        version = number(body, "version", 0, 1, 2**31)
        while True:
            old, allowed = await self._changeable(request, "update", {"version": version, "metadata": {}})
            table = await self._table()
            versions = await table.versions(old.assistant_id)
            chosen = next((each for each in versions if each.version == version), None)
            if not (chosen and await self._assistants.is_visible(request, allowed, chosen)):
                raise RequestError(404, "version_not_found", f"The assistant has no version {version}.")
            self._assistants.check_context(self._assistants.route_of(chosen), chosen.context)
            new = replace(
                chosen, last_version=old.last_version, updated_at=timestamp(), revision=new_revision()
            )
            if await table.save(new, old):
                return json_response(shown(new))

    async def versions(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "metadata", "limit", "offset")
        (limit, offset), wanted = page(body), checked_pattern("metadata", metadata_of(body))
        found, allowed = await self._assistants.find(request, request.path_params["id"])
        is_routes_own = self._assistants.key_of(found.assistant_id)
        versions = [
            each
            for each in (
                [found] if is_routes_own else await (await self._table()).versions(found.assistant_id)
            )
            if contains(each.metadata, wanted) and await self._assistants.is_visible(request, allowed, each)
        ]
        fields = [shown(each) for each in versions[offset : offset + limit]]
        for each in fields:
            each["created_at"] = each.pop("updated_at")
        return json_response(fields)

    async def delete(self, request: Request) -> Response:
        while True:
            old, _ = await self._changeable(request, "delete", {})
            if request.query_params.get("delete_threads", "").lower() == "true":
                await self._delete_threads(request, old)  # first, so that a failure can be tried again
            if await (await self._table()).delete(old):
                break
        if self._runner.background:
            crons = cast("BackgroundService", self._runner.background).crons
            await crons.remove(assistant_id=old.assistant_id)
        return Response(status_code=204)

    async def _delete_threads(self, request: Request, assistant: SavedAssistant) -> None:
        """Only those that the caller could delete one by one."""
        ask = Ask(request, "thread.delete")
        async for thread in self._access.scan_threads({SAVED_ASSISTANT: assistant.assistant_id}, None):
            if await self._access.is_authorized(ask, "delete", thread):
                await self._runner.delete(thread, on_request=True)

    async def _changeable(
        self, request: Request, action: str, value: dict[str, Any]
    ) -> tuple[SavedAssistant, Allowed]:
        found, allowed = await self._assistants.find(request, request.path_params["id"], action, value)
        if self._assistants.key_of(found.assistant_id):
            message = "A route's own assistant cannot be changed. Create an assistant with its `graph_id`."
            raise RequestError(403, "assistant_read_only", message)
        if not await self._assistants.permits(request, allowed, found, changes=True):
            raise RequestError(403, "assistant_read_only", "Only the operator can change this assistant.")
        return found, allowed

    async def _changed(
        self, request: Request, old: SavedAssistant, body: Mapping[str, Any], allowed: Allowed
    ) -> SavedAssistant:
        """Metadata is merged, and each other field that the body has is replaced."""
        name = field(body, "graph_id", str) or old.graph_id
        if not ((key := self._assistants.key_of(name)) and await self._access.may_see_route(request, key)):
            raise refusals.unknown_route(name, ())
        config = old.config if body.get("config") is None else field(body, "config", dict)
        context = old.context
        if body.get("context") is not None or "configurable" in (body.get("config") or ()):
            context = context_in(body, "")
            config = config | ({"configurable": context} if context or "configurable" in config else {})
        options_in({"config": config}, Config())  # refuses now what every run would
        self._assistants.check_context(key, context)
        new = replace(
            old,
            graph_id=self._runner.app.graph_id(key),
            name=field(body, "name", str) or old.name,
            description=old.description
            if body.get("description") is None
            else field(body, "description", str),
            config=config,
            context=context,
            metadata=metadata_of({"metadata": old.metadata | metadata_of(body)}),
            updated_at=timestamp(),
            revision=new_revision(),
        )
        require_within_filter(allowed, new.metadata)
        # The context is counted once, though it is also kept under its older name.
        require_small("An assistant", shown(new) | {"config": {**config, "configurable": None}})
        return new

    async def _table(self) -> AssistantTable:
        if table := await self._assistants.table():
            return table
        raise refusals.not_served("saved assistants in a `Config(store=...)` of the app's own")


def _for_handler(body: Mapping[str, Any]) -> dict[str, Any]:
    given = {"config": field(body, "config", dict) or {}, "context": context_of(body)}
    return {name: body.get(name) for name in _FIELDS} | given | {"metadata": dict(metadata_of(body))}
