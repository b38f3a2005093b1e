"""A one-agent server that takes one turn at a time: its start, memory, CPU and first token."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..measure import Figure
from .comparison import Comparison
from .contenders import B4c, Contender, contenders
from .measures import cpu_per_turn, in_turn, start_to_first_turn
from .turn import Courier

_POLL_SECONDS = 0.5  # of the queue in `langgraph dev`
_ARRIVALS = 11


def figures(folder: Path) -> Iterator[Figure | Comparison]:
    with Courier() as model, contenders(folder, model.env) as servers:
        starts = Comparison("Start to first turn", "s", *in_turn(5, start_to_first_turn, servers))
        yield from (starts, starts.against_hand_written(1.1))

        idle = {each.name: each.memory_megabytes() for each in servers}
        yield Comparison("Memory when idle", "MB", idle)
        yield Figure("Memory of an idle one-agent server", "MB", idle[B4c.name], limit=130)

        cpu = Comparison("CPU per turn", "ms", *in_turn(7, partial(cpu_per_turn, turns=40), servers))
        yield from (cpu, cpu.against_hand_written(0.6))

        model.pause = 0.005
        paced = in_turn(5, partial(cpu_per_turn, turns=10), servers)
        yield Comparison("CPU per turn, tokens 5 ms apart", "ms", *paced)
        model.pause = 0

        delays = {each.name: (_POLL_SECONDS * n / _ARRIVALS for n in range(_ARRIVALS)) for each in servers}
        first = in_turn(_ARRIVALS, lambda each: _first_token(each, next(delays[each.name])), servers)
        yield Comparison("Time to first token", "ms", *first)


def _first_token(server: Contender, delay: float) -> float:
    """A turn that follows another at once always meets a poll at the same point. Delays spread them out."""
    server.turn()
    time.sleep(delay)
    return server.turn() * 1000
