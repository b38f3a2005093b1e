"""`POST /mcp`. Nothing outlives a request, so any replica can take the next one."""

from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from sse_starlette.sse import AppStatus
from starlette.datastructures import MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from .server import RESPONSE_HEADERS


class Endpoint:
    def __init__(self, server: Server[Any], max_body_bytes: int) -> None:
        self._server, self._max_body_bytes = server, max_body_bytes
        # The SDK's streams would end at SIGTERM, and so cancel the runs that the drain is to wait for.
        AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[str, str] = {}
        held: list[Message] = []

        async def send_with_headers(message: Message) -> None:
            """The SDK may start its response before the run has an id, so the start waits for the body."""
            if message["type"] == "http.response.start":
                held.append(message)
                return
            if held:
                MutableHeaders(scope=held[0]).update(headers)
                await send(held.pop())
            await send(message)

        # One for each request, because an edge host sends no lifespan events to start a shared one.
        manager = StreamableHTTPSessionManager(
            self._server, stateless=True, max_request_body_size=self._max_body_bytes
        )
        async with manager.run():
            await manager.handle_request({**scope, RESPONSE_HEADERS: headers}, receive, send_with_headers)
        if held:  # the client left before there was a body
            await send(held.pop())
