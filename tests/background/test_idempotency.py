"""An `Idempotency-Key` gives the first run to the same request, and refuses another."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.apps import App
from tests.support.server import Server, refusal

FILES = {
    "b4_config.py": "from b4run import Config\n\nconfig = Config(background={})\n",
    "src/middleware.py": """
        from b4run import allow

        def middleware(req):
            return allow({"token": req.headers.get("x-token")})
    """,
    "src/app/a/index.py": """
        import asyncio

        async def workflow(state: dict) -> dict:
            await asyncio.sleep(state.get("seconds", 0))
            return state
    """,
    "src/app/ask/index.py": """
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        def ask(state):
            return {"said": interrupt("?")}

        graph = StateGraph(dict).add_node(ask).add_edge(START, "ask").compile()
    """,
}
FIRST = {"route": "/a#workflow", "input": {"n": 1, "of": {"x": 1, "y": 2}}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(App(tmp_path_factory.mktemp("app"), FILES).build()) as server:
        yield server


def post(server, thread, body, wire="", token="first"):
    if wire:
        body = {"assistant_id" if name == "route" else name: value for name, value in body.items()}
    headers = {"idempotency-key": "k", "x-token": token}
    return server.http.post(f"{wire}/threads/{thread}/runs", json=body, headers=headers)


@pytest.mark.parametrize("wire", ["", "/langgraph"])
def test_only_the_same_request_gives_the_first_run(server, wire):
    thread = server.http.post("/threads", json={}).json()["thread_id"]
    id = post(server, thread, FIRST, wire).json()["run_id"]
    server.http.get(f"/threads/{thread}/runs/{id}/join")
    same = FIRST | {"input": {"of": {"y": 2, "x": 1}, "n": 1}, "context": {}}
    assert post(server, thread, same, wire, token="refreshed").json()["run_id"] == id
    for other in ({"route": "/ask#graph"}, {"input": FIRST["input"] | {"n": True}}, {"context": {"a": 1}}):
        refused = post(server, thread, FIRST | other, wire)
        assert refused.status_code == 422
        assert "`Idempotency-Key` was used" in refused.text
    assert len(server.http.get(f"/threads/{thread}/runs").json()) == 1


def test_a_resume_with_another_answer_is_refused(server, thread):
    server.wait("/ask#graph", {"said": ""}, thread)
    yes, no = ({"route": "/ask#graph", "command": {"resume": each}} for each in ("yes", "no"))
    id = post(server, thread, yes, "/langgraph").json()["run_id"]
    assert server.http.get(f"/threads/{thread}/runs/{id}/join").json()["output"] == {"said": "yes"}
    assert post(server, thread, yes, "/langgraph").json()["run_id"] == id
    assert post(server, thread, no, "/langgraph").status_code == 422
    assert refusal(post(server, thread, FIRST)) == (422, "idempotency_key_reused")


def test_a_run_that_was_stored_without_a_digest(server, thread):
    slow = FIRST | {"input": {"seconds": 600}}
    id = post(server, thread, slow).json()["run_id"]
    with closing(sqlite3.connect(server.data / "background.sqlite")) as db, db:
        db.execute("DELETE FROM run_digests")
    assert post(server, thread, slow).json()["run_id"] == id
    assert post(server, thread, FIRST).status_code == 422
    server.http.post(f"/threads/{thread}/runs/{id}/cancel")
    assert post(server, thread, slow).json()["run_id"] == id
    assert post(server, thread, slow | {"route": "/ask#graph"}).status_code == 422
