"""What an app or a provider can do wrong, and the server outlives."""

import pytest

from tests.support.apps import agent
from tests.support.model import Reply, calls, fails, says
from tests.support.server import answer, messages, refusal, user

FILES = {
    "src/app/a/index.py": agent('retry={"base_delay_seconds": 0}'),
    "src/app/a/state.py": """
        from pydantic import BaseModel, Field

        class Address(BaseModel):
            postal_code: str = Field("", alias="zip")

        class State(BaseModel):
            address: Address = Address()
    """,
    "src/tools/echo.py": "def echo(value: list[dict] = []) -> list[dict]:\n    return value\n",
    "src/app/g/index.py": """
        import asyncio, sys
        from langgraph.graph import START, StateGraph

        class Unprintable(Exception):
            def __str__(self):
                raise TypeError

        class Odd(BaseException): ...

        async def leave():
            sys.exit(3)

        async def node(state: dict) -> dict:
            match state["how"]:
                case "exit": await asyncio.gather(leave())
                case "unprintable": raise Unprintable
                case "base": raise Odd
                case "url": raise OSError("no answer from postgres://app:hunter2@db/shop")
            return {"number": 10**5000}

        graph = StateGraph(dict).add_node(node).add_edge(START, "node")
    """,
}
A = "/a#agent"


@pytest.mark.parametrize("how", ["exit", "unprintable", "base", "url", "huge"])
def test_the_run_fails_and_the_thread_is_free(server, thread, how):
    error = server.stream("/g#graph", {"how": how}, thread).output["error"]
    assert server.status(thread) == "idle"
    assert "hunter2" not in error + server.log


def test_nested_aliases_in_input_last(server, model, thread):
    server.wait(A, user(address={"zip": "0150"}), thread)
    assert server.wait(A, user(), thread)["address"] == {"postal_code": "0150"}


def test_records_that_resemble_content_blocks_are_data(server, model):
    records = [
        {"type": "file", "name": "q3.pdf", "mime_type": "application/pdf", "url": "https://files.test/q3"}
    ]
    model.plays(calls("echo", value=records))
    assert isinstance(messages(server.wait(A, user()), "ToolMessage")[0]["content"], str)


def test_an_attachment_that_is_refused_does_not_break_the_thread(server, model, thread):
    assert refusal(server.post_run(A, user([{"type": "image", "base64": "aGk="}]))) == (400, "invalid_input")
    model.plays(fails(400), fails(400), says("Hello"))
    picture = [{"type": "text", "text": "Look"}, {"type": "image", "url": "https://files.test/a.tiff"}]
    assert server.post_run(A, user(picture), thread).status_code == 500
    assert answer(server.wait(A, user(), thread)) == "Hello"
    server.wait(A, user(), thread)
    assert "Look" in str(model.requests[-1]) and "a.tiff" not in str(model.requests[-1])


def test_a_stream_that_ends_early_in_good_order_is_tried_again(server, model):
    model.plays(
        Reply(calls=[("echo", "")], ends_after=2), says("Do not delete it", ends_after=2), says("Whole")
    )
    assert [each["content"] for each in messages(server.wait(A, user()))] == ["Hello", "Whole"]
