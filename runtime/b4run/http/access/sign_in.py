"""The gate in front of every path but the probes: `B4_API_KEY`, and `Config(auth=...)`."""

import functools
import hmac
import os
from collections.abc import Awaitable, Callable

from starlette.requests import HTTPConnection, Request
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...api.auth import Authenticate, AuthRequest, Jwt, Principal
from ...errors import B4Error, RequestError
from ...runs import Caller
from ...support.logs import log
from ..responses import GateRefusal, failure, refusal_response
from .middleware import DECISIONS, IN_PROCESS, consult, request_fields

PROBES = ("/healthz", "/readyz")
# The key of a request's `Caller` in its ASGI scope. A host around the app, such as the test kit, may set it.
CALLER = "b4.caller"
_SIGN_IN = "b4.sign_in"  # the function that found the caller


def api_key() -> str | None:
    key = os.environ.get("B4_API_KEY")
    if key is not None and not key.strip():  # as when a secret was not mounted
        raise B4Error("B4_API_KEY is set but empty. Give it a value, or unset it to serve without a key.")
    return key and key.strip()


def own_path(scope: Scope) -> str:
    """Without the prefix under which the app is mounted."""
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def request_as(caller: Caller, method: str, path: str) -> Request:
    """For the gates to judge a stored caller, who has no headers to show."""
    return Request(
        {"type": "http", "method": method, "path": path, "query_string": b"", "headers": [], CALLER: caller}
    )


async def signed_in_again(request: Request) -> Request:
    """For a stream that stays open for so long that its credentials may have expired or been revoked.

    The middleware is asked again too, except in process, where a call may have no headers to show it.
    """
    scope = {**request.scope} if IN_PROCESS in request.scope else {**request.scope, DECISIONS: {}}
    if find_caller := scope.get(_SIGN_IN):
        scope[CALLER] = await find_caller()
    return Request(scope)


def authenticator(auth: Jwt | Authenticate) -> Callable[[HTTPConnection], Awaitable[Principal]]:
    """The function that it gives raises unless the caller is signed in."""
    if isinstance(auth, Jwt):
        from .tokens import TokenVerifier

        verifier = TokenVerifier(auth)
        return lambda connection: verifier.authenticate(AuthRequest(**request_fields(connection)))

    async def authenticate(connection: HTTPConnection) -> Principal:
        request = AuthRequest(**request_fields(connection))
        if isinstance(found := await consult(auth, request, "`auth` function"), Principal):
            return found
        if found is None:
            raise RequestError(401, "unauthorized", "Sign in first.")
        log.error("The `auth` function returned a %s, not a Principal or None.", type(found).__name__)
        raise B4Error("The `auth` function failed.")

    return authenticate


class SignIn:
    def __init__(
        self,
        app: ASGIApp,
        key: str | None,
        authenticate: Callable[[HTTPConnection], Awaitable[Principal]] | None,
        is_public: Callable[[Scope], bool] | None = None,
    ) -> None:
        self._app, self._is_public = app, is_public
        self._key = None if key is None else os.fsencode(key)
        self._authenticate = authenticate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        is_guarded = scope["type"] != "lifespan" and own_path(scope) not in PROBES and CALLER not in scope
        if is_guarded and not (self._is_public and self._is_public(scope)):
            try:
                find_caller = functools.partial(self._caller, HTTPConnection(scope))
                scope = {**scope, CALLER: await find_caller(), _SIGN_IN: find_caller}
            except RequestError as error:
                app = refusal_response(error, {"www-authenticate": "Bearer"} if error.status == 401 else None)
            except GateRefusal as refusal:
                app = refusal.response()
            except B4Error as error:
                app = failure(error)
            if app is not self._app and scope["type"] == "websocket":
                app = WebSocketClose()
        await app(scope, receive, send)

    async def _caller(self, request: HTTPConnection) -> Caller:
        if self._has_key(request):
            # With no `auth`, every caller has the key, and the app's own gates tell them apart.
            return Caller(is_operator=self._authenticate is not None)
        if self._authenticate is None:
            raise RequestError(401, "unauthorized", "Send the server's key as `Authorization: Bearer <key>`.")
        return Caller(await self._authenticate(request))

    def _has_key(self, request: HTTPConnection) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = [token] if scheme.lower() == "bearer" else []
        if own_path(request.scope).startswith("/langgraph/"):
            given.append(request.headers.get("x-api-key", ""))
        return self._key is not None and any(
            hmac.compare_digest(each.strip().encode("latin-1"), self._key) for each in given
        )
