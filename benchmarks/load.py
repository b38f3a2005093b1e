"""Whether b4c's memory holds steady over a long run of many streams at once."""

from collections.abc import Iterator
from pathlib import Path

from .measure import Figure
from .server.contenders import B4c
from .server.crowd import STREAMS, Crowd, load_model


def figures(folder: Path, streams: int = STREAMS, turns: int = 10_000) -> Iterator[Figure]:
    with load_model() as env, B4c(folder, env) as server:
        crowd = Crowd(server.start(), streams)
        crowd.turns_per_second(turns // 10)
        early = server.memory_megabytes()
        crowd.turns_per_second(turns - turns // 10)
        late = server.memory_megabytes()
    yield Figure(
        f"Memory at turn {turns:,} / {turns // 10:,}, with {streams} streams", "MB", late, early, 1.1
    )
    yield Figure(f"Failed turns, of those {turns:,}", "", crowd.failures, limit=0)
