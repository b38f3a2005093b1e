"""Whether a None from a scenario's `check` is an answer, or only the end of its assertions."""

import functools
import re
from re import search
from unittest.mock import Mock

from b4c.testing.verdicts import returns_verdict


def asserts(result):
    if result.skipped:
        return True
    assert result.output


async def searches(result, pattern="x"):
    found = re.search(pattern, result.text)
    return found


def says_only_yes(result):
    for each in result.messages:
        if each:
            return True


def says_only_no(result):
    if result.error:
        return False


def asserting_on(check):
    @functools.wraps(check)
    def wrapper(result):
        assert check(result)

    return wrapper


def passing_on(check):
    @functools.wraps(check)
    def wrapper(result):
        return check(result)

    return wrapper


def test_none_is_an_answer_only_from_a_check_that_gives_one():
    same_line = [lambda r: r.assert_called("x"), lambda r: r.output.get("x"), lambda r: print(r)]
    assert [returns_verdict(each) for each in same_line] == [False, True, False]
    answering = [
        searches,
        says_only_yes,
        passing_on(says_only_yes),
        functools.partial(searches, pattern="y"),
        lambda r: searches(r),
        lambda r: search("x", r.text),
        lambda r: r.state["ticket"],
        lambda r: r.error is None and re.compile("x").fullmatch(r.text),
    ]
    assert [each for each in answering if not returns_verdict(each)] == []
    asserting = [
        asserts,
        says_only_no,
        asserting_on(says_only_yes),
        Mock(),
        eval("lambda r: r.x"),
        lambda r: None,
        lambda r: asserts(r),
        lambda r: r.assert_called("x") or r.assert_called("y"),
        lambda r: r.output and r.assert_called("x"),
    ]
    assert [each for each in asserting if returns_verdict(each)] == []
