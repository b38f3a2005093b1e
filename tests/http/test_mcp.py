"""Exposed routes as MCP tools, through the official clients and in old and new protocol revisions."""

import asyncio
import json
import shutil
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import jwt
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from tests.support.apps import App, agent, clean_environment
from tests.support.hosts import EdgeServer
from tests.support.model import calls, says
from tests.support.server import until

SECRET, ISSUER, EXPOSE = "a secret that only the tests sign with", "https://id.example", 'expose = ["mcp"]\n'
NODE_MODULES = Path(sys.prefix, "node/node_modules")
ERAS = pytest.mark.parametrize("mode", ["auto", "legacy"])
PAY = 'def {}(cents: int) -> str:\n    """Pay."""\n    return "paid"\n'
FILES = {
    "b4_config.py": f"""
        from b4run import Config, Jwt

        print("The app prints as it loads.")
        config = Config(auth=Jwt(secret={SECRET!r}, issuer={ISSUER!r}))
    """,
    "src/middleware.py": """
        from b4run import allow, reject

        def middleware(req):
            return reject(403) if req.route_id == "/shout" and req.principal.id != "meg" else allow()
    """,
    "src/app/desk/[shop]/index.py": agent('tools={"approve": ["pay", {"tool": "refund", "by": ["boss"]}]}')
    + EXPOSE,
    "src/app/desk/[shop]/tools/pay.py": PAY.format("pay"),
    "src/app/desk/[shop]/tools/refund.py": PAY.format("refund"),
    "src/app/hidden/index.py": "def expose(): ...\ndef workflow(state): ...\n",
    "src/app/shout/index.py": EXPOSE + "def workflow(word: str) -> str:\n    return word.upper()\n",
    "src/app/double/index.py": '''
        from pydantic import BaseModel

        expose = ["mcp"]

        class Number(BaseModel):
            value: int

        def workflow(number: Number) -> Number:
            """Double a number."""
            print("So does a run.", flush=True)
            return Number(value=2 * number.value)
    ''',
    "src/app/quiz/index.py": """
        import asyncio
        from typing import TypedDict

        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        expose = ["mcp"]

        class State(TypedDict):
            word: str

        async def act(state):
            if state["word"] == "fail":
                raise ValueError("a secret")
            if state["word"] == "hang":
                await asyncio.sleep(600)
            return {"word": interrupt("First?") + interrupt("Second?")}

        graph = StateGraph(State).add_node(act).add_edge(START, "act").compile()
    """,
}
HELLO = {"message": "Hello", "shop": "north"}


def token(who="ann"):
    return jwt.encode({"sub": who, "iss": ISSUER, "exp": time.time() + 600}, SECRET)


def bearer(who="ann"):
    return {"authorization": f"Bearer {token(who)}"}


def url_of(server):
    return f"{str(server.http.base_url).rstrip('/')}/mcp"


@asynccontextmanager
async def connect(server, who="ann", responses=None, **options):
    async def keep(response):
        if responses is not None:
            responses.append(response)

    async with (
        httpx2.AsyncClient(headers=bearer(who), trust_env=False, event_hooks={"response": [keep]}) as http,
        Client(streamable_http_client(url_of(server), http_client=http), **options) as client,
    ):
        yield client


def answering(action="accept", **content):
    async def answer(context, params):
        answer.asked.append(params.message)
        return types.ElicitResult(action=action, content=content or None)

    answer.asked = []
    return answer


def call(server, name, arguments, **options):
    """The result, or the protocol's error."""

    async def use():
        async with connect(server, **options) as client:
            try:
                return await client.call_tool(name, arguments)
            except MCPError as error:
                return error

    return asyncio.run(use())


@ERAS
def test_the_list_holds_what_the_gates_admit(server, mode):
    async def listed(who):
        async with connect(server, who, mode=mode) as client:
            return {each.name: each for each in (await client.list_tools()).tools}

    assert list(asyncio.run(listed("ann"))) == ["desk", "double", "quiz"]
    tools = asyncio.run(listed("meg"))
    assert tools["desk"].input_schema["required"] == ["message", "shop"]
    assert tools["double"].description == "Double a number."
    assert tools["double"].output_schema["required"] == ["value"]
    assert list(tools["quiz"].input_schema["properties"]) == ["word"]
    assert call(server, "shout", {"input": "a"}, who="meg", mode=mode).structured_content == {"result": "A"}
    assert call(server, "shout", {"input": "a"}, mode=mode).data["status"] == 403
    assert call(server, "hidden", {}, mode=mode).code == types.INVALID_PARAMS


@ERAS
def test_an_agent_goes_on_with_its_owners_thread(server, model, mode):
    model.plays(says("One"), says("Two"))
    responses = []
    first = call(server, "desk", HELLO, mode=mode, responses=responses)
    again = HELLO | {"thread_id": first.structured_content["thread_id"]}
    assert first.content[0].text == "One"
    assert call(server, "desk", again, who="bob", mode=mode).data["status"] == 403
    assert call(server, "desk", again, mode=mode).structured_content["answer"] == "Two"
    assert "One" in json.dumps(model.requests[-1])
    (run_id,) = filter(None, (each.headers.get("x-b4-run-id") for each in responses))
    assert server.http.get(f"/b4/runs/{run_id}", headers=bearer()).is_success
    assert not any("mcp-session-id" in each.headers for each in responses)


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("double", {"value": "many"}, "value"),
        ("desk", {"message": "Hello"}, "shop"),
        ("desk", HELLO | {"messages": []}, "messages"),
        ("desk", HELLO | {"thread_id": "a/b"}, "thread_id"),
        ("quiz", {"word": "fail"}, "run"),
    ],
)
def test_a_fault_is_a_result_that_names_its_cause(server, name, arguments, text):
    result = call(server, name, arguments)
    assert result.is_error and text in result.content[0].text and "secret" not in result.model_dump_json()


@pytest.mark.parametrize(
    ("action", "content", "status", "is_paid"),
    [
        ("accept", {"decision": "once"}, "done", True),
        ("accept", {"decision": "deny"}, "done", False),
        ("decline", {}, "done", False),
        ("cancel", {}, "paused", False),
    ],
)
def test_an_approval_is_an_elicitation(server, model, action, content, status, is_paid):
    model.plays(calls("pay", cents=5), says("Done"))
    answer = answering(action, **content)
    assert call(server, "desk", HELLO, elicitation_callback=answer).structured_content["status"] == status
    assert answer.asked == ['Allow pay({"cents": 5})?']
    assert ("paid" in json.dumps(model.requests[-1])) == is_paid


@pytest.mark.parametrize(
    ("tool", "mode", "who"), [("refund", "auto", "boss"), ("pay", "legacy", "an answer")]
)
def test_a_pause_that_the_client_cannot_answer_says_what_is_awaited(server, model, tool, mode, who):
    model.plays(calls(tool, cents=5))
    answer = answering(decision="once")
    result = call(server, "desk", HELLO, mode=mode, elicitation_callback=answer)
    assert who in result.content[0].text and len(result.structured_content["awaiting"]) == 1
    assert not answer.asked


def test_an_answer_is_spent_once_and_only_by_its_owner(server):
    def send(who="ann", **params):
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
        }
        params |= {"name": "quiz", "arguments": {"word": "ask"}, "_meta": meta}
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "quiz"}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return server.http.post("/mcp", json=body, headers=headers | bearer(who)).json()

    def reply(asked, text):
        responses = {id: {"action": "accept", "content": {"answer": text}} for id in asked["inputRequests"]}
        return {"requestState": asked["requestState"], "inputResponses": responses}

    first = reply(send()["result"], "a")
    assert send("bob", **first)["error"]["data"]["status"] == 403
    second = reply(send(**first)["result"], "b")
    assert send(**first)["result"]["_meta"]["b4/error"]["code"] == "answer_spent"
    server.kill()  # as if another replica took the answer
    server.start()
    assert send(**second)["result"]["structuredContent"] == {"word": "ab"}


@ERAS
def test_a_call_reports_progress_and_its_run_is_cancelled_with_it(server, mode):
    async def use():
        started = asyncio.Event()

        async def on_progress(*progress):
            started.set()

        async with connect(server, mode, mode=mode) as client:
            task = asyncio.create_task(
                client.call_tool("quiz", {"word": "hang"}, progress_callback=on_progress)
            )
            await asyncio.wait_for(started.wait(), 60)
            task.cancel()
            await asyncio.wait([task])

    asyncio.run(use())
    until(
        lambda: server.http.get("/b4/runs", headers=bearer(mode)).json()["runs"][0]["status"] == "interrupted"
    )


def test_a_client_without_a_token_is_pointed_to_the_issuer(server):
    refused = server.http.post("/mcp", json={})
    scheme, pointer, _ = refused.headers["www-authenticate"].split('"')
    assert (refused.status_code, scheme) == (401, "Bearer resource_metadata=")
    metadata = server.http.get(pointer).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (url_of(server), [ISSUER])


@ERAS
def test_stdio_carries_only_the_protocol(bundle, tmp_path, mode, caplog):
    env = clean_environment(B4_DATA_DIR=str(tmp_path))
    process = StdioServerParameters(
        command=sys.executable, args=[str(bundle / "server.py"), "--mcp"], env=env
    )

    async def use():
        async with Client(process, mode=mode, elicitation_callback=answering(answer="x")) as client:
            assert (await client.call_tool("double", {"value": 2})).structured_content == {"value": 4}
            assert (await client.call_tool("quiz", {"word": "ask"})).structured_content == {"word": "xx"}

    asyncio.run(use())
    assert not [each for each in caplog.records if each.levelname == "ERROR"]  # as a stray line would cause


@ERAS
@pytest.mark.skipif(
    not (shutil.which("node") and (NODE_MODULES / "@modelcontextprotocol/client").exists()),
    reason="needs Node and the MCP TypeScript client",
)
def test_the_typescript_client(server, mode):
    script = Path(__file__).with_name("mcp_client.mjs")
    command = ["node", script, NODE_MODULES, url_of(server), token(), mode]
    seen = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout)
    assert seen["tools"] == ["desk", "double", "quiz"] and "Working" in seen["progress"]
    assert seen["doubled"]["structuredContent"] == {"value": 42}
    assert ("xx" if mode == "auto" else "First?") in seen["asked"]["content"][0]["text"]


def test_an_edge_app_serves_mcp_and_a_limit_says_when_to_retry(tmp_path):
    config = 'from b4run import Config\nconfig = Config(limits={"runs_per_minute": 2})\n'
    app = App(tmp_path, {"src/app/double/index.py": FILES["src/app/double/index.py"], "b4_config.py": config})
    with EdgeServer(app.build("edge"), {"B4_STORE": "memory"}) as edge:
        results = [call(edge, "double", {"value": 1}, mode=mode) for mode in ("auto", "legacy", "auto")]
    assert [each.structured_content for each in results] == [{"value": 2}, {"value": 2}, None]
    assert results[-1].meta["b4/error"]["retry_after_seconds"] > 0
