"""What `b4c dev` and `b4c inspect` share: the app, rebuilt at every save, with the inspector beside it."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Mapping

import click

from b4c.checks.installed import check_installed
from b4c.dev.listener import address
from b4c.dev.private import SECRET_VARIABLE, acting_header
from b4c.dev.sources import SourceWatcher
from b4c.dev.supervisor import ServerBuild, Supervisor
from b4c.inspector.backend import Backend, InspectedProject, Upstream, credentials, signs_in
from b4c.inspector.serve import serve
from b4c.project.env_file import env_file_path
from b4run.api.auth import Principal

from . import reporting
from .compiled import Compiled
from .processes import LOCAL_BUNDLES, load_env_file
from .terminal import say


def teller(command: str) -> Callable[[str], None]:
    return lambda text: say(click.style(f"b4c {command}: ", fg="cyan") + text, err=True)


def project_at(root: str) -> InspectedProject:
    return InspectedProject(root, lambda: Compiled(root, ["server"]))


def develop(
    command: str,
    root: str,
    env_file: str | None,
    app_listener: socket.socket,
    inspector_listener: socket.socket,
    headers: Mapping[str, str],
    principal: Principal | None = None,
) -> None:
    """Until it is told to stop. Each command has its own bundles, so that both can run at once."""
    secret = {SECRET_VARIABLE: secrets.token_urlsafe()}
    # Headers of the person's own may sign them in, so with those and no principal the app's gates decide.
    acting = acting_header(secret[SECRET_VARIABLE], principal) if principal or not headers else {}
    project = project_at(root)

    def build(sources: SourceWatcher) -> ServerBuild | None:
        compiled = Compiled(root, ["server"])
        sources.follow(compiled.app, compiled.diagnostics)
        sources.include(env_file_path(root, compiled.app, env_file))
        reporting.show(root, compiled.diagnostics)
        if compiled.has_errors:
            return None
        environment = load_env_file(root, compiled.app, env_file) | secret
        compiled.stubs().write()
        environment |= check_installed(compiled.app)

        def write(folder: str) -> None:
            compiled.local_bundle(folder).write()
            compiled.cache.save()

        return ServerBuild(write, environment)

    async def upstream() -> Upstream | None:
        # A page that stops waiting must not stop a restart halfway.
        if (child := await asyncio.shield(supervisor.fresh_child())) is None:
            return None
        url = f"http://127.0.0.1:{child.port}"
        is_user = headers and signs_in((await project.compiled()).app, headers)
        sent = dict(headers) if is_user else credentials(child.environment, headers)
        return Upstream(url, sent | acting, child.environment)

    async def run() -> None:
        backend = Backend(
            project,
            address(app_listener),
            upstream,
            principal=principal,
            is_operator=not (principal or headers),
            start_failure=lambda: supervisor.failure,
        )
        inspector = asyncio.create_task(serve(inspector_listener, backend))
        try:
            await supervisor.run(app_listener, f"inspector at {address(inspector_listener)}")
        finally:
            inspector.cancel()

    supervisor = Supervisor(root, f"{root}/{LOCAL_BUNDLES}/{command}-", build, teller(command))
    asyncio.run(run())
