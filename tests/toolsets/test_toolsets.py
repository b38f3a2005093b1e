"""Toolsets and `src/lifespan.py`, with real MCP servers."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain_core.tools import StructuredTool

from b4run import Agent, McpServer
from b4run.errors import B4Error
from b4run.routes.load import load_programs, load_services
from b4run.spec import AppSpec, RouteSpec, ToolsetSpec, ToolSpec
from b4run.toolsets import source_for
from tests.support.apps import agent
from tests.support.model import calls, says
from tests.support.server import Server, messages, until, user

MCP = """
import os, sys
import anyio, uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

PORT = sys.argv[1:]
NAMES = ["whoami"] if PORT else ["add", "pid", "variables", "die", "fail", "picture", "data", "admin.reset"]

async def list_tools(ctx, params):
    at = int(params and params.cursor or 0)
    tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in NAMES[at : at + 3]]
    return types.ListToolsResult(tools=tools, next_cursor=str(at + 3) if NAMES[at + 3 :] else None)

def said(value, **more):
    return types.CallToolResult(content=[types.TextContent(type="text", text=str(value))], **more)

async def call_tool(ctx, params):
    match params.name:
        case "add": return said(sum(params.arguments.values()))
        case "pid": return said(os.getpid())
        case "variables": return said(" ".join(os.environ))
        case "die": os._exit(1)
        case "fail": return said("no such order", is_error=True)
        case "data": return types.CallToolResult(content=[], structured_content={"rows": [1]})
        case "whoami": return said(ctx.request.headers["x-caller"])
    image = types.ImageContent(type="image", data="aGk=", mime_type="image/png")
    link = types.ResourceLink(type="resource_link", name="a", uri="file:///a")
    return types.CallToolResult(content=[image, link])

server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)

async def main():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

uvicorn.run(server.streamable_http_app(), port=int(PORT[0])) if PORT else anyio.run(main)
"""
LOCAL = f"""
from b4run import McpServer

toolset = McpServer(command={sys.executable!r}, args=["-c", {MCP!r}], env={{"LISTED": "1"}})
"""
REMOTE = """
import os
from b4run import McpServer

def headers(ctx):
    return {"x-caller": ctx.thread_id if ctx else "app"}

toolset = McpServer(url=os.environ["MCP_URL"], headers=headers)
"""
WORKFLOW = "async def workflow(state: dict, ctx):\n    return await getattr(ctx.tools, state['tool'])()\n"
FILES = {
    "src/app/a/index.py": agent('tools={"approve": ["add"], "deny": ["admin.reset"]}'),
    "src/app/a/toolsets/local.py": LOCAL.encode(),
    "src/app/parent/index.py": agent(),
    "src/app/parent/subagents/child/index.py": agent('description="Helps."'),
    "src/app/parent/subagents/child/toolsets/made.py": '''
        from langchain_core.tools import tool

        @tool
        def greet(name: str) -> str:
            """Greet."""
            return f"hello {name}"

        async def toolset():
            return [greet]
    ''',
    "src/lib/remote.py": REMOTE,
    "src/app/r/index.py": agent('tools={"allow": ["whoami"]}'),
    "src/app/r/toolsets/remote.py": "from lib.remote import toolset\n",
    "src/app/w/index.py": WORKFLOW,
    "src/app/w/toolsets/remote.py": "from lib.remote import toolset\n",
    "src/lifespan.py": """
        from contextlib import asynccontextmanager

        @asynccontextmanager
        async def lifespan():
            yield
            print("lifespan left", flush=True)
    """,
}


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def server(bundle, scripted, port):
    with Server(bundle, {**scripted.env, "MCP_URL": f"http://127.0.0.1:{port}/mcp"}) as running:
        yield running


@contextmanager
def remote(port):
    with subprocess.Popen(
        [sys.executable, "-c", MCP, str(port)], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("running on" in line for line in process.stderr)
            yield
        finally:
            process.kill()


def use(server, model, tool, route="/a#agent", thread=None):
    model.plays(calls(tool), says("done"))
    return messages(server.wait(route, user(), thread))[-2]


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def test_every_page_is_offered_but_for_denied_tools(server, model):
    server.wait("/a#agent", user())
    assert model.offered() == ["add", "data", "die", "fail", "picture", "pid", "variables"]


def test_approval_applies_and_any_argument_name_works(server, model, thread):
    model.plays(calls("add", config=2, ctx=3, self=4), says("done"))
    [asked] = server.stream("/a#agent", user(), thread).named("interrupt")
    entry = {"interruptId": asked["interruptId"], "status": "resolved", "payload": "once"}
    assert messages(server.resume("/a#agent", thread, [entry]).output)[-2]["content"] == "9"


def test_results(server, model):
    failed = use(server, model, "fail")
    assert (failed["status"], failed["content"]) == ("error", "Error: no such order")
    assert use(server, model, "data")["content"] == '{"rows": [1]}'
    assert use(server, model, "picture")["content"] == [
        {"type": "image", "base64": "aGk=", "mime_type": "image/png"},
        {"type": "text", "text": "[a](file:///a)"},
    ]


def test_a_process_gets_only_the_listed_secrets(server, model):
    names = use(server, model, "variables")["content"].split()
    assert "OPENAI_API_KEY" in server.env
    assert "LISTED" in names and "OPENAI_API_KEY" not in names


def test_a_process_that_dies_is_started_again(server, model):
    died = use(server, model, "die")
    assert died["status"] == "error" and "`local` was lost" in died["content"]
    pid = int(use(server, model, "pid")["content"])
    os.kill(pid, signal.SIGKILL)
    until(lambda: is_gone(pid))
    assert int(use(server, model, "pid")["content"]) != pid  # a death between calls costs no call


def test_a_subagent_has_its_toolsets(server, model):
    model.plays(calls("task", subagent="child", input="Greet"), calls("greet", name="Ann"))
    server.wait("/parent#agent", user())
    assert model.requests[2]["messages"][-1]["content"] == "hello Ann"


def test_a_remote_server_comes_late_goes_and_returns(server, model, port):
    assert "remote.py: the MCP server is unavailable" in server.log
    assert use(server, model, "whoami", "/r#agent")["status"] == "error"
    assert "toolset that is unavailable" in server.post_run("/w#workflow", {"tool": "whoami"}).text
    with remote(port):
        assert use(server, model, "whoami", "/r#agent", "first")["content"] == "first"
        assert model.offered() == ["whoami"]
    down = use(server, model, "whoami", "/r#agent")
    assert down["status"] == "error" and "`remote`" in down["content"]
    with remote(port):
        assert server.wait("/w#workflow", {"tool": "whoami"}, "second") == "second"


def test_a_stop_ends_the_process_and_leaves_the_lifespan(server, model):
    pid = int(use(server, model, "pid")["content"])
    server.process.terminate()
    assert server.process.wait() == 0
    assert is_gone(pid) and "lifespan left" in server.log


def named(name):
    return StructuredTool.from_function(lambda: "", name=name, description="A tool.")


def load(*toolsets, scope=None, lifespan=None, host="server"):
    route = RouteSpec(
        id="/a",
        kind="agent",
        entry=Agent(model="gpt-5-mini", tools=scope),
        source="index.py",
        tools=[ToolSpec("refund", lambda: "", "refund.py", {})],
        toolsets=[ToolsetSpec(f"t{at}", each, f"t{at}.py") for at, each in enumerate(toolsets)],
        plan=(),
    )
    return load_programs(load_services(AppSpec(name="app", routes=[route], lifespan=lifespan), host))[
        "/a#agent"
    ]


async def open_and_close(program):
    await asyncio.gather(program.services.open(), program.services.open())
    await program.services.close()


@pytest.mark.parametrize(
    ("toolsets", "options", "message"),
    [
        ([[named("a.b")], [named("a.b")]], {}, "t1.py: .*`a.b`, from t0.py"),
        ([[named("a.b"), named("a_b_2e7336dc")]], {}, "t0.py: .*`a_b_2e7336dc`, from t0.py"),
        ([[named("a.b")]], {"scope": {"approve": ["a_b"]}}, "the route has no tool 'a_b'"),
        ([[named("a.b")]], {"scope": {"approve": ["a.b", "a_b_2e7336dc"]}}, "are the same tool"),
        ([[named("refund")]], {}, "t0.py: .*`refund`, from refund.py"),
        ([[named("x")], lambda: [named("x")]], {}, "t1.py: .*`x`, from t0.py"),
        ([[named("writeTodos")]], {}, "t0.py: `writeTodos` is the name of a built-in"),
        ([[named("send")]], {"scope": {"approve": ["sned"]}}, "index.py: the route has no tool 'sned'"),
        ([[print]], {}, "B4_E1122: t0.py: item 0"),
        ([lambda: None], {}, "B4_E1122: t0.py: `toolset` returned a NoneType"),
        ([lambda: 1 / 0], {}, "B4_E1122: t0.py: `toolset` raised ZeroDivisionError"),
        ([McpServer()], {}, "exactly one of `command` and `url`"),
        ([McpServer(command="true")], {"host": "edge"}, "starts no process"),
        ([McpServer(url="http://127.0.0.1", headers={"a": "b\nc"})], {}, "`a` must be one line"),
        ([], {"lifespan": lambda: 1 / 0}, "B4_E1123: .*ZeroDivisionError"),
        ([], {"lifespan": lambda: None}, "B4_E1123: .*not an async context manager"),
    ],
)
def test_start_up_errors(toolsets, options, message):
    with pytest.raises(B4Error, match=message):
        asyncio.run(open_and_close(load(*toolsets, **options)))


def test_toolsets_open_inside_the_lifespan_which_a_failure_leaves():
    steps, answers = [], [None, []]

    @asynccontextmanager
    async def lifespan():
        steps.append("enter")
        yield
        steps.append("leave")

    async def toolset():
        steps.append("toolset")
        return answers.pop(0)

    program = load(toolset, lifespan=lifespan)
    with pytest.raises(B4Error):
        asyncio.run(open_and_close(program))
    asyncio.run(open_and_close(program))
    assert steps == ["enter", "toolset", "leave"] * 2


@pytest.mark.parametrize(
    ("scope", "offered"),
    [
        ({"approve": ["refunds"]}, []),
        ({"deny": ["nothing_like_it"]}, []),
        ({"constrain": {"give_back": bool, "send": bool}}, ["send"]),
        ({"approve": ["give_back", "refund", "a.b"]}, ["refund", "a_b_2e7336dc"]),
        (
            {"approve": ["a.b"], "deny": ["send"], "allow": ["other"]},
            ["refund", "writeTodos", "a_b_2e7336dc"],
        ),
    ],
)
def test_an_unknown_name_in_a_guard_leaves_no_tool_open_while_a_server_is_down(tmp_path, scope, offered):
    down = McpServer(command=str(tmp_path / "absent"))
    program = load(down, [named("send"), named("a.b")], scope=scope)
    asyncio.run(open_and_close(program))
    assert list(program._loop._abilities.tools) == offered


class Forgetful(BaseHTTPRequestHandler):
    """A server of the older protocol, which has sessions. It forgets each one after a call."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, state = request["method"], self.server
        if self.headers["authorization"] != "Bearer good":
            return self.answer(401)
        if method == "initialize":
            state.session = str(uuid.uuid4())
            result = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "old", "version": "1"},
            }
        elif self.headers["mcp-session-id"] != state.session:
            return self.answer(404 if self.headers["mcp-session-id"] else 400)
        elif method == "tools/list":
            result = {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}
        elif method == "tools/call":
            state.session, state.count = "", state.count + 1
            result = {"content": [{"type": "text", "text": str(state.count)}]}
        else:
            return self.answer(202)
        self.answer(200, json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode())

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", self.server.session)
        self.end_headers()
        self.wfile.write(body)


def test_a_forgotten_session_is_replaced_and_a_refusal_names_its_status():
    token = ["good"]

    async def talk(url):
        declared = McpServer(url=url, headers=lambda: {"authorization": f"Bearer {token[0]}"})
        source = source_for(ToolsetSpec("old", declared, "old.py"), starts_processes=False)
        await source.open()
        [count] = source.tools
        assert [(await count.call({}, None))[0] for _ in range(3)] == ["1", "2", "3"]
        token[0] = "expired"
        with pytest.raises(B4Error, match="HTTP 401"):
            await count.call({}, None)
        await source.close()

    with ThreadingHTTPServer(("127.0.0.1", 0), Forgetful) as old:
        old.session, old.count = "", 0
        threading.Thread(target=old.serve_forever, args=[0.01], daemon=True).start()
        try:
            asyncio.run(talk(f"http://127.0.0.1:{old.server_port}/mcp"))
        finally:
            old.shutdown()
