"""b4c's pytest plugin scripts the graph's own `ChatOpenAI`, so these tests need no key."""

import pytest
from b4c.testing import script

TRAIN = {"category": "travel", "description": "Train to Leeds", "cents": 8_400}
LUNCH = {"category": "meal", "description": "Lunch", "cents": 1_250}


@pytest.fixture
def chat(agent_harness):
    return agent_harness("/expenses")


def claim(chat, *expenses, **context):
    model = script().user("Claim").calls_tool("file_claim", {"expenses": list(expenses)}).replies("Done.")
    return chat.run("Claim my trip", model, context=context)


@pytest.mark.parametrize(
    ("answer", "result"),
    [("yes", "Filed a claim for 96.50 GBP."), ("no", "Not filed: the user did not confirm it.")],
)
def test_a_claim_waits_for_the_user(chat, answer, result):
    [question] = claim(chat, TRAIN, LUNCH, currency="GBP").interrupts
    assert question.value["question"] == "File this claim for 96.50 GBP?"
    assert chat.resume(answer).tool_results[0].content == result


def test_an_expense_over_its_limit_is_refused_without_a_question(chat):
    run = claim(chat, TRAIN, {**LUNCH, "cents": 6_001})
    assert not run.interrupts
    assert run.tool_results[0].content == "Not filed: Lunch is over the limit of 60.00 EUR."


def test_a_caller_cannot_choose_an_unknown_currency(chat):
    assert "currency" in claim(chat, LUNCH, currency="XXX").error
