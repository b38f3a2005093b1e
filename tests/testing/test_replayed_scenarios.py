"""A scenario's `tool_results` and `answers`: what they let pass, and what they must not."""

import re

from tests.support.apps import App
from tests.testing.desk import DESK

SCENARIOS = """
    from b4c.testing import Scenario, ToolCallResult, script

    PAID = ToolCallResult("refund", "paid")

    def run(name, tool="refund", **more):
        model = script().user("Hi").calls_tool(tool, {"cents": 5} if tool == "refund" else {}).replies("Ok.")
        return Scenario(name, input="Hi", fixtures=model, principal="ann", **more)

    def gave(content):
        return lambda r: [each.content for each in r.tool_results] == [content] and len(r.tool_calls) == 1

    scenarios = [
        run("ok_replayed", answers={"refund": ["once"]}, tool_results=[PAID], check=gave("paid")),
        run("ok_real", answers={"refund": "once"}, check=gave("5 to ann of None")),
        run("ok_mock_first", answers={"refund": "once"}, tool_results=[PAID],
            mock_tools={"refund": lambda: "mock"}, check=gave("mock")),
        run("ok_denied", answers={"refund": "deny"}, tool_results=[], check=lambda r: r.tool_errors),
        run("ok_never_asked", "note", answers={"refund": "once", "note": "once"}, check=gave("<>")),
        run("bad_no_result", answers={"refund": "once"}, tool_results=[]),
        run("bad_other_id", answers={"refund": "once"}, tool_results=[ToolCallResult("refund", "", id="x")]),
        run("bad_unused", answers={"refund": ["once", "once"]}),
        run("bad_unanswered", answers={"note": "once"}),
        run("bad_answer", answers={"refund": "always"}),
    ]
"""


def test_results_stand_in_for_tools_and_answers_go_on_with_the_run(tmp_path):
    app = App(tmp_path, {**DESK, "src/app/desk/saved_1_test.py": SCENARIOS})
    report = app.b4c("test", "-v", status=1).stdout
    outcomes = re.findall(r"::(ok|bad)_\w+ (PASSED|FAILED)", report)
    assert outcomes == [("ok", "PASSED")] * 5 + [("bad", "FAILED")] * 5, report
    for words in ("has no result left", "did not ask for each answer", "paused before", 'with "always"'):
        assert words in report
