"""Offers the exposed routes as MCP tools, over Streamable HTTP and over stdio."""

from importlib.util import find_spec

from starlette.applications import Starlette
from starlette.routing import Route

from ...api.auth import Jwt
from ...contract.hints import install_command
from ...errors import B4Error
from ...runs import Runner
from ..access.threads import Access
from ..settings import ServerSettings
from .discovery import PATH, ResourceMetadata


def add_endpoint(app: Starlette, access: Access, runner: Runner, settings: ServerSettings) -> None:
    """Call it after the sign-in middleware is added, since a client reads the metadata before it signs in."""
    if not find_spec("mcp"):
        raise B4Error(f"`expose` needs the `mcp` package. Run: {install_command('mcp>=2.4,<3')}")
    from .endpoint import Endpoint
    from .server import ToolServer

    app.state.mcp = server = ToolServer(access, runner, settings).sdk
    app.router.routes.append(Route(PATH, Endpoint(server, settings.max_body_bytes), methods=["POST"]))
    if isinstance(auth := runner.app.config.auth, Jwt):
        app.add_middleware(ResourceMetadata, auth, runner.app.name)
