"""`B4_API_KEY`: one secret in front of every path but the probes."""

import hmac
import os

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from ..errors import B4Error, RequestError
from .responses import refusal_response

PROBES = ("/healthz", "/readyz")


def api_key() -> str | None:
    key = os.environ.get("B4_API_KEY")
    if key is not None and not key.strip():  # as when a secret was not mounted
        raise B4Error("B4_API_KEY is set but empty. Give it a value, or unset it to serve without a key.")
    return key and key.strip()


class RequireKey:
    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app = app
        self._key = os.fsencode(key)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._admits(scope):
            await self._app(scope, receive, send)
            return
        error = RequestError(401, "unauthorized", "Send the server's key as `Authorization: Bearer <key>`.")
        await refusal_response(error, {"www-authenticate": "Bearer"})(scope, receive, send)

    def _admits(self, scope: Scope) -> bool:
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path in PROBES:
            return True
        headers = Headers(scope=scope)
        if path.startswith("/langgraph/") and self._is_key(headers.get("x-api-key", "")):
            return True
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self._is_key(given)

    def _is_key(self, given: str) -> bool:
        return hmac.compare_digest(given.strip().encode("latin-1"), self._key)
