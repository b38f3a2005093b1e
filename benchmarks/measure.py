"""Figures, how they are taken, and their tables."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

Samples = dict[int, float]  # by the number of their round
_CONFIDENCE = 0.9


class Every(NamedTuple):
    """A slow measure, which takes part in only one of so many rounds."""

    rounds: int
    measure: Callable[[], float]


def interleaved(rounds: int, *measures: Callable[[], float] | Every) -> list[Samples]:
    """The measures take turns, so that a change in the machine's speed meets them all."""
    spaced = [each if isinstance(each, Every) else Every(1, each) for each in measures]
    samples: list[Samples] = [{} for _ in measures]
    for index in range(rounds):
        for taken, each in zip(samples, spaced, strict=True):
            if index % each.rounds == 0:
                taken[index] = each.measure()
    return samples


def median(samples: Samples | float) -> float:
    return statistics.median(samples.values()) if isinstance(samples, dict) else samples


class Ratio(NamedTuple):
    value: float
    spread: tuple[float, float] | None = None  # none for sizes that are read once

    def __str__(self) -> str:
        digits = 3 if self.value < 0.1 else 2
        spread = f" ({self.spread[0]:.{digits}f}-{self.spread[1]:.{digits}f})" if self.spread else ""
        return f"{self.value:.{digits}f}{spread}"


def ratio(ours: Samples | float, theirs: Samples | float) -> Ratio:
    """The median of each round's own ratio, with a confidence interval for that median."""
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return Ratio(_divide(median(ours), median(theirs)))
    paired = sorted(_divide(ours[index], theirs[index]) for index in ours.keys() & theirs.keys())
    # A sample falls on either side of the true median like a coin, however the samples are distributed.
    tails = itertools.accumulate(math.comb(len(paired), k) / 2 ** len(paired) for k in range(len(paired)))
    left_out = max(0, sum(tail <= (1 - _CONFIDENCE) / 2 for tail in tails) - 1)
    return Ratio(statistics.median(paired), (paired[left_out], paired[-1 - left_out]))


def _divide(ours: float, theirs: float) -> float:
    return ours / theirs if theirs else math.inf


class Figure(NamedTuple):
    name: str
    unit: str
    value: Samples | float
    baseline: Samples | float | None = None  # with one, the limit is on the ratio
    limit: float | None = None
    at_least: bool = False  # whether the limit is a lower one

    @property
    def result(self) -> float:
        return median(self.value) if self.baseline is None else ratio(self.value, self.baseline).value

    @property
    def missed(self) -> bool:
        if self.limit is None:
            return False
        if self.limit > 0 and self.result in (0, math.inf):  # nothing was measured
            return True
        return self.result < self.limit if self.at_least else self.result > self.limit

    @property
    def limit_cell(self) -> str:
        if self.limit is None:
            return ""
        return f"{'at least ' if self.at_least else ''}{self.limit}{' (missed)' if self.missed else ''}"


def figure_tables(figures: list[Figure]) -> str:
    """The ratios, and then the figures that stand alone."""
    ratios, alone = [], []
    for each in figures:
        value = number(median(each.value))
        if each.baseline is None:
            alone.append([each.name, f"{value} {each.unit}".strip(), each.limit_cell])
        else:
            both = f"{value} / {number(median(each.baseline))} {each.unit}"
            ratios.append([each.name, both, str(ratio(each.value, each.baseline)), each.limit_cell])
    return table(["Figure", "Measured", "Ratio", "Limit"], ratios) + table(
        ["Figure", "Measured", "Limit"], alone
    )


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """In Markdown, after an empty line. It is nothing if there are no rows."""
    lines = (f"| {' | '.join(row)} |\n".replace("|  ", "| ") for row in (head, ["---"] * len(head), *rows))
    return "\n" + "".join(lines) if rows else ""


def number(value: float) -> str:
    """To three digits, and never with an exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
