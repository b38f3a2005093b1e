"""Figures, and how they are taken."""

import statistics
from collections.abc import Callable
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    unit: str
    value: float
    baseline: float | None = None  # with one, the limit is on the ratio
    limit: float | None = None
    at_least: bool = False  # whether the limit is a lower one

    @property
    def result(self) -> float:
        return self.value / self.baseline if self.baseline else self.value

    @property
    def missed(self) -> bool:
        if self.limit is None:
            return False
        if self.baseline == 0 or (self.value == 0 and self.limit > 0):  # nothing was measured
            return True
        return self.result < self.limit if self.at_least else self.result > self.limit

    def row(self) -> str:
        baseline = f"{number(self.baseline)} {self.unit}" if self.baseline else ""
        result = f"{self.result:.2f}" if self.baseline else ""
        limit = "" if self.limit is None else f"{'at least ' if self.at_least else ''}{self.limit}"
        limit += " (missed)" if self.missed else ""
        return f"| {self.name} | {number(self.value)} {self.unit} | {baseline} | {result} | {limit} |"


def interleaved(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The median of each. They take turns, so a slow spell of the machine hits them all."""
    samples: list[list[float]] = [[] for _ in measures]
    for _ in range(rounds):
        for taken, measure in zip(samples, measures, strict=True):
            taken.append(measure())
    return [statistics.median(taken) for taken in samples]


def number(value: float) -> str:
    """To three digits, and never with an exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
