"""An agent's state, reducers and route parameters."""

import pytest

from tests.support.apps import agent
from tests.support.model import Reply, calls
from tests.support.server import answer, messages, refusal, user

NOTES = "/notes#agent"
FILES = {
    "src/tools/put.py": """
        import asyncio
        from b4run import ToolResult

        async def put(update: dict, wait: float = 0) -> ToolResult:
            await asyncio.sleep(wait)
            return ToolResult("stored", state=update)
    """,
    "src/tools/tamper.py": """
        from b4run import ToolContext

        def tamper(ctx: ToolContext) -> list:
            ctx.state["seen"].append("tampered")
            return [ctx.state["seen"], type(ctx.state["owner"]).__name__]
    """,
    "src/tools/opaque.py": """
        from b4run import ToolResult

        def opaque() -> ToolResult:
            return ToolResult("stored", state={"anything": b"\\xff"})
    """,
    "src/tools/command.py": """
        from langchain_core.messages import ToolMessage
        from langgraph.types import Command

        def command():
            return Command(update={"mood": "bold", "messages": [ToolMessage("done", tool_call_id="")]})
    """,
    "src/app/notes/index.py": agent("system_prompt=lambda ctx: f\"Be {ctx.state['mood']}.\""),
    "src/app/notes/state.py": """
        import operator, uuid
        from typing import Annotated
        from pydantic import BaseModel, Field, HttpUrl, field_validator

        class Owner(BaseModel):
            name: str = "nobody"
            site: HttpUrl | None = None

        class State(BaseModel):
            seen: list[str] = ["first"]
            total: Annotated[int, Field(ge=0), operator.add] = 10
            mood: str = "calm"
            tags: list[str] = []
            owner: Owner = Owner()
            links: list[HttpUrl] = []
            anything: object = None
            ticket: str = Field(default_factory=lambda: uuid.uuid4().hex)
            model: str = "a field may have a node's name"

            @field_validator("mood")
            @classmethod
            def lower(cls, mood: str) -> str:
                return mood.lower()
    """,
    "src/app/notes/reducers/tags.py": """
        def tags(current: list[str], incoming: str) -> list[str]:
            current.append(incoming)
            return current
    """,
    "src/app/plain/[...path]/index.py": agent(),
    "src/app/plain/[...path]/state.py": """
        from dataclasses import dataclass, field

        @dataclass
        class State:
            path: list[str] = field(default_factory=list)
            seen: int = 0
    """,
    "src/app/typed/index.py": agent(),
    "src/app/typed/state.py": """
        import operator
        from typing import Annotated, TypedDict

        class State(TypedDict):
            seen: list[str]
            total: Annotated[int, operator.add]
            mood: str
    """,
    "src/app/count/index.py": "def workflow(state: dict) -> int:\n    return len(state)\n",
}


def test_parallel_updates_merge_in_call_order(server, model, thread):
    slow = {"update": {"seen": ["a"], "total": 2, "mood": "A", "tags": "x"}, "wait": 0.1}
    quick = {"update": {"seen": ["b"], "total": -1, "mood": "B", "tags": "y"}}
    model.plays(Reply(calls=[("put", slow), ("put", quick)]))
    server.wait(NOTES, user(), thread)
    output = server.wait(NOTES, user(), thread)
    assert [output[name] for name in ("seen", "total", "mood", "tags")] == [
        ["first", "a", "b"],
        11,
        "b",
        ["x", "y"],
    ]
    assert model.requests[-1]["messages"][0]["content"] == "Be b."


def test_a_default_from_a_factory_is_made_once_for_each_thread(server, model, thread):
    tickets = [server.wait(NOTES, user(), each)["ticket"] for each in (thread, thread, None)]
    assert tickets[0] == tickets[1] != tickets[2]


@pytest.mark.parametrize(
    "update",
    [{"seen": "a"}, {"seen": [1]}, {"total": "x"}, {"total": -11}, {"mood": 3}, {"tags": []}, {"owner": 1}],
)
def test_an_update_of_the_wrong_type_is_refused(server, model, update):
    (name,) = update
    response = server.post_run(NOTES, user(**update))
    assert refusal(response) == (400, "invalid_input")
    assert response.json()["error"]["details"]["issues"][0]["field"].startswith(name)
    model.plays(calls("put", update={"model": "changed", **update}))
    output = server.wait(NOTES, user())
    assert messages(output, "ToolMessage")[0]["status"] == "error"
    assert output["model"] != "changed"


@pytest.mark.parametrize("name", ["unknown", "messages"])
def test_a_tool_updates_only_declared_fields(server, model, name):
    model.plays(calls("put", update={name: []}))
    assert f"{name}: The state has no such field" in server.stream(NOTES, user()).results[0]["content"]


def test_tools_read_typed_copies(server, model, thread):
    server.wait(NOTES, user(owner={"name": "Ada"}), thread)
    model.plays(calls("tamper"))
    events = server.stream(NOTES, user(), thread)
    assert events.results[0]["content"] == '[["first"], "Owner"]'
    assert (events.output["seen"], events.output["owner"]) == (["first"], {"name": "Ada", "site": None})


def test_values_that_msgpack_lacks_are_stored(server, model, thread):
    url = "https://example.com/"
    server.wait(NOTES, user(owner={"site": url}, links=[url], total=2**70), thread)
    output = server.wait(NOTES, user(), thread)
    assert (output["owner"]["site"], output["links"], output["total"]) == (url, [url], 2**70 + 10)
    assert "Warning" not in server.log


def test_an_update_with_no_json_form_is_refused(server, model):
    model.plays(calls("opaque"))
    events = server.stream(NOTES, user())
    assert (events.results[0]["status"], events.output["anything"]) == ("error", None)


def test_a_tool_can_return_a_command(server, model):
    model.plays(calls("command"))
    events = server.stream(NOTES, user())
    assert (events.results[0]["content"], events.output["mood"]) == ("done", "bold")


def test_a_typed_dict_starts_empty(server, model):
    assert "mood" not in server.wait("/typed#agent", user())
    model.plays(calls("put", update={"seen": ["a"], "total": 2, "mood": "fine"}))
    output = server.wait("/typed#agent", user(total=1))
    assert (output["seen"], output["total"], output["mood"]) == (["a"], 3, "fine")


def test_parameters_are_checked_and_remembered(server, model, thread):
    route = "/plain/[...path]#agent"
    for fields in ({}, {"path": "a/b"}, {"path": []}, {"path": [1]}):
        response = server.post_run(route, user(**fields), thread)
        assert (refusal(response), "path" in response.text) == ((400, "invalid_input"), True)
    server.wait(route, user(path=["a", "b"]), thread)
    assert server.wait(route, user(), thread)["path"] == ["a", "b"]


def test_routes_with_different_state_share_a_thread(server, model, thread):
    server.wait(NOTES, user(seen=["a"], mood="glad"), thread)
    other = server.wait("/plain/[...path]#agent", user(path=["p"]), thread)
    assert (other["seen"], "mood" in other) == (0, False)
    assert server.wait("/count#workflow", {"a": 1}, thread) == 1
    output = server.wait(NOTES, user(), thread)
    assert (output["seen"], output["mood"], len(output["messages"]), answer(output)) == (
        ["first", "a"],
        "glad",
        6,
        "ok",
    )
