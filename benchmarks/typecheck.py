"""A cold `b4c check --types` of ten routes, against the same with mypy as its checker."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tests.support.apps import BIN, App

from .apps import sized_app
from .measure import Figure, interleaved
from .processes import seconds_to_run


def figures(folder: Path) -> Iterator[Figure]:
    usual, with_mypy = sized_app(folder / "usual", 10), sized_app(folder / "mypy", 10)
    with_mypy.write({"mypy.ini": "[mypy]\n"})  # an app that has settings for mypy is checked by it
    seconds = interleaved(3, partial(_cold_check, usual), partial(_cold_check, with_mypy))
    yield Figure("Cold `b4c check --types` / with plain mypy", "s", *seconds, limit=0.25)


def _cold_check(app: App) -> float:
    shutil.rmtree(app.root / ".b4", ignore_errors=True)
    return seconds_to_run(app.root, str(BIN / "b4c"), "check", "--types")
