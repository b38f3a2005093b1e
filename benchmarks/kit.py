"""The test kit: the research template's whole pytest suite, against starting that app's server."""

import time
from collections.abc import Iterator
from pathlib import Path

from tests.support.apps import BIN, App
from tests.support.model import Model, says
from tests.support.server import Server, user

from .measure import Figure, interleaved
from .processes import seconds_to_run


def figures(folder: Path) -> Iterator[Figure]:
    app = App(folder / "research")
    app.b4c("init", ".", "--template", "research")
    bundle = app.build()

    def start_to_first_turn() -> float:
        model.plays(says("Hello"))
        started = time.perf_counter()
        with Server(bundle, model.env, cold=True) as server:
            assert server.stream("/research#agent", user("Hello")).named("chunk")
            return time.perf_counter() - started

    with Model() as model:
        tested, served = interleaved(
            5, lambda: seconds_to_run(app.root, str(BIN / "pytest"), "-q"), start_to_first_turn
        )
    yield Figure("`pytest` in a new `research` app / its start", "s", tested, served, 3)
