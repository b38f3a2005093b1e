"""`python -m benchmarks [PART]...`, or all of `PARTS`. The exit status is 1 if a figure misses its limit.

`server` stands for all of `COMPARED`. A run that has them all draws the chart.
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.support.apps import REPOSITORY

from . import background, compiler, dev, faults, kit, load, memory, owners, record, runs
from .server import length, routes, streams, threads, turns
from .server.comparison import Comparison, tables

CHART = REPOSITORY / "docs/performance.svg"
COMPARED = {
    "turns": turns.figures,
    "streams": streams.figures,
    "routes": routes.figures,
    "length": length.figures,
    "threads": threads.figures,
}
PARTS = {
    "compiler": compiler.figures,
    **COMPARED,
    "dev": dev.figures,
    "faults": faults.figures,
    "background": background.figures,
    "kit": kit.figures,
    "load": load.figures,
    "memory": memory.figures,
    "owners": owners.figures,
    "record": record.figures,
    "runs": runs.figures,
}


def main(asked: list[str]) -> int:
    names = dict.fromkeys(part for name in asked for part in (COMPARED if name == "server" else [name]))
    if unknown := names.keys() - PARTS:
        sys.exit(f"No such part: {', '.join(sorted(unknown))}. There are: server, {', '.join(PARTS)}.")
    if draws := names.keys() >= COMPARED.keys():
        from .server.chart import draw  # now, so that a missing matplotlib does not waste a run

    missed, compared = False, []
    print("| Figure | b4c | Baseline | Result | Limit |\n| --- | --- | --- | --- | --- |")
    for name in names:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            for figure in PARTS[name](Path(folder)):
                if isinstance(figure, Comparison):
                    compared.append(figure)
                else:
                    print(figure.row(), flush=True)
                    missed |= figure.missed
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(tables(compared), end="")
    if draws:
        draw(compared, CHART)
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)))
