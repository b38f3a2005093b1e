"""Keeps web pages away from a development server, which has no gate and holds real keys."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from .refusals import refusal

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)


class LocalOnly:
    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        """`origins` are those of the app's CORS settings."""
        self._app = app
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_close(message: Message) -> None:
            # One request to a connection, so that each one goes to the newest server.
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["connection"] = "close"
            await send(message)

        app = self._app
        if scope["type"] != "lifespan" and (header := foreign_header(Headers(scope=scope), self._origins)):
            message = f"The development server refuses this `{header}`: it is for this machine alone."
            app = refusal(403, f"foreign_{header}", message) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send_and_close)


def foreign_header(headers: Headers, listed: list[str]) -> str | None:
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):
        return "host"
    own = f"http://{host}".lower()
    return None if "*" in listed or headers.get("origin", own).lower() in (own, *listed) else "origin"
