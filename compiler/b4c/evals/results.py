"""The outcome of an eval. The JSON report has the same fields."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class CaseScore:
    scorer: str
    score: float
    passed: bool
    label: str | None = None
    reason: str | None = None
    errored: bool = False  # the scorer gave no score, and `reason` says why


@dataclass(frozen=True)
class CaseResult:
    name: str
    scores: list[CaseScore]
    mean: float
    passed: bool
    output: str = ""
    error: str | None = None  # the run's
    seconds: float = 0


@dataclass(frozen=True)
class ScorerAggregate:
    scorer: str
    mean: float
    threshold: float | None = None


@dataclass(frozen=True)
class ScoredReport:
    """What a gate decides on."""

    name: str
    cases: list[CaseResult]
    by_scorer: list[ScorerAggregate]
    mean: float


@dataclass(frozen=True)
class EvalReport(ScoredReport):
    gated: bool
    passed: bool
    reason: str | None = None


@dataclass(frozen=True)
class GateResult:
    passed: bool
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.passed


GatePolicy = Callable[[ScoredReport], GateResult | bool]
