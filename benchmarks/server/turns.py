"""Servers that take one turn at a time, each on a new thread: its CPU, and the time to its first token."""

import itertools
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..measure import Every, interleaved
from .comparison import Comparison, Growth
from .contenders import PERSISTENT, B4c, ByHand, Contender, LangGraphDev, contenders
from .measures import by_name, cpu_of_turns, in_turn, prepare
from .turn import Courier

_CLAUDE = "claude-sonnet-4-5"
_POLL_SECONDS = 0.5  # of the queue in `langgraph dev`
_ARRIVALS = 21


def figures(folder: Path, routes: int = 100) -> Iterator[Comparison | Growth]:
    with (
        Courier() as model,
        contenders(folder, model.env) as usual,
        contenders(folder, model.env, PERSISTENT, routes=routes) as wide,
        contenders(folder, model.anthropic_env, (B4c, ByHand), model=_CLAUDE) as anthropic,
    ):
        servers = [*anthropic, *usual, *wide]
        prepare(lambda each: each.start().turn(), servers)  # the first turn imports and connects
        often = [*anthropic, *usual[:2]]
        measures = (Every(1 if each in often else 2, partial(cpu_of_turns, each)) for each in servers)
        claude, cpu, cpu_wide = by_name(interleaved(29, *measures), anthropic, usual, wide)
        yield Comparison("CPU of a first turn", "ms", cpu, 0.45)
        yield Comparison("CPU on Anthropic", "ms", claude)
        yield Growth(f"CPU, {routes} routes / one", cpu_wide, cpu)

        model.pause = 0.005
        yield Comparison("CPU, tokens 5 ms apart", "ms", *in_turn(11, partial(cpu_of_turns, turns=1), usual))
        model.pause = 0

        delays = itertools.cycle(_POLL_SECONDS * each / _ARRIVALS for each in range(_ARRIVALS))
        yield Comparison("First token", "ms", *in_turn(_ARRIVALS, partial(_first_token, delays), usual))


def _first_token(delays: Iterator[float], server: Contender) -> float:
    if isinstance(server, LangGraphDev):  # rounds of equal length would always meet its poll at one point
        time.sleep(next(delays))
    else:
        server.turn()  # so that none is timed on a core that has just been asleep
    return server.turn() * 1000
