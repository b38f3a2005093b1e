"""Analyses files in other processes, when that is quicker than doing it here."""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, takewhile
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any, cast

from b4c.analysis.change_table import ChangeTable
from b4c.analysis.report import Report, Unit
from b4c.errors import EnvironmentFault
from b4c.names import Places

if TYPE_CHECKING:
    from b4c.analysis.syntax.checking import Checked

_BATCH = 20
_UNITS_PER_WORKER = 40
_MOST_WORKERS = 4  # each holds its own libcst; more would cost more memory than they save time
_started: "_Workers | None" = None

atexit.register(gc.freeze)  # or Python spends a tenth of a cold build on collecting libcst's classes


@contextmanager
def started_early() -> Iterator[None]:
    """Has the workers import libcst, which takes a fifth of a second, while the caller finds their work."""
    global _started
    if "libcst" in sys.modules or _worker_limit() < 2 or not _can_fork():
        yield
        return
    with suppress(OSError):  # a small app needs no workers, so it builds where a process cannot be started
        _started = _Workers(_worker_limit())
    try:
        yield
    finally:
        workers, _started = _started, None
        if workers:
            workers.close()


def analyze_all(
    root: str,
    modules: frozenset[str],
    newer_python: str | None,
    places: Places,
    table: ChangeTable,
    units: Sequence[Unit],
) -> Iterator[Report]:
    """One report for each unit, in order."""
    settings = (root, modules, newer_python, places, table)
    batches = list(_split(units)) if len(units) > _BATCH else [units]
    if _started:
        # The config is analysed alone and first. If it has no report, the other files seldom have one.
        is_config = [unit.role for unit in units] == ["config"]
        files = modules if is_config else [unit.file for unit in units]
        if len(files) >= _UNITS_PER_WORKER:  # fewer would not pay for importing the checks here too
            _started.check_until_ready(root, files)
        yield from _started.analyze(settings, batches)
    elif (count := min(_worker_limit(), len(units) // _UNITS_PER_WORKER)) > 1:
        with closing(_Workers(count)) as workers:
            yield from workers.analyze(settings, batches)
    else:
        from b4c.analysis.analyzer import Analyzer

        yield from chain.from_iterable(map(Analyzer(*settings).analyze_batch, batches))


def _split(units: Sequence[Unit]) -> Iterator[Sequence[Unit]]:
    """The last batches are smaller, so that the workers finish together."""
    start = 0
    while left := len(units) - start:
        size = min(_BATCH, left // 4 + 4, left)
        yield units[start : start + size]
        start += size


class _Workers:
    """Each says once that it is ready, and then answers each batch with its reports."""

    def __init__(self, count: int) -> None:
        self._pipes, theirs = zip(*(multiprocessing.Pipe() for _ in range(count)), strict=True)
        self._loading = set(self._pipes)
        self._checked: dict[str, Checked] = {}
        if _can_fork():  # one process imports libcst, and forks the others
            fork = multiprocessing.get_context("fork")
            self._processes: list[Any] = [fork.Process(target=_work, args=(theirs, self._pipes), daemon=True)]
        else:
            spawn = multiprocessing.get_context("spawn")
            self._processes = [spawn.Process(target=_work, args=([each], ()), daemon=True) for each in theirs]
        for process in self._processes:
            process.start()
        for pipe in theirs:
            pipe.close()
        self._is_idle = False  # then they leave by themselves once their pipes close

    def check_until_ready(self, root: str, files: Iterable[str]) -> None:
        """CPython's checks need no libcst, so this process does as many as there is time for."""

        def is_loading(_: object = None) -> bool:
            return len(self._loading) == len(self._pipes) and not self._pipes[0].poll()

        if is_loading():
            from b4c.analysis.syntax.checking import check_ahead

            self._checked = check_ahead(root, takewhile(is_loading, files))

    def analyze(self, settings: tuple[object, ...], batches: Sequence[Sequence[Unit]]) -> Iterator[Report]:
        unsent = deque(enumerate(batches))
        working: dict[Connection, int] = {}
        told: set[Connection] = set()
        done: dict[int, list[Report]] = {}

        def send_next(pipe: Connection) -> None:
            if unsent:
                working[pipe], units = unsent.popleft()
                checked = {u.file: self._checked.pop(u.file) for u in units if u.file in self._checked}
                pipe.send((None if pipe in told else settings, units, checked))
                told.add(pipe)

        self._is_idle = False
        try:
            for pipe in set(self._pipes) - self._loading:
                send_next(pipe)
            for index in range(len(batches)):
                while index not in done:
                    for pipe in cast("list[Connection]", wait([*working, *self._loading])):
                        reports = pipe.recv()
                        self._loading.discard(pipe)
                        if pipe in working:
                            done[working.pop(pipe)] = reports
                        send_next(pipe)
                self._is_idle = not (unsent or working)
                yield from done.pop(index)
        except (EOFError, OSError):
            # A worker that raises has printed its own traceback.
            message = "a compiler process was killed, perhaps for lack of memory, or failed as shown above"
            raise EnvironmentFault(message) from None

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            if not self._is_idle:
                process.kill()
            process.join()


def _worker_limit() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS)


def _can_fork() -> bool:
    """It is not safe on macOS, or with threads."""
    return sys.platform == "linux" and threading.active_count() == 1


def _work(pipes: Sequence[Connection], inherited: Sequence[Connection]) -> None:
    """Serves the first pipe, and forks a process for each of the others."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    for each in inherited:
        each.close()
    gc.disable()
    from b4c.analysis.analyzer import Analyzer

    gc.freeze()
    gc.set_threshold(200_000)  # a syntax tree is thousands of objects that die together
    gc.enable()
    pipe = next((each for each in pipes[1:] if os.fork() == 0), pipes[0])
    for each in set(pipes) - {pipe}:
        each.close()  # or the parent would not see that another worker has died
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        pipe.send(None)
        while True:
            settings, units, checked = pipe.recv()
            if settings:
                analyzer = Analyzer(*settings)
            pipe.send(analyzer.analyze_batch(units, checked))
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)  # freeing its objects one by one would keep the parent waiting


def _leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
