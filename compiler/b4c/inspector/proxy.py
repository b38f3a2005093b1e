"""Passes a page's request to the app's server, and the answer back as it arrives."""

import contextlib
import functools
import ssl
from collections.abc import AsyncIterator, Mapping

import httpx
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from b4c.dev.refusals import refusal

from .backend import Upstream

# Browsers share cookies between all the ports of a host, so those stay behind with the rest.
_FORWARDED = ("accept", "content-type", "last-event-id")
_INERT_TYPES = ("application/json", "text/event-stream")
_CONNECT_SECONDS = 10


class Proxy:
    @functools.cached_property
    def _transport(self) -> httpx.AsyncHTTPTransport:
        """Not a client, which would keep cookies and use the environment's proxies."""
        limits = httpx.Limits(max_connections=None)  # each open stream holds one
        return httpx.AsyncHTTPTransport(verify=ssl.create_default_context(), limits=limits)

    async def send(
        self,
        upstream: Upstream,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes = b"",
        seconds: float | None = None,
    ) -> httpx.Response:
        """`target` begins with a slash. The caller closes the response."""
        request = httpx.Request(
            method,
            upstream.url + target,
            headers=httpx.Headers({**headers, **upstream.headers}, encoding="utf-8"),
            content=body,
            extensions={"timeout": httpx.Timeout(seconds, connect=seconds or _CONNECT_SECONDS).as_dict()},
        )
        return await self._transport.handle_async_request(request)

    async def forward(self, request: Request, prefix: str, upstream: Upstream) -> Response:
        path = request.scope["raw_path"].decode("latin-1")  # as it was sent: an id may hold a slash
        if not path.startswith(f"{prefix}/") or {".", ".."} & set(request.scope["path"].split("/")):
            return refusal(400, "invalid_path", "The path must stay below the server's address.")
        query = request.scope["query_string"].decode("latin-1")
        target = path.removeprefix(prefix) + (query and f"?{query}")
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        try:
            answer = await self.send(upstream, request.method, target, headers, await request.body())
        except httpx.InvalidURL:
            return refusal(400, "invalid_path", "The path is not valid in a URL.")
        except httpx.TransportError as error:
            # Only this one is quoted: the text of another may hold a header.
            why = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            message = f"The app's server does not answer ({why}). Check that it is running, and try again."
            return refusal(503, "server_down", message)
        if answer.is_redirect:
            await answer.aclose()
            message = "The server redirects, which is not followed. Give --url its final address."
            return refusal(502, "redirected", message)
        return _Relayed(answer)


class _Relayed(StreamingResponse):
    def __init__(self, answer: httpx.Response) -> None:
        self._answer = answer
        kind = answer.headers.get("content-type", "").partition(";")[0].strip().lower()
        media_type = kind if kind in _INERT_TYPES else "text/plain"
        super().__init__(self._chunks(), answer.status_code, media_type=media_type)

    async def _chunks(self) -> AsyncIterator[bytes]:
        with contextlib.suppress(httpx.RequestError):  # the page notices that the last event is missing
            async for chunk in self._answer.aiter_bytes():
                yield chunk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with contextlib.aclosing(self._answer):
            await super().__call__(scope, receive, send)
