"""Ten times the routes. One takes the turns, and each of the others is an agent with five typed tools."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..measure import Figure
from .comparison import Comparison
from .contenders import B4c, contenders
from .measures import cpu_per_turn, in_turn, start_to_first_turn
from .turn import Courier


def figures(folder: Path, routes: int = 10) -> Iterator[Figure | Comparison]:
    sizes = f"{routes} → {10 * routes} routes"
    with (
        Courier() as model,
        B4c(folder, model.env) as single,
        contenders(folder, model.env, routes) as few,
        contenders(folder, model.env, 10 * routes) as many,
    ):
        one, usual, tenfold = in_turn(3, start_to_first_turn, [single], few, many)
        yield Comparison("Start to first turn", "s", usual, tenfold, sizes)
        yield Figure(
            f"Start with {10 * routes} routes / one route", "s", tenfold[B4c.name], one[B4c.name], 1.6
        )
        yield Comparison("CPU per turn", "ms", *in_turn(3, partial(cpu_per_turn, turns=20), few, many), sizes)
