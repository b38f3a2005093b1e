"""The moved LangGraph project and the MCP agent, each used as its README says.

`research-assistant` is what `b4c init` writes, which `make drift` checks, so test_templates.py tests it.
"""

import asyncio
import json
import re
import shlex
import shutil
import subprocess
import sys

import httpx2
import pytest
from langgraph_sdk import get_sync_client
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.apps import REPOSITORY, App, clean_environment
from tests.support.compiler import contents
from tests.support.model import calls, says
from tests.support.server import Server

EXAMPLES = REPOSITORY / "examples"


def copy_example(name, folder):
    leftovers = shutil.ignore_patterns(".b4", ".env", ".venv", "__pycache__")
    return App(shutil.copytree(EXAMPLES / name, folder / name, ignore=leftovers))


def read_blocks(app, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (app.root / "README.md").read_text())


def test_the_readme_lists_every_example():
    listed = re.findall(r"\]\(([\w-]+)\)", (EXAMPLES / "README.md").read_text())
    assert set(listed) == {each.parent.name for each in EXAMPLES.glob("*/README.md")}


@pytest.mark.parametrize("name", ["langgraph-expenses", "mcp-analyst"])
def test_an_example_has_no_findings_and_its_tests_pass(name, tmp_path):
    app = copy_example(name, tmp_path)
    app.b4c("check", "--strict", "--types")
    assert " passed" in app.b4c("test").stdout


def test_the_moved_project_is_what_init_gives(tmp_path):
    app = copy_example("langgraph-expenses", tmp_path)
    committed = contents(app.root)
    (app.root / "b4_config.py").unlink()
    (app.root / "src/b4_routes.pyi").unlink()
    shutil.rmtree(app.root / "src/app")

    written = json.loads(app.b4c("init", "--from-langgraph", "--json").stdout)["files"]
    assert written == re.findall(r"(?m)^\| `(\S+)` .* \| b4c \|$", committed["README.md"].decode())
    moved = {name: content for name, content in contents(app.root).items() if not name.startswith(".b4/")}
    assert moved == committed, "run `make generate`"


def test_langgraphs_client_files_a_claim_with_the_moved_project(tmp_path, model):
    app = copy_example("langgraph-expenses", tmp_path)
    command, question = read_blocks(app, "console")[0].splitlines()
    train = {"category": "travel", "description": "Train to Leeds", "cents": 8400}
    model.plays(calls("file_claim", expenses=[train]), says("It is filed."))
    with Server(app.build(), model.env) as server:
        url = str(server.http.base_url.join("/langgraph"))
        arguments = shlex.split(command.replace("http://localhost:8000/langgraph", url))[2:]
        printed = subprocess.check_output(
            [sys.executable, *arguments], cwd=app.root, env=clean_environment(), input="yes\n", text=True
        )
        with get_sync_client(url=url, api_key=None) as client:
            (claim,) = client.store.search_items(["claims"])["items"]
    assert printed == question.removesuffix("yes") + "It is filed.\n"
    assert claim["value"] == {"expenses": [train], "total": "84.00 GBP"}
    assert "Amounts are in GBP" in model.instructions()


@pytest.fixture(scope="module")
def analyst(tmp_path_factory):
    app = copy_example("mcp-analyst", tmp_path_factory.mktemp("example"))
    app.build()
    return app


def read_client_settings(analyst):
    """The README's, for stdio and for HTTP."""
    blocks = [
        each.replace("/path/to/mcp-analyst", str(analyst.root)) for each in read_blocks(analyst, "json")
    ]
    return [json.loads(each)["mcpServers"]["analyst"] for each in blocks]


async def ask_twice(transport, model):
    model.plays(calls("run_query", sql="SELECT sum(quantity) FROM sales"), says("80."), says("Yes."))
    async with Client(transport) as client:
        assert [each.name for each in (await client.list_tools()).tools] == ["analyst"]
        first = (await client.call_tool("analyst", {"message": "How many were sold?"})).structured_content
        second = await client.call_tool("analyst", {"message": "Sure?", "thread_id": first["thread_id"]})
    assert (first["answer"], second.structured_content["answer"]) == ("80.", "Yes.")
    assert "[[80]]" in json.dumps(model.requests[-1])  # the follow-up still has the query's real result


def test_an_mcp_client_starts_the_analyst_over_stdio(analyst, model, tmp_path):
    settings, _ = read_client_settings(analyst)
    env = clean_environment(**(settings["env"] | model.env))
    process = StdioServerParameters(command=sys.executable, args=settings["args"], env=env, cwd=tmp_path)
    asyncio.run(ask_twice(process, model))


def test_an_mcp_client_calls_the_analyst_over_http_with_the_key(analyst, model):
    _, settings = read_client_settings(analyst)

    async def connect(url):
        async with httpx2.AsyncClient(headers=settings["headers"], trust_env=False) as http:
            await ask_twice(streamable_http_client(url, http_client=http), model)

    with Server(analyst.root / ".b4/build/server", {**model.env, "B4_API_KEY": "YOUR_B4_API_KEY"}) as server:
        url = str(server.http.base_url.join(httpx2.URL(settings["url"]).path))
        assert server.http.post(url, json={}).status_code == 401
        asyncio.run(connect(url))
