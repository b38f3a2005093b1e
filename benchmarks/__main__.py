"""`python -m benchmarks [PART]...`, or every part. It prints the tables of the manual, by their place in it.

`server` stands for all of `SERVER`, and a run that has them all draws the chart. The exit status is 1 if a
part fails or a figure misses its limit.
"""

import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.support.apps import REPOSITORY

from . import background, compiler, faults, kit, load, memory, owners, record, runs, typecheck
from .measure import Figure, figure_tables
from .server import length, starts, streams, threads, turns
from .server.comparison import Comparison, Growth, comparison_tables

Result = Figure | Comparison | Growth
Part = Callable[[Path], Iterator[Result]]

CHART = REPOSITORY / "docs/reference/performance.svg"
SERVER: dict[str, Part] = {
    "turns": turns.figures,
    "length": length.figures,
    "streams": streams.figures,
    "starts": starts.figures,
    "threads": threads.figures,
}
PLACES: dict[str, dict[str, Part]] = {
    "docs/reference/performance.md#server": {**SERVER, "load": load.figures},
    "docs/reference/performance.md#compiler-and-tests": {
        "compiler": compiler.figures,
        "types": typecheck.figures,
        "kit": kit.figures,
    },
    "docs/reference/performance.md#owners": {"owners": owners.figures},
    "docs/reference/performance.md#the-record-of-a-run": {"record": record.figures},
    "docs/reference/performance.md#memory": {"memory": memory.figures},
    "docs/reference/performance.md#stored-runs": {"runs": runs.figures},
    "docs/reference/performance.md#background-runs": {"background": background.figures},
    "docs/reference/performance.md#faults": {"faults": faults.figures},
}
PARTS = [name for parts in PLACES.values() for name in parts]


def main(asked: list[str]) -> int:
    names = {part for name in asked for part in (SERVER if name == "server" else [name])}
    if unknown := names.difference(PARTS):
        sys.exit(f"No such part: {', '.join(sorted(unknown))}. There are: server, {', '.join(PARTS)}.")
    problems: list[str] = []
    everything: list[Result] = []
    for place, parts in PLACES.items():
        results: list[Result] = []
        try:
            for name, part in parts.items():
                if name in names and not _run(name, part, results):
                    problems.append(f"Failed: {name}")
        finally:  # Ctrl-C keeps what was measured
            _print_tables(place, results)
        everything += results
    problems += [f"Missed: {each.name}" for each in everything if each.missed]
    print("\n".join(problems) or "Every figure is within its limit.", file=sys.stderr)
    if names >= SERVER.keys():
        from .server.chart import draw  # only `make bench` has matplotlib

        draw([each for each in everything if isinstance(each, Comparison)], CHART)
    return bool(problems)


def _run(name: str, part: Part, results: list[Result]) -> bool:
    """Whether it reached its end. One that fails keeps the figures that it had by then."""
    started = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as folder:
            results.extend(part(Path(folder)))
    except Exception:
        traceback.print_exc()
        return False
    finally:
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return True


def _print_tables(place: str, results: list[Result]) -> None:
    if results:
        compared = comparison_tables([each for each in results if not isinstance(each, Figure)])
        alone = figure_tables([each for each in results if isinstance(each, Figure)])
        print(f"## {place}\n{compared}{alone}", flush=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or PARTS))
