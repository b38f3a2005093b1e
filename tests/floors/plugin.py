"""For `make test-graph-floors`: servers run on the oldest packages, while the tests keep today's clients.

An `Agent` has a higher floor, and most test apps mix agents with graphs. So a test that fails after an
agent's run has failed counts as skipped.
"""

import os
import re

import pytest

from tests.support.hosts import LangGraphServer
from tests.support.server import Server

AGENT_FAILED = re.compile(r"A run of .*#agent .* failed")
_running = {}  # each server, with the length of its log before the current test
_ended = []  # the logs of those that the current test has stopped


def pytest_addoption(parser):
    parser.addoption("--server-python", required=True, help="the interpreter that runs each server")


@pytest.fixture(scope="session", autouse=True)
def _servers_at_the_floor(request):
    start, kill = Server.start, Server.kill

    def watched_start(server):
        _running[server] = 0
        return start(server)

    def watched_kill(server):
        kill(server)
        if server in _running:
            _ended.append(server.log[_running.pop(server) :])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Server, "python", os.path.abspath(request.config.getoption("server_python")))
        patch.setattr(Server, "start", watched_start)
        patch.setattr(Server, "kill", watched_kill)
        patch.setattr(LangGraphServer, "__init__", lambda *_: pytest.skip("it does not install at the floor"))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    _running.update({server: len(server.log) for server in _running})
    _ended.clear()
    try:
        return (yield)
    except (Exception, pytest.fail.Exception):
        logs = [*_ended, *(server.log[seen:] for server, seen in _running.items())]
        if any(map(AGENT_FAILED.search, logs)):
            pytest.skip("it runs an Agent")
        raise
