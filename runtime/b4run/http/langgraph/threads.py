"""Threads: the same records as on the main wire, shown with their values."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ...api.thread_index import without_index
from ...errors import RequestError
from ...stores import Thread
from ..access.threads import Access
from ..bodies import metadata_of, page, read_object, search_of
from ..responses import GateRefusal, json_response
from ..settings import ServerSettings
from .arrays import array_response
from .assistants import Assistants, assistant_id
from .fields import choice, field, only, selected, strings
from .states import States

_ORDERS = ("created_at", "updated_at", "state_updated_at", "thread_id", "status")


class Threads:
    def __init__(
        self, access: Access, assistants: Assistants, states: States, settings: ServerSettings
    ) -> None:
        self._access, self._assistants, self._states, self._settings = access, assistants, states, settings

    async def create(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "thread_id", "metadata", "if_exists")
        id, metadata = field(body, "thread_id", str), metadata_of(body)
        reuses = choice(body, "if_exists", "raise", "do_nothing") == "do_nothing"
        if key := self._assistants.key_of(metadata.get("graph_id")):
            metadata["route"] = key
        try:
            thread = await self._access.create(request, metadata, id)
        except RequestError as error:
            if not (reuses and error.reason == "thread_exists"):
                raise
            thread = await self._access.read(request, "thread.get", id)
        return json_response(await self._shown(request, thread))

    async def get(self, request: Request) -> Response:
        thread = await self._access.read(request, "thread.get", request.path_params["id"])
        return json_response(await self._shown(request, thread))

    async def update(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "metadata")
        thread = await self._access.update_metadata(request, request.path_params["id"], metadata_of(body))
        if request.headers.get("prefer") == "return=minimal":
            return Response(status_code=204)
        try:  # one who may change a thread may still not read it
            await self._access.read(request, "thread.get", thread.thread_id)
        except (RequestError, GateRefusal):
            return Response(status_code=204)
        return json_response(await self._shown(request, thread))

    async def delete(self, request: Request) -> Response:
        await self._access.delete(request, request.path_params["id"])
        return Response(status_code=204)

    async def search(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "metadata", "status", "ids", "limit", "offset", "sort_by", "sort_order", "select")
        (limit, offset), names = page(body), strings(body, "select")
        order = choice(body, "sort_by", *_ORDERS).removeprefix("state_")
        descending = choice(body, "sort_order", "desc", "asc") == "desc"
        if order == "created_at" and descending:  # the store's own order
            found = await self._matching(request, body, limit, offset)
        else:
            found = await self._matching(request, body, sys.maxsize, 0)
            found.sort(key=lambda each: (getattr(each, order), each.serial), reverse=descending)
            found = found[offset : offset + limit]
        return await array_response(request, (await self._shown(request, each, names) for each in found))

    async def count(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "metadata", "status")
        return json_response(len(await self._matching(request, body, sys.maxsize, 0)))

    async def _matching(
        self, request: Request, body: Mapping[str, Any], limit: int, offset: int
    ) -> list[Thread]:
        status, ids = body.get("status"), {*strings(body, "ids")}
        metadata, stored, _, _ = search_of(
            {"metadata": body.get("metadata"), "status": "idle" if status == "error" else status}
        )
        for name in ("graph_id", "assistant_id"):
            key = self._assistants.key_of(metadata.get(name))
            if key and metadata.setdefault("route", key) == key:
                del metadata[name]

        def where(thread: Thread) -> bool:
            return status in (None, _status(thread)) and (not ids or thread.thread_id in ids)

        return await self._access.search(request, metadata, stored, limit, offset, where)

    async def _shown(self, request: Request, thread: Thread, names: Sequence[str] = ()) -> dict[str, Any]:
        state: Any = {"values": None, "tasks": ()}
        if thread.route and (not names or "values" in names or "interrupts" in names):
            try:
                state = await self._states.read(request, thread.thread_id)
            except (RequestError, GateRefusal):  # the gates let the caller see the record, and not the state
                state = {"values": None, "tasks": ()}
        key = self._assistants.key_of(thread.route or thread.metadata.get("route"))
        whole = {
            "thread_id": thread.thread_id,
            "created_at": thread.created_at,
            "updated_at": thread.updated_at,
            "state_updated_at": thread.updated_at,
            "metadata": {
                **without_index(thread.metadata),
                **({"graph_id": key, "assistant_id": assistant_id(key)} if key else {}),
            },
            "status": _status(thread),
            "config": {},
            "values": state["values"],
            "interrupts": {each["id"]: each["interrupts"] for each in state["tasks"] if each["interrupts"]},
        }
        return selected(whole, names)


def _status(thread: Thread) -> str:
    return "error" if thread.status == "idle" and thread.unfinished else thread.status
