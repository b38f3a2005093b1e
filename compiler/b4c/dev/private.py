"""What a development server lets only the process that started it do: name a caller, and reach memory.

Both go past the app's gates, so both need that process's secret.
"""

import functools
import hmac
import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the supervisor imports this module, and starts sooner without them
    from starlette.types import ASGIApp, Receive, Scope, Send

    from b4run.api.auth import Principal
    from b4run.runs import Runner

SECRET_VARIABLE, SECRET_HEADER = "B4C_INSPECTOR_SECRET", "x-b4c-inspector"
PREFIX = "/_inspector/memory"
_ACTING_HEADER = "x-b4c-acting-as"


def acting_header(secret: str, principal: "Principal | None") -> dict[str, str]:
    """None is the operator of an app with `auth`. In any other app it changes nothing."""
    fields = principal and {"id": principal.id, "roles": principal.roles, "claims": principal.claims}
    return {_ACTING_HEADER: f"{secret} {json.dumps(fields)}"}


class ActingAs:
    def __init__(self, app: "ASGIApp", secret: str, has_auth: bool) -> None:
        self._app, self._secret, self._has_auth = app, secret.encode(), has_auth

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        from b4run.api.auth import Principal
        from b4run.http.access.sign_in import CALLER
        from b4run.runs import Caller

        headers = scope.get("headers", ())
        secret, _, named = dict(headers).get(_ACTING_HEADER.encode(), b"").partition(b" ")
        if secret and hmac.compare_digest(secret, self._secret):
            # Without the header, so that an app which logs its requests does not show the secret.
            scope = {**scope, "headers": [each for each in headers if each[0] != _ACTING_HEADER.encode()]}
            if fields := json.loads(named):
                scope[CALLER] = Caller(Principal(**fields))
            elif self._has_auth:
                scope[CALLER] = Caller(is_operator=True)
        await self._app(scope, receive, send)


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
