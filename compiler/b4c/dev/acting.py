"""Lets whoever started a server process name the caller of a request. It needs that process's secret."""

import hmac
import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the supervisor imports this module, and starts sooner without them
    from starlette.types import ASGIApp, Receive, Scope, Send

    from b4run.api.auth import Principal

_HEADER = "x-b4c-acting-as"


def acting_header(secret: str, principal: "Principal | None") -> dict[str, str]:
    """None is the operator of an app with `auth`. In any other app it changes nothing."""
    fields = principal and {"id": principal.id, "roles": principal.roles, "claims": principal.claims}
    return {_HEADER: f"{secret} {json.dumps(fields)}"}


class ActingAs:
    def __init__(self, app: "ASGIApp", secret: str, has_auth: bool) -> None:
        self._app, self._secret, self._has_auth = app, secret.encode(), has_auth

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        from b4run.api.auth import Principal
        from b4run.http.access.sign_in import CALLER
        from b4run.runs import Caller

        headers = scope.get("headers", ())
        secret, _, named = dict(headers).get(_HEADER.encode(), b"").partition(b" ")
        if secret and hmac.compare_digest(secret, self._secret):
            # Without the header, so that an app which logs its requests does not show the secret.
            scope = {**scope, "headers": [each for each in headers if each[0] != _HEADER.encode()]}
            if fields := json.loads(named):
                scope[CALLER] = Caller(Principal(**fields))
            elif self._has_auth:
                scope[CALLER] = Caller(is_operator=True)
        await self._app(scope, receive, send)
