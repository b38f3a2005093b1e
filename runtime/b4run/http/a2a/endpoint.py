"""Serves one exposed route: its card, and JSON-RPC through the SDK's dispatcher."""

import functools
from collections.abc import AsyncIterator
from typing import Any

from a2a.server.jsonrpc_models import JSONParseError
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from sse_starlette import EventSourceResponse
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...errors import RequestError
from ...routes.exposed import Schema, schemas_of
from ...runs import Runner
from ..access.threads import Access
from ..bodies import BODY, read_json
from ..responses import STREAM_HEADERS, json_response, run_header
from ..settings import ServerSettings
from .card import CARD_PATH, card_of
from .handler import TaskHandler

_CANCEL_SECONDS = 5  # after a shutdown's drain, for a stream to say that its run was stopped


class AgentEndpoint:
    def __init__(
        self, access: Access, runner: Runner, settings: ServerSettings, key: str, outlives_requests: bool
    ) -> None:
        self._access, self._runner, self._settings = access, runner, settings
        self._program = runner.programs[key]
        self._outlives_requests = outlives_requests

    def routes(self, name: str) -> list[Route]:
        return [
            Route(f"/a2a/{name}", self.call, methods=["POST"]),
            Route(f"/a2a/{name}{CARD_PATH}", self.card),
        ]

    @functools.cached_property
    def _input_schema(self) -> Schema | None:
        """None if the route takes a conversation."""
        kind = self._program.route.kind
        if kind == "agent":
            return None
        schema = schemas_of(self._program)[0]
        fields = schema.get("properties", {})
        return None if "messages" in fields or (kind == "graph" and not fields) else schema

    async def card(self, request: Request) -> Response:
        route = self._program.route
        if not await self._access.may_see_route(request, route.key):
            raise HTTPException(404)
        has_key = self._access.gates.has_api_key
        return json_response(card_of(request, self._runner.app, route, self._input_schema, has_key))

    async def call(self, request: Request) -> Response:
        try:
            request.scope[BODY] = await read_json(request, self._settings.max_body_bytes)
        except RequestError as error:
            if error.reason != "invalid_json":
                raise
            return json_response(build_error_response(None, JSONParseError(message=str(error))))
        handler = TaskHandler(
            request, self._access, self._runner, self._program, self._input_schema, self._outlives_requests
        )
        grace = request.app.state.drain_seconds + _CANCEL_SECONDS
        dispatcher = JsonRpcDispatcher(handler, enable_v0_3_compat=True, shutdown_grace_period=grace)
        response = await dispatcher.handle_requests(_ReadRequest(request.scope))
        if isinstance(response, EventSourceResponse):
            # For version 0.3 the SDK calls the handler only once the status and headers have been sent.
            events = aiter(response.body_iterator)
            response.body_iterator = _chained(await anext(events), events)
            response.ping_interval = self._settings.heartbeat_seconds
            response.headers.update(STREAM_HEADERS)
        if handler.refusal:
            raise handler.refusal
        response.headers.update(run_header(handler.run_id) if handler.run_id else {})
        return response


async def _chained(first: Any, rest: AsyncIterator[Any]) -> AsyncIterator[Any]:
    yield first
    async for each in rest:
        yield each


class _ReadRequest(Request):
    """Its body has been read already, within the server's limit."""

    async def json(self) -> Any:
        return self.scope[BODY]
