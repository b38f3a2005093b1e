"""The store and the graphs, without a server."""

import asyncio
import sqlite3
from contextlib import closing
from typing import Annotated, TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, StateGraph

from b4run import Agent, ToolContext
from b4run.errors import StoreError
from b4run.routes import load_programs, load_services
from b4run.runs import RunEvent, Viewer
from b4run.runs.run import BACKLOG_BYTES, DeltaEvent
from b4run.spec import AppSpec, RouteSpec, ToolSpec
from b4run.stores.sqlite.checkpointer import SqliteCheckpointer
from b4run.stores.sqlite.database import SqliteDatabase
from b4run.stores.sqlite.migrations import MIGRATIONS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "b4.sqlite"


def test_the_checkpointer_conforms(path):
    @checkpointer_test(name="b4run")
    async def checkpointer():
        with closing(SqliteDatabase(path)) as database:
            yield SqliteCheckpointer(database)

    report = asyncio.run(validate(checkpointer))
    assert report.passed_all_base(), report.to_dict()


def test_history_keeps_lists_as_they_were_at_each_step(path):
    class State(TypedDict):
        rows: list
        deltas: Annotated[list, DeltaChannel(lambda state, writes: [*state, *writes], snapshot_frequency=2)]

    def step(state):
        state["rows"][0]["count"] += 1  # in place
        return {"rows": [*state["rows"], {}], "deltas": len(state["rows"])}

    config = {"configurable": {"thread_id": "t"}}
    with closing(SqliteDatabase(path)) as database:
        graph = StateGraph(State).add_node(step).add_edge(START, "step").compile(SqliteCheckpointer(database))
        for input in ({"rows": [{"count": 0}]}, {}, {}):
            graph.invoke(input, config, durability="sync")
        ends = [each.values for each in graph.get_state_history(config) if not each.next]
    assert ends == [{"rows": [{"count": n}] + [{}] * n, "deltas": [1, 2, 3][:n]} for n in (3, 2, 1)]


def test_a_migration_is_applied_whole_or_not_at_all(path):
    SqliteDatabase(path).close()
    with pytest.raises(StoreError):
        SqliteDatabase(path, [*MIGRATIONS, ["CREATE TABLE extra (a)", "not SQL"]])
    for _ in range(2):
        SqliteDatabase(path, [*MIGRATIONS, ["CREATE TABLE extra (a)"]]).close()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS) + 1,)


@pytest.mark.parametrize(
    ("statement", "words"),
    [("PRAGMA user_version = 999", "a newer b4c"), ("CREATE TABLE other (a)", "another program")],
)
def test_a_database_of_another_format_is_left_untouched(path, statement, words):
    with closing(sqlite3.connect(path)) as db:
        db.execute(statement)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=f"B4_E1115: .*{words}"):
        SqliteDatabase(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_viewer_that_falls_behind_is_detached():
    viewer = Viewer()
    for _ in range(2):
        viewer.put(RunEvent("chunk", b"x" * BACKLOG_BYTES))
    assert asyncio.run(viewer.take(None)) == [RunEvent("detached", b'{"reason":"overflow"}')]
    assert asyncio.run(viewer.take(None)) is None


def test_an_agents_graph_runs_under_another_host_and_reports_to_its_callbacks():
    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools):
            return self

    class Trace(BaseCallbackHandler):
        def on_chat_model_start(self, *args, **kwargs):
            traced.append("model")

        def on_tool_start(self, serialized, *args, **kwargs):
            traced.append(serialized["name"])

    def whose(ctx: ToolContext) -> str:
        return ctx.params["tenant"]

    async def run():
        programs = load_programs(load_services(AppSpec(name="app", routes=[route]), "langgraph"))
        graph = await programs[route.key].graph(None, {})
        return await graph.ainvoke({"messages": [("user", "Hi")], "tenant": "acme"}, {"callbacks": [Trace()]})

    traced = []
    replies = [AIMessage("", tool_calls=[{"id": "c", "name": "whose", "args": {}}]), "Yours"]
    route = RouteSpec(
        id="/[tenant]",
        kind="agent",
        entry=Agent(model=Scripted(messages=iter(replies), disable_streaming=True)),
        source="index.py",
        params={"tenant": "one"},
        tools=[ToolSpec("whose", whose, "whose.py", {"deferred": True})],
    )
    assert [each.content for each in asyncio.run(run())["messages"]] == ["Hi", "", "acme", "Yours"]
    assert traced == ["model", "whose", "model"]


def test_a_viewer_gets_quick_tokens_together_and_any_other_event_at_once(monkeypatch):
    async def watch():
        viewer, token = Viewer(), DeltaEvent("chunk", b'"a"')
        viewer.put(token)
        assert await viewer.take(None) == [token]
        viewer.put(token)
        taking = asyncio.create_task(viewer.take(None))
        await asyncio.sleep(0)
        assert not taking.done()
        viewer.put(token)
        viewer.put(end := RunEvent("message_end", b"{}"))
        assert await taking == [token, token, end]
        monkeypatch.undo()
        for _ in range(3):  # the last token before a silence comes too
            viewer.put(token)
            assert await viewer.take(None) == [token]

    monkeypatch.setattr("b4run.runs.run._GATHER_SECONDS", 3600)
    asyncio.run(watch())
