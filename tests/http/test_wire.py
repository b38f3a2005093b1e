"""The HTTP surface: threads, errors, limits, probes and heartbeats."""

import json
import uuid

import pytest

from tests.support.apps import agent
from tests.support.server import Server, answer, messages, refusal, user

AGENT, ECHO = "/a#agent", "/echo#workflow"
FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(server={"max_body_bytes": 500_000, "heartbeat_seconds": 0.05})
    """,
    "src/app/a/index.py": agent(),
    "src/app/echo/index.py": "def workflow(state):\n    return state\n",
    "src/app/quiet/index.py": """
        import asyncio

        async def workflow(state):
            await asyncio.Event().wait()
    """,
}
HOST = """
import sys, uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

def guard(event, arguments):
    if event in ("sqlite3.connect", "os.mkdir"):
        print("touched", event, flush=True)

sys.addaudithook(guard)
from server import app
uvicorn.run(Starlette(routes=[Mount("/v1", app)]), port=0, lifespan="off")
"""


def test_a_threads_life(server, model):
    created = server.http.post("/threads", json={"metadata": {"team": "a"}}).json()
    thread = str(uuid.UUID(created["thread_id"]))
    assert created.keys() == {"thread_id", "created_at", "updated_at", "metadata", "status", "failed"}
    assert server.http.get(f"/threads/{thread}").json() == created
    assert server.http.get(f"/threads/{thread}/state").status_code == 404
    assert refusal(server.http.get(f"/threads/{thread}/pending_interrupts")) == (409, "thread_route_unknown")
    output = server.wait(AGENT, user(), thread)
    state = server.http.get(f"/threads/{thread}/state").json()
    assert state.keys() == {"config", "created_at", "metadata", "next", "parent_config", "values"}
    assert (state["values"], state["next"]) == (output, [])
    assert server.http.get(f"/threads/{thread}").json()["metadata"] == {"team": "a", "route": AGENT}
    assert refusal(server.http.post(f"/threads/{thread}/cancel")) == (409, "no_run_in_flight")
    assert [server.http.delete(f"/threads/{thread}").status_code for _ in range(2)] == [204, 204]
    assert len(server.wait(AGENT, user(), thread)["messages"]) == 2


@pytest.mark.parametrize(
    ("request_line", "body", "expected", "words"),
    [
        ("GET /nothing", None, (404, "not_found"), "Not Found"),
        ("PUT /threads/t", None, (405, "method_not_allowed"), "Method"),
        ("GET /threads/none", None, (404, "thread_not_found"), "thread"),
        ("POST /threads/none/cancel", None, (404, "thread_not_found"), "thread"),
        (f"GET /threads/{'t' * 257}", None, (400, "invalid_thread_id"), "thread_id"),
        ("GET /threads/a%0Ab", None, (400, "invalid_thread_id"), "thread_id"),
        ("POST /threads", '{"metadata": 1}', (400, "invalid_request"), "metadata"),
        ("POST /threads/t/runs/wait", "", (400, "invalid_request"), "route"),
        ("POST /threads/t/runs/wait", "[]", (400, "invalid_request"), "object"),
        ("POST /threads/t/runs/wait", "{", (400, "invalid_json"), "JSON"),
        ("POST /threads/t/runs/wait", b"\xff", (400, "invalid_json"), "JSON"),
        ("POST /threads/t/runs/wait", '{"input": NaN}', (400, "invalid_json"), "NaN"),
        ("POST /threads/t/runs/wait", '{"input": 1e999}', (400, "invalid_json"), "infinite"),
        ("POST /threads/t/runs/wait", "[" * 101 + "]" * 101, (400, "invalid_json"), "100 deep"),
        ("POST /threads/t/runs/wait", "[" * 100_000, (400, "invalid_json"), "100 deep"),
        ("POST /threads/t/runs/wait", " " * 500_001, (413, "body_too_large"), "500000"),
        ("POST /threads/t/runs/stream", '{"route": "/a"}', (404, "route_not_found"), "`/a#agent`?"),
        ("POST /threads/t/resume", '{"route": "r", "decision": 1}', (400, "invalid_request"), "decision"),
        ("POST /threads/t/resume", '{"route": "r", "resume": [{}]}', (400, "invalid_request"), "resume.0"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests(server, request_line, body, expected, words):
    response = server.http.request(*request_line.split(), content=body)
    assert refusal(response) == expected
    assert words in response.json()["error"]["message"]


def test_a_chunked_body_is_limited_too(server):
    response = server.http.post("/threads", content=(b" " * 100_000 for _ in range(6)))
    assert refusal(response) == (413, "body_too_large")


@pytest.mark.parametrize(
    "given",
    [
        [],
        7,
        [7],
        [{}],
        [{"role": "wizard", "content": "x"}],
        [{"role": ["user"], "content": "x"}],
        [{"role": "user"}],
        [{"role": "user", "content": [{"text": "x"}]}],
        [{"role": "user", "content": "x", "name": []}],
        [{"role": "tool", "content": "x"}],
        [{"role": "assistant", "content": "", "tool_calls": [3]}],
        [["remove", "x"]],
    ],
    ids=str,
)
def test_bad_messages_are_refused_before_anything_is_stored(server, thread, given):
    response = server.post_run(AGENT, {"messages": given}, thread)
    assert refusal(response) == (400, "invalid_input")
    assert response.json()["error"]["details"]["issues"][0]["field"].startswith("messages")
    assert server.http.get(f"/threads/{thread}").status_code == 404


def test_output_messages_can_be_sent_back(server, model, thread):
    first = server.wait(AGENT, user([{"type": "text", "text": "Hello"}]), thread)
    again = {"messages": [*first["messages"], {"role": "user", "content": "More"}]}
    assert [len(server.wait(AGENT, again, each)["messages"]) for each in (thread, None)] == [4, 4]


def test_a_clients_broken_history_is_mended(server, model):
    asked = {"role": "assistant", "tool_calls": [{"id": "c1", "name": "t", "args": {}}]}
    stray = {"role": "tool", "tool_call_id": "c0", "content": "stray"}
    output = server.wait(AGENT, {"messages": [stray, *user()["messages"], asked]})
    assert ([each["tool_call_id"] for each in messages(output, "ToolMessage")], answer(output)) == (
        ["c1"],
        "ok",
    )


def test_awkward_json_survives(server, thread):
    deep = json.loads("[" * 98 + "]" * 98)
    given = {"half": "\ud83d", "lines": "a\u2028b\x85\r\n\0", "big": 2**70, "deep": deep}
    response = server.http.post(
        f"/threads/{thread}/runs/wait", content=json.dumps({"route": ECHO, "input": given})
    )
    clean = {**given, "half": "\ufffd"}
    assert response.json() == server.state(thread) == server.stream(ECHO, clean).output == clean


def test_a_quiet_stream_gets_pings(server, thread):
    with server.http.stream(
        "POST", f"/threads/{thread}/runs/stream", json={"route": "/quiet#workflow"}
    ) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        assert next(response.iter_text()).startswith(": ping\n\n")
    assert server.http.post(f"/threads/{thread}/cancel").status_code == 200


def test_probes(server):
    assert server.http.get("/healthz").json() == {"status": "ready"}
    assert server.http.get("/readyz").json() == {"status": "ready", "checks": {"store": {"status": "ok"}}}


def test_mounted_in_memory_without_lifespan_events(bundle, model, thread):
    with Server(bundle, {**model.env, "B4_STORE": "memory"}, ["-B", "-c", HOST]) as server:
        server.http.base_url = server.http.base_url.join("/v1")
        assert [len(server.wait(AGENT, user(), thread)["messages"]) for _ in range(2)] == [2, 4]
        assert server.http.delete(f"/threads/{thread}").status_code == 204
        assert refusal(server.http.get(f"/threads/{thread}/state")) == (404, "checkpoint_not_found")
        assert "touched" not in server.log


def test_a_store_that_cannot_open_fails_readiness_but_not_liveness(bundle, tmp_path):
    (tmp_path / "b4.sqlite").write_text("not a database" * 100)
    with Server(bundle, {"B4_DATA_DIR": str(tmp_path)}, ["-c", HOST]) as server:
        assert [server.http.get(f"/v1/{probe}").status_code for probe in ("healthz", "readyz")] == [200, 503]
        response = server.http.post("/v1/threads")
        assert (response.status_code, response.json()["error"]["code"]) == (503, "B4_E1115")
