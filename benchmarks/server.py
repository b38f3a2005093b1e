"""The emitted server against a hand-written one. A turn is a tool call and then a 50-token answer."""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tests.support.apps import App, agent
from tests.support.model import Model, calls, says
from tests.support.server import Server, user

from .apps import sized_app
from .measure import Figure, interleaved, memory_megabytes

ROUTE = "/parcels#agent"
_TOKENS = 50
_FILES = {
    "src/app/parcels/index.py": agent('system_prompt="Be brief."'),
    "src/app/parcels/tools/track.py": '''
        async def track(parcel: str) -> str:
            """Say where a parcel is."""
            return "in the van"
    ''',
}


def parcel_app(root: Path, other_routes: int = 0) -> App:
    app = sized_app(root, other_routes)
    app.write(_FILES)
    return app


def turn(model: Model, server: Server, thread: str | None = None, pause: float = 0) -> None:
    model.plays(calls("track", parcel="P7"), says(" ".join(["soon"] * _TOKENS), pause=pause))
    assert len(server.stream(ROUTE, user("Where is parcel P7?"), thread).named("chunk")) == _TOKENS


def start_to_first_turn(model: Model, server: Server) -> float:
    _stop(server)
    started = time.perf_counter()
    turn(model, server.start())
    return time.perf_counter() - started


def figures(folder: Path) -> Iterator[Figure]:
    one, many = parcel_app(folder / "one").build(), parcel_app(folder / "many", 100).build()
    by_hand = [str(Path(__file__).with_name("baseline_server.py"))]
    with Model() as model:
        with Server(one, model.env) as ours, Server(folder, model.env, by_hand) as theirs:
            turn(model, ours)
            turn(model, theirs)
            yield Figure(
                "Memory of an idle one-agent server", "MB", memory_megabytes(ours.process.pid), limit=130
            )
            ms, base = interleaved(7, *(partial(_cpu_per_turn, model, each, 40) for each in (ours, theirs)))
            yield Figure("CPU per turn / hand-written server", "ms", ms, base, 0.6)
            ms, base = interleaved(
                5, *(partial(_cpu_per_turn, model, each, 10, 0.005) for each in (ours, theirs))
            )
            yield Figure("The same, with 5 ms between tokens", "ms", ms, base)
            with Server(many, model.env) as wide:
                starts = interleaved(
                    5, *(partial(start_to_first_turn, model, each) for each in (ours, theirs, wide))
                )
            yield Figure("Start to first turn / hand-written server", "s", starts[0], starts[1], 1.1)
            yield Figure("Start with 100 routes / one route", "s", starts[2], starts[0], 1.6)
        with Server(one, model.env) as ours, Server(folder, model.env, by_hand) as theirs:
            short, base = _stored_after(model, ours, 100), _stored_after(model, theirs, 100)
            yield Figure("Storage after 100 turns / hand-written server", "MB", short, base, 0.1)
            long = _stored_after(model, ours.start(), 300)
            yield Figure("Storage after 400 turns / 100 turns", "MB", long, short, 4.5)


def _cpu_per_turn(model: Model, server: Server, turns: int, pause: float = 0) -> float:
    def ticks() -> int:
        after_name = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, after_name[11:13]))  # user and system time

    before = ticks()
    for _ in range(turns):
        turn(model, server, pause=pause)
    return (ticks() - before) / os.sysconf("SC_CLK_TCK") / turns * 1000


def _stored_after(model: Model, server: Server, turns: int) -> float:
    for _ in range(turns):
        turn(model, server, "one-thread")
    _stop(server)  # which folds the write-ahead log into the database
    return sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file()) / 1e6


def _stop(server: Server) -> None:
    server.process.terminate()
    server.process.wait()
