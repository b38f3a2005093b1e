"""Runs inside the app of test_harnesses.py."""

import asyncio
import os
import traceback

import pytest

from b4c.errors import EnvironmentFault
from b4c.testing import Todo, load_app, script
from b4c.testing.models import Models

RED = {"team": "red"}


def test_plans_subagents_offloading_and_errors(agent_harness):
    model = (
        script()
        .user("Go")
        .calls_tool("writeTodos", {"todos": [{"content": "Look", "status": "in_progress"}]})
        .calls_tool("task", {"subagent": "scout", "input": "Survey"})
        .calls_tool("big")
        .calls_tool("readFile", {"path": "absent.txt"})
        .replies("All seen.")
    )
    chat = agent_harness("/lead/[team]", script().user("Survey").calls_tool("big").replies("Clear."))
    run = chat.run("Go", model, params=RED)
    assert run.tool_names == ["writeTodos", "task", "big", "readFile"]
    assert run.todos == run.plan_updates[-1] == [Todo("Look", "in_progress")]
    assert [(each.name, each.final_message, each.tool_names) for each in run.subagents] == [
        ("scout", "Clear.", ["big"])
    ]
    assert [each.name for each in run.tool_results if each.offloaded] == ["big"]
    assert [each.name for each in run.tool_errors] == ["readFile"]
    assert run.system_prompt.startswith("Lead.")
    assert "".join(run.tokens) == run.final_message == "All seen."


def test_a_miss_that_the_app_swallows_fails_the_test(agent_harness):
    model = script().user("Go").calls_tool("task", {"subagent": "scout", "input": "Survey"}).replies("Fine.")
    with pytest.raises(AssertionError, match="Survey"):
        agent_harness("/lead/[team]").run("Go", model, params=RED)


@pytest.mark.parametrize("attempt", [1, 2])
def test_each_test_starts_clean(b4_app, agent_harness, protocol_client, attempt):
    assert protocol_client.post("/threads/search", json={}, headers={"x-user": "a"}).json() == []
    assert (b4_app.workspace / "note.txt").read_text() == "first"
    assert b4_app.call(b4_app.runner.memories()) is not None
    model = (
        script().user("Go").calls_tool("writeFile", {"path": "note.txt", "content": "second"}).replies("Ok")
    )
    run = agent_harness("/lead/[team]").run("Go", model, params=RED)
    assert (b4_app.workspace / "note.txt").read_text() == "second"
    assert protocol_client.get(f"/threads/{run.thread_id}", headers={"x-user": "a"}).status_code == 200


def test_a_sibling_shares_only_the_lifespan(b4_app):
    other = b4_app.sibling()
    model = script().user("Go").calls_tool("writeFile", {"path": "new.txt", "content": "x"}).replies("Ok")
    run = other.call(
        other.run("/lead/[team]", other.as_input("/lead/[team]", "Go") | RED, models=Models(model))
    )
    assert (other.workspace / "new.txt").exists() and not (b4_app.workspace / "new.txt").exists()
    assert b4_app.call(b4_app.runner.find(run.thread_id)) is None
    assert b4_app.module("src/lib/seen.py").starts == [1]


def test_failures_are_results_that_name_the_source(agent_harness):
    run = agent_harness("/div").run({"n": 0})
    assert run.error == "ZeroDivisionError: division by zero"
    assert traceback.extract_tb(run.exception.__traceback__)[-1].filename.endswith("src/app/(x)/div/index.py")
    assert "team" in agent_harness("/lead/[team]").run("Go").error


def test_a_graph_is_resumed_by_value_or_by_id(agent_harness):
    chat = agent_harness("/ask")
    assert chat.run({}).interrupts[0].value == "Well?"
    assert chat.resume({"ok": True}).output == {"answer": {"ok": True}}
    chat.reset()
    paused = chat.run({})
    assert chat.resume({paused.interrupts[0].id: {"ok": False}}).state == {"answer": {"ok": False}}
    with pytest.raises(AssertionError, match="did not pause"):
        chat.resume("again")


def test_the_environment_and_its_key(protocol_client):
    assert os.environ["GREETING"] == "hei" and "B4_DATABASE_URL" not in os.environ
    del protocol_client.headers["authorization"]
    assert protocol_client.post("/threads", json={}, headers={"x-user": "a"}).status_code == 401


def test_from_async_code(agent_harness):
    async def main():
        return agent_harness("/div").run({"n": 4}).output

    assert asyncio.run(main()) == 0.25


def test_evals_are_bundled_and_a_process_holds_one_app(b4_app, tmp_path):
    module = b4_app.module("src/app/lead/[team]/evals/a.b_eval.py")
    assert module.rows == "{}" and module.agent is b4_app.module("src/app/lead/[team]/index.py").agent
    assert load_app(b4_app.root) is b4_app
    (tmp_path / "src/app").mkdir(parents=True)
    with pytest.raises(EnvironmentFault, match="process of its own"):
        load_app(tmp_path)
    with pytest.raises(EnvironmentFault, match="/support"):
        b4_app.route_key("/suport")


def test_live_then_a_recording_of_two_turns_that_replays(agent_harness):
    live = agent_harness("/real", live=True).run("Hi")
    assert (live.final_message, live.usage.total_tokens) == ("Live.", 8)
    recording = agent_harness("/real", record=True)
    recording.run("First")
    recording.run("Second")
    replay = agent_harness("/real", recording.recorded_fixtures())
    assert [replay.run(text).final_message for text in ("First", "Second")] == ["One.", "Two."]
