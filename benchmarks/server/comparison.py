"""A measure of all the servers, and the tables of such measures."""

from typing import NamedTuple

from ..measure import Figure, number
from .contenders import KINDS, B4c, ByHand

NAMES = [kind.name for kind in KINDS]


class Comparison(NamedTuple):
    name: str
    unit: str
    values: dict[str, float]  # by server, without one that lacks the feature
    tenfold: dict[str, float] | None = None  # the same at ten times the size
    sizes: str = ""  # the two, in words
    higher_is_better: bool = False

    def against_hand_written(self, limit: float) -> Figure:
        ours, theirs = self.values[B4c.name], self.values[ByHand.name]
        name = f"{self.name} / hand-written server"
        return Figure(name, self.unit, ours, theirs, limit, at_least=self.higher_is_better)

    def cell(self, server: str) -> str:
        if server not in self.values:
            return "none"
        value = self.values[server]
        if self.tenfold is None:
            return f"{number(value)} {self.unit}"
        large = self.tenfold[server]
        return f"{number(value)} → {number(large)} {self.unit} ({large / value:.2f})"


def tables(compared: list[Comparison]) -> str:
    """In Markdown: the measures at the usual size, and then those that grow."""
    ours, *peers = NAMES
    usual, grown = [], []
    for each in compared:
        cells = [each.cell(name) for name in NAMES]
        if each.tenfold is None:
            ratios = [f"{each.values[ours] / each.values[peer]:.2f}" for peer in peers]
            usual.append([each.name, *cells, *ratios])
        else:
            grown.append([f"{each.name}, {each.sizes}", *cells])
    usual_head = ["Measure", *NAMES, *(f"{ours} / {peer}" for peer in peers)]
    return _table(usual_head, usual) + _table(["At ten times the size", *NAMES], grown)


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = (f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))
    return "\n" + "".join(lines) if rows else ""
