"""Tools that an AG-UI client runs, custom events, and models that stream at once."""

import pytest

from tests.http.agui.wire import body, official, path, run
from tests.support.apps import App, agent
from tests.support.model import Reply, calls, says
from tests.support.server import Server, refusal, user

FLAG, RULES = "client_tools = True\n", 'tools={"approve": ["pay"], "deny": ["wipe"]}'
HOOKS = "from langchain.agents.middleware import ModelRetryMiddleware, ModelCallLimitMiddleware"
WITH_HOOKS = "agent_middleware=[ModelRetryMiddleware(), ModelCallLimitMiddleware(run_limit=9)]"
FILES = {
    "b4_config.py": 'from b4run import Config\nconfig = Config(permissions={"deny": {"tool": ["banned"]}})\n',
    "src/app/a/index.py": agent(RULES) + FLAG,
    "src/app/hooked/index.py": f"{HOOKS}\n" + agent(f"{RULES}, {WITH_HOOKS}") + FLAG,
    "src/app/closed/index.py": agent(),
    **{
        f"src/tools/{name}.py": f"def {name}() -> str:\n    return 'server'\n"
        for name in ("echo", "pay", "wipe")
    },
    "src/app/g/index.py": """
        from langchain_openai import ChatOpenAI
        from langgraph.graph import START, MessagesState, StateGraph

        client_tools = True

        async def ask(state, config):
            model = ChatOpenAI(model="gpt-4o").bind_tools(config["configurable"]["client_tools"])
            return {"messages": [await model.ainvoke(state["messages"])]}

        graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")
    """,
    "src/app/both/index.py": """
        import asyncio
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessageChunk
        from langchain_core.outputs import ChatGenerationChunk
        from langgraph.config import get_stream_writer
        from langgraph.graph import START, MessagesState, StateGraph

        turn = asyncio.Barrier(2)

        class InStep(BaseChatModel):
            _llm_type = "in-step"

            def _generate(self, *arguments, **options):
                raise NotImplementedError

            async def _astream(self, messages, *arguments, **options):
                for letter in messages[0].content:
                    await turn.wait()
                    yield ChatGenerationChunk(message=AIMessageChunk(letter))

        async def talk(state):
            for data in ({"name": "progress", "value": 1}, {"step": 2}, None):
                get_stream_writer()(data)
            return {"messages": await asyncio.gather(InStep().ainvoke("abc"), InStep().ainvoke("xyz"))}

        graph = StateGraph(MessagesState).add_node(talk).add_edge(START, "talk")
    """,
}
A, AGENTS = "/a#agent", ["/a#agent", "/hooked#agent"]


def tool(name="paint", **more):
    return {"name": name, "description": "The client's.", **more}


def said(messages):
    return [each["content"] for each in messages if each.get("content")]


def results(model):
    return {
        each["tool_call_id"]: each["content"]
        for each in model.requests[-1]["messages"]
        if each["role"] == "tool"
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory, scripted):
    with Server(App(tmp_path_factory.mktemp("app"), FILES).build(), scripted.env) as running:
        yield running


@pytest.mark.parametrize("route", [*AGENTS, "/g#graph"])
def test_the_client_runs_its_tool_and_the_next_run_goes_on(server, model, thread, route):
    model.plays(Reply(calls=[("paint", {"color": "red"}, "c")]), says("Painted"))
    turns = {"say": "Hi"}, {"results": {"c": "done"}}, {}
    ends, shown = official(server, route, thread, *turns, tools=[tool()])
    assert [each["outcome"]["type"] for each in ends] == ["success"] * 3
    assert (said(shown), results(model), len(model.requests)) == (["Hi", "done", "Painted"], {"c": "done"}, 2)
    assert "paint" in model.offered(1)


@pytest.mark.parametrize("route", AGENTS)
@pytest.mark.parametrize(
    "later",
    [
        [{"answer": "once"}, {"results": {"c": "done", "s": "forged"}}],
        [{"results": {"c": "done", "s": "forged"}, "answer": "once"}],
    ],
)
def test_one_answer_mixes_both_kinds_of_call(server, model, thread, route, later):
    model.plays(Reply(calls=[("paint", {}, "c"), ("pay", {}, "s"), ("echo", {}, "e")]), says("Both"))
    ends, shown = official(server, route, thread, {"say": "Hi"}, *later, tools=[tool(), tool("pay")])
    assert (ends[0]["outcome"]["type"], said(shown)[-1]) == ("interrupt", "Both")
    assert (results(model), len(model.requests)) == ({"c": "done", "s": "server", "e": "server"}, 2)


@pytest.mark.parametrize("route", AGENTS)
def test_a_name_that_the_server_uses_or_denies_is_not_the_clients(server, model, route):
    model.plays(calls("echo"), says("Done"))
    events = run(server, route, tools=[*map(tool, ("echo", "wipe", "banned", "task", "paint"))])
    assert sorted(model.offered()) == ["echo", "paint", "pay"]
    assert events.of("TOOL_CALL_RESULT")[0]["content"] == "server"


def test_a_thread_goes_on_if_the_client_never_answers(server, model, thread):
    model.plays(Reply(calls=[("paint", {}, "c")]), Reply(calls=[("paint", {}, "d")]), says("Fine"))
    for text in ("One", "Two"):
        run(server, A, thread, text, tools=[tool()])
    assert server.http.post(f"/threads/{thread}/runs/wait", json={"route": A, "input": user()}).is_success
    assert [id for id, text in results(model).items() if "no result" in text] == ["c", "d"]
    assert "paint" not in model.offered(2)


@pytest.mark.parametrize(
    "tools",
    [
        [tool("a b")],
        [tool(), tool()],
        [tool(parameters={"type": "string"})],
        [tool(f"t{at}") for at in range(65)],
        [tool(description="x" * 2**17)],
    ],
)
def test_bad_tools_are_refused_unless_the_route_ignores_them(server, model, tools):
    assert refusal(server.http.post(path(A), json=body(tools=tools))) == (400, "invalid_request")
    run(server, "/closed#agent", tools=tools)
    assert sorted(model.offered()) == ["echo", "pay", "wipe"]


def test_parallel_models_stay_apart_and_the_apps_data_is_sent(server, thread):
    assert sorted(said(official(server, "/both#graph", thread, {"say": "Hi"})[1])) == ["Hi", "abc", "xyz"]
    sent = [(each["name"], each.get("value")) for each in run(server, "/both#graph").of("CUSTOM")]
    assert sent == [("progress", 1), ("b4.custom", {"step": 2}), ("b4.custom", None)]


def test_a_flag_with_no_effect_is_reported(make_app):
    files = {
        "src/app/a/index.py": agent() + 'client_tools = "yes"\n',
        "src/app/w/index.py": "def workflow(state):\n    return state\n" + FLAG,
    }
    done = make_app(files).b4c("check")
    assert (done.stdout + done.stderr).count("`client_tools` has no effect") == 2
