"""`b4run.client`, against a real server and against answers that no b4c server gives."""

import asyncio
import json
import socket
import subprocess
import sys

import httpx
import pytest
from langchain_core.messages import HumanMessage

from b4run.client import AsyncClient, Client, ClientError
from b4run.client.answers import EventReader
from tests.support.apps import agent
from tests.support.model import calls, says
from tests.support.server import Server, answer, user

DESK, ASK, WAITS = "/desk#agent", "/ask#graph", "/waits#workflow"
FILES = {
    "src/app/desk/index.py": agent('tools={"approve": ["refund"]}'),
    "src/app/desk/tools/refund.py": "def refund() -> str:\n    return 'refunded'\n",
    "src/app/ask/index.py": """
        from typing import TypedDict
        from langgraph.graph import StateGraph
        from langgraph.types import interrupt

        client_context = ["tone"]

        class State(TypedDict, total=False):
            said: object

        def ask(state: State, runtime) -> State:
            if (said := interrupt("well?")) == "fail":
                raise ValueError("it broke")
            return {"said": [said, runtime.context.get("tone")]}

        graph = StateGraph(State).add_node(ask).set_entry_point("ask").compile()
    """,
    "src/app/waits/index.py": """
        import asyncio, os
        from langgraph.config import get_stream_writer

        async def workflow(state: dict) -> str:
            get_stream_writer()("waiting")
            while not os.path.exists(state["path"]):
                await asyncio.sleep(0.01)
            return "released"
    """,
}


@pytest.fixture(scope="module")
def url(bundle, scripted):
    with Server(bundle, scripted.env | {"B4_API_KEY": "k"}) as server:
        yield str(server.http.base_url)


@pytest.fixture(scope="module")
def client(url):
    with httpx.Client(trust_env=False) as http:
        yield Client(url, api_key="k", http=http)


def raised(function, *arguments, **options):
    with pytest.raises(ClientError) as caught:
        function(*arguments, **options)
    return caught.value


def answering(status=200, **response):
    transport = httpx.MockTransport(lambda request: httpx.Response(status, **response))
    return Client("http://b4c.test", http=httpx.Client(transport=transport))


def test_a_threads_life(client, model):
    model.plays(says("one\u2028two three"))
    thread = client.create_thread({"owner": "life"})["thread_id"]
    events = list(client.stream(thread, DESK, {"messages": [HumanMessage("Hi")]}))
    assert "".join(each["data"] for each in events if each["event"] == "chunk") == "one\u2028two three"
    assert events[-1] == {
        "event": "done",
        "data": {"output": client.get_state(thread)["values"], "outcome": "ok"},
    }
    assert client.search_threads({"owner": "life"}, status="idle") == [client.get_thread(thread)]
    client.delete_thread(thread)
    assert raised(client.get_thread, thread).reason == "thread_not_found"
    assert (client.health()["status"], client.readiness()["status"]) == ("ready", "ready")


def test_a_permission_prompt_is_answered(client, model, thread):
    model.plays(calls("refund"), says("done"))
    (prompt,) = client.wait(thread, DESK, user())["__interrupt__"]
    assert [each["interruptId"] for each in client.pending_interrupts(thread)] == [prompt["interruptId"]]
    events = list(client.stream_resume(thread, DESK, {prompt["interruptId"]: "once"}))
    (result,) = (each["data"]["output"] for each in events if each["event"] == "tool_result")
    assert (result["kwargs"]["content"], answer(events[-1]["data"]["output"])) == ("refunded", "done")


def test_each_way_to_run_can_give_only_its_own_messages(client, model, thread):
    def texts(output):
        return [each["kwargs"]["content"] for each in output["messages"]]

    def paused(text):
        output = client.wait(thread, DESK, user(text), messages="new")
        assert texts(output) == [text, ""]
        return {output["__interrupt__"][0]["interruptId"]: "once"}

    model.plays(says("1"), says("2"), calls("refund"), says("3"), calls("refund"), says("4"))
    client.wait(thread, DESK, user("one"))
    *_, done = client.stream(thread, DESK, user("two"), messages="new")
    assert texts(done["data"]["output"]) == ["two", "2"]
    assert texts(client.resume(thread, DESK, paused("three"), messages="new")) == ["refunded", "3"]
    *_, done = client.stream_resume(thread, DESK, paused("four"), messages="new")
    assert texts(done["data"]["output"]) == ["refunded", "4"]


def test_resume_returns_the_output_or_raises(client, thread):
    def asked():
        return client.wait(thread, ASK, {})["__interrupt__"][0]["interruptId"]

    assert client.resume(thread, ASK, {asked(): False}, context={"tone": "dry"}) == {"said": [False, "dry"]}
    assert client.resume(thread, ASK, {}, cancelled=[asked()]) == {"said": [None, None]}
    error = raised(client.resume, thread, ASK, {asked(): "fail"})
    assert (error.kind, "it broke" in str(error)) == ("execution_error", True)


def test_a_run_outlives_its_stream_and_is_reattached(client, thread, tmp_path):
    first = client.stream(thread, WAITS, {"path": str(tmp_path / "go")})
    assert next(first) == {"event": "custom", "data": "waiting"}
    first.close()
    busy = raised(client.wait, thread, WAITS, {})
    assert (busy.status, busy.reason) == (409, "run_in_flight")
    again = client.reattach(thread)
    assert next(again)["data"]["turn"] == [{"type": "custom", "data": "waiting"}]
    (tmp_path / "go").touch()
    assert list(again) == [{"event": "done", "data": {"output": "released", "outcome": "ok"}}]


def test_the_async_client(url, model, thread, tmp_path):
    async def converse():
        async with httpx.AsyncClient(trust_env=False) as http:
            client = AsyncClient(url, api_key="k", http=http)
            assert answer(await client.wait(None, DESK, user())) == "ok"
            events = client.stream(thread, WAITS, {"path": str(tmp_path / "never")})
            await anext(events)
            viewer = client.reattach(thread)
            assert (await anext(viewer))["data"]["live"]
            assert (await client.cancel(thread))["status"] == "interrupted"
            for each in (events, viewer):
                assert [event["data"] async for event in each] == [
                    {"output": {"cancelled": True}, "outcome": "cancelled"}
                ]
            with pytest.raises(ClientError, match="nope") as caught:
                await anext(client.stream(None, "/nope#agent"))
            assert caught.value.reason == "route_not_found"

    asyncio.run(converse())


@pytest.mark.parametrize("id", ["..", ".", "a b?c#d%2F", "é"])
def test_a_thread_id_stays_text(client, id):
    client.wait(id, ASK, {})
    assert client.get_thread(id)["thread_id"] == id


@pytest.mark.parametrize("id", ["", "a/state", "a\n", 7])
def test_a_thread_id_that_would_lead_elsewhere_is_not_sent(id):
    assert raised(answering(json={}).get_thread, id).reason == "invalid_thread_id"


def test_a_wrong_key(url):
    with httpx.Client(trust_env=False) as http:
        error = raised(Client(url, api_key="wrong", http=http).create_thread)
    assert (error.status, error.kind, error.reason) == (401, "request_error", "unauthorized")


def test_no_server():
    with socket.socket() as deaf, httpx.Client(trust_env=False) as http:
        deaf.bind(("127.0.0.1", 0))
        error = raised(Client(f"http://me:secret@127.0.0.1:{deaf.getsockname()[1]}", http=http).health)
    assert (error.reason, "secret" in str(error)) == ("no_answer", False)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b'event: chunk\ndata: "a"\n\nevent: done\ndata: {', "stream_broken"),
        (b'event: detached\ndata: {"reason": "overflow"}\n\n', "detached"),
        (b"event: detached\ndata: null\n\n", "detached"),
        (b"event: chunk\ndata: <html>\n\n", "invalid_response"),
    ],
)
def test_a_stream_never_ends_quietly_before_done(body, reason):
    client = answering(content=body, headers={"content-type": "text/event-stream"})
    assert raised(list, client.reattach("t")).reason == reason
    assert raised(client.resume, "t", ASK, {"i": 1}).reason == reason


def test_answers_from_something_else():
    assert raised(answering(text="<html>").wait, None, ASK).reason == "invalid_response"
    assert raised(list, answering(json={}).stream(None, ASK)).reason == "invalid_response"
    moved = raised(answering(307, headers={"location": "/login"}).create_thread)
    assert (moved.status, moved.kind, "/login" in str(moved)) == (307, None, True)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_events_may_be_split_anywhere(end):
    text = ': ping\n\nevent: chunk\ndata: "é\u2028"\n\nretry: 1\n\nevent: done\ndata: [1,\ndata: 2]\n\n'
    body = text.replace("\n", end).encode()
    for size in range(1, len(body)):
        reader = EventReader()
        events = [each for at in range(0, len(body), size) for each in reader.feed(body[at : at + size])]
        assert events == [{"event": "chunk", "data": "é\u2028"}, {"event": "done", "data": [1, 2]}]


@pytest.mark.parametrize(
    ("url", "key"), [("localhost:8000", None), ("http://h/?a=1", None), ("http://h", "secret\nx: y")]
)
def test_bad_settings_are_refused_without_quoting_the_key(url, key):
    with pytest.raises(ValueError, match=r"URL|header") as caught:
        Client(url, api_key=key)
    assert "secret" not in str(caught.value)


def test_it_loads_no_framework():
    script = "import b4run.client, json, sys; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"langgraph", "langchain_core", "starlette", "pydantic"} & set(loaded)


def test_the_inbox_and_the_record_of_answers(url, client, model):
    model.plays(calls("refund"), says("Not paid."))
    thread = client.create_thread()["thread_id"]
    client.wait(thread, DESK, user())
    [waiting] = [each for each in client.approvals() if each["thread_id"] == thread]
    assert (waiting["kind"], waiting["detail"]["input"]) == ("tool", {})
    assert raised(client.answer, waiting["interruptId"], "maybe").status == 400
    denial = {"decision": "deny", "reason": "Too late."}

    async def deny():
        async with httpx.AsyncClient(trust_env=False) as http:
            other = AsyncClient(url, api_key="k", http=http)
            return await other.answer(waiting["interruptId"], denial), await other.answered_approvals(thread)

    receipt, [record] = asyncio.run(deny())
    assert (receipt["thread_id"], record["payload"], record["tools"]) == (thread, denial, ["refund"])
    assert "Too late." in json.dumps(list(client.reattach(thread)))
    assert raised(client.answer, waiting["interruptId"], "once").reason == "approval_not_found"


def test_none_is_an_answer(client):
    thread = client.create_thread()["thread_id"]
    [prompt] = client.wait(thread, ASK, {})["__interrupt__"]
    client.answer(prompt["interruptId"], None, context={"tone": "dry"})
    list(client.reattach(thread))
    assert client.get_state(thread)["values"]["said"] == [None, "dry"]
