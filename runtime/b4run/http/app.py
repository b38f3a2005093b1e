"""Composes the ASGI app."""

import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette

from ..boot import starting
from ..errors import B4Error
from ..runs import Runner
from ..spec import AppSpec
from ..workers import adopt_loop
from .endpoints import Endpoints
from .own_loop import OwnLoop
from .responses import ERROR_HANDLERS

_DRAIN_SECONDS = "25"  # inside the 30 that Kubernetes allows by default


def create_app(spec: AppSpec, has_disk: bool = True) -> Starlette:
    """Exits with a message if the app cannot be served. The result needs no lifespan events."""
    with starting():
        runner = Runner(spec, has_disk)
        drain_seconds = _drain_seconds()
        for program in runner.programs.values():
            program.warm_up()

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        adopt_loop()
        runner.draining = False
        if has_disk:  # an edge host would hide why it failed, so there the first request says it
            await runner.store()
        try:
            yield
            await runner.drain(drain_seconds)
        finally:
            await runner.close()

    routes = Endpoints(runner, spec.config.server or {}).routes()
    app = Starlette(routes=routes, lifespan=lifespan, exception_handlers=ERROR_HANDLERS)
    if not has_disk:
        app.add_middleware(OwnLoop)
    app.router.redirect_slashes = False
    app.state.runner = runner
    app.state.drain_seconds = drain_seconds
    return app


def _drain_seconds() -> float:
    text = os.environ.get("B4_DRAIN_SECONDS") or _DRAIN_SECONDS
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise B4Error(f"B4_DRAIN_SECONDS must be a number of seconds, zero or more, not {text!r}.")
