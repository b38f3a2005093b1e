"""`b4c inspect --url`: the inspector for a server that is already up."""

import asyncio
import os
import socket
from collections.abc import Mapping

import httpx

from b4c.dev.listener import address, stop_signal
from b4c.discovery.tree import find_root
from b4c.errors import EnvironmentFault
from b4c.inspector.backend import Backend, Upstream, credentials, signs_in
from b4c.inspector.serve import serve
from b4c.project.env_file import env_file_path, read_env_file

from .compiled import Compiled
from .developing import project_at, teller
from .processes import client_environment


def attached_backend(text: str, cwd: str, env_file: str | None, headers: Mapping[str, str]) -> Backend:
    url = _server_url(text)
    try:
        root = find_root(cwd)
    except EnvironmentFault:
        root = None
    environment, file = client_environment(env_file), env_file
    is_local = url.host in ("localhost", "127.0.0.1", "::1")
    if root and is_local and not env_file:  # the key in `.env` stays on this machine
        app = Compiled(root, None).app
        if not signs_in(app, headers):
            environment |= read_env_file(root, app, None)
            file = env_file_path(root, app, None)
    upstream = Upstream(str(url).rstrip("/"), credentials(environment, headers))

    async def always() -> Upstream:
        return upstream

    project, source = project_at(root) if root else None, _key_source(environment, file, headers)
    return Backend(project, upstream.url, always, attached=True, key_source=source)


def _key_source(environment: Mapping[str, str], file: str | None, headers: Mapping[str, str]) -> str | None:
    sources = [f"--header {name}" for name in headers]
    if environment.get("B4_API_KEY", "").strip() and "authorization" not in headers:
        sources.insert(0, f"B4_API_KEY in {'the shell' if 'B4_API_KEY' in os.environ else file}")
    return " and ".join(sources) or None


def _server_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.userinfo:
        raise EnvironmentFault("--url cannot hold a user or a password. Send them with --header.")
    is_http = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    if not is_http or "?" in text or "#" in text:
        raise EnvironmentFault("--url must be a server's address, such as http://127.0.0.1:8000")
    return url


async def attach(listener: socket.socket, backend: Backend) -> None:
    stop, tell = stop_signal(), teller("inspect")
    tell(f"attached to {backend.server}")
    tell(f"inspector at {address(listener)}")
    inspector = asyncio.create_task(serve(listener, backend))
    inspector.add_done_callback(lambda _: stop.set())
    await stop.wait()
    if not inspector.cancel():
        inspector.result()
