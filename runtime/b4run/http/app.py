"""Composes the ASGI app."""

import asyncio
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec

from starlette.applications import Starlette
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp

from ..api.auth import Principal, is_sdk_auth
from ..boot import starting
from ..errors import B4Error
from ..runs import Runner
from ..spec import AppSpec
from ..support.workers import adopt_loop
from . import agui, langgraph
from .access.local_only import LocalOnly, allows_open
from .access.sign_in import PROBES, SignIn, api_key, authenticator
from .access.threads import Access
from .hosting.lifespans import Lifespan, Started
from .hosting.own_loop import OwnLoop
from .native import attach, run_state
from .native.candidates import Candidates
from .native.endpoints import Endpoints
from .native.files import FileEndpoints
from .native.inbox import Inbox
from .native.runs import RunEndpoints
from .responses import ERROR_HANDLERS
from .settings import ServerSettings

_DRAIN_SECONDS = "25"  # inside the 30 that Kubernetes allows by default


class ServerApp(Starlette):
    def build_middleware_stack(self) -> ASGIApp:
        """CORS goes outermost, so that a browser can read a 401 and a 500 too."""
        settings: ServerSettings = self.state.settings
        return settings.with_cors(super().build_middleware_stack())

    @asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """For an app that mounts this one, as its `lifespan=`: a mount gets no lifespan events."""
        lifespan = Lifespan(self)
        await lifespan.start()
        try:
            yield
        finally:
            await lifespan.stop()


def create_app(spec: AppSpec, has_disk: bool = True, *, runner: Runner | None = None) -> ServerApp:
    """Exits with a message if the app cannot be served. It needs no lifespan events, and can be mounted."""
    with starting():
        is_deployed = runner is None  # a test kit brings its own runner
        runner = runner or _runner(spec, has_disk)
        key = api_key()
        access = Access(runner, has_api_key=key is not None)
        settings, auth, sign_in = ServerSettings(**spec.config.server or {}), spec.config.auth, SignIn
        authenticate: Callable[[HTTPConnection], Awaitable[Principal]] | None
        if is_sdk_auth(auth):
            from .access.sdk_auth.sign_in import Authenticator, SignInWithBody

            authenticate, sign_in = Authenticator(auth, settings.max_body_bytes), SignInWithBody
        else:
            authenticate = None if auth is None else authenticator(auth)
        is_local = not (allows_open() or key is not None or spec.has_owners)
        drain_seconds = _drain_seconds()
        memories = runner.memories if runner.has_memory else None
        api = None
        a2a_routes = []
        if spec.exposed_by("a2a"):
            from . import a2a

            a2a_routes = a2a.routes(access, runner, settings, outlives_requests=has_disk)
        if spec.api is not None:
            from .hosting.own_api import OwnApi, is_for_own_api

            api = OwnApi(spec.api, memories)
        webhooks = None
        if spec.config.webhooks and is_deployed:  # neither a test nor `b4c run` may call a real receiver
            from .webhooks import WebhookSender

            webhooks = WebhookSender(runner)
        if spec.config.telemetry:
            from .. import telemetry

            telemetry.start()
        for program in runner.programs.values():
            program.warm_up()

    async def start() -> None:
        await runner.open()
        if api:
            await api.open()
        if runner.background:
            await runner.background.open()
        if webhooks:
            webhooks.start()

    async def stop() -> None:
        try:
            await runner.drain(0)  # a run may use what the lifespan of `api.py` holds
            if webhooks:
                await webhooks.stop()
            if api:
                await api.close()
        finally:
            await runner.close()

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        adopt_loop()
        runner.draining = False
        try:
            if has_disk:  # an edge host would hide why it failed, so there the first request says it
                await runner.store()
                await start()
                runner.stored_answers.watch()
                if runner.has_memory:
                    await runner.memories()
            if has_disk:
                from ..runs.retention import Retention

                async with Retention(runner, settings.thread_ttl_seconds).running():
                    yield
            else:
                yield
            await runner.drain(drain_seconds)
        finally:
            await stop()
            if spec.config.telemetry:
                await asyncio.to_thread(telemetry.flush)

    routes = [
        *Endpoints(access, runner, settings).routes(),
        *attach.routes(access, runner, settings),
        *RunEndpoints(access, runner, settings).routes(),
        *FileEndpoints(access, runner).routes(),
        *run_state.routes(access, runner),
        *Inbox(access, runner, settings, outlives_requests=has_disk).routes(),
        *agui.routes(access, runner, settings),
        *a2a_routes,
        *Candidates(access, runner).routes(),
        *langgraph.mount(access, runner, settings),
    ]
    app = ServerApp(routes=routes, lifespan=lifespan, exception_handlers=ERROR_HANDLERS)
    if api:
        api.serve_as_fallback(app.router)
    if find_spec("b4run.in_process"):  # a bundle has it only if the app's code may call its own server
        from .access.acting import ActAsCaller, as_operator

        runner.asgi = app
        app.add_middleware(ActAsCaller, runner)
        if api:
            api.around_lifespan = partial(as_operator, runner=runner)
    is_public = partial(is_for_own_api, app.router) if api and not settings.authenticate_api else None
    if authenticate:  # inside `Started`, since the function may use what the lifespan holds
        app.add_middleware(sign_in, key, authenticate, is_public)
    if api or webhooks or runner.background or spec.lifespan is not None:
        app.add_middleware(Started, start, hides_errors=spec.has_owners)
    if not has_disk:
        app.add_middleware(OwnLoop)
    if key is not None and not authenticate:
        app.add_middleware(SignIn, key, None, is_public)
    if spec.exposed_by("mcp"):
        from . import mcp

        with starting():
            mcp.add_endpoint(app, access, runner, settings)
    if is_local and is_deployed:
        app.add_middleware(LocalOnly, settings.origins, exempt=PROBES)
    app.router.redirect_slashes = False
    app.state.runner = runner
    app.state.start, app.state.stop = start, stop
    app.state.has_api = api is not None
    app.state.settings = settings
    app.state.drain_seconds = drain_seconds
    app.state.has_owners = spec.has_owners
    app.state.is_local = is_local
    return app


def _runner(spec: AppSpec, has_disk: bool) -> Runner:
    if not (has_disk and spec.has_background):
        return Runner(spec, has_disk)
    from ..background import BackgroundService

    return Runner(spec, make_queue=BackgroundService)


def _drain_seconds() -> float:
    text = os.environ.get("B4_DRAIN_SECONDS") or _DRAIN_SECONDS
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise B4Error(f"B4_DRAIN_SECONDS must be a number of seconds, zero or more, not {text!r}.")
