"""The memory API inside a development server. It is past the app's gates, so it needs a secret."""

import functools
import hmac
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the supervisor imports this module, and starts sooner without them
    from starlette.types import ASGIApp, Receive, Scope, Send

    from b4run.runs import Runner

SECRET_VARIABLE, SECRET_HEADER = "B4C_INSPECTOR_SECRET", "x-b4c-inspector"
PREFIX = "/_inspector/memory"


class PrivateApi:
    def __init__(self, app: "ASGIApp", runner: "Runner", secret: str) -> None:
        self._app, self._runner, self._secret = app, runner, secret.encode()

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        await (self._memory if self._is_private(scope) else self._app)(scope, receive, send)

    def _is_private(self, scope: "Scope") -> bool:
        if scope["type"] != "http" or not scope["path"].startswith(PREFIX):
            return False
        given = dict(scope["headers"]).get(SECRET_HEADER.encode())
        return bool(given and hmac.compare_digest(given, self._secret))

    @functools.cached_property
    def _memory(self) -> "ASGIApp":
        from starlette.applications import Starlette
        from starlette.routing import Mount

        from b4run.http.responses import ERROR_HANDLERS

        from .memory_api import routes

        mount = Mount(PREFIX, routes=routes(self._runner))
        return Starlette(routes=[mount], exception_handlers=ERROR_HANDLERS)
