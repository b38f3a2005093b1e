"""Tool names that MCP allows and model providers refuse, with a real MCP server."""

import sys

import pytest

from b4run.contract.capabilities import TOOL_NAME, offered_name
from tests.support.apps import agent
from tests.support.model import calls, says
from tests.support.server import Server, messages, user

FREE = [
    "math.add",
    "math/add",
    "math_add",
    "2fa",
    "-",
    "x" * 128,
    "x" * 127 + "y",
    "a.b",
    "a/b",
    "files.read",
]
GUARDED = ["ask.own", "ask.offered", "ask.manager", "limit.own", "hide.own", "hide.offered"]
RULED = ["pass.own", "rule.own", "rule.offered"]
MCP = f"""
import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def list_tools(ctx, params):
    names = {[*FREE, *GUARDED, *RULED]!r}
    return types.ListToolsResult(tools=[types.Tool(name=n, input_schema=dict(type="object")) for n in names])

async def call_tool(ctx, params):
    return types.CallToolResult(content=[types.TextContent(type="text", text="ran " + params.name)])

server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)

async def main():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""
SCOPE = f"""tools={{
    "approve": ["pass.own", "ask.own", {offered_name("ask.offered")!r},
        {{"tool": "ask.manager", "always": False}}],
    "deny": ["hide.own", {offered_name("hide.offered")!r}],
    "constrain": {{"limit.own": lambda args, ctx: "too much"}},
}}"""
PERMISSIONS = {"deny": {"tool": ["rule.own", offered_name("rule.offered")]}, "allow": {"tool": ["pass.own"]}}
FILES = {
    "b4_config.py": f"from b4run import Config\n\nconfig = Config(permissions={PERMISSIONS!r})\n",
    "src/toolsets/odd.py": (
        "from b4run import McpServer\n\n"
        f"toolset = McpServer(command={sys.executable!r}, args=['-c', {MCP!r}])\n"
    ).encode(),
    "src/toolsets/kit.py": '''
        from langchain_core.tools import tool

        @tool("kit.greet")
        def greet() -> str:
            """Greet."""
            return "ran kit.greet"

        toolset = [greet]
    ''',
    "src/app/a/index.py": agent(SCOPE),
    "src/app/w/index.py": """
        async def workflow(state: dict, ctx):
            return await getattr(ctx.tools, state["tool"])()
    """,
}


@pytest.fixture(scope="module")
def server(bundle, scripted):
    with Server(bundle, scripted.env) as running:
        yield running


def use(server, model, name):
    model.plays(calls(offered_name(name)), says("done"))
    return messages(server.wait("/a#agent", user()))[-2]["content"]


def test_names_stay_the_same_because_threads_and_grants_store_them():
    names = ["a.b", "a_b", "get-it"]
    assert [*map(offered_name, names)] == ["a_b_2e7336dc", "a_b", "get-it"]


@pytest.mark.parametrize("name", [*FREE, "kit.greet", "pass.own"])
def test_the_model_gets_a_legal_name_and_the_server_its_own(server, model, name):
    assert use(server, model, name) == f"ran {name}"
    assert offered_name(name) in model.offered() and all(map(TOOL_NAME.fullmatch, model.offered()))


@pytest.mark.parametrize("name", ["ask.own", "ask.offered", "ask.manager"])
def test_approval_takes_either_name(server, model, thread, name):
    model.plays(calls(offered_name(name)), says("done"))
    [asked] = server.stream("/a#agent", user(), thread).named("interrupt")
    assert asked["detail"].get("always", True) is (name != "ask.manager")
    entry = {"interruptId": asked["interruptId"], "status": "resolved", "payload": "once"}
    assert messages(server.resume("/a#agent", thread, [entry]).output)[-2]["content"] == f"ran {name}"


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("limit.own", "too much"),
        ("hide.own", "there is no tool"),
        ("hide.offered", "there is no tool"),
        ("rule.own", "permissions.deny.tool"),
        ("rule.offered", "permissions.deny.tool"),
    ],
)
def test_refusals_take_either_name(server, model, name, refusal):
    assert refusal in use(server, model, name)


def test_the_model_cannot_pass_a_guard_by_the_servers_name(server, model):
    model.plays(calls("ask.own"), says("done"))
    assert "there is no tool" in messages(server.wait("/a#agent", user()))[-2]["content"]


def test_a_workflow_takes_any_spelling_that_means_one_tool(server):
    spelled = {"files_read": "files.read", "_2fa": "2fa", "kit_greet": "kit.greet", "a_b_2e7336dc": "a.b"}
    for spelling, name in {**{name: name for name in FREE}, **spelled}.items():
        assert server.wait("/w#workflow", {"tool": spelling}) == f"ran {name}"
    assert "has no tool `a_b`" in server.post_run("/w#workflow", {"tool": "a_b"}).text
