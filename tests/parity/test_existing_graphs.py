"""LangGraph code as it is written for LangGraph's own server."""

import uuid

import pytest

from tests.support.apps import App
from tests.support.hosts import LangGraphWire, RunFailed, hosted
from tests.support.model import calls, says
from tests.support.server import user

SHARED = """
    from dataclasses import dataclass
    from typing import Any, TypedDict
    from langchain_core.callbacks import BaseCallbackHandler
    from langgraph.graph import START, StateGraph

    log = []

    class Counter(BaseCallbackHandler):
        def on_chain_start(self, *_, name=None, **__):
            if name == "noted":
                log.append("callback")

    class State(TypedDict, total=False):
        out: Any
        fail: bool

    @dataclass
    class Context:
        tone: str
        model: str = "none"

    def single(node, **options):
        return StateGraph(State, **options).add_node("noted", node).add_edge(START, "noted").compile()
"""
FILES = {
    "b4_config.py": "import b4run, lib\nconfig = b4run.Config(callbacks=[lib.Counter()])",
    "src/lib.py": SHARED,
    "src/app/log/index.py": """
        from lib import log

        def workflow(state):
            seen, log[:] = log[:], []
            return {"log": seen}
    """,
    "src/app/typed/[shop]/index.py": """
        from lib import Context, single

        client_context = ["tone", "model"]

        def inner(state, config, runtime):
            given = config["configurable"]
            return {"out": [type(runtime.context).__name__, len(runtime.context.tone), len(given["tone"])]}

        def graph(config):
            shop = config["configurable"].get("shop")
            child = single(inner)
            return single(lambda state: {"out": [shop, *child.invoke(state)["out"]]}, context_schema=Context)
    """,
    "src/app/needy/index.py": """
        from lib import single

        client_context = ["tone"]

        def graph(config):
            tone = config["configurable"]["tone"]

            def node(state):
                if state["fail"]:
                    raise ValueError("asked to fail")
                return {"out": tone}

            return single(node)
    """,
    "src/app/saved/index.py": """
        async def graph(config):
            from lib import single

            async def node(state, config):
                saver = config["configurable"]["__pregel_checkpointer"]
                found = [each async for each in saver.alist({"configurable": {"thread_id": state["out"]}})]
                spaces = {each.config["configurable"]["checkpoint_ns"] for each in found}
                return {"out": [len(spaces), str([each.metadata for each in found])]}

            return single(node)
    """,
    "src/app/strict/index.py": """
        from pydantic import BaseModel
        from lib import single

        client_context = ["size"]

        class Context(BaseModel):
            size: int = 1

        graph = single(lambda state, runtime: {"out": runtime.context.size}, context_schema=Context)
    """,
    "src/app/empty/index.py": """
        from lib import single

        graph = single(single(lambda state, runtime: {"out": repr(runtime.context)}))
    """,
    "src/app/chained/index.py": """
        from langchain_core.runnables import RunnableLambda
        from langgraph.runtime import get_runtime

        client_context = ["tone"]
        chain = RunnableLambda(lambda _, config: [get_runtime().context, config["configurable"].get("tone")])
    """,
    "src/app/managed/index.py": """
        import asyncio, contextlib, contextvars
        from lib import log, single

        inside = contextvars.ContextVar("inside", default=False)

        def node(state):
            log.append("node")
            if state.get("fail"):
                raise ValueError("asked to fail")
            return {"out": inside.get()}

        @contextlib.asynccontextmanager
        async def graph(config):
            task, token = asyncio.current_task(), inside.set(True)
            log.append("enter")
            yield single(node)
            inside.reset(token)
            log.append("exit" if asyncio.current_task() is task else "exit in another task")
    """,
    "src/app/once/index.py": """
        import contextlib
        from lib import single

        calls = []

        @contextlib.contextmanager
        def graph():
            calls.append("enter")
            yield single(lambda state: {"out": calls[:]})
            calls.append("exit")
    """,
    "src/app/func/index.py": """
        from langgraph.func import entrypoint, task
        from langgraph.types import interrupt

        @task
        def double(n):
            return 2 * n

        @entrypoint()
        def workflow(input, *, previous, store):
            total = double(input["n"]).result() + (previous or 0)
            total += interrupt("more?") if input.get("ask") else 0
            earlier = store.get(("totals",), input["key"])
            store.put(("totals",), input["key"], {"total": total})
            return entrypoint.final(value={"total": total, "kept": earlier and earlier.value}, save=total)

        graph = workflow
    """,
    "src/app/nested/index.py": """
        from langchain_openai import ChatOpenAI
        from langgraph.config import get_stream_writer
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode

        def look() -> str:
            "Look."
            get_stream_writer()({"looking": True})
            return "seen"

        def ask(state):
            return {"messages": [ChatOpenAI(model="gpt-5-mini").invoke(state["messages"])]}

        def chain_of(*nodes):
            return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()

        child = chain_of(("ask", ask), ("tools", ToolNode([look])), ("answer", ask))
        graph = chain_of(("outer", chain_of(("called", lambda state: child.invoke(state)))))
    """,
}
TYPED = "/typed/[shop]#graph"


@pytest.fixture(scope="module", params=["server", "langgraph"])
def host(request, tmp_path_factory, scripted):
    """`edge` runs graphs as `server` does."""
    with hosted(App(tmp_path_factory.mktemp("app") / "root", FILES), request.param, scripted.env) as running:
        yield running


def run(host, route, input, context, thread=None):
    if isinstance(host, LangGraphWire):
        return host.run(route, input, thread, context=context)
    body = {"route": route, "input": input, "context": context}
    response = host.server.http.post(f"/threads/{thread or uuid.uuid4()}/runs/wait", json=body)
    if response.is_error:
        raise RunFailed(response.json()["error"]["message"])
    return response.json()


def logged(host):
    return host.run("/log#workflow", {})["log"]


def test_context_reaches_the_factory_and_subgraphs_and_is_not_stored(host, thread):
    output = run(host, TYPED, {"shop": "tea"}, {"tone": "hush-1", "model": "hush-2"}, thread)
    assert output["out"] == ["tea", "Context", 6, 6]
    namespaces, metadata = host.run("/saved#graph", {"out": thread})["out"]
    assert "hush" not in metadata and "'step'" in metadata
    assert namespaces == 2 or isinstance(host, LangGraphWire)


def test_a_factory_has_its_context_after_a_failed_run(host, thread):
    with pytest.raises(RunFailed, match="asked to fail"):
        run(host, "/needy#graph", {"fail": True}, {"tone": "a"}, thread)
    assert run(host, "/needy#graph", {"fail": False}, {"tone": "b"}, thread)["out"] == "b"


def test_context_is_checked(host):
    assert run(host, "/strict#graph", {}, {"size": "3"})["out"] == 3
    for route, context, words in [
        ("/strict#graph", {"size": "big"}, "context.size"),
        (TYPED, {}, "context.tone"),
        ("/empty#graph", {"user": "bob"}, "client_context"),
    ]:
        with pytest.raises(RunFailed, match=words):
            run(host, route, {"shop": "tea"}, context)


def test_an_empty_context_and_a_chains(host):
    assert host.run("/empty#graph", {})["out"] == "{}"
    assert host.run("/chained#chain", {}) == [{}, None]
    assert run(host, "/chained#chain", {}, {"tone": "warm"}) == [{"tone": "warm"}, "warm"]


def test_a_context_manager_surrounds_each_run_and_callbacks_see_it(host):
    logged(host)
    assert host.run("/managed#graph", {})["out"] is True
    assert logged(host)[:4] == ["enter", "callback", "node", "exit"]
    if isinstance(host, LangGraphWire):  # where the server leaves it
        return
    with pytest.raises(RunFailed, match="asked to fail"):
        host.run("/managed#graph", {"fail": True})
    assert logged(host)[:4] == ["enter", "callback", "node", "exit"]
    with pytest.raises(RunFailed, match="Must be an object"):
        host.run("/managed#graph", [1])
    assert logged(host)[:2] == ["enter", "exit"]


def test_a_factory_with_no_parameter_is_entered_once(host):
    assert [host.run("/once#graph", {})["out"] for _ in range(2)] == [["enter"]] * 2


def test_an_entrypoint_has_previous_interrupts_and_the_store(host, thread):
    assert host.run("/func#graph", {"n": 1, "key": thread}, thread) == {"total": 2, "kept": None}
    parked = host.run("/func#graph", {"n": 2, "key": thread, "ask": True}, thread)
    assert parked["__interrupt__"] and host.pending(thread) == ["more?"]
    assert host.resume("/func#graph", thread, 10) == {"total": 16, "kept": {"total": 2}}
    assert host.run("/func#graph", {"n": 0, "key": thread}) == {"total": 0, "kept": {"total": 16}}


def test_events_come_from_subgraphs(host, model):
    model.plays(calls("look"), says("one two"))
    if isinstance(host, LangGraphWire):
        modes = ["custom", "messages-tuple"]
        parts = host.client.runs.stream(
            None, "/nested#graph", input=user(), stream_mode=modes, stream_subgraphs=True
        )
        events = [(part.event.split("|")[0], part.data) for part in parts]
        assert ("custom", {"looking": True}) in events
        assert {"seen", "one", " two"} <= {data[0]["content"] for name, data in events if name == "messages"}
        return
    events = host.server.stream("/nested#graph", user())
    assert (events.named("chunk"), events.named("custom")) == (["one", " two"], [{"looking": True}])
    assert [len(events.named(name)) for name in ("tool_call", "tool_result")] == [1, 1]
