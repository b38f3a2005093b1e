"""`b4c dev`: from a save to the first answer of the new code, against starting the plain server."""

import time
from collections.abc import Iterator
from pathlib import Path

from tests.support.dev import Dev

from .apps import parcel_app
from .measure import Figure, interleaved
from .server.contenders import B4c
from .server.measures import start_to_first_turn
from .server.turn import Courier, take_turn


def figures(folder: Path) -> Iterator[Figure]:
    app = parcel_app(folder / "app", other_routes=10)
    tool = app.root / "src/app/parcels/tools/track.py"
    with Courier() as model, B4c(folder, model.env, routes=11) as plain, Dev(app, model.env) as dev:

        def save_to_first_turn() -> float:
            word = f"edit{time.monotonic_ns()}"
            started = time.perf_counter()
            tool.write_text(tool.read_text().replace('"""Say', f'"""Say {word}'))
            take_turn(dev.http, B4c.wire)
            taken = time.perf_counter() - started
            assert word in model.last_request["tools"][0]["function"]["description"]
            time.sleep(1)  # the old server is still leaving
            return taken

        take_turn(dev.http, B4c.wire)
        saved, started = interleaved(7, save_to_first_turn, lambda: start_to_first_turn(plain))
    yield Figure("`b4c dev`, save to first turn / plain start", "s", saved, started, 1.3)
