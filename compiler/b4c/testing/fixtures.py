"""The harnesses, as pytest fixtures. Nothing heavy is imported until a test asks for one."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from b4run.api.config import Permissions
    from b4run.api.gates import ThreadAccess
    from b4run.spec import ToolSpec

    from . import AgentHarness, LoadedApp, ProtocolClient, SubprocessApp
    from .units.thread_access import ThreadAccessHarness
    from .units.tools import ToolHarness
    from .units.workspace import FilesystemHarness, WorkspaceHarness


@pytest.fixture
def b4_app(request: pytest.FixtureRequest) -> "LoadedApp":
    """The app, with no threads, memories or grants, and a new copy of its workspace."""
    from .app import load_app
    from .errors import AppError

    try:
        app = load_app(_root(request))
    except AppError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    request.config.add_cleanup(app.close)
    app.call(app.reset())
    return app


@pytest.fixture
def agent_harness(b4_app: "LoadedApp") -> "Callable[..., AgentHarness]":
    """Makes a conversation with a route: `agent_harness("/chat", fixtures=, live=, record=, principal=)`."""
    from .agent import AgentHarness

    return functools.partial(AgentHarness, b4_app)


@pytest.fixture
def protocol_client(b4_app: "LoadedApp") -> "Iterator[ProtocolClient]":
    """An httpx client of the app's HTTP interface, in this process."""
    from .protocol import ProtocolClient

    with ProtocolClient(b4_app) as client:
        yield client


@pytest.fixture
def subprocess_app(request: pytest.FixtureRequest) -> "Iterator[SubprocessApp]":
    """The app's server, running in another process, with data of its own."""
    from .subprocess_app import SubprocessApp

    with SubprocessApp(_root(request)) as server:
        yield server


@pytest.fixture
def workspace_harness(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., "WorkspaceHarness"]:
    """`workspace_harness(permissions=None)` gives the real `ctx.fs` over a new, empty folder."""
    from .units.workspace import WorkspaceHarness

    def make(permissions: "Permissions | None" = None) -> WorkspaceHarness:
        return WorkspaceHarness(tmp_path_factory.mktemp("b4") / "workspace", permissions=permissions)

    return make


@pytest.fixture
def tool_harness(
    request: pytest.FixtureRequest, workspace_harness: Callable[..., "WorkspaceHarness"]
) -> Callable[..., "ToolHarness"]:
    """`tool_harness(tool)` makes a `ToolHarness` for a function, a LangChain tool or a tool's name.

    It also takes `route`, in which to look for the name; `workspace`, a `WorkspaceHarness` to share, or
    `permissions` for a new one; and `principal`, `params`, `middleware`, `state` and `thread_id` for the
    tool's context.
    """
    from .units.tools import ToolHarness

    def make(
        tool: Any,
        *,
        route: str | None = None,
        workspace: "WorkspaceHarness | None" = None,
        permissions: "Permissions | None" = None,
        **context: Any,
    ) -> ToolHarness:
        if workspace and permissions is not None:
            raise ValueError("give `permissions` to workspace_harness, since the workspace has the gate")
        if isinstance(tool, str):
            app = request.getfixturevalue("b4_app")
            route, spec = _find_tool(app, tool, route)
            known = {"name": spec.name, "call": app.call, "has_auth": app.spec.config.auth is not None}
            tool, context = spec.function, known | context
        context = {"route_id": route or "/test", **context}
        return ToolHarness(tool, workspace or workspace_harness(permissions), **context)

    return make


@pytest.fixture
def filesystem_harness(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., "FilesystemHarness"]:
    """`filesystem_harness(middleware)` wraps the local backend, over a new, empty folder."""
    from .units.workspace import FilesystemHarness

    return lambda middleware: FilesystemHarness(tmp_path_factory.mktemp("b4") / "workspace", middleware)


@pytest.fixture
def thread_access_harness(request: pytest.FixtureRequest) -> Callable[..., "ThreadAccessHarness"]:
    """`thread_access_harness(policy)` asks a thread policy, by default the app's own."""
    from b4run.spec import NO_GATE

    from .units.thread_access import ThreadAccessHarness

    def make(policy: "ThreadAccess | None" = None) -> ThreadAccessHarness:
        if policy is not None:
            return ThreadAccessHarness(policy)
        app = request.getfixturevalue("b4_app")
        if app.spec.thread_access is NO_GATE:
            raise ValueError("the app has no src/thread_access.py, so pass a policy")
        return ThreadAccessHarness(app.spec.thread_access, app.call)

    return make


def _find_tool(app: "LoadedApp", name: str, route: str | None) -> tuple[str, "ToolSpec"]:
    from b4run.contract.hints import suggest

    key = route and app.route_key(route)
    tools = [(each.id, tool) for each in app.spec.routes if key in (None, each.key) for tool in each.tools]
    if not (found := [(id, tool) for id, tool in tools if tool.name == name]):
        hint = suggest(name, {tool.name for _, tool in tools}) if tools else "It has no tools."
        raise ValueError(f"{route or 'the app'} has no tool `{name}`. {hint}")
    if len(files := {tool.source for _, tool in found}) > 1:
        raise ValueError(f"`{name}` is in {' and '.join(sorted(files))}. Choose one with `route=`.")
    return found[0]


def _root(request: pytest.FixtureRequest) -> str:
    from .roots import app_root

    return str(app_root(request.path) or request.config.rootpath)
