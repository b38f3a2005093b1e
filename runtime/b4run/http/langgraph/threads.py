"""Threads: the same records as on the main wire, shown with their values."""

import contextlib
import math
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ...api.store import SAVED_ASSISTANT
from ...api.thread_index import without_index
from ...errors import RequestError
from ...runs import Runner, refusals
from ...runs.histories import copy_history, keep_latest
from ...stores import Thread
from ...support.times import instant
from ..access.threads import Access
from ..bodies import invalid, metadata_of, page, read_object, search_of
from ..responses import GateRefusal, failure, json_response
from ..settings import ServerSettings
from . import shapes
from .arrays import array_response
from .assistants import Assistants
from .fields import choice, field, only, selected, strings
from .json_paths import checked_pattern, contains, paths_in, value_at
from .states import States, listed, update_in

_ORDERS = ("updated_at", "created_at", "state_updated_at", "thread_id", "status")
_FILTERS = ("metadata", "values", "status")
_STRATEGIES = ("delete", "keep_latest")
_MOST_PRUNED = _MOST_UPDATES = 1000
_MOST_MINUTES = 100_000_000


class Threads:
    def __init__(
        self, access: Access, runner: Runner, assistants: Assistants, states: States, settings: ServerSettings
    ) -> None:
        self._runner = runner
        self._access, self._assistants, self._states, self._settings = access, assistants, states, settings

    async def create(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "thread_id", "metadata", "if_exists", "ttl", "supersteps")
        id, metadata = field(body, "thread_id", str), metadata_of(body)
        ttl, steps = self._ttl_in(body), _supersteps_in(body)
        reuses = choice(body, "if_exists", "raise", "do_nothing") == "do_nothing"
        if key := self._assistants.key_of(metadata.get("graph_id")):
            metadata["route"] = key
        elif steps:
            raise invalid("`supersteps` needs a `graph_id` that names a route.")
        try:
            thread = await self._access.create(request, metadata, id)
        except RequestError as error:
            if not (reuses and error.reason == "thread_exists"):
                raise
            thread = await self._access.read(request, "thread.get", id)
            return json_response(await self._shown(request, thread))
        async with self._deleted_on_failure(thread):
            if ttl:
                thread = await self._access.update_metadata(request, thread.thread_id, {}, ttl)
            for step in steps:
                result = await self._states.write_step(request, thread.thread_id, step)
                if result.error is not None:
                    await self._discard(thread)
                    return failure(result.error)
        if steps:
            thread = await self._runner.find(thread.thread_id) or thread
        shown: dict[str, Any] = await self._shown(request, thread) | {"config": {}}
        return json_response({name: each for name, each in shown.items() if steps or name != "interrupts"})

    async def copy(self, request: Request) -> Response:
        """For a caller who may read the history and create a thread."""
        source = await self._access.read(request, "thread.history", request.path_params["id"])
        if source.status == "busy":
            raise refusals.busy()
        copier = await self._access.gates.admit_to_routes(request, source)
        thread = await self._access.create(request, source.metadata)
        async with self._deleted_on_failure(thread):
            thread = await copy_history(await self._runner.store(), source, thread, copier)
        return json_response(await self._shown(request, thread))

    async def prune(self, request: Request) -> Response:
        """Passes over a thread that the caller may not delete, just as one that does not exist."""
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "thread_ids", "strategy")
        ids, strategy = strings(body, "thread_ids", True), choice(body, "strategy", *_STRATEGIES)
        if len(ids) > _MOST_PRUNED:
            raise invalid(f"`thread_ids` can have at most {_MOST_PRUNED} ids.")
        count = 0
        for thread in filter(None, [await self._runner.find(id) for id in dict.fromkeys(ids)]):
            with contextlib.suppress(RequestError, GateRefusal):
                await self._access.require_delete(request, thread)
                if strategy == "delete":
                    await self._runner.delete(thread, on_request=True)
                else:
                    await self._access.require_no_queue(thread, is_new=False)
                    await keep_latest(await self._runner.store(), thread, thread.ttl)
                count += 1
        return json_response({"pruned_count": count})

    async def get(self, request: Request) -> Response:
        thread = await self._access.read(request, "thread.get", request.path_params["id"])
        shown = await self._shown(request, thread)
        if thread.ttl and "ttl" in listed(request, "include"):
            seconds = min(thread.ttl["seconds"], self._settings.thread_ttl_seconds or math.inf)
            end = datetime.fromisoformat(thread.updated_at) + timedelta(seconds=seconds)
            minutes, strategy = thread.ttl["seconds"] / 60, thread.ttl["strategy"]
            shown["ttl"] = {"strategy": strategy, "ttl_minutes": minutes, "expires_at": instant(end)}
        return json_response(shown)

    async def update(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "metadata", "ttl")
        id, ttl = request.path_params["id"], self._ttl_in(body)
        thread = await self._access.update_metadata(request, id, metadata_of(body), ttl)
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
        only(body, *_FILTERS, "ids", "limit", "offset", "sort_by", "sort_order", "select", "extract")
        (limit, offset), names, paths = page(body), strings(body, "select"), paths_in(body)
        order = choice(body, "sort_by", *_ORDERS).removeprefix("state_")
        descending = choice(body, "sort_order", "desc", "asc") == "desc"
        if order in ("created_at", "updated_at") and descending:  # the store's own orders
            found = await self._matching(request, body, limit, offset, by_change=order == "updated_at")
        else:
            found = await self._matching(request, body, sys.maxsize, 0)
            found.sort(key=lambda each: (getattr(each, order), each.serial), reverse=descending)
            found = found[offset : offset + limit]

        async def shown(thread: Thread) -> dict[str, Any]:
            whole = await self._shown(
                request, thread, names and [*names, *(each[0] for each in paths.values())]
            )
            extracted = {alias: value_at(whole, path) for alias, path in paths.items()}
            return selected(whole, names) | ({"extracted": extracted} if paths else {})

        return await array_response(request, (await shown(each) for each in found))

    async def count(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, *_FILTERS)
        return json_response(len(await self._matching(request, body, sys.maxsize, 0)))

    async def _matching(
        self, request: Request, body: Mapping[str, Any], limit: int, offset: int, by_change: bool = False
    ) -> list[Thread]:
        status, ids = body.get("status"), {*strings(body, "ids")}
        metadata, stored, _, _ = search_of(
            {"metadata": body.get("metadata"), "status": "idle" if status == "error" else status}
        )
        if saved := await self._assistants.stored(metadata.get("assistant_id")):
            metadata[SAVED_ASSISTANT] = saved.assistant_id
            del metadata["assistant_id"]
        for name in ("graph_id", "assistant_id"):
            key = self._assistants.key_of(metadata.get(name))
            if key and metadata.setdefault("route", key) == key:
                del metadata[name]

        def where(thread: Thread) -> bool:
            return status in (None, _status(thread)) and (not ids or thread.thread_id in ids)

        if not (values := checked_pattern("values", field(body, "values", dict) or {})):
            return await self._access.search(request, metadata, stored, limit, offset, where, by_change)
        found: list[Thread] = []
        for thread in await self._access.search(request, metadata, stored, sys.maxsize, 0, where, by_change):
            if len(found) - offset == limit or await request.is_disconnected():
                break
            # Only what the caller may read can match, or a search would give the rest away.
            if contains((await self._shown(request, thread, ["values"]))["values"], values):
                found.append(thread)
        return found[offset:]

    def _ttl_in(self, body: Mapping[str, Any]) -> dict[str, Any] | None:
        if (given := field(body, "ttl", dict)) is None:
            return None
        minutes = given.get("ttl")
        if (
            isinstance(minutes, bool)
            or not isinstance(minutes, int | float)
            or not 0 < minutes <= _MOST_MINUTES
        ):
            raise invalid(f"`ttl.ttl` must be a number of minutes, above 0 and at most {_MOST_MINUTES}.")
        if not self._runner.has_disk:
            raise invalid(
                "A `ttl` needs the `server` target, since an edge host does no work between requests."
            )
        return {"seconds": minutes * 60, "strategy": choice(given, "strategy", *_STRATEGIES)}

    @contextlib.asynccontextmanager
    async def _deleted_on_failure(self, new: Thread) -> AsyncIterator[None]:
        try:
            yield
        except Exception:
            await self._discard(new)
            raise

    async def _discard(self, new: Thread) -> None:
        if (now := await self._runner.find(new.thread_id)) and now.created_at == new.created_at:
            await self._runner.delete(now)

    async def _shown(self, request: Request, thread: Thread, names: Sequence[str] = ()) -> dict[str, Any]:
        state: Any = {"values": None, "tasks": ()}
        if thread.route and (not names or {"values", "interrupts", "error"} & {*names}):
            try:
                state = await self._states.read(request, thread.thread_id)
            except (RequestError, GateRefusal):  # the gates let the caller see the record, and not the state
                state = {"values": None, "tasks": ()}
        key = self._assistants.key_of(thread.route or thread.metadata.get("route"))
        metadata, app = without_index(thread.metadata), self._runner.app
        if key:
            metadata["graph_id"] = app.graph_id(key)
            metadata["assistant_id"] = metadata.pop(SAVED_ASSISTANT, None) or app.assistant_id(key)
        whole = {
            "thread_id": thread.thread_id,
            "created_at": thread.created_at,
            "updated_at": thread.updated_at,
            "state_updated_at": thread.updated_at,
            "metadata": metadata,
            "status": _status(thread),
            "config": {"configurable": {}} if thread.route else {},
            "values": state["values"],
            "interrupts": {each["id"]: each["interrupts"] for each in state["tasks"] if each["interrupts"]},
        }
        if thread.route:
            errors = (shapes.stored_error(each["error"]) for each in state["tasks"] if each["error"])
            whole["error"] = next(errors, None) if whole["status"] == "error" else None
        return selected(whole, names)


def _supersteps_in(body: Mapping[str, Any]) -> list[list[dict[str, Any]]]:
    steps = [
        each.get("updates") if isinstance(each, dict) else None
        for each in field(body, "supersteps", list) or ()
    ]
    if not all(
        isinstance(step, list) and step and all(isinstance(each, dict) for each in step) for step in steps
    ):
        raise invalid("Each of `supersteps` must have `updates`, an array of one or more objects.")
    checked = [[update_in(each) for each in step or ()] for step in steps]
    if sum(map(len, checked)) > _MOST_UPDATES:
        raise invalid(f"`supersteps` can have at most {_MOST_UPDATES} updates.")
    return checked


def _status(thread: Thread) -> str:
    return "error" if thread.status == "idle" and thread.unfinished else thread.status
