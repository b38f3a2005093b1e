"""The compiler against a bare parse, against importing the app, and against itself at ten times the size."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tests.support.apps import BIN, App

from .apps import sized_app
from .measure import Every, Figure, interleaved
from .processes import memory_megabytes, seconds_to_run

_PARSE = """
import glob, libcst
for path in glob.glob("src/**/*.py", recursive=True):
    libcst.parse_module(open(path, "rb").read())
"""
_INTROSPECT = """
import glob, importlib, sys
from langchain_core.utils.function_calling import convert_to_openai_tool
sys.path.insert(0, "src")
for path in glob.glob("app/*/tools/*.py", root_dir="src"):
    module = path.removesuffix(".py").replace("/", ".")
    convert_to_openai_tool(getattr(importlib.import_module(module), module.rpartition(".")[2]))
"""
_BUILD = (str(BIN / "b4c"), "build")


def figures(folder: Path, routes: int = 100) -> Iterator[Figure]:
    small, large = sized_app(folder / "small", routes), sized_app(folder / "large", 10 * routes)
    python = partial(seconds_to_run, small.root, sys.executable)
    introspect, parse, cold, large_cold, body, signature = interleaved(
        13,
        Every(3, partial(python, "-B", "-c", _INTROSPECT)),
        partial(python, "-B", "-c", _PARSE),
        partial(_cold_build, small),
        Every(3, partial(_cold_build, large)),
        partial(_edit_and_build, large, "max(due_days, ", "max(due_days, 1 + "),
        partial(_edit_and_build, large, "= 14,", "= 14,\n    note{}: str = '',"),
    )
    yield Figure(f"Cold build of {routes} routes / bare libcst parse", "s", cold, parse, 1.15)
    yield Figure("The same / importing and introspecting the tools", "s", cold, introspect, 0.5)
    yield Figure(f"Cold build of {10 * routes:,} routes / {routes}", "s", large_cold, cold, 11)
    yield Figure(f"One edit in {10 * routes:,} routes / cold build", "s", body, large_cold, 0.07)
    yield Figure("One edit of a signature / cold build", "s", signature, large_cold, 0.07)
    usage, click = interleaved(
        31,
        partial(seconds_to_run, small.root, str(BIN / "b4c"), "--help"),
        partial(python, "-c", "import click"),
    )
    yield Figure("`b4c --help` / `import click`", "s", usage, click, 2)
    yield Figure(f"Peak memory for {10 * routes:,} routes", "MB", _peak_memory(large), limit=500)


def _cold_build(app: App) -> float:
    shutil.rmtree(app.root / ".b4", ignore_errors=True)
    return seconds_to_run(app.root, *_BUILD)


def _edit_and_build(app: App, old: str, new: str) -> float:
    """A `{}` in `new` gets a number that no earlier edit had."""
    path = app.root / "src/app/ledger0/tools/book.py"
    source = path.read_text()
    assert old in source
    path.write_text(source.replace(old, new.format(len(source))))
    return seconds_to_run(app.root, *_BUILD)


def _peak_memory(app: App) -> float:
    shutil.rmtree(app.root / ".b4")
    peak = 0.0
    with subprocess.Popen(_BUILD, cwd=app.root, stdout=subprocess.DEVNULL) as build:
        while build.poll() is None:
            peak = max(peak, memory_megabytes(build.pid, "Pss"))
            time.sleep(0.02)
    assert build.returncode == 0, "the build failed"
    return peak
