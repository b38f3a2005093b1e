"""Analyses files, on several processes when there are enough to pay for them."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from b4c.analysis.change_table import ChangeTable
from b4c.analysis.report import Report, Unit
from b4c.errors import EnvironmentFault
from b4c.names import Places

if TYPE_CHECKING:  # it loads libcst, so it is imported where it is first needed
    from b4c.analysis.analyzer import Analyzer

_BATCH = 20
_UNITS_PER_WORKER = 40
_MOST_WORKERS = 4  # each holds its own libcst; more would cost more memory than they save time
_analyzer: "Analyzer"

atexit.register(gc.freeze)  # or Python spends a tenth of a cold build on collecting libcst's classes


def analyze_all(
    root: str,
    modules: frozenset[str],
    newer_python: str | None,
    places: Places,
    table: ChangeTable,
    units: Sequence[Unit],
) -> Iterator[Report]:
    """One report for each unit, in order."""
    workers = min(_usable_cores(), _MOST_WORKERS, len(units) // _UNITS_PER_WORKER)
    batches = [units[start : start + _BATCH] for start in range(0, len(units), _BATCH)]
    if workers < 2:
        from b4c.analysis.analyzer import Analyzer

        analyzer = Analyzer(root, modules, newer_python, places, table)
        yield from chain.from_iterable(map(analyzer.analyze_batch, batches))
        return

    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    from b4c.analysis.head_start import check_while_libcst_loads

    # Forked workers inherit libcst instead of importing it again. It is not safe on macOS, or with threads.
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    checked = {}
    if can_fork and "libcst" not in sys.modules:  # reading the app's config may have loaded it
        checked = check_while_libcst_loads(root, (unit.file for unit in units), newer_python)
    pool = ProcessPoolExecutor(
        workers, context, _start_worker, (root, modules, newer_python, places, table, checked)
    )
    try:
        yield from chain.from_iterable(pool.map(_analyze, batches))
    except BrokenProcessPool:
        raise EnvironmentFault("a compiler process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _start_worker(*arguments: Any) -> None:
    import multiprocessing

    from b4c.analysis.analyzer import Analyzer

    global _analyzer
    gc.freeze()
    gc.set_threshold(50_000)  # a syntax tree is thousands of objects that die together
    _analyzer = Analyzer(*arguments)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _analyze(batch: Sequence[Unit]) -> list[Report]:
    return _analyzer.analyze_batch(batch)
