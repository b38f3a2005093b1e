"""One sample of each measure, taken in the same way from any contender."""

import time
from collections.abc import Callable
from functools import partial

from ..measure import interleaved
from .contenders import Contender

_SETTLE_SECONDS = 0.05


def in_turn(
    rounds: int, measure: Callable[[Contender], float], *groups: list[Contender]
) -> list[dict[str, float]]:
    """For each group, the medians by name. All the servers take turns."""
    medians = iter(interleaved(rounds, *(partial(measure, each) for group in groups for each in group)))
    return [{each.name: next(medians) for each in group} for group in groups]


def start_to_first_turn(server: Contender) -> float:
    server.stop()
    started = time.perf_counter()
    server.start().turn()
    return time.perf_counter() - started


def cpu_per_turn(server: Contender, turns: int, seconds: float = 2.5) -> float:
    """In ms, each on a new thread. No turn begins after `seconds`: `langgraph dev` takes two a second."""
    before, deadline, taken = server.cpu_seconds(), time.monotonic() + seconds, 0
    while taken < turns and time.monotonic() < deadline:
        server.turn()
        taken += 1
    return _cpu_since(server, before) / taken


def cpu_of_turn(server: Contender, thread: str) -> float:
    """In ms."""
    before = server.cpu_seconds()
    server.turn(thread)
    return _cpu_since(server, before)


def stored_megabytes(server: Contender) -> float:
    server.stop()  # which folds a write-ahead log into its database, and writes out what was in memory
    return sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file()) / 1e6


def _cpu_since(server: Contender, before: float) -> float:
    time.sleep(_SETTLE_SECONDS)  # what a server does after its stream has ended counts too
    return (server.cpu_seconds() - before) * 1000
