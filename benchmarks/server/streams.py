"""Throughput and memory with many streams at once on one process."""

from collections.abc import Iterator
from pathlib import Path

from ..measure import Figure
from .comparison import Comparison
from .contenders import LangGraphDev, contenders
from .crowd import STREAMS, Crowd, load_model
from .measures import in_turn


def figures(folder: Path, streams: int = STREAMS) -> Iterator[Figure | Comparison]:
    assert streams <= LangGraphDev.JOBS, "some of its runs would wait for a worker"
    with load_model() as env, contenders(folder, env) as servers:
        crowds = {each.name: Crowd(each.start(), streams) for each in servers}
        for crowd in crowds.values():
            crowd.turns_per_second(10)  # the first turns import and connect
        (rates,) = in_turn(3, lambda each: crowds[each.name].turns_per_second(streams), servers)
        memory = {each.name: each.memory_megabytes() for each in servers}
    throughput = Comparison(f"{streams} streams at once", "turns/s", rates, higher_is_better=True)
    yield from (throughput, throughput.against_hand_written(1.7))
    yield Comparison(f"Memory after {streams} streams at once", "MB", memory)
    for name, crowd in crowds.items():  # a baseline that fails is no baseline
        yield Figure(f"Turns that failed: {name}", "turns", crowd.failures, limit=0)
