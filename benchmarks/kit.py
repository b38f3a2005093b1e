"""The test kit: the research template's whole pytest suite, against starting that app's server."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from tests.support.apps import BIN, App, clean_environment
from tests.support.model import Model, says
from tests.support.server import Server, user

from .measure import Figure, interleaved


def figures(folder: Path) -> Iterator[Figure]:
    app = App(folder / "research")
    app.b4c("init", ".", "--template", "research")
    bundle = app.build()

    def suite() -> float:
        started = time.perf_counter()
        subprocess.run(
            [BIN / "pytest", "-q"],
            cwd=app.root,
            env=clean_environment(),
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return time.perf_counter() - started

    def start_to_first_turn() -> float:
        model.plays(says("Hello"))
        started = time.perf_counter()
        with Server(bundle, model.env, cold=True) as server:
            assert server.stream("/research#agent", user("Hello")).named("chunk")
            return time.perf_counter() - started

    with Model() as model:
        tested, served = interleaved(5, suite, start_to_first_turn)
    yield Figure("The research template's suite / its server's start to first turn", "s", tested, served, 3)
