"""`python -m benchmarks [PART]...`, or all of `PARTS`. The exit status is 1 if a figure misses its limit."""

import sys
import tempfile
from pathlib import Path

from . import background, compiler, dev, faults, kit, load, memory, server

PARTS = {
    "compiler": compiler.figures,
    "server": server.figures,
    "dev": dev.figures,
    "faults": faults.figures,
    "background": background.figures,
    "kit": kit.figures,
    "load": load.figures,
    "memory": memory.figures,
}


def main() -> int:
    missed = False
    print("| Figure | b4c | Baseline | Result | Limit |\n| --- | --- | --- | --- | --- |")
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for figure in PARTS[name](Path(folder)):
                print(figure.row(), flush=True)
                missed |= figure.missed
    return missed


sys.exit(main())
