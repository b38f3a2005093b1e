"""Long threads: the CPU of their late turns, and what is stored."""

import itertools
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..measure import Figure
from .comparison import Comparison
from .contenders import B4c, ByHand, Contender, contenders
from .measures import cpu_of_turns, in_turn, prepare
from .turn import B4C_RUN_ONLY_WIRE, Courier

_THREADS = [str(uuid.uuid4()) for _ in range(2)]  # one alone has too few late turns for a steady ratio


def figures(folder: Path, turns: int = 100, late: int = 15) -> Iterator[Figure | Comparison]:
    with Courier() as model, contenders(folder, model.env) as servers, B4c(folder, model.env) as brief:
        brief.wire = B4C_RUN_ONLY_WIRE
        early, everyone = turns - late, [brief, *servers]
        prepare(partial(_start_and_grow, turns=early), everyone, at_once=len(everyone))
        remaining = {each: itertools.product(range(early + 1, turns + 1), _THREADS) for each in everyone}

        def next_turn(server: Contender) -> float:
            length, thread = next(remaining[server])
            milliseconds = cpu_of_turns(server, 1, thread)
            assert model.turns_seen == length, f"{server.name} did not send the whole thread"
            return milliseconds

        run_only, cpu = in_turn(late * len(_THREADS), next_turn, [brief], servers)
        yield Comparison(f"CPU of turns {early + 1} to {turns}", "ms", cpu, 0.42)
        name = "CPU of late turns with only the run's messages / hand-written"
        yield Figure(name, "ms", run_only[B4c.name], cpu[ByHand.name])

        stored = {each.name: each.stored_megabytes() / len(_THREADS) for each in servers}
        yield Comparison(f"Storage of {turns} turns", "MB", stored, 0.1)
        ours, each_thread = servers[0].start(), stored[B4c.name]
        ours.wire = B4C_RUN_ONLY_WIRE  # which is quicker, and stores the same
        _grow(ours, _THREADS[0], 3 * turns)
        longest = ours.stored_megabytes() - each_thread * (len(_THREADS) - 1)
    yield Figure(f"Storage of {4 * turns} turns / {turns}", "MB", longest, each_thread, 4.5)


def _start_and_grow(server: Contender, turns: int) -> None:
    server.start()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda thread: _grow(server, thread, turns), _THREADS))


def _grow(server: Contender, thread: str, turns: int) -> None:
    for _ in range(turns):
        server.turn(thread)
