import json

import pytest

from tests.support.apps import agent
from tests.support.hosts import LangGraphWire, RunFailed
from tests.support.model import Reply, calls, fails, says
from tests.support.server import user

FIXTURE = "apps/demo"
FILES = {
    "src/app/shop/[tenant]/index.py": agent('retry={"base_delay_seconds": 0}'),
    "src/app/shop/[tenant]/state.py": """
        import datetime, operator
        from typing import Annotated
        from pydantic import BaseModel

        class State(BaseModel):
            total: Annotated[int, operator.add] = 10
            seen: list[str] = ["start"]
            day: datetime.date | None = None
    """,
    "src/app/shop/[tenant]/tools/note.py": """
        from b4run import ToolContext, ToolResult

        def note(word: str, ctx: ToolContext) -> ToolResult:
            year = ctx.state["day"] and ctx.state["day"].year
            return ToolResult([ctx.params["tenant"], year], state={"total": 2, "seen": [word]})
    """,
    "src/app/typed/index.py": agent("response_format=Verdict", "from lib.verdict import Verdict"),
    "src/app/keyless/index.py": agent().replace("gpt-5-mini", "groq:any"),
    "src/lib/verdict.py": "from pydantic import BaseModel\n\nclass Verdict(BaseModel):\n    score: int\n",
    "src/app/echo/index.py": """
        def workflow(state: dict):
            if state.get("fail"):
                raise ValueError("asked to fail")
            return state.get("value", "nothing")
    """,
    "src/app/ask/[...who]/index.py": """
        from typing import TypedDict
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        class Form(TypedDict):
            answer: str

        def ask(state: Form, config) -> Form:
            return {"answer": interrupt({"for": config["configurable"]["who"]})}

        graph = StateGraph(Form).add_node(ask).add_edge(START, "ask").compile(InMemorySaver())
    """,
    "src/app/made/index.py": """
        from lib.graphs import counter

        async def graph(config):
            return counter
    """,
}
SHOP, HELLO = "/shop/[tenant]#agent", "/hello/[name]#workflow"


def test_a_workflow_with_a_tool_and_a_data_file(host, thread):
    assert host.run(HELLO, {"name": "Ada"}, thread) == {"name": "Ada", "greeting": "Hello, Ada!"}
    assert host.run(HELLO, {"greeting": ""}, thread)["greeting"] == "Hello, Ada!"  # the thread remembers


@pytest.mark.parametrize("value", [{"a": [1]}, {}, [1, 2], "text", 0, None])
def test_a_workflows_output_is_what_it_returned(host, thread, value):
    assert host.run("/echo#workflow", {"value": {"earlier": 1}}, thread) == {"earlier": 1}
    assert host.run("/echo#workflow", {"value": value}, thread) == value


def test_a_workflow_with_empty_input(host):
    assert host.run("/echo#workflow", {}) == host.run("/echo#workflow") == "nothing"


def test_a_chain(host):
    assert host.run("/docs/[...slug]#chain", {"slug": ["a", "b"]}) == {"title": "A / B"}


@pytest.mark.parametrize("route", ["/counter#graph", "/made#graph"])
def test_a_graph_keeps_its_state(host, thread, route):
    assert [host.run(route, {"visits": 0}, thread) for _ in range(2)] == [{"visits": 1}, {"visits": 2}]


def test_a_graphs_interrupt(host, thread):
    route = "/ask/[...who]#graph"
    assert host.run(route, {"who": ["a", "b"], "answer": ""}, thread)["__interrupt__"]
    assert host.pending(thread) == [{"for": ["a", "b"]}]
    assert host.resume(route, thread, "yes") == {"answer": "yes"}


def test_an_agents_tools_state_and_parameters(host, model, thread):
    model.plays(Reply(calls=[("note", {"word": "a"}), ("note", {"word": "b"})]), says("Noted"))
    host.run(SHOP, user(tenant="acme", day="2030-01-02"), thread)
    model.plays(calls("note", word="c"), says("Again"))
    output = host.run(SHOP, user(), thread)
    assert (output["total"], output["seen"], output["day"]) == (16, ["start", "a", "b", "c"], "2030-01-02")
    assert [each["type"] for each in output["messages"][-4:]] == ["human", "ai", "tool", "ai"]
    assert json.loads(output["messages"][-2]["content"]) == ["acme", 2030]


def test_bad_arguments_go_back_to_the_model(host, model):
    model.plays(Reply(calls=[("note", '{"word": "hal'), ("note", {"word": 1}), ("nope", {})]))
    output = host.run(SHOP, user(tenant="a"))
    assert [each["status"] for each in output["messages"] if each["type"] == "tool"] == ["error"] * 3
    assert output["total"] == 10


def test_tokens_stream(host, model):
    model.plays(says("one two three"))
    assert host.tokens(SHOP, user(tenant="a")) == ["one", " two", " three"]


def test_retry_and_a_thread_after_a_failure(host, model, thread):
    model.plays(fails(401))
    with pytest.raises(RunFailed):
        host.run(SHOP, user(tenant="a"), thread)
    model.plays(fails(503), says("Back"))
    assert host.run(SHOP, user(tenant="a"), thread)["messages"][-1]["content"] == "Back"


def test_structured_output(host, model):
    model.plays(says('{"score": 3}'))
    assert host.run("/typed#agent", user())["structured_response"] == {"score": 3}


@pytest.mark.parametrize(
    ("route", "input", "cause"),
    [
        (SHOP, user(), "tenant"),
        (SHOP, user(tenant="a", day="soon"), "day"),
        (SHOP, {"tenant": "a", "messages": [{"role": "wizard", "content": ""}]}, "role"),
        (HELLO, {"name": "a", "greeting": 3}, "greeting"),
        ("/keyless#agent", user(), "B4_E1116: GROQ_API_KEY"),
        ("/echo#workflow", {"fail": True}, "asked to fail"),
    ],
)
def test_a_failure_names_its_cause(host, route, input, cause):
    with pytest.raises(RunFailed, match=cause):
        host.run(route, input)


def test_parameters_outlast_an_edit_of_the_state(host, model, thread):
    if not isinstance(host, LangGraphWire):
        pytest.skip("only LangGraph's wire can edit state")
    host.run(SHOP, user(tenant="acme"), thread)
    host.client.threads.update_state(thread, {"total": 1})
    assert host.run(SHOP, user(), thread)["total"] == 11
