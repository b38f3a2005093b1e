"""The inspector's pages and API."""

import asyncio
import json
from pathlib import Path

import jinja2
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from b4c.dev import private
from b4c.dev.refusals import refusal
from b4c.errors import EnvironmentFault
from b4run.contract.addresses import foreign_header

from .backend import Backend, CompiledApp, Upstream
from .proxy import Proxy
from .saved_tests import SavedTests
from .summary import alerts_of, caller_of, name_of, summarize

_HERE = Path(__file__).parent
_PAGES = {"/": "chat", "/runs": "runs", "/approvals": "approvals", "/routes": "routes", "/memory": "memory"}
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
_NOT_SERVED = "The app is not running. The Routes page says why. It starts again when you save."
_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_PAGE_POLICY = f"{_NOTHING}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'"
_DATA_POLICY = f"{_NOTHING}; sandbox"
_HEADERS = {
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


def create_inspector(backend: Backend) -> ASGIApp:
    endpoints = _Endpoints(backend)
    routes = [
        *(Route(path, endpoints.page) for path in _PAGES),
        Route("/api/app", endpoints.app),
        Route("/api/alerts", endpoints.alerts),
        Route("/api/routes", endpoints.routes),
        SavedTests(backend).route(),
        Route("/api/server/{path:path}", endpoints.server, methods=_METHODS),
        Route("/api/memory/{path:path}", endpoints.memory, methods=_METHODS),
        Mount("/static", StaticFiles(directory=_HERE / "static")),
    ]
    faults = (EnvironmentFault, OSError, ClientDisconnect)
    return _Guard(Starlette(routes=routes, exception_handlers=dict.fromkeys(faults, _fault)))


def _fault(request: Request, error: Exception) -> Response:
    return refusal(503, "environment", str(error))


def _describe(root: str, compiled: CompiledApp, fails_to_start: bool) -> bytes:
    from .routes_page import describe  # it loads the runtime

    return json.dumps(describe(root, compiled) | {"fails_to_start": fails_to_start}).encode()


class _Endpoints:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._proxy = Proxy()
        self._describing = asyncio.Lock()
        self._described: tuple[CompiledApp, bool, bytes] | None = None
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_HERE / "templates"), autoescape=True
        )

    async def page(self, request: Request) -> Response:
        backend, page = self._backend, _PAGES[request.scope["path"]]
        template = self._templates.get_template(f"{page}.html")
        values = {"name": await name_of(backend), "server": backend.server, "attached": backend.attached}
        return HTMLResponse(template.render(page=page, caller=await caller_of(backend), **values))

    async def app(self, request: Request) -> Response:
        return JSONResponse(await summarize(self._backend, self._proxy))

    async def alerts(self, request: Request) -> Response:
        return JSONResponse(await alerts_of(self._backend, self._proxy))

    async def routes(self, request: Request) -> Response:
        if (project := self._backend.project) is None:
            return JSONResponse({"routes": None})
        async with self._describing:
            compiled, fails = await project.compiled(), self._backend.start_failure() is not None
            if self._described is None or self._described[0] is not compiled or self._described[1] != fails:
                described = await asyncio.to_thread(_describe, project.root, compiled, fails)
                self._described = compiled, fails, described
            return Response(self._described[2], media_type="application/json")

    async def server(self, request: Request) -> Response:
        if (upstream := await self._backend.upstream()) is None:
            return refusal(503, "server_down", _NOT_SERVED)
        return await self._proxy.forward(request, "/api/server", upstream)

    async def memory(self, request: Request) -> Response:
        if self._backend.attached:
            return refusal(409, "attached", "A server that is reached with --url shows only its candidates.")
        if (upstream := await self._backend.upstream()) is None:
            return refusal(503, "server_down", _NOT_SERVED)
        assert upstream.environment is not None
        secret = {private.SECRET_HEADER: upstream.environment[private.SECRET_VARIABLE]}
        return await self._proxy.forward(
            request, "/api/memory", Upstream(upstream.url + private.PREFIX, secret)
        )


class _Guard:
    """Keeps other web pages out of the inspector, and the inspector's pages from loading anything else."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_data = scope["path"].startswith("/api/")

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["content-security-policy"] = _DATA_POLICY if is_data else _PAGE_POLICY
                headers["cache-control"] = "no-store" if is_data else "no-cache"
            await send(message)

        app = self._app
        if header := _foreign(Headers(scope=scope), may_be_linked=scope["method"] == "GET" and not is_data):
            message = f"The inspector refuses this `{header}`: it answers only its own pages, on loopback."
            app = refusal(403, f"foreign_{header}", message)
        await app(scope, receive, send_guarded)


def _foreign(headers: Headers, may_be_linked: bool) -> str | None:
    # The app's CORS settings do not count here: the inspector holds its key and passes its gates.
    if header := foreign_header(headers, []):
        return header
    # A browser sends no `Origin` for another site's image or script, but it does send this.
    is_own = headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    return None if is_own or (may_be_linked and headers.get("sec-fetch-dest") == "document") else "origin"
