"""The compiler against a bare parse, against importing the app, and against itself at ten times the size."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tests.support.apps import BIN, App, clean_environment

from .apps import sized_app
from .measure import Figure, interleaved
from .processes import memory_megabytes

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


def figures(folder: Path) -> Iterator[Figure]:
    small, large = sized_app(folder / "small", 100), sized_app(folder / "large", 1000)
    cold, parse, introspect = interleaved(
        5,
        lambda: _cold_build(small),
        lambda: _seconds(small, sys.executable, "-B", "-c", _PARSE),
        lambda: _seconds(small, sys.executable, "-B", "-c", _INTROSPECT),
    )
    yield Figure("Cold build of 100 routes / bare libcst parse", "s", cold, parse, 1.5)
    yield Figure("The same / importing and introspecting the tools", "s", cold, introspect, 0.5)
    (large_cold,) = interleaved(3, lambda: _cold_build(large))
    yield Figure("Cold build of 1,000 routes / 100 routes", "s", large_cold, cold, 11)
    (edit,) = interleaved(5, lambda: _edit_and_build(large))
    yield Figure("One edit in 1,000 routes / cold build", "s", edit, large_cold, 0.15)
    usage, click = interleaved(
        15,
        lambda: _seconds(small, str(BIN / "b4c"), "--help"),
        lambda: _seconds(small, sys.executable, "-c", "import click"),
    )
    yield Figure("`b4c --help` / `import click`", "s", usage, click, 2)
    yield Figure("Peak memory for 1,000 routes, with the workers", "MB", _peak_memory(large), limit=500)


def _seconds(app: App, *command: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, cwd=app.root, env=clean_environment(), stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def _cold_build(app: App) -> float:
    shutil.rmtree(app.root / ".b4", ignore_errors=True)
    return _seconds(app, *_BUILD)


def _edit_and_build(app: App) -> float:
    path = app.root / "src/app/ledger0/tools/book.py"
    path.write_text(path.read_text().replace("Who pays", "Who pays, really"))
    return _seconds(app, *_BUILD)


def _peak_memory(app: App) -> float:
    shutil.rmtree(app.root / ".b4")
    peak = 0.0
    with subprocess.Popen(_BUILD, cwd=app.root, stdout=subprocess.DEVNULL) as build:
        while build.poll() is None:
            peak = max(peak, memory_megabytes(build.pid, "Pss"))
            time.sleep(0.02)
    assert build.returncode == 0, "the build failed"
    return peak
