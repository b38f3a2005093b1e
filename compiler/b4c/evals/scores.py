"""What a scorer is, and what it may return."""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsFloat

if TYPE_CHECKING:
    from b4c.testing.results import RunResult

    from .definition import Case

DEFAULT_BAR = 0.5


@dataclass(frozen=True)
class Verdict:
    """A score from 0 to 1, with a label and a reason for the reports."""

    score: float
    label: str | None = None
    reason: str | None = None


Score = float | bool | Verdict | Mapping[str, Any]
ScoreFunction = Callable[["RunResult", "Case"], Score | Awaitable[Score]]


@dataclass(frozen=True)
class Scorer:
    """A named function of a run and its case. A case must score `threshold`, by default 0.5, to pass."""

    name: str
    score: ScoreFunction
    threshold: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.score):
            raise TypeError(f"a scorer needs a function of (run, case), not {self.score!r}")
        if self.threshold is not None:
            check_bar(self.threshold)


class NotFinite(ValueError):
    """A score of NaN or infinity. No mean can be taken of it, so no gate passes."""


def check_bar(bar: object) -> None:
    if not isinstance(bar, int | float) or not 0 <= bar <= 1:
        raise ValueError(f"a threshold is a number from 0 to 1, not {bar!r}")


def meets(score: float, bar: float) -> bool:
    """The mean of 0.1 and 0.7 meets 0.4, though its float is a little less."""
    return score >= bar or math.isclose(score, bar, rel_tol=1e-12)


def normalize(score: object) -> Verdict:
    if isinstance(score, Verdict):
        score = vars(score)
    fields = score if isinstance(score, Mapping) else {"score": score}
    number = fields.get("score")
    if not isinstance(number, SupportsFloat):
        raise TypeError(f"a score is a number, a bool or a Verdict, not {score!r}")
    if not math.isfinite(value := float(number)):
        raise NotFinite(f"the score is {value}")
    label, reason = (None if fields.get(key) is None else str(fields[key]) for key in ("label", "reason"))
    return Verdict(min(1.0, max(0.0, value)), label, reason)
