"""The outcome of an eval. The JSON report has the same fields."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class CaseScore:
    """What one scorer gave one case.

    Attributes:
        errored: The scorer gave no score, and `reason` says why.
    """

    scorer: str
    score: float
    passed: bool
    label: str | None = None
    reason: str | None = None
    errored: bool = False


@dataclass(frozen=True)
class CaseResult:
    """One case's scores. It has `passed` if every scorer met its threshold.

    Attributes:
        error: The message of the run's failure.
    """

    name: str
    scores: list[CaseScore]
    mean: float
    passed: bool
    output: str = ""
    error: str | None = None
    seconds: float = 0


@dataclass(frozen=True)
class ScorerAggregate:
    """One scorer's mean over all the cases."""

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
    """An eval's scores, with its gate's decision.

    Attributes:
        gated: Whether the eval has a gate or a threshold.
        reason: Why it did not pass.
    """

    gated: bool
    passed: bool
    reason: str | None = None


@dataclass(frozen=True)
class GateResult:
    """A gate's decision, with the reason for a failure."""

    passed: bool
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.passed


GatePolicy = Callable[[ScoredReport], GateResult | bool]
