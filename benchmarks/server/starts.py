"""From a start to the end of the first turn, with one route and with 100, and from a save in `b4c dev`."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tests.support.dev import Dev
from tests.support.server import until

from ..apps import parcel_app
from ..measure import Every, Figure, interleaved
from ..processes import wait_until_idle
from .comparison import Comparison
from .contenders import PERSISTENT, B4c, Contender, contenders
from .measures import by_name, prepare
from .turn import Courier, take_turn


def figures(folder: Path, routes: int = 100) -> Iterator[Figure | Comparison]:
    with (
        Courier() as model,
        contenders(folder, model.env) as usual,
        contenders(folder, model.env, PERSISTENT, routes=routes) as wide,
        Dev(parcel_app(folder / "dev", other_routes=9), model.env) as dev,
    ):
        prepare(_start_once, [*wide, *usual])
        take_turn(dev.http, B4c.wire)
        wait_until_idle(dev.process.pid)

        # Those with a limit on their ratio are in every round, and next to each other.
        spacing = dict.fromkeys(wide[:0:-1], 6) | dict.fromkeys([wide[0], *usual[:2]], 1)
        spacing |= dict.fromkeys(usual[2:], 2)
        measures = [
            Every(rounds, partial(measure, server))
            for server, rounds in spacing.items()
            for measure in (_start_to_first_turn, _memory_then_kill)
        ]
        *samples, saves = interleaved(13, *measures, partial(_save_to_first_turn, dev, model))
    many, one = by_name(samples[::2], wide[::-1], usual)
    _, idle = by_name(samples[1::2], wide[::-1], usual)
    yield Comparison("Start", "s", one, 0.8)
    yield Comparison(f"Start with {routes} routes", "s", many, has_ratios=False)
    yield Comparison("Memory when idle", "MB", idle)
    yield Figure(f"Start, {routes} routes / one", "s", many[B4c.name], one[B4c.name], 1.3)
    yield Figure("`b4c dev`, save to first turn / start", "s", saves, one[B4c.name], 0.4)
    yield Figure("Memory when idle", "MB", idle[B4c.name], limit=130)


def _start_once(server: Contender) -> None:
    """A first start also creates tables and compiles the app's bytecode."""
    server.start().turn()
    server.stop()


def _start_to_first_turn(server: Contender) -> float:
    started = time.perf_counter()
    server.start().turn()
    return time.perf_counter() - started


def _memory_then_kill(server: Contender) -> float:
    megabytes = server.memory_megabytes()
    server.kill()
    return megabytes


def _save_to_first_turn(dev: Dev, model: Courier) -> float:
    tool, word = dev.root / "src/app/parcels/tools/track.py", f"edit{time.monotonic_ns()}"

    def is_answered_by_new_code() -> bool:
        take_turn(dev.http, B4c.wire)
        return word in model.last_request["tools"][0]["function"]["description"]

    started = time.perf_counter()
    tool.write_text(tool.read_text().replace('"""Say', f'"""Say {word}'))
    until(is_answered_by_new_code)
    taken = time.perf_counter() - started
    wait_until_idle(dev.process.pid)  # what it prepares for the next save must not slow another measure
    return taken
