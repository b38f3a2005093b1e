"""What a run's record keeps of its content."""

import json
import sqlite3
from contextlib import closing

from b4run.runs.content import MAX_EVENTS, MAX_VALUE_BYTES
from tests.support.apps import agent
from tests.support.model import calls, says
from tests.support.server import messages, user

FILES = {
    "src/app/a/index.py": agent(),
    "src/app/a/subagents/aide/index.py": agent('description="Helps."'),
    "src/app/repeat/index.py": """
        def workflow(state: dict):
            return state["text"] * state["times"]
    """,
    "src/app/log/index.py": """
        import operator
        from typing import Annotated, TypedDict

        from langgraph.graph import START, StateGraph


        class State(TypedDict):
            messages: Annotated[list, operator.add]
            events: int


        def reply(state: State, runtime):
            for _ in range(state["events"]):
                runtime.stream_writer({"calling": f"Bearer {runtime.context['token']}"})
            return {"messages": [{"role": "assistant", "content": "Noted"}]}


        client_context = ["token"]
        graph = StateGraph(State).add_node(reply).add_edge(START, "reply").compile()
    """,
}
TOKEN = "a-customers-token"


def runs(server, thread):
    return server.http.get(f"/threads/{thread}/runs?detail=true").json()[::-1]


def test_an_agents_turn_is_pointed_at_and_not_copied(server, model, thread):
    model.plays(
        says("One"), calls("task", subagent="aide", input="Help"), says("Helped"), says("Two " * 2000)
    )
    server.wait("/a#agent", user("First"), thread)
    ids = [each["id"] for each in messages(server.wait("/a#agent", user("Second " * 2000), thread))]
    first, second = runs(server, thread)
    assert [first["first_message"], first["last_message"]] == ids[:2]
    assert [second["first_message"], second["last_message"]] == [ids[2], ids[-1]]
    assert second["checkpoint_before"] == first["checkpoint_after"]

    path = f"/threads/{thread}/runs"
    assert len(server.http.get(f"{path}/{first['run_id']}/state").json()["values"]["messages"]) == 2
    [child] = server.http.get(f"{path}/{second['run_id']}/subagents").json()["subagents"]
    assert [each["content"] for each in messages(child)] == ["Help", "Helped"]
    assert server.http.get(f"/threads/another/runs/{second['run_id']}/subagents").status_code == 404

    [file] = server.data.glob("*.sqlite")
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT length(record) + length(detail) FROM runs WHERE run_id = ?"
        assert database.execute(query, [second["run_id"]]).fetchone()[0] < 2000


def test_a_value_past_the_limit_is_cut_and_says_so(server, thread):
    for times in (2, MAX_VALUE_BYTES):
        server.wait("/repeat#workflow", {"text": "é", "times": times}, thread)
    whole, cut = runs(server, thread)
    assert (whole["input"], whole["output"], "cut" in whole) == ({"text": "é", "times": 2}, "éé", False)
    assert cut["cut"] == ["output"]
    assert cut["output"] == '"' + "é" * (MAX_VALUE_BYTES // 2 - 1)


def test_a_graphs_events_are_kept_without_its_context(server, thread):
    for events in (1, MAX_EVENTS + 1):
        input = {"messages": [{"role": "user", "content": "Note"}], "events": events}
        body = {"route": "/log#graph", "input": input, "context": {"token": TOKEN}}
        server.http.post(f"/threads/{thread}/runs/wait", json=body).raise_for_status()
    first, second = runs(server, thread)
    assert first["events"] == [{"after": 0, "data": {"calling": "Bearer [context]"}}]
    assert (len(second["events"]), second["cut"]) == (MAX_EVENTS, ["events"])
    assert (second["first_message"], second["last_message"]) == (2, 3)  # these messages have no ids
    assert TOKEN not in json.dumps([first, second])
