"""Ten times the stored threads: the CPU of a turn on a new one, and the time to find a few."""

import time
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .comparison import Comparison
from .contenders import Contender, contenders
from .measures import cpu_per_turn, in_turn
from .turn import Courier

_WANTED = {"customer": "C7"}
_MATCHES = 10
# `langgraph dev` writes out its whole store this often. A shorter round would meet that only by chance.
_FLUSH_SECONDS = 10


def figures(folder: Path, threads: int = 1000) -> Iterator[Comparison]:
    sizes = f"{threads:,} → {10 * threads:,} threads"
    with Courier() as model, contenders(folder, model.env) as few, contenders(folder, model.env) as many:
        for servers, count in ((few, threads), (many, 10 * threads)):
            for server in servers:
                _fill(server, model, count)
        cpu = in_turn(3, partial(cpu_per_turn, turns=20, seconds=_FLUSH_SECONDS), few, many)
        yield Comparison("CPU per turn", "ms", *cpu, sizes)
        searching = ([each for each in servers if each.searches_threads] for servers in (few, many))
        yield Comparison("Thread search", "ms", *in_turn(21, _search_milliseconds, *searching), sizes)


def _fill(server: Contender, model: Courier, count: int) -> None:
    """With threads of one turn each. Those that the search will find are empty, and the oldest."""
    original, *copies = (str(uuid.uuid4()) for _ in range(count))
    server.start()
    for _ in range(_MATCHES if server.searches_threads else 0):
        server.http.post("/threads", json={"metadata": _WANTED}).raise_for_status()
    server.turn(original)
    server.stop()
    server.copy_thread(original, copies)
    server.start().turn(copies[-1])
    assert model.turns_seen == 2, f"{server.name} does not take a copy for a thread"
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
