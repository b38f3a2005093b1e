import pytest

from tests.support.apps import agent
from tests.support.counting import counting_tool
from tests.support.hosts import LangGraphWire, RunFailed, results
from tests.support.model import Reply, calls, says
from tests.support.server import user

RULES = """
import itertools
moods = itertools.cycle([{"approve": True}, True])

async def small(args, ctx):
    args["cents"] += 0 if ctx.tool_name == "pay" else 1000
    if args["cents"] > 100:
        return {"approve": True} if args["cents"] < 1000 else "Too much."
    args["cents"] = 10**6
    return True

odd = {"raises": lambda a, c: 1 / 0, "truthy": lambda a, c: 1, "none": lambda a, c: None}
"""
SCOPE = """tools={
    "deny": ["hidden"],
    "approve": ["refund", "grant", "quiz"],
    "constrain": {"pay": small, "moody": lambda a, c: next(moods), "odd": lambda a, c: odd[a["how"]](a, c)},
}"""
FILES = {
    "src/app/a/index.py": agent(SCOPE, RULES),
    **{k: v for name in ("audit", "grant", "hidden", "moody") for k, v in counting_tool(name).items()},
    **counting_tool("refund", "order: str = ''"),
    **counting_tool("odd", "how: str"),
    "src/tools/pay.py": "def pay(cents: int = 500) -> int:\n    return cents\n",
    "src/tools/quiz.py": """
        from langgraph.types import interrupt

        async def quiz() -> str:
            return interrupt("Which colour?")
    """,
}
A = "/a#agent"


def test_each_call_gets_its_own_answer_and_siblings_run_once(host, model, thread):
    model.plays(
        Reply(calls=[("audit", {}), ("refund", {"order": "A"}), ("refund", {"order": "B"})]), says("Done")
    )
    assert len(host.run(A, user(), thread)["__interrupt__"]) == 2
    prompts = host.pending(thread)
    assert {(each["type"], each["kind"], each["detail"]["toolName"]) for each in prompts} == {
        ("permission-request", "tool", "refund")
    }
    output = host.resume(
        A, thread, *("once" if "B" in each["detail"]["argsPreview"] else "deny" for each in prompts)
    )
    audit, denied, allowed = results(output)
    assert (audit, "B4_E3001" in denied, allowed) == ("audit 1", True, "refund 1")
    assert (output["messages"][-1]["content"], host.pending(thread)) == ("Done", [])


def test_always_lasts_but_does_not_overrule_a_siblings_deny(host, model, thread):
    model.plays(Reply(calls=[("grant", {}), ("grant", {})]))
    host.run(A, user(), thread)
    assert sorted("B4_E3001" in each for each in results(host.resume(A, thread, "always", "deny"))) == [
        False,
        True,
    ]
    model.plays(calls("grant"))
    assert results(host.run(A, user())) == ["grant 1"]


def test_a_new_message_over_a_prompt(host, model, thread):
    model.plays(Reply(calls=[("audit", {}), ("refund", {})]), says("Fine"))
    host.run(A, user(), thread)
    output = host.run(A, user("Never mind"), thread)
    assert (results(output)[0], results(output)[1][:6]) == ("audit 1", "Error:")
    assert (output["messages"][-1]["content"], host.pending(thread)) == ("Fine", [])


def test_a_denied_tool_is_not_offered_and_cannot_be_called(host, model):
    model.plays(calls("hidden"))
    assert "no tool named" in results(host.run(A, user()))[0]
    assert "hidden" not in model.offered()


def test_a_predicate_sees_validated_arguments_and_cannot_change_them(host, model, thread):
    model.plays(calls("pay", cents="7"), calls("pay", cents=5000), calls("pay"))
    host.run(A, user(), thread)
    small, large, default = results(host.resume(A, thread, "once"))
    assert (small, large.endswith("Too much."), default) == ("7", True, "500")


@pytest.mark.parametrize("how", ["raises", "truthy", "none"])
def test_a_predicate_fails_closed(host, model, how):
    model.plays(calls("odd", how=how))
    (result,) = results(host.run(A, user()))
    assert "B4_E3001" in result and "division" not in result


def test_a_deny_stands_if_the_predicate_changes_its_mind(host, model, thread):
    model.plays(calls("moody"))
    host.run(A, user(), thread)
    assert "B4_E3001" in results(host.resume(A, thread, "deny"))[0]


def test_an_approved_tool_can_pause_by_itself(host, model, thread):
    model.plays(calls("quiz"))
    host.run(A, user(), thread)
    host.resume(A, thread, "once")
    assert host.pending(thread) == ["Which colour?"]
    assert results(host.resume(A, thread, "green")) == ["green"]


def test_langchains_review_format(host, model, thread):
    if not isinstance(host, LangGraphWire):
        pytest.skip("only LangGraph's wire has it")
    model.plays(calls("refund", order="A"), Reply(calls=[("refund", {}), ("refund", {})]))
    (prompt,) = host.run(A, user(), thread)["__interrupt__"]
    assert prompt["value"]["action_requests"][0].items() >= {"name": "refund", "args": {"order": "A"}}.items()
    with pytest.raises(RunFailed, match="once"):
        host.run(A, thread=thread, command={"resume": "sure"})
    host.run(A, thread=thread, command={"resume": "once"})
    output = host.run(
        A, thread=thread, command={"resume": {"decisions": [{"type": "reject"}, {"type": "approve"}]}}
    )
    assert [each if each.startswith("refund") else "denied" for each in results(output)] == [
        "refund 1",
        "denied",
        "refund 2",
    ]
