"""Ten times the thread's length: the CPU of a turn, and what is stored."""

import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..measure import Figure
from .comparison import Comparison
from .contenders import B4c, Contender, contenders
from .measures import cpu_of_turn, in_turn, stored_megabytes
from .turn import Courier

_THREAD = str(uuid.uuid4())
_MEASURED = 5  # turns, which are the last of each thread


def figures(folder: Path, turns: int = 10) -> Iterator[Figure | Comparison]:
    sizes = f"{turns} → {10 * turns} turns"
    with (
        Courier() as model,
        contenders(folder, model.env) as short,
        contenders(folder, model.env) as long,
        B4c(folder, model.env) as longest,
    ):
        lengths = dict.fromkeys(short, turns - _MEASURED) | dict.fromkeys(long, 10 * turns - _MEASURED)
        lengths[longest] = 40 * turns
        with ThreadPoolExecutor(len(lengths)) as pool:  # all at once, since nothing is timed yet
            list(pool.map(_grow, lengths, lengths.values()))

        def next_turn(server: Contender) -> float:
            milliseconds = cpu_of_turn(server, _THREAD)
            lengths[server] += 1
            assert model.turns_seen == lengths[server], f"{server.name} did not send the whole thread"
            return milliseconds

        yield Comparison("CPU of a turn", "ms", *in_turn(_MEASURED, next_turn, short, long), sizes)
        small, large, largest = in_turn(1, stored_megabytes, short, long, [longest])
    yield Comparison("Storage of a thread", "MB", small, large, sizes)
    yield Comparison(f"Storage after {10 * turns} turns", "MB", large).against_hand_written(0.1)
    name = f"Storage after {40 * turns} turns / {10 * turns} turns"
    yield Figure(name, "MB", largest[B4c.name], large[B4c.name], 4.5)


def _grow(server: Contender, turns: int) -> None:
    server.start()
    for _ in range(turns):
        server.turn(_THREAD)
