"""Assistants: one for each route key, and read-only."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response

from ...routes import run_config
from ...runs import Runner, refusals
from ...tools.annotations import adapter_for
from ..access.threads import Access
from ..bodies import metadata_of, number, page, read_object
from ..responses import json_response
from ..settings import ServerSettings
from .fields import choice, field, only, selected, strings
from .shapes import plain

_METADATA = {"created_by": "system"}
_PARTS = ("graph", "schemas")


def assistant_id(key: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"b4run:{key}"))


class Assistants:
    def __init__(self, access: Access, runner: Runner, settings: ServerSettings) -> None:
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
        if (key := self.key_of(name)) and await self._access.may_see_route(request, key):
            return json_response(self._shown(key))
        owner, _, part = name.rpartition("/")
        if part in _PARTS and (key := self.key_of(owner)) and await self._access.may_see_route(request, key):
            return json_response(await _graph_or_schemas(self._runner, key, part, request.query_params))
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
            and await self._access.may_see_route(request, key)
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


async def _graph_or_schemas(runner: Runner, key: str, part: str, query: Mapping[str, str]) -> Any:
    """An assistant's schemas, or the drawing of its graph."""
    program = runner.programs[key]
    await runner.open()  # a factory may use what the lifespan holds
    saver = (await runner.store()).checkpointer
    try:
        graph = await program.graph(saver, run_config("", {}))
    except Exception:  # a factory can need the context that only a run has
        raise refusals.not_served(f"the `{part}` of a graph that cannot be made outside a run") from None
    if part == "graph":
        xray = query.get("xray", "false").lower()
        depth = xray == "true" if xray in ("true", "false") else number(query, "xray", 0, 0)
        return plain((await graph.aget_graph(xray=depth)).to_json())
    graph = program.for_other_hosts(graph)
    context = _schema(graph.get_context_jsonschema)
    if context:  # the other keys are the middleware's to set
        allowed = program.route.client_context or ()
        context["properties"] = {
            name: each for name, each in context.get("properties", {}).items() if name in allowed
        }
        context["required"] = [name for name in context.get("required", ()) if name in allowed]
    if program.route.kind == "agent":
        input = output = state = _agents_state(program.route.state)
    else:
        input = _schema(lambda: program.input_schema() or graph.get_input_jsonschema())
        output = state = _schema(graph.get_output_jsonschema)
        if program.route.kind == "graph" and (builder := getattr(graph, "builder", None)):
            state = _schema(lambda: TypeAdapter(builder.state_schema).json_schema())
    schemas = {"input": input, "output": output, "state": state, "config": context, "context": context}
    return plain({"graph_id": key, **{f"{name}_schema": each for name, each in schemas.items()}})


def _agents_state(declared: Any) -> Any:
    """From the route's `State`, since the channels of an agent's graph carry no types."""
    schema = (declared and _schema(lambda: adapter_for(declared).json_schema())) or {"type": "object"}
    messages = {"type": "array", "items": {"type": "object"}}
    return {**schema, "properties": {**schema.get("properties", {}), "messages": messages}}


def _schema(make: Callable[[], dict[str, Any] | None]) -> dict[str, Any] | None:
    try:
        return make()
    except Exception:  # a state can hold any class
        return None
