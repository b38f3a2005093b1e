"""Keeps other machines and web pages away from a server that has no gate."""

import os
from collections.abc import Container

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...contract.addresses import foreign_header
from ...errors import B4Error, RequestError
from ..responses import refusal_response
from .sign_in import own_path

REMEDY = (
    "Set B4_API_KEY or `Config(auth=...)`, or B4_ALLOW_OPEN=true if something in front of it is the gate."
)


def allows_open() -> bool:
    text = os.environ.get("B4_ALLOW_OPEN", "")
    if text.strip().lower() not in ("", "true", "1", "false", "0"):
        raise B4Error(f"B4_ALLOW_OPEN must be `true` or `false`, not {text!r}.")
    return text.strip().lower() in ("true", "1")


class LocalOnly:
    """The paths in `exempt` are for a host's health checks, which name the machine by its address."""

    def __init__(
        self,
        app: ASGIApp,
        origins: list[str],
        why: str = f"It has no gate. {REMEDY}",
        exempt: Container[str] = (),
    ) -> None:
        self._app, self._origins, self._why, self._exempt = app, origins, why, exempt

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        is_judged = scope["type"] != "lifespan" and own_path(scope) not in self._exempt
        if is_judged and (header := foreign_header(Headers(scope=scope), self._origins)):
            error = RequestError(403, f"foreign_{header}", f"The server refuses this `{header}`. {self._why}")
            app = refusal_response(error) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)
