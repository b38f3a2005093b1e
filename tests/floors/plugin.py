"""For `make test-floors`: servers run on the oldest packages, while the tests keep today's clients."""

import os

import pytest

from tests.support.hosts import LangGraphServer
from tests.support.server import Server


def pytest_addoption(parser):
    parser.addoption("--server-python", required=True, help="the interpreter that runs each server")


def pytest_configure(config):
    Server.python = os.path.abspath(config.getoption("server_python"))


@pytest.fixture(scope="session", autouse=True)
def _without_langgraphs_server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LangGraphServer, "__init__", lambda *_: pytest.skip("it does not install at the floor"))
        yield
