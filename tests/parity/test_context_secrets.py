"""A `create_agent` made by a factory that needs middleware's context, which must never be stored."""

import pytest

from tests.support.apps import App
from tests.support.hosts import hosted
from tests.support.model import Reply, calls, says
from tests.support.server import user

SECRET = "hush-token"
ROUTE = "/memory#graph"
FILES = {
    "src/middleware.py": f"""
        from b4run import allow

        def middleware(req):
            return allow({{"user": "u1", "token": "{SECRET}"}})
    """,
    "src/app/memory/index.py": """
        from dataclasses import dataclass, field
        from langchain.agents import create_agent
        from langchain.tools import ToolRuntime, tool
        from langchain_openai import ChatOpenAI
        from langgraph.types import interrupt

        client_context = ["size"]

        @dataclass(kw_only=True)
        class Context:
            user: str
            size: int = 1
            tags: list[str] = field(default_factory=list)

            def __post_init__(self):
                if self.size < 1:
                    raise ValueError("size must be positive")

        @tool
        def remember(runtime: ToolRuntime[Context, dict]) -> str:
            "Remember."
            space = ("memories", runtime.context.user)
            runtime.store.put(space, "a", {"text": "tea"})
            return str([each.value for each in runtime.store.search(space, query="drink")])

        @tool
        def ask() -> str:
            "Ask."
            return interrupt("sure?")

        @tool
        def fail() -> str:
            "Fail."
            raise RuntimeError("it broke")

        def graph(config):
            config["configurable"]["token"]
            model = ChatOpenAI(model="gpt-5-mini")
            return create_agent(model, [remember, ask, fail], context_schema=Context).with_config(config)
    """,
    "src/app/other/index.py": """
        from langgraph.graph import START, MessagesState, StateGraph

        graph = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
    """,
}


@pytest.fixture(scope="module")
def host(tmp_path_factory, scripted):
    with hosted(App(tmp_path_factory.mktemp("app") / "root", FILES), "server", scripted.env) as running:
        yield running


def stored(host):
    found = [path.read_bytes() for path in host.server.data.glob("b4.sqlite*")]
    assert any(b"remember" in each for each in found)
    return b"".join(found)


def test_a_paused_run_is_read_and_resumed(host, model, thread):
    model.plays(calls("remember"), calls("ask"), says("done"))
    assert host.run(ROUTE, user(), thread)["__interrupt__"]
    assert host.pending(thread) == ["sure?"]
    state = host.server.http.get(f"/threads/{thread}/state").json()
    assert "tea" in str(state["values"])
    assert "done" in str(host.resume(ROUTE, thread, "yes")["messages"][-1])
    assert SECRET.encode() not in stored(host)


@pytest.mark.parametrize("route", [ROUTE, "/other#graph"])
def test_a_failed_run_is_followed_by_another(host, model, thread, route):
    model.plays(Reply(calls=[("remember", {}), ("fail", {})]), says("done"))
    body = {"route": ROUTE, "input": user()}
    assert host.server.http.post(f"/threads/{thread}/runs/wait", json=body).status_code == 500
    assert "it broke" in host.server.log
    assert host.run(route, user(), thread)["messages"]
    assert SECRET.encode() not in stored(host)


def test_a_context_that_its_class_refuses_is_invalid_input(host, thread):
    body = {"route": ROUTE, "input": user(), "context": {"size": 0}}
    response = host.server.http.post(f"/threads/{thread}/runs/wait", json=body)
    assert (response.status_code, "size must be positive" in response.text) == (400, True)
