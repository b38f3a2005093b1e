"""Finds assistants: each route's own, and those that clients have saved."""

import contextlib
import re
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from ...api.store import SAVED_ASSISTANT
from ...errors import InvalidValues
from ...routes.params import run_context
from ...runs import Runner, refusals
from ...stores.assistants import SHARED, AssistantTable, SavedAssistant, owner_digest
from ...support.times import timestamp
from ..access.allowed import Allowed
from ..access.gates import REFUSALS
from ..access.threads import Access
from ..bodies import BODY, metadata_of, page, read_object
from ..responses import json_response
from ..settings import ServerSettings
from .assistant_graphs import describe_graph
from .fields import choice, field, only, selected, strings
from .json_paths import checked_pattern, contains

Endpoint = tuple[str, str, Callable[[Request], Awaitable[Response]]]  # with its method and path
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PART = re.compile(r"/(graph|schemas|subgraphs(/[^/]+)?)\Z")
_ORDERS = ("name", "assistant_id", "graph_id", "created_at", "updated_at")
_SHOWN = (*_ORDERS, "description", "config", "context", "metadata", "version")


def _id_from_key(key: str) -> str:
    """What a route's own assistant is called until the route has a graph id."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"b4run:{key}"))


class _Chosen(NamedTuple):
    """Takes the place of a saved assistant's id in a run's body. No client can send one."""

    route: str
    assistant_id: str


def saved_id_in(body: Mapping[str, Any]) -> str | None:
    """Of a body that `Assistants.apply` gave."""
    return chosen.assistant_id if isinstance(chosen := body.get("assistant_id"), _Chosen) else None


class Assistants:
    def __init__(self, access: Access, runner: Runner, settings: ServerSettings) -> None:
        self._access, self._runner, self._settings = access, runner, settings
        app, now, routes = runner.app, timestamp(), runner.app.routes
        self._of_routes = {
            each.key: SavedAssistant(
                assistant_id=app.assistant_id(each.key),
                graph_id=app.graph_id(each.key),
                name=app.graph_id(each.key),
                metadata={"created_by": "system"},
                created_at=now,
                updated_at=now,
            )
            for each in sorted(routes, key=lambda each: app.graph_id(each.key))
        }
        self._by_name = {
            name: each.key
            for each in routes
            for name in (
                each.id.removeprefix("/"),
                each.id,
                _id_from_key(each.key),
                app.assistant_id(each.key),
            )
        }
        self._by_name |= {**(app.config.graph_ids or {}), **{each.key: each.key for each in routes}}

    def key_of(self, name: Any) -> str | None:
        """By route key, graph id, the route's assistant id, or route id, with or without its first slash."""
        return self._by_name.get(name) if isinstance(name, str) else None

    def route_of(self, assistant: SavedAssistant) -> str:
        return self.key_of(assistant.graph_id) or assistant.graph_id

    def route_in(self, body: Mapping[str, Any]) -> str:
        """A name that is not known is left for the gates to refuse."""
        if isinstance(chosen := body.get("assistant_id"), _Chosen):
            return chosen.route
        name: str = field(body, "assistant_id", str, True)
        return self.key_of(name) or name

    async def apply(self, request: Request, body: Mapping[str, Any]) -> dict[str, Any]:
        """A run's body, with what its saved assistant holds under what it says itself.

        An `Auth` handler is shown the merged config, and the id only of a saved assistant.
        """
        saved = await self.stored(body.get("assistant_id"))
        if not saved:
            request.scope[BODY] = {**body, "assistant_id": None}
            return dict(body)
        allowed = await self.ask(request, "read", {"assistant_id": saved.assistant_id, "metadata": {}})
        if not await self.permits(request, allowed, saved):
            raise refusals.unknown_route(body["assistant_id"], ())
        given = {name: each for name, each in (field(body, "config", dict) or {}).items() if each is not None}
        config = saved.config | given
        config["configurable"] = saved.context | (field(given, "configurable", dict) or {})
        config["metadata"] = metadata_of(saved.config) | metadata_of(given)
        request.scope[BODY] = {**body, "assistant_id": saved.assistant_id, "config": config}
        inherited = {name: each for name, each in saved.metadata.items() if name not in metadata_of(given)}
        return {
            **body,
            "assistant_id": _Chosen(self.route_of(saved), saved.assistant_id),
            "config": config,
            "metadata": inherited | metadata_of(body) | {SAVED_ASSISTANT: saved.assistant_id},
        }

    async def table(self) -> AssistantTable | None:
        """None for a store of the app's own."""
        table = getattr(await self._runner.store(), "assistants", None)
        return table if isinstance(table, AssistantTable) else None

    async def stored(self, name: Any) -> SavedAssistant | None:
        """A route's names come first, so no saved assistant can stand in for a route."""
        if not (isinstance(name, str) and UUID.fullmatch(name.lower())) or self.key_of(name):
            return None
        return await table.get(name.lower()) if (table := await self.table()) else None

    async def owner(self, request: Request) -> str | None:
        """Whose an assistant or a cron of this caller's is. None if no gate knows the caller."""
        gates = self._access.gates
        if not self._runner.app.has_owners or gates.signed_in(request).is_operator:
            return SHARED
        with contextlib.suppress(*REFUSALS):
            if principal := (await gates.identify(request)).principal:
                return owner_digest(principal.id)
            self._access.require_shared_data(request, "shared assistants")
            return SHARED
        return None

    async def ask(self, request: Request, action: str, value: dict[str, Any]) -> Allowed:
        return await self._access.authorize_resource(request, "assistants", action, value)

    async def permits(
        self, request: Request, allowed: Allowed, assistant: SavedAssistant, changes: bool = False
    ) -> bool:
        is_open = self._access.gates.signed_in(request).is_operator or (
            assistant.owner == SHARED and not changes
        )
        return allowed.permits(assistant.metadata, is_open or assistant.owner == await self.owner(request))

    async def is_visible(self, request: Request, allowed: Allowed, assistant: SavedAssistant) -> bool:
        return await self.permits(request, allowed, assistant) and await self._access.may_see_route(
            request, self.route_of(assistant)
        )

    async def find(
        self, request: Request, name: str, action: str = "read", value: dict[str, Any] | None = None
    ) -> tuple[SavedAssistant, Allowed]:
        """One that the caller may not see answers just as one that does not exist."""
        value = {"metadata": {}} if value is None else value
        found = self._of_routes.get(self.key_of(name) or "") or await self.stored(name)
        value["assistant_id"] = found.assistant_id if found else name
        allowed = await self.ask(request, action, value)
        if not (found and await self.is_visible(request, allowed, found)):
            raise refusals.unknown_route(name, ())
        return found, allowed

    def check_context(self, key: str, context: Mapping[str, Any]) -> None:
        if key not in self._runner.programs:
            raise refusals.unknown_route(key, ())
        try:
            run_context(self._runner.programs[key].route, context, {}, {})
        except InvalidValues as error:
            raise refusals.invalid_input(error) from None

    async def get(self, request: Request) -> Response:
        path = request.path_params["id"]
        if self.key_of(path) or not (part := _PART.search(path)):
            return json_response(shown((await self.find(request, path))[0]))
        found, _ = await self.find(request, path[: part.start()])
        self.check_context(key := self.route_of(found), found.context)
        attached = (await self._access.gates.admit_to_route(request, key, None, {})).middleware
        context = {name: each for name, each in found.context.items() if name not in attached}
        return json_response(await describe_graph(self._runner, key, part[1], request.query_params, context))

    async def search(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        order, found = choice(body, "sort_by", *_ORDERS), await self._matching(request, body)
        if body.get("sort_by") or body.get("sort_order"):
            descending = choice(body, "sort_order", "asc", "desc") == "desc"
            found.sort(key=lambda each: getattr(each, order), reverse=descending)
        return paged([shown(each) for each in found], body)

    async def count(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        return json_response(len(await self._matching(request, body)))

    async def _matching(self, request: Request, body: Mapping[str, Any]) -> list[SavedAssistant]:
        """The saved ones, newest first, and then the routes' own."""
        only(body, "metadata", "graph_id", "name", "limit", "offset", "sort_by", "sort_order", "select")
        graph, name = field(body, "graph_id", str), (field(body, "name", str) or "").lower()
        limit, offset = page(body)
        wanted = checked_pattern("metadata", metadata_of(body))
        value = {"graph_id": graph, "metadata": wanted, "limit": limit, "offset": offset}
        allowed, saved = await self.ask(request, "search", value), list[SavedAssistant]()
        if table := await self.table():
            if allowed.is_handled or self._access.gates.signed_in(request).is_operator:
                saved += await table.containing(allowed.json_fragment())
            else:
                for owner in {SHARED, await self.owner(request) or SHARED}:
                    saved += await table.owned_by(owner)
        saved.sort(key=lambda each: (each.created_at, each.assistant_id), reverse=True)
        return [
            each
            for each in (*saved, *self._of_routes.values())
            if (not graph or (self.key_of(graph) or graph) == self.route_of(each))
            and name in each.name.lower()
            and contains(each.metadata, value["metadata"])
            and await self.is_visible(request, allowed, each)
        ]


def shown(assistant: SavedAssistant) -> dict[str, Any]:
    return {name: getattr(assistant, name) for name in _SHOWN}


def paged(found: list[dict[str, Any]], body: Mapping[str, Any]) -> Response:
    (limit, offset), names = page(body), strings(body, "select")
    end = offset + limit
    return json_response(
        [selected(each, names) for each in found[offset:end]],
        headers={"x-pagination-next": str(end)} if end < len(found) else None,
    )
