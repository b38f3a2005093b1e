"""Ten times the stored threads: the CPU of a turn on a new one, and the time to find a few."""

import time
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .comparison import Growth
from .contenders import PERSISTENT, Contender, contenders
from .measures import cpu_of_turns, in_turn, prepare
from .turn import Courier

_WANTED = {"customer": "C7"}
_MATCHES = 10
_COPY = str(uuid.uuid4())


def figures(folder: Path, threads: int = 1000) -> Iterator[Growth]:
    sizes = f"{10 * threads:,} threads / {threads:,}"
    with (
        Courier() as model,
        contenders(folder, model.env, PERSISTENT) as many,
        contenders(folder, model.env, PERSISTENT) as few,
    ):
        counts = dict.fromkeys(many, 10 * threads) | dict.fromkeys(few, threads)
        prepare(lambda each: _fill(each, counts[each]), list(counts))
        for server in counts:
            server.turn(_COPY)
            assert model.turns_seen == 2, f"{server.name} does not take a copy for a thread"
        yield Growth(f"CPU, {sizes}", *in_turn(21, partial(cpu_of_turns, turns=3), many, few))
        searching = ([each for each in servers if each.searches_threads] for servers in (many, few))
        yield Growth(f"Search, {sizes}", *in_turn(101, _search_milliseconds, *searching))


def _fill(server: Contender, count: int) -> None:
    """With threads of one turn each. Those that the search will find are empty, and the oldest."""
    original, *copies = (str(uuid.uuid4()) for _ in range(count - 1))
    server.start()
    for _ in range(_MATCHES if server.searches_threads else 0):
        server.http.post("/threads", json={"metadata": _WANTED}).raise_for_status()
    server.turn(original)
    server.stop()
    server.copy_thread(original, [*copies, _COPY])
    server.start()
    if server.searches_threads:
        assert len(_search(server, offset=count)) == _MATCHES, f"{server.name} does not list every copy"


def _search(server: Contender, **query: Any) -> list[Any]:
    return (
        server.http.post("/threads/search", json={"limit": 2 * _MATCHES, **query}).raise_for_status().json()
    )


def _search_milliseconds(server: Contender) -> float:
    started = time.perf_counter()
    found = _search(server, metadata=_WANTED)
    taken = time.perf_counter() - started
    assert len(found) == _MATCHES
    return taken * 1000
