"""Policies that turn an eval's scores into a pass or a failure."""

import builtins

from .results import GatePolicy, GateResult, ScoredReport
from .scores import DEFAULT_BAR, check_bar, meets

__all__ = ["all", "any", "every_case", "mean", "pass_rate", "per_scorer"]


def mean(threshold: float) -> GatePolicy:
    """The mean of all scores is at least `threshold`."""
    check_bar(threshold)
    return lambda report: _unless(_shortfall("the mean", report.mean, threshold))


def pass_rate(threshold: float) -> GatePolicy:
    """At least this share of the cases meets the bar of every scorer."""
    check_bar(threshold)

    def policy(report: ScoredReport) -> GateResult:
        rate = sum(case.passed for case in report.cases) / len(report.cases)
        return _unless(_shortfall("the pass rate", rate, threshold))

    return policy


def every_case(threshold: float) -> GatePolicy:
    """Each case has a mean of at least `threshold`."""
    check_bar(threshold)

    def policy(report: ScoredReport) -> GateResult:
        worst = min(report.cases, key=lambda case: case.mean)
        return _unless(_shortfall(f"the mean of {worst.name!r}", worst.mean, threshold))

    return policy


def per_scorer() -> GatePolicy:
    """Each scorer that has a threshold meets it on average. If none has one, each must meet 0.5."""

    def policy(report: ScoredReport) -> GateResult:
        bars = [(each, each.threshold) for each in report.by_scorer if each.threshold is not None]
        bars = bars or [(each, DEFAULT_BAR) for each in report.by_scorer]  # or else it could never fail
        return _unless(*(_shortfall(each.scorer, each.mean, bar) for each, bar in bars))

    return policy


def all(*policies: GatePolicy) -> GatePolicy:
    """Every one of these gates passes."""
    _check_policies(policies)
    return lambda report: _unless(*(decide(policy, report).reason for policy in policies))


def any(*policies: GatePolicy) -> GatePolicy:
    """At least one of these gates passes."""
    _check_policies(policies)

    def policy(report: ScoredReport) -> GateResult:
        reasons = [decide(each, report).reason for each in policies]
        return GateResult(True) if None in reasons else _unless(*reasons)

    return policy


def decide(policy: GatePolicy, report: ScoredReport) -> GateResult:
    """A policy's answer, with a reason if and only if it is a failure."""
    if not report.cases:
        return GateResult(False, "the dataset is empty")
    answer: object = policy(report)
    if not isinstance(answer, GateResult | bool):  # `gate=gate.mean`, uncalled, must not pass as truthy
        raise TypeError(f"a gate returns a bool or a GateResult, not {answer!r}")
    if answer:
        return GateResult(True)
    return GateResult(False, getattr(answer, "reason", None) or "the gate refused")


def _check_policies(policies: tuple[GatePolicy, ...]) -> None:
    if not policies or not builtins.all(map(callable, policies)):
        raise TypeError("give one or more gates, each as its own argument")


def _shortfall(what: str, score: float, bar: float) -> str | None:
    return None if meets(score, bar) else f"{what} is {score:.6g}, below {bar:g}"


def _unless(*faults: str | None) -> GateResult:
    reason = "; ".join(filter(None, faults))
    return GateResult(not reason, reason or None)
