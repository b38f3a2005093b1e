"""What has finished is not done again, and calls that run side by side cannot pass a bound together."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.apps import agent
from tests.support.model import Reply, says
from tests.support.server import Server, messages, until, user

TOOLS = '''
import time
from pathlib import Path
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, interrupt

def mark(path, word):
    with open(path, "a") as file:
        print(word, file=file)
    return word

def pay(path: str, seconds: float = 0) -> str:
    """Pay."""
    time.sleep(seconds)
    return mark(path, "paid")

def ask(path: str, name: str, seconds: float = 0) -> str:
    """Ask, and then act."""
    time.sleep(seconds)
    return mark(path, f"{name}={interrupt(name)}")

def hold(path: str, name: str = "") -> str:
    """Wait for a file."""
    if name:
        time.sleep(0.2)
        name = interrupt(name)
    mark(path + ".held", "held")
    while not Path(path + ".open").exists():
        time.sleep(0.01)
    return f"released{name}"

def flaky(path: str) -> str:
    """Fail once."""
    if not Path(path + ".failed").exists():
        mark(path + ".failed", "failed")
        raise ConnectionError
    return "mended"

async def relay(path: str) -> str:
    """Use a ToolNode from within a call."""
    call = {"type": "tool_call", "id": "inner", "name": "ask", "args": {"path": path, "name": "a"}}
    return (await node.ainvoke([call]))["messages"][0].content

node = ToolNode([pay, ask, hold, flaky, relay])

async def twice(state):
    try:
        return await node.ainvoke(state)
    except ConnectionError:
        state["messages"][-1].tool_calls[0].update(name="ask", args={"path": "unused", "name": "help"})
        return await node.ainvoke(state)

def around(action, **options):
    return StateGraph(MessagesState).add_node("tools", action, **options).add_edge(START, "tools")
'''
IMPORTS = "from lib.shop import RetryPolicy, around, node, twice"
GRAPHS = {
    "plain": "around(node)",
    "nested": "around(around(node).compile())",
    "sync": "around(lambda state: node.invoke(state))",
    "twice": "around(twice)",
    "retrying": "around(node, retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))",
}
FILES = {
    "src/lib/shop.py": TOOLS,
    **{f"src/app/{name}/index.py": f"{IMPORTS}\n\ngraph = {source}\n" for name, source in GRAPHS.items()},
    "src/app/echo/index.py": "def workflow(state: dict) -> dict:\n    return state.get('x') or 1 / 0\n",
    "src/app/a/index.py": agent('tools={"approve": ["credit"]}'),
    "src/app/a/state.py": """
        import operator
        from typing import Annotated
        from pydantic import BaseModel, Field, model_validator

        class State(BaseModel):
            refunded: Annotated[int, Field(le=100), operator.add] = 0
            kept: int = 0

            @model_validator(mode="after")
            def within_the_order(self):
                assert self.refunded + self.kept <= 150
                return self
    """,
    **{
        f"src/tools/{name}.py": f"""
            from b4run import ToolResult

            def {name}(amount: int) -> ToolResult:
                return ToolResult("Done.", state={{"{field}": amount}})
        """
        for name, field in {"refund": "refunded", "credit": "refunded", "keep": "kept"}.items()
    },
}
NESTINGS = pytest.mark.parametrize("route", ["/plain#graph", "/nested#graph", "/sync#graph"])


@pytest.fixture
def marks(tmp_path):
    path = tmp_path / "marks"
    path.touch()
    yield path
    path.with_suffix(".open").touch()


def asking(marks, *calls):
    listed = [
        {"id": f"call_{at}", "name": name, "args": {"path": str(marks), **arguments}}
        for at, (name, arguments) in enumerate(calls)
    ]
    return {"messages": [{"role": "assistant", "content": "", "tool_calls": listed}]}


def results(output):
    return [each["content"] for each in messages(output, "ToolMessage")]


def answer(server, route, thread, payload):
    (prompt,) = server.pending(thread)
    entry = {"interruptId": prompt["interruptId"], "status": "resolved", "payload": payload(prompt["value"])}
    return server.resume(route, thread, [entry]).output


def has_kept_a_call(server):
    with closing(sqlite3.connect(server.data / "b4.sqlite")) as db:
        return db.execute("SELECT 1 FROM writes WHERE channel = '__b4_finished_call'").fetchone()


@NESTINGS
@pytest.mark.parametrize("how", ["cancel", "crash"])
def test_continuing_a_tool_node_skips_its_finished_calls(bundle, marks, route, how):
    with Server(bundle) as server:
        server.begin(route, asking(marks, ("pay", {"seconds": 0.1}), ("hold", {})), "t", "tool_result")
        until(lambda: has_kept_a_call(server))
        if how == "cancel":
            server.http.post("/threads/t/cancel")
        else:
            server.kill()
            server.start()
        marks.with_suffix(".open").touch()
        assert results(server.wait(route, None, "t")) == ["paid", "released"]
    assert marks.read_text().split() == ["paid"]


def test_new_input_after_a_crash_keeps_the_finished_result(bundle, marks):
    with Server(bundle) as server:
        route = "/plain#graph"
        server.begin(route, asking(marks, ("pay", {"seconds": 0.1}), ("hold", {})), "t", "tool_result")
        until(lambda: has_kept_a_call(server))
        server.kill()
        assert results(server.start().wait(route, asking(marks), "t"))[0] == "paid"


@NESTINGS
def test_each_answer_reaches_its_own_call_and_no_call_runs_twice(server, thread, marks, route):
    calls = ("ask", {"name": "a"}), ("pay", {"seconds": 0.3}), ("ask", {"name": "b", "seconds": 0.2})
    server.wait(route, asking(marks, *calls), thread)
    answer(server, route, thread, str.upper)
    assert results(answer(server, route, thread, str.upper)) == ["a=A", "paid", "b=B"]
    assert marks.read_text().split() == ["paid", "a=A", "b=B"]


def test_a_cancelled_call_asks_again_and_a_finished_one_does_not(server, thread, marks):
    route = "/plain#graph"
    server.wait(route, asking(marks, ("ask", {"name": "a"}), ("hold", {"name": "b"})), thread)
    answer(server, route, thread, str.upper)
    (prompt,) = server.pending(thread)
    server.http.post(f"/b4/approvals/{prompt['interruptId']}", json={"payload": "first"})
    until(marks.with_suffix(".held").exists)
    server.http.post(f"/threads/{thread}/cancel")
    marks.with_suffix(".open").touch()
    server.wait(route, None, thread)
    assert results(answer(server, route, thread, str.upper)) == ["a=A", "releasedB"]
    assert marks.read_text().split() == ["a=A"]


def test_a_failure_in_one_call_does_not_repeat_another(server, thread, marks):
    input = asking(marks, ("flaky", {}), ("pay", {"seconds": 0.1}))
    assert server.post_run("/plain#graph", input, thread).is_error
    assert results(server.wait("/plain#graph", None, thread)) == ["mended", "paid"]
    marks.with_suffix(".failed").unlink()
    assert results(server.wait("/retrying#graph", input)) == ["mended", "paid"]
    assert marks.read_text().split() == ["paid", "paid"]  # one for each thread


def test_the_same_call_in_a_later_turn_runs_again(server, thread, marks):
    for _ in range(2):
        server.wait("/plain#graph", asking(marks, ("pay", {}), ("pay", {"seconds": 0.05})), thread)
    assert marks.read_text().split() == ["paid"] * 4


@pytest.mark.parametrize(
    ("second", "amount", "refusals"),
    [("refund", 40, 0), ("refund", 60, 1), ("keep", 95, 1), ("credit", 60, 1)],
)
def test_parallel_updates_are_checked_together(server, model, thread, second, amount, refusals):
    model.plays(Reply(calls=[("refund", {"amount": 60}), (second, {"amount": amount})]), says("Done."))
    output = server.wait("/a#agent", user(), thread)
    if second == "credit":  # which finishes in a later run than the other
        output = answer(server, "/a#agent", thread, lambda _: "once")
    assert sum("together with those of the parallel calls" in each for each in results(output)) == refusals
    applied = [n for n, each in zip((60, amount), results(output), strict=True) if each == "Done."]
    assert output["refunded"] + output["kept"] == sum(applied)


@pytest.mark.parametrize("output", [{"error": "out of stock"}, {"cancelled": True}])
def test_done_tells_an_output_from_a_failure(server, output):
    assert server.stream("/echo#workflow", {"x": output})[-1] == ("done", {"output": output, "outcome": "ok"})
    assert server.stream("/echo#workflow", {})[-1][1]["outcome"] == "failed"


def test_an_error_that_a_node_has_caught_does_not_hide_a_later_prompt(bundle, marks):
    with Server(bundle) as server:
        server.wait("/twice#graph", asking(marks, ("flaky", {})), "t")
        assert [each["value"] for each in server.pending("t")] == ["help"]


def test_a_replay_runs_every_call_of_a_tool_node_again(bundle, marks):
    with Server(bundle) as server:
        server.wait("/plain#graph", asking(marks, ("pay", {}), ("pay", {"seconds": 0.1})), "t")
        history = server.http.post("/langgraph/threads/t/history", json={}).json()
        before = next(each for each in history if each["next"] == ["tools"])
        body = {"assistant_id": "/plain#graph", "checkpoint_id": before["checkpoint"]["checkpoint_id"]}
        assert server.http.post("/langgraph/threads/t/runs/wait", json=body).is_success
    assert marks.read_text().split() == ["paid"] * 4


def test_a_tool_node_within_a_call_does_not_wait_for_that_call(server, thread, marks):
    server.wait("/plain#graph", asking(marks, ("relay", {})), thread)
    assert results(answer(server, "/plain#graph", thread, str.upper)) == ["a=A"]
