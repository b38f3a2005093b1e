"""Throughput and memory with many streams at once on one process."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..measure import Every, Figure, interleaved
from .comparison import Comparison
from .contenders import Contender, LangGraphDev, contenders
from .crowd import STREAMS, Crowd, load_model
from .measures import by_name, prepare


def figures(folder: Path, streams: int = STREAMS) -> Iterator[Figure | Comparison]:
    assert streams <= LangGraphDev.JOBS, "some of its runs would wait for a worker"
    with load_model() as env, contenders(folder, env) as servers:
        prepare(Contender.start, servers)
        crowds, measures = [Crowd(each, streams) for each in servers], []
        for server, crowd in zip(servers, crowds, strict=True):
            crowd.turns_per_second(10)  # the first turns import and connect
            spacing = 1 if server in servers[:2] else 2
            measures.append(Every(spacing, partial(crowd.turns_per_second, streams)))
            measures.append(Every(spacing, server.memory_megabytes))
        samples = interleaved(5, *measures)
    (rates,), (memory,) = by_name(samples[::2], servers), by_name(samples[1::2], servers)
    yield Comparison(f"{streams} streams at once", "turns/s", rates, 1.7, higher_is_better=True)
    yield Comparison(f"Memory after {streams} streams", "MB", memory, 1.15)
    # A baseline that fails is no baseline.
    yield Figure("Failed streams, on any server", "", sum(each.failures for each in crowds), limit=0)
