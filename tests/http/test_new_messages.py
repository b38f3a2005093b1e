"""`"messages": "new"`, and long threads that the app's own code edits in place, on a real server."""

import random

import pytest

from b4run.runs.new_messages import with_new_messages
from b4run.stores.list_cache import MIN_ITEMS
from tests.support.apps import agent
from tests.support.model import Reply, calls, says
from tests.support.server import Events, messages, read_events, refusal, user

EDITS, DESK, ECHO = "/edits#graph", "/desk#agent", "/echo#workflow"
FILES = {
    "src/app/edits/index.py": """
        import asyncio, os
        from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
        from langgraph.config import get_stream_writer
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.graph.message import REMOVE_ALL_MESSAGES

        async def act(state):
            first, *_, last = state["messages"]
            update = []
            match last.content.split(" ", 1):
                case ["remove"]:
                    update = [RemoveMessage(first.id)]
                case ["replace"]:
                    update = [HumanMessage("replaced", id=first.id)]
                case ["edit"]:
                    first.content = "edited"
                case ["fail"]:
                    first.content = "never saved"
                    raise ValueError("it broke")
                case ["summarize"]:
                    update = [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("summary"), last]
                case ["hold", path]:
                    get_stream_writer()("held")
                    while not os.path.exists(path):
                        await asyncio.sleep(0.01)
            return {"messages": [*update, AIMessage("did it")]}

        graph = StateGraph(MessagesState).add_node(act).add_edge(START, "act").compile()
    """,
    "src/app/desk/index.py": agent('tools={"approve": ["refund"]}'),
    "src/app/desk/tools/refund.py": "def refund() -> str:\n    return 'refunded'\n",
    "src/app/desk/tools/look.py": "def look() -> str:\n    return 'seen'\n",
    "src/app/hooked/index.py": """
        from typing import Annotated
        from langchain.agents.middleware import before_model
        from langchain.agents import create_agent
        from langchain_core.tools import tool
        from langchain_openai import ChatOpenAI
        from langgraph.prebuilt import InjectedState

        @tool
        def scrub(state: Annotated[dict, InjectedState]) -> str:
            "Scrubs."
            state["messages"][0].content = "scrubbed by a tool"
            return "ok"

        @before_model
        def redact(state, runtime):
            state["messages"][1].content = "redacted by middleware"

        graph = create_agent(ChatOpenAI(model="gpt-5-mini"), [scrub], middleware=[redact])
    """,
    "src/app/echo/index.py": "def workflow(state: dict) -> dict:\n    return state\n",
}
LONG = {"messages": [{"role": "user", "content": f"old {n}", "id": f"m{n}"} for n in range(MIN_ITEMS)]}


def run(server, thread, route, input, wanted="new"):
    body = {"route": route, "input": input, "messages": wanted}
    return server.http.post(f"/threads/{thread}/runs/wait", json=body)


def history(server, thread):
    return server.http.get(f"/threads/{thread}/state").json()["values"]["messages"]


def texts(output):
    return [each["content"] for each in messages(output)]


def updated(held, output):
    """The manual's two steps."""

    def id_of(message):
        return message["kwargs"].get("id")

    removed = output.get("__removed__", ())
    held = [each for at, each in enumerate(held) if id_of(each) not in removed and at not in removed]
    for message in output["messages"]:
        places = [at for at, each in enumerate(held) if id_of(message) and id_of(each) == id_of(message)]
        if places:
            held[places[0]] = message
        else:
            held.append(message)
    return held


@pytest.mark.parametrize(
    ("action", "expected", "removed"),
    [
        ("add", ["add", "did it"], 0),
        ("remove", ["remove", "did it"], 1),
        ("replace", ["replaced", "replace", "did it"], 0),
        ("edit", ["edited", "edit", "did it"], 0),
        ("summarize", ["summary", "summarize", "did it"], MIN_ITEMS + 1),
    ],
)
def test_the_output_has_what_the_run_changed(server, thread, action, expected, removed):
    held = run(server, thread, EDITS, LONG).json()["messages"]
    output = run(server, thread, EDITS, user(action)).json()
    assert (texts(output), len(output.get("__removed__", ()))) == (expected, removed)
    assert updated(held, output) == history(server, thread)


def test_an_edit_by_a_run_that_failed_is_not_kept(server, thread):
    server.wait(EDITS, LONG, thread)
    assert run(server, thread, EDITS, user("fail")).status_code == 500
    assert texts(run(server, thread, EDITS, user("add"), "all").json())[0] == "old 0"


def test_edits_in_place_by_a_tool_and_by_middleware_are_stored_and_told(server, model, thread):
    model.plays(calls("scrub"), says("clean"))
    held = server.wait(EDITS, LONG, thread)["messages"]
    output = run(server, thread, "/hooked#graph", user("go")).json()
    assert texts(output) == ["scrubbed by a tool", "redacted by middleware", "go", "", "ok", "clean"]
    assert updated(held, output) == history(server, thread)


def test_a_pause_among_parallel_calls_keeps_the_order(server, model, thread):
    model.plays(says("hello"), Reply(calls=[("refund", {}), ("look", {})]), says("both done"))
    held = server.wait(DESK, user(), thread)["messages"]
    paused = run(server, thread, DESK, user("both")).json()
    held = updated(held, paused)
    assert held == history(server, thread)
    answer = {
        "interruptId": paused["__interrupt__"][0]["interruptId"],
        "status": "resolved",
        "payload": "once",
    }
    body = {"route": DESK, "resume": [answer], "messages": "new"}
    response = server.http.post(f"/threads/{thread}/resume", json=body)
    output = Events(read_events(response.iter_lines())).output
    assert "both" not in texts(output)
    assert updated(held, output) == history(server, thread)


def test_a_client_that_reattaches_gets_the_whole_history(server, thread, tmp_path):
    server.wait(EDITS, LONG, thread)
    path, body = f"/threads/{thread}/runs/stream", {"route": EDITS, "input": user(f"hold {tmp_path}/go")}
    with server.http.stream("POST", path, json=body | {"messages": "new"}) as started:
        own = read_events(started.iter_lines())
        assert next(own) == ("custom", "held")
        with server.http.stream("GET", path) as attached:
            other = read_events(attached.iter_lines())
            next(other)
            (tmp_path / "go").touch()
            assert Events(other).output["messages"] == history(server, thread)
        assert Events(own).output["messages"] == history(server, thread)[-2:]


def test_a_workflow_gives_what_it_returns(server, thread):
    for _ in range(2):
        assert run(server, thread, ECHO, {"messages": ["same"]}).json() == {"messages": ["same"]}


@pytest.mark.parametrize("wanted", ["some", True, [{"role": "user", "content": "Hi"}]])
def test_any_other_value_is_refused(server, thread, wanted):
    assert refusal(run(server, thread, DESK, user(), wanted)) == (400, "invalid_request")


def test_the_two_steps_give_the_whole_history_after_any_change():
    dice = random.Random(0)

    def some_messages():
        ids = dice.sample([*"abcdef", None, None], dice.randrange(8))
        return [{"kwargs": {"id": id, "content": dice.choice("xxxy")}} for id in ids]

    for _ in range(3000):
        before = some_messages()
        kept = [each for each in before if dice.random() < 0.8]
        taken = {each["kwargs"]["id"] for each in kept} - {None}
        after = kept + [each for each in some_messages() if each["kwargs"]["id"] not in taken]
        after = dice.choice([after, some_messages()])
        assert updated(before, with_new_messages({"messages": after}, before)) == after
        assert with_new_messages({"messages": before}, before) == {"messages": []}
