"""History and search hold one checkpoint at a time."""

import json

import httpx
import pytest
from starlette.requests import Request

from b4run.http.langgraph.arrays import array_response
from tests.support.apps import App
from tests.support.server import Server, user

from .conftest import TALK


@pytest.fixture
def anyio_backend():
    return "asyncio"


def test_a_long_history_is_whole_and_pages_as_a_short_one(client, thread):
    text = "word " * 60_000
    for said in (text, "a", "b"):
        client.runs.wait(thread, "talk", input=user(said))
    whole = client.threads.get_history(thread, limit=100)
    assert [each["metadata"]["step"] for each in whole] == [*range(7, -2, -1)]
    assert all(each["values"]["messages"][0]["content"] == text for each in whole[:-1])
    assert client.threads.get_history(thread, limit=2, before=whole[1]["checkpoint"]) == whole[2:4]
    assert client.threads.get_history(thread, limit=2, metadata={"source": "input"}) == whole[2:6:3]
    assert client.threads.get_history(thread, checkpoint=whole[3]["checkpoint"]) == [whole[3]]


def test_a_history_breaks_off_once_its_thread_is_another_callers(client, url, thread):
    client.runs.wait(thread, "talk", input=user("word " * 600_000))
    for _ in range(6):  # more than the sockets can buffer
        client.runs.wait(thread, "talk", input=user())
    ann, bob = ({"x-api-key": "key", "x-user": name} for name in ("ann", "bob"))
    with httpx.stream("POST", f"{url}/threads/{thread}/history", json={"limit": 99}, headers=ann) as history:
        assert history.status_code == 200
        client.threads.delete(thread)
        client.threads.create(thread_id=thread, headers=bob)
        with pytest.raises(httpx.RemoteProtocolError):
            history.read()


def test_a_thread_whose_route_was_renamed_can_be_read(tmp_path):
    data = {"B4_DATA_DIR": str(tmp_path / "data")}
    with Server(App(tmp_path / "old", {"src/app/talk/index.py": TALK}).build(), data) as server:
        server.wait("/talk#graph", user("hi"), "t")
        before = server.http.post("/langgraph/threads/t/history", json={}).json()
    with Server(App(tmp_path / "new", {"src/app/chat/index.py": TALK}).build(), data) as server:
        after = server.http.post("/langgraph/threads/t/history", json={}).json()
        assert [each["checkpoint"] for each in after] == [each["checkpoint"] for each in before]
        state = server.http.get("/langgraph/threads/t/state").json()
        (found,) = server.http.post("/langgraph/threads/search", json={}).json()
        assert after[0]["values"] == state["values"] == found["values"] == before[0]["values"]


@pytest.mark.anyio
@pytest.mark.parametrize("leaves_after", [None, 3])
async def test_elements_are_read_as_they_are_sent_until_the_client_leaves(leaves_after):
    read, sent = [], []

    async def elements():
        for index in range(8):
            assert index - len(sent) <= 1
            read.append(index)
            yield "x" * 2**20

    async def receive():
        return {"type": "http.disconnect" if len(sent) == leaves_after else "http.request"}

    response = await array_response(Request({"type": "http"}, receive), elements())
    async for batch in response.body_iterator:
        sent.append(batch)
    assert len(read) == (leaves_after or 8)
    assert leaves_after or json.loads(b"".join(sent)) == ["x" * 2**20] * 8
