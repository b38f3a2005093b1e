"""Tells a client with no token where to get one: the protected-resource metadata of RFC 9728."""

from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...api.auth import Jwt
from ..access.sign_in import own_path
from ..responses import json_response

PATH = "/mcp"
_METADATA = "/.well-known/oauth-protected-resource"
_SCHEMES = ("http://", "https://")


class ResourceMetadata:
    def __init__(self, app: ASGIApp, auth: Jwt, name: str) -> None:
        self._app, self._auth, self._name = app, auth, name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_pointer(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 401:
                pointer = f'Bearer resource_metadata="{self._base_url(scope)}{_METADATA}{PATH}"'
                MutableHeaders(scope=message)["www-authenticate"] = pointer
            await send(message)

        path = own_path(scope) if scope["type"] == "http" else None
        if path in (_METADATA, _METADATA + PATH) and scope["method"] == "GET":
            await json_response(self._document(scope))(scope, receive, send)
        else:
            await self._app(scope, receive, send_with_pointer if path == PATH else send)

    def _document(self, scope: Scope) -> dict[str, object]:
        issuer = self._auth.issuer or ""
        return {
            "resource": self._base_url(scope) + PATH,
            "resource_name": self._name,
            "bearer_methods_supported": ["header"],
            **({"authorization_servers": [issuer]} if issuer.startswith(_SCHEMES) else {}),
        }

    def _base_url(self, scope: Scope) -> str:
        """An audience that is the endpoint's public URL holds behind any proxy."""
        audience = self._auth.audience or ""
        if audience.startswith(_SCHEMES) and audience.endswith(PATH):
            base = audience.removesuffix(PATH)
        else:
            request = Request(scope)
            scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else request.url.scheme
            base = f"{scheme}://{request.url.netloc}{scope.get('root_path', '')}"
        return quote(base, safe=":/[]%")
