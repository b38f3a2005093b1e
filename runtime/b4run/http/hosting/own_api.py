"""`src/api.py`: the app's own ASGI app, which gets the paths that are not b4c's."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import cast

from starlette.routing import Match, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from ...contract.codes import Code
from ...contract.memory import ASGI_KEY
from ...errors import B4Error, describe
from ...support.logs import log
from ..access.sign_in import CALLER
from .lifespans import Lifespan

# Left in the scope, they would make the app's `url_for` and errors those of b4c's own router.
_OUTER_KEYS = ("app", "router", "route", "endpoint", "starlette.exception_handlers")


class OwnApi:
    def __init__(self, app: object, memories: Callable[[], Awaitable[object]] | None = None) -> None:
        if not callable(app):
            raise B4Error(f"`app` in src/api.py must be an ASGI app, not {type(app).__name__}.", Code.HOSTING)
        self._app = cast(ASGIApp, app)
        self._memories = memories
        self.around_lifespan: Callable[[ASGIApp], ASGIApp] = lambda app: app
        self._starting: asyncio.Task[None] | None = None
        self._lifespan: Lifespan | None = None

    def serve_as_fallback(self, router: Router) -> None:
        async def unmatched(scope: Scope, receive: Receive, send: Send) -> None:
            # A websocket matches no HTTP route, and at a probe's path it may not have been asked for the key.
            if scope["type"] == "websocket" and not is_for_own_api(router, scope):
                await router.not_found(scope, receive, send)
            else:
                await self._app(self._own(scope), receive, send)

        router.default = unmatched

    async def open(self) -> None:
        """Starts the app's lifespan, once. After a failure, the next call tries again."""
        if self._lifespan is None:
            if self._starting is None or self._starting.done():
                self._starting = asyncio.create_task(self._start())
            await asyncio.shield(self._starting)  # other requests may be waiting for it

    async def close(self) -> None:
        if self._starting and not self._starting.done():
            self._starting.cancel()
            await asyncio.wait([self._starting])
        lifespan, self._lifespan = self._lifespan, None
        try:
            if lifespan:
                await lifespan.stop()
        except Exception as error:
            log.error("src/api.py failed to shut down: %s", describe(error), exc_info=error)

    async def _start(self) -> None:
        lifespan = Lifespan(self.around_lifespan(self._app))
        try:
            await lifespan.start()
        except Exception as error:
            log.error("The lifespan of src/api.py raised.", exc_info=error)
            raise B4Error(f"src/api.py failed to start: {describe(error)}", Code.HOSTING) from None
        self._lifespan = lifespan

    def _own(self, scope: Scope) -> Scope:
        """The scope as a server would give it to the app alone."""
        own = {name: value for name, value in scope.items() if name not in _OUTER_KEYS}
        own["app_root_path"] = scope.get("root_path", "")
        own["state"] = {**scope.get("state", {}), **(self._lifespan.state if self._lifespan else {})}
        own["state"].setdefault("principal", None)
        if (caller := scope.get(CALLER)) and caller.principal:
            own["state"]["principal"] = caller.principal
        own[ASGI_KEY] = self._memories
        return own


def is_for_own_api(router: Router, scope: Scope) -> bool:
    """Whether b4c serves nothing at the path, by any method."""
    request = {**scope, "type": "http", "method": "GET"}
    return all(route.matches(request)[0] is Match.NONE for route in router.routes)
