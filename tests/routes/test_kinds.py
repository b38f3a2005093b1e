"""Workflows, graphs and chains."""

import pytest

from tests.support.model import Reply, calls, says
from tests.support.server import answer, messages, refusal, until, user

GRAPH = """
from typing import TypedDict
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
"""
ORDER, ASK, REACT = "/order/[tenant]#workflow", "/ask#graph", "/react#graph"
FILES = {
    "src/app/order/[tenant]/index.py": """
        import datetime, sys
        from pydantic import BaseModel, ConfigDict

        class Order(BaseModel):
            model_config = ConfigDict(extra="forbid", strict=True)
            day: datetime.date
            count: int = 1

        async def workflow(order: Order, ctx):
            if order.count == 0:
                sys.exit(1)
            if order.count == 13:
                return object()
            price = await ctx.tools.price(count=order.count, cents=5)
            return {"day": order.day, "price": price, "nan": float("inf"), "thread": ctx.thread_id}
    """,
    "src/app/order/[tenant]/tools/price.py": """
        from typing import Annotated
        from pydantic import Field
        from b4run import ToolContext

        def price(count: Annotated[int, Field(gt=0)], ctx: ToolContext, cents: int = Field(alias="unit")):
            return f"{ctx.params['tenant']}: {count * cents}"
    """,
    "src/app/docs/[[...path]]/index.py": "def workflow(state, ctx):\n    return [state, dict(ctx.params)]\n",
    "src/app/ask/index.py": GRAPH
    + """
class State(TypedDict, total=False):
    left: object
    right: object

graph = StateGraph(State)
for side in ("left", "right"):
    graph.add_node(side, lambda state, side=side: {side: interrupt({"side": side})}).add_edge(START, side)
""",
    "src/app/paused/index.py": GRAPH
    + """
from pydantic import BaseModel

class State(BaseModel):
    count: int
    private: str = ""

class Output(BaseModel):
    count: int

builder = StateGraph(State, output_schema=Output).add_node("add", lambda state: {"count": state.count + 1})
graph = builder.add_edge(START, "add").compile(interrupt_before=["add"])
""",
    "src/app/nested/index.py": GRAPH
    + """
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="gpt-5-mini", stream_usage=True)

def speak(state):
    model.invoke("Think", {"tags": ["nostream"]})
    model.invoke("Think", {"tags": ["langsmith:nostream"]})
    get_stream_writer()({"step": 1})
    return {"messages": [model.invoke(state["messages"])]}

inner = StateGraph(MessagesState).add_node(speak).add_edge(START, "speak").compile()
graph = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile()
""",
    "src/app/react/index.py": '''
        import asyncio
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model="gpt-5-mini")

        async def consult() -> str:
            """Ask another model."""
            return (await (model | (lambda message: message)).ainvoke("Psst")).content

        async def hang() -> str:
            """Never return."""
            await asyncio.Event().wait()

        graph = create_agent(model, [consult, hang])
    ''',
    "src/lib/factories.py": GRAPH
    + """
import itertools

class State(TypedDict):
    made: object

def constant(value):
    return StateGraph(State).add_node("set", lambda state: {"made": value}).add_edge(START, "set")

serial = itertools.count(1)
""",
    "src/app/once/index.py": """
        from lib.factories import constant, serial

        async def graph():
            return constant(next(serial)).compile()
    """,
    "src/app/each/[tenant]/index.py": """
        from lib.factories import constant

        def graph(config):
            return constant(config["configurable"]["tenant"])
    """,
    "src/app/functional/index.py": """
        from langgraph.func import entrypoint

        @entrypoint()
        def graph(number: int, *, previous: int | None = None) -> int:
            return number + (previous or 0)
    """,
    "src/app/summary/[topic]/index.py": """
        from langchain_core.output_parsers import StrOutputParser
        from langchain_core.runnables import RunnableLambda
        from langchain_openai import ChatOpenAI

        prompt = RunnableLambda(lambda input, config: input["text"] + config["configurable"]["topic"])
        chain = prompt | ChatOpenAI(model="gpt-5-mini") | StrOutputParser()
    """,
}


def test_a_workflow_gets_typed_input_and_gives_strict_json(server, thread):
    output = server.wait(ORDER, {"tenant": "acme", "day": "2030-01-02", "count": 2}, thread)
    assert output == {"day": "2030-01-02", "price": "acme: 10", "nan": None, "thread": thread}
    assert server.state(thread) == output
    assert server.wait(ORDER, {"day": "2030-01-02"}, thread)["price"] == "acme: 5"


def test_a_workflows_bad_input_names_each_field(server):
    response = server.post_run(ORDER, {"tenant": "acme", "count": "2"})
    assert refusal(response) == (400, "invalid_input")
    assert [issue["field"] for issue in response.json()["error"]["details"]["issues"]] == ["day", "count"]


@pytest.mark.parametrize(
    ("count", "words"),
    [(-1, "invalid arguments for the tool `price`: count"), (0, "SystemExit"), (13, "no JSON form")],
)
def test_a_workflow_that_fails(server, count, words):
    input = {"tenant": "acme", "day": "2030-01-02", "count": count}
    response = server.post_run(ORDER, input)
    assert (response.status_code, response.json()["error"]["kind"]) == (500, "execution_error")
    assert words in response.json()["error"]["message"] == server.stream(ORDER, input).output["error"]
    assert 'File "src/app/order/[tenant]/index.py"' in server.log


def test_an_optional_parameter_and_input_that_is_no_object(server):
    assert server.wait("/docs/[[...path]]#workflow") == [{}, {"path": []}]
    assert server.wait("/docs/[[...path]]#workflow", "text") == ["text", {"path": []}]


def test_interrupts_park_a_graph_until_all_are_answered(server, thread):
    events = server.stream(ASK, {}, thread)
    asked = events.named("interrupt")
    ids = {each["value"]["side"]: each["interruptId"] for each in asked}
    assert (server.status(thread), events.output["__interrupt__"]) == ("interrupted", asked)
    assert [each["interruptId"] for each in server.pending(thread)] == list(ids.values())
    left = {"interruptId": ids["left"], "status": "resolved", "payload": {"any": ["JSON"]}}
    right = {"interruptId": ids["right"], "status": "cancelled"}
    for entries in ([], [left], [left, left], [left, right, {**right, "interruptId": "stale"}]):
        response = server.http.post(f"/threads/{thread}/resume", json={"route": ASK, "resume": entries})
        assert refusal(response) == (409, "interrupt_set_mismatch")
    assert server.resume(REACT, thread, [right, left]).output == {"left": {"any": ["JSON"]}, "right": None}
    assert (server.status(thread), server.pending(thread)) == ("idle", [])


def test_a_breakpoint_and_pydantic_state(server, thread):
    for input in ({}, {"count": "many"}, [1]):
        assert refusal(server.post_run("/paused#graph", input, thread)) == (400, "invalid_input")
    assert server.wait("/paused#graph", {"count": 1}, thread) == {"count": 1}
    assert server.status(thread) == "interrupted"
    assert server.wait("/paused#graph", None, thread) == {"count": 2}
    assert server.wait("/paused#graph", {"private": "x"}, thread) == {"count": 2}


def test_a_subgraphs_events_are_relayed(server, model):
    model.plays(says("hidden"), says("hidden"), says("Hello there"))
    events = server.stream("/nested#graph", user())
    assert [name for name, _ in events] == ["custom", "chunk", "chunk", "message_end", "usage", "done"]
    assert (events.named("custom"), events.named("chunk")) == ([{"step": 1}], ["Hello", " there"])
    assert events.named("message_end") == [{"messageId": messages(events.output)[-1]["id"]}]
    assert refusal(server.post_run("/nested#graph", {"messages": [{}]})) == (400, "invalid_input")


def test_a_graphs_tools_are_relayed_but_not_their_models(server, model):
    model.plays(calls("consult"), says("a secret"))
    events = server.stream(REACT, user())
    assert [each["id"] for each in events.named("tool_call")] == [
        each["id"] for each in events.named("tool_result")
    ]
    assert ([each["content"] for each in events.results], events.named("chunk")) == (["a secret"], ["ok"])


def test_a_graphs_open_calls_are_answered_after_a_cancel(server, model, thread):
    model.plays(Reply(calls=[("consult", {}), ("hang", {})]), says("kept"))
    server.begin(REACT, user(), thread, until_event="tool_result")
    until(lambda: messages(server.state(thread), "ToolMessage"))
    server.http.post(f"/threads/{thread}/cancel")
    model.plays()
    output = server.wait(REACT, user(), thread)
    assert [(each["name"], each["status"]) for each in messages(output, "ToolMessage")] == [
        ("consult", "success"),
        ("hang", "error"),
    ]
    assert answer(output) == "ok"


def test_factories(server):
    assert [server.wait("/once#graph", {})["made"] for _ in range(2)] == [1, 1]
    assert [server.wait("/each/[tenant]#graph", {"tenant": each})["made"] for each in "ab"] == ["a", "b"]


def test_a_functional_graph_keeps_its_thread(server, thread):
    assert [server.wait("/functional#graph", 2, thread) for _ in range(2)] == [2, 4]


def test_a_chain_streams(server, model):
    model.plays(says("In short"))
    events = server.stream("/summary/[topic]#chain", {"topic": "bees", "text": "About "})
    assert (events.named("chunk"), events.output) == (["In", " short"], "In short")
    assert model.requests[0]["messages"][0]["content"] == "About bees"
