"""What toolsets, LangChain middleware and hosting files add to a bundle, and only then."""

import pytest

from tests.support.apps import agent
from tests.support.compiler import diagnose, emitted

ROUTE = {"src/app/a/index.py": agent()}


def mcp(options):
    return {"src/toolsets/m.py": f"from b4run import McpServer\ntoolset = McpServer({options})\n"}


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, set()),
        ({"src/toolsets/m.py": "toolset = []\n"}, set()),
        (mcp('url="https://example.com/mcp"'), {"mcp"}),
        (
            {
                "src/lib/make.py": "from b4run import McpServer\ndef make(u):\n    return McpServer(url=u)\n",
                "src/toolsets/m.py": "from lib.make import make\ntoolset = make('https://example.com')\n",
            },
            {"mcp"},
        ),
        ({"src/app/a/index.py": agent("agent_middleware=[M()]", "from other import M")}, {"langchain"}),
    ],
)
def test_packages_are_required_only_when_used(make_app, files, wanted):
    lines = emitted(make_app(ROUTE | files))["requirements.txt"].splitlines()
    assert {line.partition(">")[0] for line in lines} & {"mcp", "langchain"} == wanted


def test_edge_refuses_only_an_mcp_server_that_it_must_start(make_app):
    assert diagnose(make_app(ROUTE | mcp('command="npx"')), "edge") == [("B4_E1005", "src/toolsets/m.py")]
    assert diagnose(make_app(ROUTE | mcp('url="https://example.com/mcp"')), "edge") == []


def test_an_api_module_that_the_app_imports_is_ordinary_code(make_app):
    files = {"src/api.py": "URL = 'x'\n", "src/app/a/index.py": agent(imports="from api import URL")}
    assert diagnose(make_app(files)) == []
