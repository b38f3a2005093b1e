"""Background runs through the clients of both wires, on one gated server."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from langgraph_sdk import get_sync_client

from b4run.client import AsyncClient, Client, ClientError
from tests.support.apps import App
from tests.support.server import Server, refusal, until

FILES = {
    "b4_config.py": "from b4run import Config\n\nconfig = Config(background={})\n",
    "src/app/log/index.py": """
        import asyncio
        import operator
        from pathlib import Path
        from typing import Annotated, TypedDict

        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        class State(TypedDict):
            said: Annotated[list[str], operator.add]

        async def act(state):
            word = state["said"][-1]
            if word == "fail":
                raise ValueError("no")
            while word.startswith("/") and not Path(word).exists():
                await asyncio.sleep(0.02)
            if word == "twice":
                gate = interrupt("First?")
                while not Path(gate).exists():
                    await asyncio.sleep(0.02)
                return {"said": [interrupt("Second?")]}
            return {"said": [interrupt("Which?")] if word == "ask" else []}

        graph = StateGraph(State).add_node(act).add_edge(START, "act").compile()
    """,
    "src/app/t/[tenant]/index.py": """
        from pydantic import BaseModel

        class Order(BaseModel):
            count: int

        def workflow(order: Order, ctx):
            return {"count": order.count, "user": ctx.middleware["user"]}
    """,
    "src/middleware.py": """
        from b4run import allow, reject

        def middleware(req):
            if req.params.get("tenant", "") == req.headers.get("x-barred"):
                return reject(403)
            return allow({"user": {"a set"} if "x-set" in req.headers else req.headers["x-user"]})
    """,
    "src/thread_access.py": """
        from b4run import ThreadAccess, deny, permit

        def owner(req):
            mine = req.thread and req.thread.access["by"] == req.headers["x-user"]
            return permit() if mine and req.operation != req.headers.get("x-denied") else deny()

        thread_access = ThreadAccess(create=lambda req: permit({"by": req.headers["x-user"]}), fallback=owner)
    """,
}
LOG, ORDER, ANN = "/log#graph", "/t/[tenant]#workflow", {"x-user": "ann"}
ACME = {"tenant": "acme", "count": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(App(tmp_path_factory.mktemp("app") / "root", FILES).build()) as running:
        running.http.headers.update(ANN)
        yield running


@pytest.fixture
def client(server):
    with Client(str(server.http.base_url), headers=ANN) as client:
        yield client


@pytest.fixture
def sdk(server):
    with get_sync_client(url=str(server.http.base_url.join("/langgraph")), api_key=None, headers=ANN) as sdk:
        yield sdk


@pytest.fixture
def thread(client):
    return client.create_thread()["thread_id"]


def said(*words):
    return {"said": [str(each) for each in words]}


def status(call, *arguments, **options):
    with pytest.raises(httpx.HTTPStatusError) as raised:
        call(*arguments, **options)
    return raised.value.response.status_code


def test_a_run_is_submitted_once_and_read_through_the_gates(server, client):
    thread = str(uuid.uuid4())
    with ThreadPoolExecutor(3) as pool:
        receipts = list(pool.map(lambda _: client.submit(thread, ORDER, ACME, idempotency_key="k"), range(3)))
    (id,) = {each["run_id"] for each in receipts}
    runs, body = f"/threads/{thread}/runs", {"route": ORDER, "input": ACME}
    for path in (runs, f"{runs}/{id}", f"{runs}/{id}/join"):
        for headers, code in [
            ({"x-user": "bob"}, 404),
            ({"x-denied": "thread.state"}, 404),
            ({"x-barred": "acme"}, 403),
        ]:
            assert server.http.get(path, headers=headers).status_code == code
    for headers in ({"x-user": "bob"}, {"x-barred": "acme"}):
        assert (
            server.http.post(runs, json=body, headers={"idempotency-key": "k", **headers}).status_code == 403
        )
    assert server.http.post(f"{runs}/{id}/cancel", headers={"x-user": "bob"}).status_code == 403
    run = client.join_run(thread, id)
    assert (run["status"], run["output"]) == ("success", {"count": 1, "user": "ann"})
    [listed] = client.list_runs(thread)
    assert listed.items() <= run.items() and run == client.get_run(thread, id)
    assert client.list_runs(thread, status="error") == client.list_runs(thread, offset=1) == []
    assert client.submit(thread, ORDER, ACME, idempotency_key="k").keys() == {"run_id", "thread_id", "status"}
    assert refusal(server.http.post(f"{runs}/{id}/cancel")) == (409, "no_run_in_flight")
    assert "event: state" in server.http.get(f"{runs}/stream").text


def test_bad_requests_queue_nothing(server, client, thread):
    runs, body = f"/threads/{thread}/runs", {"route": ORDER, "input": ACME}
    assert refusal(server.http.post(runs, json=body | {"input": {"tenant": "a"}})) == (400, "invalid_input")
    assert refusal(server.http.post(runs, json=body, headers={"idempotency-key": "k" * 257}))[0] == 400
    unstorable = server.http.post(runs, json=body, headers={"x-set": "1"})
    assert refusal(unstorable) == (500, "context_not_json") and "`user`" in unstorable.text
    for query in ("limit=0", "offset=-1", "status=done"):
        assert refusal(server.http.get(f"{runs}?{query}")) == (400, "invalid_request")
    for id in (uuid.uuid4(), "%00"):
        assert refusal(server.http.get(f"{runs}/{id}")) == (404, "run_not_found")
    assert server.http.get(f"{runs}/wait").status_code == 405
    assert client.list_runs(thread) == []


def test_the_async_client_cancels(server, thread, tmp_path):
    async def main():
        async with AsyncClient(str(server.http.base_url), headers=ANN) as client:
            id = (await client.submit(thread, LOG, said(tmp_path / "never")))["run_id"]
            with pytest.raises(ClientError, match="in flight"):
                await client.wait(thread, LOG, said("ahead"))
            joining = asyncio.create_task(client.join_run(thread, id))
            await client.cancel_run(thread, id)
            return await joining

    run = asyncio.run(main())
    assert (run["status"], run["output"]) == ("interrupted", {"cancelled": True})


def test_the_sdk_enqueues(sdk, thread, tmp_path):
    gate = tmp_path / "gate"
    first = sdk.runs.create(thread, "log", input=said(gate), metadata={"n": 1})["run_id"]
    until(lambda: sdk.threads.get(thread)["status"] == "busy")
    assert status(sdk.runs.create, thread, "log", input=said("x"), multitask_strategy="reject") == 409
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(sdk.runs.wait, thread, "log", input=said("b"), multitask_strategy="enqueue")
        until(lambda: [each["status"] for each in sdk.runs.list(thread)] == ["pending", "running"])
        parts = pool.submit(
            list, sdk.runs.stream(thread, "log", input=said("c"), multitask_strategy="enqueue")
        )
        joined = sdk.runs.join_stream(thread, first)
        assert next(joined).event == "metadata"
        gate.touch()
        assert [part.data for part in joined] == [said(gate)]
        assert waiting.result() == said(gate, "b")
        assert parts.result()[-1].data == said(gate, "b", "c")
    assert sdk.runs.join(thread, first) == said(gate)
    run = sdk.runs.get(thread, first)
    graph_id = sdk.assistants.get(run["assistant_id"])["graph_id"]
    assert run["metadata"] == {"n": 1, "graph_id": graph_id, "assistant_id": run["assistant_id"]}
    assert [each["status"] for each in sdk.runs.list(thread)] == ["success"] * 3


@pytest.mark.parametrize("how", ["create", "wait"])
def test_only_a_valid_and_allowed_run_interrupts(sdk, thread, tmp_path, how):
    first = sdk.runs.create(thread, "log", input=said(tmp_path / "never"))["run_id"]
    until(lambda: sdk.threads.get(thread)["status"] == "busy")
    start, strategy = getattr(sdk.runs, how), {"multitask_strategy": "interrupt"}
    assert status(start, thread, ORDER, input={"tenant": "acme"}, **strategy) == 400
    assert status(start, thread, ORDER, input=ACME, headers={"x-denied": "thread.cancel"}, **strategy) == 403
    assert sdk.runs.get(thread, first)["status"] == "running"
    result = start(thread, ORDER, input=ACME, **strategy)
    assert (sdk.runs.join(thread, result["run_id"]) if how == "create" else result)["count"] == 1
    assert sdk.runs.get(thread, first)["status"] == "interrupted"


def test_a_stateless_run_parks_resumes_fails_and_is_cancelled(sdk, tmp_path):
    run = sdk.runs.create(None, "log", input=said("ask"))
    thread = run["thread_id"]

    def joined(**body):
        return sdk.runs.join(thread, sdk.runs.create(thread, "log", **body)["run_id"])

    assert sdk.runs.join(thread, run["run_id"])["__interrupt__"][0]["value"] == "Which?"
    assert sdk.runs.get(thread, run["run_id"])["status"] == "interrupted"
    assert joined(command={"resume": "this"}) == said("ask", "this")
    assert joined(input=said("fail"))["__error__"]["message"].startswith("Something went wrong")
    last = sdk.runs.create(thread, "log", input=said(tmp_path / "never"))["run_id"]
    sdk.runs.cancel(thread, last, wait=True)
    assert sdk.runs.get(thread, last)["status"] == "interrupted"


def test_a_repeated_resume_does_not_answer_the_next_question(sdk, thread, tmp_path):
    (asked,) = sdk.runs.wait(thread, "log", input=said("twice"))["__interrupt__"]
    gate = tmp_path / "gate"
    command = {"resume": {asked["id"]: str(gate)}}

    def resume(headers):
        try:
            return sdk.runs.create(thread, "log", command=command, headers=headers)["run_id"]
        except httpx.HTTPStatusError as error:
            return error.response.status_code

    with ThreadPoolExecutor(3) as pool:
        keys = [{"idempotency-key": each} for each in "abc"]
        ((key, id),) = [each for each in zip(keys, pool.map(resume, keys), strict=True) if each[1] != 409]
    gate.touch()
    assert sdk.runs.join(thread, id)["__interrupt__"][0]["value"] == "Second?"
    runs = sdk.runs.list(thread)
    assert (resume(key), sdk.runs.list(thread)) == (id, runs)


def test_an_idempotency_key_needs_a_thread(sdk):
    assert status(sdk.runs.create, None, "log", input=said("a"), headers={"idempotency-key": "k"}) == 400
