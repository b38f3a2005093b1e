"""One sample of each measure, taken in the same way from any contender."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ..measure import Samples, interleaved
from .contenders import Contender

_SETTLE_SECONDS = 0.05
_SLICE_TURNS = 10
_SLICE_SECONDS = 0.5


def prepare(work: Callable[[Contender], object], servers: Sequence[Contender], at_once: int = 3) -> None:
    """Does work that is not timed, for several servers side by side."""
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(work, servers))


def in_turn(
    rounds: int, measure: Callable[[Contender], float], *groups: Sequence[Contender]
) -> list[dict[str, Samples]]:
    """For each group, the samples by name. All the servers take turns."""
    return by_name(
        interleaved(rounds, *(partial(measure, each) for group in groups for each in group)), *groups
    )


def by_name(samples: Sequence[Samples], *groups: Sequence[Contender]) -> list[dict[str, Samples]]:
    """Shares out samples that are in the order of the groups' servers."""
    remaining = iter(samples)
    return [{each.name: next(remaining) for each in group} for group in groups]


def cpu_of_turns(server: Contender, turns: int = _SLICE_TURNS, thread: str | None = None) -> float:
    """In ms for each. A slow server takes fewer, so that it stays close in time to the others' samples."""
    before, deadline, taken = server.cpu_seconds(), time.monotonic() + _SLICE_SECONDS, 0
    while taken < turns and time.monotonic() < deadline:
        server.turn(thread)
        taken += 1
    time.sleep(_SETTLE_SECONDS)  # what a server does after its stream has ended counts too
    return (server.cpu_seconds() - before) * 1000 / taken
