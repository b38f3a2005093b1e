"""The harnesses, as pytest fixtures. Nothing heavy is imported until a test asks for one."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from . import AgentHarness, LoadedApp, ProtocolClient, SubprocessApp


def _root(request: pytest.FixtureRequest) -> str:
    from .roots import app_root

    return str(app_root(request.path) or request.config.rootpath)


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
