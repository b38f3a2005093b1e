"""`b4c dev`: from a save to the first answer of the new code, against starting the plain server."""

import time
from collections.abc import Iterator
from pathlib import Path

from tests.support.dev import Dev
from tests.support.model import Model
from tests.support.server import Server

from .measure import Figure, interleaved
from .server import parcel_app, start_to_first_turn, turn


def figures(folder: Path) -> Iterator[Figure]:
    app = parcel_app(folder / "app", other_routes=10)
    tool = app.root / "src/app/parcels/tools/track.py"
    with Model() as model, Server(app.build(), model.env) as plain, Dev(app, model.env) as dev:

        def save_to_first_turn() -> float:
            word = f"edit{time.monotonic_ns()}"
            started = time.perf_counter()
            tool.write_text(tool.read_text().replace('"""Say', f'"""Say {word}'))
            turn(model, dev)
            taken = time.perf_counter() - started
            assert word in model.requests[0]["tools"][0]["function"]["description"]
            time.sleep(1)  # the old server is still leaving
            return taken

        turn(model, dev)
        saved, started = interleaved(7, save_to_first_turn, lambda: start_to_first_turn(model, plain))
    yield Figure("`b4c dev`, save to first turn / plain start", "s", saved, started, 1.3)
