"""The scorers that need no model."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from .definition import Case
from .scores import ScoreFunction, Scorer, Verdict

if TYPE_CHECKING:
    from b4c.testing.results import RunResult


def custom(score: ScoreFunction, *, name: str | None = None, threshold: float | None = None) -> Scorer:
    """Makes a scorer of `score(run, case)`, sync or async, which gets a `RunResult` and the `Case`.

    It returns a bool, a `Verdict` or a number, which is clamped to between 0 and 1. If it raises, the case
    scores 0 and fails.
    """
    own_name = getattr(score, "__name__", "")
    return Scorer(name or (own_name if own_name.isidentifier() else "custom"), score, threshold)


def exact_match(*, threshold: float | None = None) -> Scorer:
    """The final message is `case.expected`."""

    def score(run: "RunResult", case: Case) -> Verdict:
        return _check(run.final_message == case.expected, f"expected {case.expected!r}")

    return Scorer("exact_match", score, threshold)


def contains(substring: str, *, threshold: float | None = None) -> Scorer:
    """The final message contains `substring`."""
    return _containing(f"contains({substring})", substring, threshold)


def regex(pattern: str | re.Pattern[str], *, threshold: float | None = None) -> Scorer:
    """The pattern is found anywhere in the final message."""
    compiled = re.compile(pattern)

    def score(run: "RunResult", case: Case) -> Verdict:
        return _check(bool(compiled.search(run.final_message)), "the final message has no match")

    return Scorer(f"regex({compiled.pattern})", score, threshold)


def json_equals(
    *, select: "Callable[[RunResult], Any] | None" = None, threshold: float | None = None
) -> Scorer:
    """`case.expected` equals the final message read as JSON, or `select(run)`, in any key order."""

    def score(run: "RunResult", case: Case) -> Verdict:
        if select:
            actual = to_jsonable_python(select(run))
        else:
            try:
                actual = json.loads(run.final_message)
            except ValueError as error:
                return Verdict(0, reason=f"the final message is not JSON: {error}")
        expected = to_jsonable_python(case.expected)
        return _check(_same_json(expected, actual), f"expected {expected!r}, got {actual!r}")

    return Scorer("json_equals", score, threshold)


def tool_called(
    name: str, *, with_args: Mapping[str, Any] | None = None, threshold: float | None = None
) -> Scorer:
    """The tool was called, with arguments of which `with_args` is a deep subset."""

    def score(run: "RunResult", case: Case) -> Verdict:
        from b4c.testing.subset import is_subset

        calls = [call.args for call in run.tool_calls if call.name == name]
        if not calls:
            return Verdict(0, reason=f"the calls were {[call.name for call in run.tool_calls]}")
        found = not with_args or any(is_subset(with_args, args) for args in calls)
        return _check(found, f"it was called with {calls}")

    return Scorer(f"tool_called({name})", score, threshold)


def tokens_under(budget: int, *, threshold: float | None = None) -> Scorer:
    """Fewer than `budget` chunks of text were streamed. These are not a tokenizer's tokens."""

    def score(run: "RunResult", case: Case) -> Verdict:
        return _check(len(run.tokens) < budget, f"{len(run.tokens)} chunks were streamed")

    return Scorer(f"tokens_under({budget})", score, threshold)


def memory_recalled(expected_ids: Iterable[str], *, threshold: float | None = None) -> Scorer:
    """Each id is in a result of `recall`."""
    ids = [expected_ids] if isinstance(expected_ids, str) else list(expected_ids)

    def score(run: "RunResult", case: Case) -> Verdict:
        text = _recalled(run)  # matched whole, since m1 is not m10
        missing = [id for id in ids if not re.search(rf"(?<![\w-]){re.escape(id)}(?![\w-])", text)]
        return _check(not missing, f"not recalled: {', '.join(missing)}")

    return Scorer(f"memory_recalled({', '.join(ids)})", score, threshold)


def memory_fresh(expected_value: str, *, threshold: float | None = None) -> Scorer:
    """The final message has the newer value."""
    return _containing(f"memory_fresh({expected_value})", expected_value, threshold)


def memory_isolated(forbidden: str, *, threshold: float | None = None) -> Scorer:
    """The text is neither in a result of `recall` nor in the final message."""

    def score(run: "RunResult", case: Case) -> Verdict:
        if forbidden in _recalled(run):
            return Verdict(0, reason="recall returned it")
        return _check(forbidden not in run.final_message, "the final message has it")

    return Scorer(f"memory_isolated({forbidden})", score, threshold)


def _containing(name: str, text: str, threshold: float | None) -> Scorer:
    def score(run: "RunResult", case: Case) -> Verdict:
        return _check(text in run.final_message, "the final message does not have it")

    return Scorer(name, score, threshold)


def _check(holds: bool, otherwise: str) -> Verdict:
    return Verdict(1) if holds else Verdict(0, reason=otherwise)


def _recalled(run: "RunResult") -> str:
    return "\n".join(str(each.content) for each in run.tool_results if each.name == "recall")


def _same_json(one: Any, other: Any) -> bool:
    """Like `==`, except that true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same_json, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
