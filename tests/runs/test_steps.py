"""A run's steps and cost, as a built server stores them. Each scripted call is 5 tokens in and 3 out."""

import contextvars
import sqlite3
import uuid
from contextlib import closing

import pytest
from langchain_core.messages import ToolMessage

from b4run.runs.prices import Prices
from b4run.runs.step_rows import MAX_STEPS, shown_steps
from b4run.runs.steps import StepCollector
from b4run.stores.runs import RunRecord
from b4run.stores.runs.records import READ_COLUMNS
from b4run.stores.sqlite.store import FILE_NAME
from tests.support.apps import agent
from tests.support.model import Reply, calls, fails, says
from tests.support.server import messages, until, user

CALL_USD = 5 * 0.25e-6 + 3 * 2e-6
AGENT = "/desk#agent"
FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(
            permissions={"deny": {"tool": ["wipe"]}},
            prices={"own": {"input": 1, "output": 10, "cache_read": 0.5}},
            summarization={"enabled": True, "max_tokens": 2000, "keep_recent_turns": 1},
        )
    """,
    "src/app/desk/index.py": agent(
        'retry={"base_delay_seconds": 0.01, "max_attempts": 2}, fallback=["gpt-5-nano"], '
        'tools={"approve": ["refund"]}'
    ),
    "src/app/desk/subagents/clerk/index.py": agent(),
    "src/tools/wipe.py": "def wipe() -> str:\n    return 'gone'\n",
    "src/tools/refund.py": "def refund() -> str:\n    return 'refunded'\n",
    "src/tools/crash.py": "def crash() -> str:\n    raise KeyError('private')\n",
    "src/tools/ask.py": """
        from langchain_openai import ChatOpenAI

        def ask(model: str = "gpt-5-mini") -> str:
            return ChatOpenAI(model=model).invoke("?").text
    """,
    "src/tools/wrapped.py": '''
        from langchain_core.tools import tool
        from langchain_openai import ChatOpenAI

        @tool
        async def wrapped() -> str:
            """Asks."""
            return (await ChatOpenAI(model="gpt-5-mini").ainvoke("?")).text
    ''',
    "src/app/flow/index.py": """
        import asyncio

        from langchain_core.caches import InMemoryCache
        from langchain_core.language_models import BaseChatModel
        from langchain_core.outputs import ChatGeneration, ChatResult
        from langchain_openai import ChatOpenAI

        class Wrapper(BaseChatModel):
            _llm_type = "wrapper"

            def _generate(self, messages, stop=None, run_manager=None):
                message = ChatOpenAI(model="gpt-5-mini").invoke(messages)
                return ChatResult(generations=[ChatGeneration(message=message)])

        async def workflow(state: dict, ctx):
            model = ChatOpenAI(model="gpt-5-mini", stream_usage=True)
            if state["do"] == "every_way":
                await ctx.tools.ask()
                await model.abatch(["a", "b"])
                await asyncio.to_thread(lambda: list(model.stream("?")))
                await asyncio.get_running_loop().run_in_executor(None, model.invoke, "?")
            elif state["do"] == "cached":
                cached = ChatOpenAI(model="gpt-5-mini", cache=InMemoryCache())
                await cached.ainvoke("?")
                await cached.ainvoke("?")
            elif state["do"] == "wrapped":
                await Wrapper().ainvoke("?")
            elif state["do"] == "many":
                for _ in range(state["count"]):
                    await ctx.tools.refund()
                await model.ainvoke("?")
            return {"run_id": ctx.run_id}
    """,
    "src/app/guarded/index.py": """
        from b4run import Agent
        from langchain.agents.middleware import wrap_model_call
        from langchain_openai import ChatOpenAI

        @wrap_model_call
        async def judge(request, handler):
            await ChatOpenAI(model="gpt-5-mini").ainvoke("?")
            await handler(request)
            return await handler(request.override(model=ChatOpenAI(model="gpt-5-mini", stream_usage=True)))

        agent = Agent(model="gpt-5-mini", agent_middleware=[judge])
    """,
    "src/app/rhyme/index.py": """
        from langchain_core.prompts import ChatPromptTemplate
        from langchain_openai import ChatOpenAI

        chain = ChatPromptTemplate.from_template("{word}") | ChatOpenAI(model="gpt-5-mini", stream_usage=True)
    """,
    "src/app/outer/index.py": """
        from langgraph_sdk import get_client

        async def workflow(state: dict):
            thread = await get_client().threads.create()
            await get_client().runs.wait(thread["thread_id"], "/desk#agent", input=state)
            return {}
    """,
    "src/app/graph/index.py": '''
        from langchain_core.tools import tool
        from langchain_openai import ChatOpenAI
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode

        @tool
        def look() -> str:
            """Looks."""
            return ChatOpenAI(model="gpt-5-mini", stream_usage=True).invoke("?").text

        async def think(state):
            model = ChatOpenAI(model="gpt-5-mini", stream_usage=True).bind_tools([look])
            return {"messages": [await model.ainvoke(state["messages"])]}

        inner = StateGraph(MessagesState).add_node("tools", ToolNode([look])).add_edge(START, "tools")
        builder = StateGraph(MessagesState).add_node(think).add_node("act", inner.compile())
        graph = builder.add_edge(START, "think").add_edge("think", "act").compile()
    ''',
}


def last_record(server):
    with closing(sqlite3.connect(server.data / FILE_NAME)) as db:
        detail, *row = db.execute(f"SELECT detail, {READ_COLUMNS} FROM runs ORDER BY serial DESC").fetchone()
        return RunRecord.from_row(row, detail)


def outline(record):
    """Each step's path from the top, with its status unless that is `success`."""
    paths, lines = {None: ""}, []
    for step in shown_steps(record, False):
        paths[step["id"]] = path = f"{paths[step['parent']]}/{step['kind']}:{step['name']}"
        lines.append(path[1:] + ("" if step["status"] == "success" else f" {step['status']}"))
    return lines


def assert_calls(record, count):
    assert record.usage[:2] == (5 * count, 3 * count)
    assert record.usage.cost_usd == pytest.approx(count * CALL_USD)


def test_an_agents_steps_nest_and_point_into_the_thread(server, model, thread):
    delegates = calls("task", subagent="clerk", input="go")
    model.plays(calls("wrapped"), says("a"), delegates, calls("ask"), says("b"), says("c"), says("d"))
    output = server.wait(AGENT, user(), thread)
    record, asks, clerk = last_record(server), "model:gpt-5-mini", "tool:task/subagent:clerk"
    assert outline(record) == [
        *(asks, "tool:wrapped", f"tool:wrapped/{asks}", asks, "tool:task", clerk, f"{clerk}/{asks}"),
        *(f"{clerk}/tool:ask", f"{clerk}/tool:ask/{asks}", f"{clerk}/{asks}", asks),
    ]
    assert_calls(record, 7)
    first, tool, *_ = shown_steps(record, False)
    asked, result = messages(output)[1:3]
    assert (first["message_id"], tool["tool_call_id"]) == (asked["id"], result["tool_call_id"])


def test_retries_and_fallbacks_are_attempts_of_one_step(server, model):
    model.plays(fails(503), fails(503), says("ok"))
    server.wait(AGENT, user())
    [step] = shown_steps(record := last_record(server), False)
    assert (step["name"], step["attempts"], step["status"]) == ("gpt-5-nano", 3, "success")
    assert list(record.models) == ["gpt-5-nano"] and step["usage"]["cost_usd"] == record.usage.cost_usd > 0


def test_denied_failed_and_paused_calls(server, model):
    model.plays(calls("wipe"), calls("crash"), calls("nothing"), calls("refund"))
    server.wait(AGENT, user())
    record = last_record(server)
    assert outline(record)[1::2] == [
        *("tool:wipe denied", "tool:crash error", "tool:nothing error", "tool:refund interrupted")
    ]
    assert "private" in str(shown_steps(record, False)) and "private" not in str(shown_steps(record, True))


def test_an_answer_that_fails_the_run_is_paid_for(server, model):
    model.plays(says("cut", finish="length"))
    server.post_run(AGENT, user())
    record = last_record(server)
    assert outline(record) == ["model:gpt-5-mini error"]
    assert_calls(record, 1)


@pytest.mark.parametrize("tells_usage", [True, False])
def test_a_cancelled_call_counts_what_its_provider_told(server, model, thread, tells_usage):
    model.plays(Reply("word " * 500, pause=0.05, running_usage=tells_usage))
    server.begin(AGENT, user("four" * 1000), thread, "chunk")
    server.http.post(f"/threads/{thread}/cancel").raise_for_status()
    until(lambda: last_record(server).has_ended)
    record = last_record(server)
    assert outline(record) == ["model:gpt-5-mini interrupted"]
    assert record.usage.cost_usd > 0 and (record.usage.input_tokens < 1000) == tells_usage


@pytest.mark.parametrize("route", [AGENT, "/graph#graph"])
def test_a_cancelled_call_is_estimated_from_what_was_sent_and_streamed(server, model, thread, route):
    model.plays(Reply("語語語語語 " * 2000, pause=0.005))  # each word is 16 bytes, and so 4 tokens
    with server.streaming(route, user("four" * 1000), thread) as events:
        chunks = (data for name, data in events if name == "chunk")
        seen = "".join(next(chunks) for _ in range(40))
        server.http.post(f"/threads/{thread}/cancel").raise_for_status()
    until(lambda: last_record(server).has_ended)
    read, written, cost, unpriced = last_record(server).usage
    assert 1010 < read < 2000 and len(seen.encode()) // 4 <= written < 8000
    assert (cost, unpriced) == (pytest.approx(read * 0.25e-6 + written * 2e-6), 0)


def test_a_cancelled_call_counts_the_deltas_of_protocol_events():
    steps, id = StepCollector("graph", Prices(), lambda: None), uuid.uuid4()
    steps.on_llm_start({"name": "llama"}, ["four" * 10], run_id=id)
    for delta in (
        {"type": "text-delta", "text": "four"},
        {"type": "reasoning-delta", "reasoning": "four"},
        {"type": "tool-call-delta", "args": '{"a": "four"'},
    ):
        steps.on_stream_event({"event": "content-block-delta", "index": 0, "delta": delta}, run_id=id)
    steps.close()
    assert steps.models == {"llama": (10, 5, 0, 1)}


@pytest.mark.parametrize(("way", "count"), [("every_way", 5), ("cached", 1), ("wrapped", 1)])
def test_each_call_of_a_workflow_counts_once(server, model, way, count):
    output = server.wait("/flow#workflow", {"do": way})
    assert_calls(record := last_record(server), count)
    assert output == {"run_id": record.run_id} and len(model.requests) == count
    assert not any(line.startswith("node") for line in outline(record))


@pytest.mark.parametrize(
    ("route", "input", "count"), [("/guarded#agent", user(), 3), ("/rhyme#chain", {"word": "a"}, 1)]
)
def test_the_calls_of_middleware_and_of_a_chain_count_once(server, model, route, input, count):
    server.wait(route, input)
    assert_calls(record := last_record(server), count)
    assert outline(record) == ["model:gpt-5-mini"] * count and len(model.requests) == count


def test_the_summarizers_call_counts(server, model, thread):
    for text in ("long " * 2000, "short"):
        server.wait(AGENT, user(text), thread)
    assert_calls(record := last_record(server), 2)
    assert outline(record) == ["model:gpt-5-mini"] * 2 and len(model.requests) == 3


def test_a_nested_run_counts_only_in_its_own_record(server, model):
    outer = server.post_run("/outer#workflow", user()).headers["x-b4-run-id"]
    assert_calls(last_record(server), 1)
    assert server.http.get(f"/b4/runs/{outer}").json()["usage"]["input_tokens"] == 0


def test_a_tools_error_result_is_stored_without_secrets(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-0123456789abcdef")
    steps, id = StepCollector("graph", Prices(), lambda: None), uuid.uuid4()
    contextvars.Context().run(steps.on_tool_start, {"name": "look"}, run_id=id)
    steps.on_tool_end(ToolMessage(f"{key} was refused", tool_call_id="c", status="error"), run_id=id)
    assert steps.stored({})["steps"][0][-1] == "[redacted] was refused"


def test_a_graphs_nodes_nest(server, model):
    model.plays(calls("look"), says("seen"))
    server.wait("/graph#graph", user())
    look = "node:act/node:tools/tool:look"
    record = last_record(server)
    assert outline(record) == [
        *("node:think", "node:think/model:gpt-5-mini", "node:act", "node:act/node:tools"),
        *(look, f"{look}/model:gpt-5-mini"),
    ]
    assert_calls(record, 2)


def test_tokens_count_past_the_limit_on_steps(server, model):
    server.wait("/flow#workflow", {"do": "many", "count": MAX_STEPS + 2})
    record = last_record(server)
    assert (len(record.detail["steps"]), record.detail["steps_omitted"]) == (MAX_STEPS, 3)
    assert_calls(record, 1)


def test_own_prices_and_models_with_none(server, model):
    model.plays(calls("ask", model="own"), says("a", cached=4), calls("ask", model="llama"), says("b"))
    server.wait(AGENT, user())
    record = last_record(server)
    assert record.models["own"].cost_usd == pytest.approx((5 + 4 * 0.5 + 3 * 10) / 1e6)
    assert record.models["llama"] == (5, 3, 0, 1) and record.usage.cost_usd is None


def test_a_later_try_adds_to_the_steps_of_one_that_crashed():
    detail = {}
    for name in ("first", "second"):
        steps = StepCollector("graph", Prices(), lambda: None)
        outer = steps.begin("node", name)
        steps.begin("tool", "inner").parent = outer
        detail = steps.stored(detail)
    record = RunRecord(run_id="r", thread_id="t", thread="", route="", detail=detail)
    assert outline(record) == [
        *("node:first interrupted", "node:first/tool:inner interrupted"),
        *("node:second running", "node:second/tool:inner running"),
    ]
