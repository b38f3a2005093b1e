"""Only the model is scripted. The tools, the subagent, memory and approvals are real, on temporary data."""

import pytest
from b4c.testing import Todo, script, seed_memory


@pytest.fixture
def agent(agent_harness):
    return agent_harness("/research")


def use_tool(agent, name, args):
    """A turn in which the model calls one tool."""
    run = agent.run("Go on", fixtures=script().user("Go on").calls_tool(name, args).replies("Done."))
    assert run.error is None
    return run


def test_the_coordinator_delegates_and_updates_its_plan(agent):
    task = "Find out what an idempotency key does."
    run = agent.run(
        "Is it safe to retry a payment?",
        fixtures=script()
        .user("retry a payment")
        .calls_tool("task", {"subagent": "researcher", "input": task})
        .calls_tool("writeTodos", {"todos": [{"content": "Find evidence", "status": "completed"}]})
        .replies("Yes, with an idempotency key. [corpus/idempotency.md]")
        # The task is the researcher's user message.
        .user(task)
        .calls_tool("read_document", {"path": "corpus/idempotency.md"})
        .replies("It makes a POST safe to repeat. [corpus/idempotency.md]"),
    )
    assert run.error is None
    [researcher] = run.subagents
    assert "The server stores the result" in researcher.tool_results[0].content
    assert run.tool_results[0].content == researcher.final_message
    assert run.todos == [Todo("Find evidence", "completed")]


def test_the_skill_is_listed_and_read_on_demand(agent):
    run = use_tool(agent, "readSkill", {"name": "write-report"})
    assert "write-report" in run.system_prompt
    assert "Open questions" not in run.system_prompt
    assert "Open questions" in run.tool_results[0].content


def test_only_a_long_document_is_offloaded(agent):
    assert use_tool(agent, "read_document", {"path": "corpus/status-codes.md"}).tool_results[0].offloaded
    agent.reset()
    assert not use_tool(agent, "read_document", {"path": "corpus/retries.md"}).tool_results[0].offloaded


def test_an_unknown_document_is_an_error_that_lists_the_known_ones(agent):
    [error] = use_tool(agent, "read_document", {"path": "corpus/volcanoes.md"}).tool_errors
    assert "corpus/retries.md" in error.content


@pytest.mark.parametrize(("answer", "is_saved"), [("once", True), ("deny", False)])
def test_a_report_is_saved_only_after_approval(agent, b4_app, answer, is_saved):
    report = b4_app.workspace / "reports/approval-test.md"
    paused = use_tool(agent, "save_report", {"name": "approval-test", "text": "Use jitter."})
    assert [each.detail["toolName"] for each in paused.interrupts] == ["save_report"]
    assert not report.exists()

    assert agent.resume(answer).error is None
    assert report.exists() == is_saved


def test_an_approved_preference_is_recalled(agent, b4_app):
    namespace = {"workspace": b4_app.spec.name, "route": "/research"}
    seed_memory(b4_app, [{"namespace": namespace, "content": "Write reports for beginners."}])
    run = use_tool(agent, "recall", {"query": "reports"})
    assert "for beginners" in run.tool_results[0].content


def test_a_new_preference_waits_for_review(agent):
    preference = {"data": {"topic": "length", "value": "one page"}, "content": "Keep reports to one page."}
    assert not use_tool(agent, "remember", preference).tool_errors
    agent.reset()
    assert "one page" not in use_tool(agent, "recall", {"query": "reports"}).tool_results[0].content
