"""Orders of events that only some providers and graphs produce."""

import pytest

from b4run.http.agui.outbound import AguiTranslator
from b4run.runs.run import Result


def delta(id, text, name="pay"):
    return "tool_call_args", {"id": id, "name": name, "delta": text, "messageId": "m"}


def call(id, name="pay"):
    return "tool_call", {"id": id, "name": name, "input": {"n": 1}, "messageId": "m"}


def result(id, name="pay"):
    return "tool_result", {"id": id, "name": name, "output": {"kwargs": {"content": "done"}}}


def steps(events, waiting=()):
    translator = AguiTranslator("t", "r", is_agent=True, waiting=waiting)
    sent = [each for event in events for each in translator.translate(*event)]
    *sent, _ = *sent, *translator.finish(Result())
    return " ".join(f"{each.type.value.removeprefix('TOOL_CALL_')}:{each.tool_call_id}" for each in sent)


WHOLE = "START:a ARGS:a END:a RESULT:a"
BAD_PLAN = "plan_update", {"todos": [{"content": "x", "status": "later"}], "tool_call_id": "a"}
CASES = {
    "not streamed": ([call("a"), result("a")], WHOLE),
    "streamed under another id": ([delta("a", '{"n":1}'), call("b"), result("b")], WHOLE),
    "named late": ([delta("a", '{"n"', name=""), delta("a", ":1}"), call("a"), result("a")], WHOLE),
    "an id used again": ([call("a"), result("a")] * 2, f"{WHOLE} {WHOLE}"),
    "a malformed plan": ([call("a", "writeTodos"), result("a", "writeTodos"), BAD_PLAN], WHOLE),
    "held until the run ended": ([call("a", "task")], "START:a ARGS:a END:a"),
    "interleaved": (
        [delta("a", "{"), delta("b", "{}"), delta("a", "}"), call("a"), call("b")],
        "START:a ARGS:a START:b ARGS:b ARGS:a END:a END:b",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_call_is_framed_once(name):
    events, expected = CASES[name]
    assert steps(events) == expected


def test_a_call_that_the_client_has_gets_only_its_result():
    assert steps([call("a"), result("a")], waiting=["a"]) == "RESULT:a"
