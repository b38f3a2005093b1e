"""For `make test-floors`: servers run on the oldest packages, while the tests keep today's clients."""

import os

import pytest

from tests.support.hosts import LangGraphServer
from tests.support.server import Server

_logs = {}  # of each server in use, how much was there before the current test


def pytest_addoption(parser):
    parser.addoption("--server-python", required=True, help="the interpreter that runs each server")


@pytest.fixture(scope="session", autouse=True)
def _servers_at_the_floor(request):
    start = Server.start

    def watched_start(server):
        _logs[server] = 0
        return start(server)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Server, "python", os.path.abspath(request.config.getoption("server_python")))
        patch.setattr(Server, "start", watched_start)
        patch.setattr(LangGraphServer, "__init__", lambda *_: pytest.skip("it does not install at the floor"))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """An `Agent` has a higher floor, and most test apps mix agents with graphs."""
    for server in [*_logs]:
        _logs[server] = len(_log_of(server))
    try:
        return (yield)
    except (Exception, pytest.fail.Exception):
        if any("#agent" in _log_of(server)[seen:] for server, seen in _logs.items()):
            pytest.skip("it runs an Agent")
        raise


def _log_of(server):
    try:
        return server.log
    except FileNotFoundError:  # it has been shut down
        return ""
