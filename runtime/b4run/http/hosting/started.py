"""Starts the app before its first request, for hosts that send no lifespan events.

A run would open it anyway, but the gates and `api.py` come earlier, and may need what a lifespan sets up.
"""

from collections.abc import Awaitable, Callable

from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...errors import B4Error, describe
from ...support.logs import log
from ..access.sign_in import own_path
from ..responses import failure, json_response

_NOT_READY = {"status": "not_ready", "checks": {"lifespan": {"status": "failed"}}}


class Started:
    def __init__(
        self, app: ASGIApp, start: Callable[[], Awaitable[None]], hides_errors: bool = False
    ) -> None:
        self._app = app
        self._start = start
        self._hides_errors = hides_errors

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (path := own_path(scope)) != "/healthz":
            try:
                await self._start()
            except B4Error as error:
                log.error("%s", describe(error))
                if scope["type"] == "websocket":
                    app = WebSocketClose()
                elif path == "/readyz":  # anyone may call a probe, so there the reason is only logged
                    app = json_response(_NOT_READY, 503)
                else:  # nor has a caller of an app with owners passed its gates yet
                    hidden = B4Error("The app failed to start. The server's log says why.", error.code)
                    app = failure(hidden if self._hides_errors else error)
        await app(scope, receive, send)
