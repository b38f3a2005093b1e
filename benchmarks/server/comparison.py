"""A measure of all the servers, and the tables of such measures."""

from typing import NamedTuple

from ..measure import Figure, Samples, median, number, ratio, table
from .contenders import KINDS, Aegra, B4c, B4cOnPostgres, ByHand, LangGraphDev

NAMES = [kind.name for kind in KINDS]
_PAIRS = [(B4c.name, ByHand.name), (B4c.name, LangGraphDev.name), (B4cOnPostgres.name, Aegra.name)]

ByServer = dict[str, Samples] | dict[str, float]  # without the servers that were not measured


class Comparison(NamedTuple):
    name: str
    unit: str
    values: ByServer
    limit: float | None = None  # on b4c's ratio to the hand-written server
    higher_is_better: bool = False
    has_ratios: bool = True  # whether there were enough rounds for them

    @property
    def against_hand_written(self) -> Figure:
        ours, theirs = self.values[B4c.name], self.values.get(ByHand.name)
        return Figure(self.name, self.unit, ours, theirs, self.limit, self.higher_is_better)

    @property
    def missed(self) -> bool:
        return self.against_hand_written.missed

    def ratio_cell(self, ours: str, theirs: str) -> str:
        return str(ratio(self.values[ours], self.values[theirs])) if theirs in self.values else ""


class Growth(NamedTuple):
    """Each server against itself, at two sizes."""

    name: str
    large: ByServer
    small: ByServer

    missed = False

    def ratio_cell(self, server: str) -> str:
        return str(ratio(self.large[server], self.small[server])) if server in self.large else ""


def comparison_tables(results: list[Comparison | Growth]) -> str:
    """The measures, their ratios between servers, and their growth."""
    values, ratios, grown = [], [], []
    for each in results:
        if isinstance(each, Growth):
            grown.append([each.name, *map(each.ratio_cell, NAMES)])
            continue
        cells = [number(median(each.values[name])) if name in each.values else "" for name in NAMES]
        values.append([f"{each.name}, {each.unit}", *cells])
        if each.has_ratios:
            first, *others = (each.ratio_cell(*pair) for pair in _PAIRS)
            ratios.append([each.name, first, each.against_hand_written.limit_cell, *others])
    first, *others = (" / ".join(pair) for pair in _PAIRS)
    return (
        table(["Measure", *NAMES], values)
        + table(["Ratio", first, "Limit", *others], ratios)
        + table(["Growth", *NAMES], grown)
    )
