"""Composes the ASGI app."""

import asyncio
import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.types import ASGIApp

from ..boot import starting
from ..errors import B4Error
from ..runs import Runner
from ..spec import AppSpec
from ..workers import adopt_loop
from . import agui, attach, langgraph
from .access import Access
from .api_key import RequireKey, api_key
from .endpoints import Endpoints
from .own_loop import OwnLoop
from .responses import ERROR_HANDLERS
from .settings import Settings

_DRAIN_SECONDS = "25"  # inside the 30 that Kubernetes allows by default


class _App(Starlette):
    def build_middleware_stack(self) -> ASGIApp:
        """CORS goes outermost, so that a browser can read a 401 and a 500 too."""
        settings: Settings = self.state.settings
        return settings.with_cors(super().build_middleware_stack())


def create_app(spec: AppSpec, has_disk: bool = True) -> Starlette:
    """Exits with a message if the app cannot be served. It needs no lifespan events, and can be mounted."""
    with starting():
        runner = Runner(spec, has_disk)
        key = api_key()
        access = Access(spec, runner, has_api_key=key is not None)
        drain_seconds = _drain_seconds()
        if spec.config.telemetry:
            from .. import telemetry

            telemetry.start()
        for program in runner.programs.values():
            program.warm_up()

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        adopt_loop()
        runner.draining = False
        if has_disk:  # an edge host would hide why it failed, so there the first request says it
            await runner.store()
            await runner.open()
        try:
            yield
            await runner.drain(drain_seconds)
        finally:
            await runner.close()
            if spec.config.telemetry:
                await asyncio.to_thread(telemetry.flush)

    settings = Settings(**spec.config.server or {})
    routes = [
        *Endpoints(access, runner, settings).routes(),
        *attach.routes(access, runner, settings),
        *agui.routes(access, runner, settings),
        *langgraph.mount(access, runner, settings),
    ]
    app = _App(routes=routes, lifespan=lifespan, exception_handlers=ERROR_HANDLERS)
    if not has_disk:
        app.add_middleware(OwnLoop)
    if key is not None:
        app.add_middleware(RequireKey, key)
    app.router.redirect_slashes = False
    app.state.runner = runner
    app.state.settings = settings
    app.state.drain_seconds = drain_seconds
    app.state.has_gate = key is not None or access.has_own_gates
    return app


def _drain_seconds() -> float:
    text = os.environ.get("B4_DRAIN_SECONDS") or _DRAIN_SECONDS
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise B4Error(f"B4_DRAIN_SECONDS must be a number of seconds, zero or more, not {text!r}.")
