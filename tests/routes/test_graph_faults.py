"""Graphs and chains under broken tool calls, cancels and bad input."""

import pytest

from tests.support.hosts import LangGraphServer, LangGraphWire
from tests.support.model import Reply, calls, says
from tests.support.server import answer, messages, refusal, user

SHARED = '''
import asyncio
from typing import Annotated, TypedDict
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition

@tool
def pay(cents: int = 0) -> str:
    """Pay."""
    get_stream_writer()(f"paying {cents}")
    return f"paid {cents}"

@tool
async def note() -> str:
    """Write to the stream."""
    get_stream_writer()("noted")
    return "done"

@tool
async def hang() -> str:
    """Never return."""
    await asyncio.Event().wait()

@tool
async def consult() -> str:
    """Ask another model."""
    reply = await model.ainvoke("Psst")
    return f"{len(reply.tool_calls)} valid, {len(reply.invalid_tool_calls)} invalid"

TOOLS = [pay, note, hang, consult]
model = ChatOpenAI(model="gpt-5-mini", max_retries=0)

class Question(TypedDict):
    question: str

class Asked(MessagesState):
    question: str

def react(call=model.ainvoke, state=MessagesState, **schemas):
    async def ask(state):
        return {"messages": [await call(state["messages"])]}

    def begin(state):
        return {"messages": [HumanMessage(state["question"])] if "question" in state else []}

    builder = StateGraph(state, **schemas).add_sequence([begin, ask]).add_node("tools", ToolNode(TOOLS))
    builder.add_edge(START, "begin").add_edge("tools", "ask")
    return builder.add_conditional_edges("ask", tools_condition)
'''
PROMPT = """
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
prompt = ChatPromptTemplate([("placeholder", "{history}"), ("user", "{topic} in {style}")])
"""
ROUTES = {
    "react": "graph = react()",
    "quiet": "graph = react(model.with_config(tags=['nostream']).ainvoke)",
    "agent": "from langchain.agents import create_agent\ngraph = create_agent(model, TOOLS)",
    "summed": """
async def add_up(messages):
    first, *rest = [each async for each in model.astream(messages)]
    return first + rest

graph = react(add_up)
""",
    "by_hand": """
async def ask(state):
    first, *rest = [each async for each in model.astream(state["messages"])]
    return {"messages": [pay.func(**(first + rest).tool_calls[0]["args"])]}

graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")
""",
    "question": "graph = react(state=Asked)",
    "narrow": "graph = react(state=Asked, input_schema=Question)",
    "signed": """
class State(TypedDict):
    chat: Annotated[list, add_messages]

async def ask(state):
    return {"chat": [await model.ainvoke(state["chat"]), AIMessage("Regards")]}

graph = StateGraph(State).add_node(ask).add_edge(START, "ask")
""",
    "nested": """
def order(state):
    get_stream_writer()("ordering")
    return {"messages": [AIMessage("", tool_calls=[{"id": "1", "name": "note", "args": {}}])]}

inner = StateGraph(MessagesState).add_sequence([order, ToolNode(TOOLS)]).add_edge(START, "order").compile()
graph = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
""",
    "prompt": PROMPT + "chain = (prompt | model).with_retry()",
    "assign": PROMPT + "chain = RunnablePassthrough.assign(style=lambda _: 'verse') | prompt | model",
}
FILES = {"src/lib/shared.py": SHARED} | {
    f"src/app/{name}/index.py": f"from lib.shared import *\n{source}\n" for name, source in ROUTES.items()
}
BROKEN = Reply(calls=[("pay", '{"cents": 12')])


def results(output):
    return [(each["status"], each["content"]) for each in messages(output, "ToolMessage")]


def fields(response):
    assert refusal(response) == (400, "invalid_input")
    return [issue["field"] for issue in response.json()["error"]["details"]["issues"]]


@pytest.mark.parametrize(
    ("route", "text"),
    [(route, '{"cents": 12') for route in ("react", "quiet", "agent", "summed")]
    + [("react", text) for text in ("cents=12", '{"cents": 12}}')],
)
def test_a_broken_call_does_not_run_and_the_model_tries_again(server, model, route, text):
    model.plays(Reply(calls=[("pay", text)]), calls("pay", cents=1250))
    events = server.stream(f"/{route}#graph", user())
    assert events.named("custom") == ["paying 1250"]
    (status, error), second = results(events.output)
    assert (status, "json" in error.lower(), second) == ("error", True, ("success", "paid 1250"))


@pytest.mark.parametrize("reply", [BROKEN, Reply(calls=[("pay", {"cents": 12})], finish="length")])
def test_a_node_that_adds_up_a_stream_never_gets_a_broken_call(server, model, reply):
    model.plays(reply)
    events = server.stream("/by_hand#graph", user())
    assert (events.named("custom"), "B4_E4003" in events.output.get("error", "")) == ([], True)
    model.plays(calls("pay", cents=1250))
    assert server.stream("/by_hand#graph", user()).named("custom") == ["paying 1250"]


def test_a_whole_call_beside_a_broken_one_runs(server, model):
    model.plays(Reply(calls=[("pay", {"cents": 1}), *BROKEN.calls]))
    events = server.stream("/react#graph", user())
    assert (events.named("custom"), answer(events.output)) == (["paying 1"], "ok")


def test_a_broken_call_that_no_tool_node_takes_is_invalid(server, model):
    model.plays(calls("consult"), Reply(calls=[("other", '{"cents": 12')], finish="length"))
    assert results(server.wait("/react#graph", user())) == [("success", "0 valid, 1 invalid")]
    model.plays(BROKEN)
    reply = server.wait("/assign#chain", {"topic": "bees"})["kwargs"]
    assert not reply.get("tool_calls")
    assert [each["args"] for each in reply["invalid_tool_calls"]] == ['{"cents": 12']


def test_a_call_that_a_finished_run_left_open_is_answered(server, model, thread):
    model.plays(Reply(calls=[("other", "cents=12")]))
    server.wait("/react#graph", user(), thread)
    output = server.wait("/react#graph", user(), thread)
    assert ([status for status, _ in results(output)], answer(output)) == (["error"], "ok")


def test_an_open_call_is_answered_in_the_middle_of_any_list(server, model, thread):
    model.plays(BROKEN)
    for _ in range(3):
        server.wait("/signed#graph", {"chat": "Hello"}, thread)
    roles = [each["role"] for each in model.requests[-1]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant", "assistant", "user"]


@pytest.mark.parametrize(
    ("route", "input"), [("react", user()), ("question", {"question": "?"}), ("narrow", {"question": "?"})]
)
def test_new_input_after_a_cancel_keeps_the_results_that_were_seen(server, model, thread, route, input):
    model.plays(Reply(calls=[("pay", {"cents": 5}), ("hang", {})]))
    server.begin(f"/{route}#graph", input, thread, until_event="tool_result")
    server.http.post(f"/threads/{thread}/cancel")
    events = server.stream(f"/{route}#graph", input, thread)
    paid, (status, _) = results(events.output)
    assert (paid, status, answer(events.output)) == (("success", "paid 5"), "error", "ok")
    assert events.named("custom") == events.named("tool_result") == []
    assert len(messages(server.state(thread))) == 6


def test_removing_an_open_call_leaves_no_result_behind(server, model, thread):
    model.plays(Reply(calls=[("other", "cents=12")]))
    broken = messages(server.wait("/react#graph", user(), thread))[-1]
    output = server.wait("/react#graph", {"messages": [{"role": "remove", "id": broken["id"]}]}, thread)
    assert [each["content"] for each in messages(output)] == ["Hello", "ok"]


def test_events_keep_their_order(server, model):
    model.plays(calls("note"), says("Done"))
    names = [name for name, _ in server.stream("/react#graph", user()) if name != "tool_call_args"]
    assert [name for name in names if name != "usage"] == [
        *("tool_call", "custom", "tool_result"),
        *("chunk", "message_end", "done"),
    ]
    names = [name for name, _ in server.stream("/nested#graph", user())]
    assert names == ["custom", "tool_call", "custom", "tool_result", "done"]


@pytest.mark.parametrize(
    ("route", "input", "wrong"),
    [
        ("/prompt#chain", {}, ["style", "topic"]),
        ("/prompt#chain", "bees", ["input"]),
        ("/assign#chain", {}, ["topic"]),
        ("/assign#chain", {"topic": "bees", "history": "Hi"}, ["history"]),
        ("/assign#chain", {"topic": "bees", "history": ["Hi", {}]}, ["history.1"]),
        ("/react#graph", {"messages": [{"role": "remove", "id": "no"}]}, ["messages.0.id"]),
        ("/react#graph", {"messages": ["Hi", {"role": "remove"}]}, ["messages.1.id"]),
        ("/react#graph", {"messages": [{"role": "remove", "id": "__remove_all__"}, {}]}, ["messages.1.role"]),
        ("/signed#graph", {"chat": [{"role": "user"}]}, ["chat.0.content"]),
    ],
)
def test_bad_input_names_the_field(server, route, input, wrong):
    assert fields(server.post_run(route, input)) == wrong


def test_on_langgraphs_own_server(make_app, model, thread):
    files = {name: text for name, text in FILES.items() if name.split("/")[2] in ("shared.py", "narrow")}
    with LangGraphServer(make_app(files).build("langgraph"), model.env) as server:
        wire = LangGraphWire(server)
        for modes in (["custom", "messages-tuple"], ["custom", "events"]):
            model.plays(BROKEN, calls("pay", cents=1250))
            parts = wire.client.runs.stream(None, "/narrow#graph", input={"question": "?"}, stream_mode=modes)
            assert [part.data for part in parts if part.event == "custom"] == ["paying 1250"]
        model.plays(Reply(calls=[("other", "cents=12")]))
        for _ in range(2):
            output = wire.run("/narrow#graph", {"question": "?"}, thread)
        assert [each["type"] for each in output["messages"]] == ["human", "ai", "tool", "human", "ai"]
        for id in (thread, None):
            model.plays(Reply("The total is 12", finish="length"))
            with pytest.raises(Exception, match="B4_E4003"):
                wire.client.runs.wait(id, "/narrow#graph", input={"question": "?"})
