"""The inspector's pages and API."""

import asyncio
import json
from pathlib import Path

import jinja2
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from b4c.dev import private
from b4c.dev.refusals import refusal
from b4c.errors import EnvironmentFault

from .backend import Backend, Compilation, Upstream
from .guard import Guard
from .proxy import Proxy
from .summary import caller_of, name_of, summarize

_HERE = Path(__file__).parent
_PAGES = {"/": "chat", "/routes": "routes", "/memory": "memory"}
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
_NOT_SERVED = (
    "The app is not running. The Routes page lists its errors, and the terminal shows a failed start. "
    "It starts again when you save."
)


def create_inspector(backend: Backend) -> ASGIApp:
    endpoints = _Endpoints(backend)
    routes = [
        *(Route(path, endpoints.page) for path in _PAGES),
        Route("/api/app", endpoints.app),
        Route("/api/routes", endpoints.routes),
        Route("/api/server/{path:path}", endpoints.server, methods=_METHODS),
        Route("/api/memory/{path:path}", endpoints.memory, methods=_METHODS),
        Mount("/static", StaticFiles(directory=_HERE / "static")),
    ]
    faults = (EnvironmentFault, OSError, ClientDisconnect)
    return Guard(Starlette(routes=routes, exception_handlers=dict.fromkeys(faults, _fault)))


def _fault(request: Request, error: Exception) -> Response:
    return refusal(503, "environment", str(error))


def _describe(root: str, compiled: Compilation) -> bytes:
    from .routes_page import describe  # it loads the runtime

    return json.dumps(describe(root, compiled)).encode()


class _Endpoints:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._proxy = Proxy()
        self._describing = asyncio.Lock()
        self._described: tuple[Compilation, bytes] | None = None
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

    async def routes(self, request: Request) -> Response:
        if (project := self._backend.project) is None:
            return JSONResponse({"routes": None})
        async with self._describing:
            compiled = await project.compiled()
            if self._described is None or self._described[0] is not compiled:
                self._described = compiled, await asyncio.to_thread(_describe, project.root, compiled)
            return Response(self._described[1], media_type="application/json")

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
