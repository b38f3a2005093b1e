"""Assistants: one for each route key, and read-only."""

import uuid
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ...runs import Runner, refusals
from ..access.threads import Access
from ..bodies import metadata_of, page, read_object
from ..responses import json_response
from ..settings import Settings
from .drawings import PARTS, part_of
from .fields import choice, field, only, selected, strings

_METADATA = {"created_by": "system"}


def assistant_id(key: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"b4run:{key}"))


class Assistants:
    def __init__(self, access: Access, runner: Runner, settings: Settings) -> None:
        self._access, self._runner, self._settings = access, runner, settings
        self._keys = list(runner.programs)
        self._since = datetime.now(UTC).isoformat()
        named = defaultdict(set)
        for key, program in runner.programs.items():
            for name in (key, assistant_id(key), program.route.id, program.route.id.removeprefix("/")):
                named[name].add(key)
        self._by_name = {name: keys.pop() for name, keys in named.items() if len(keys) == 1}

    def key_of(self, name: Any) -> str | None:
        """By route key, by assistant id, or by route id, with or without its first slash."""
        return self._by_name.get(name) if isinstance(name, str) else None

    def route_in(self, body: Mapping[str, Any]) -> str:
        """A name that is not known is left for the gates to refuse."""
        name: str = field(body, "assistant_id", str, True)
        return self.key_of(name) or name

    async def get(self, request: Request) -> Response:
        name = request.path_params["id"]
        if (key := self.key_of(name)) and await self._access.admits(request, key):
            return json_response(self._shown(key))
        owner, _, part = name.rpartition("/")
        if part in PARTS and (key := self.key_of(owner)) and await self._access.admits(request, key):
            return json_response(await part_of(self._runner, key, part, request.query_params))
        if "subgraphs" in name.split("/")[1:]:
            raise refusals.not_served("an assistant's `subgraphs`")
        raise refusals.unknown_route(name, ())

    async def search(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        limit, offset = page(body)
        order = choice(body, "sort_by", "name", "assistant_id", "graph_id", "created_at", "updated_at")
        descending = choice(body, "sort_order", "asc", "desc") == "desc"
        found = sorted(await self._matching(request, body), key=lambda each: each[order], reverse=descending)
        end = offset + limit
        return json_response(
            [selected(each, strings(body, "select")) for each in found[offset:end]],
            headers={"x-pagination-next": str(end)} if end < len(found) else None,
        )

    async def count(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        return json_response(len(await self._matching(request, body)))

    async def _matching(self, request: Request, body: Mapping[str, Any]) -> list[dict[str, Any]]:
        only(body, "metadata", "graph_id", "name", "limit", "offset", "sort_by", "sort_order", "select")
        graph, name = field(body, "graph_id", str), field(body, "name", str) or ""
        return [
            self._shown(key)
            for key in self._keys
            if (not graph or self.key_of(graph) == key)
            and name.lower() in key.lower()
            and metadata_of(body).items() <= _METADATA.items()
            and await self._access.admits(request, key)
        ]

    def _shown(self, key: str) -> dict[str, Any]:
        return {
            "assistant_id": assistant_id(key),
            "graph_id": key,
            "name": key,
            "description": None,
            "config": {},
            "context": {},
            "metadata": _METADATA,
            "version": 1,
            "created_at": self._since,
            "updated_at": self._since,
        }
