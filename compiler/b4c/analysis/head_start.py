"""Importing libcst keeps one core busy for a fifth of a second. Another checks files meanwhile."""

import importlib
import multiprocessing
import signal
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile

from .syntax.checking import Checked, check_ahead


def check_while_libcst_loads(root: str, files: Iterable[str], newer_python: str | None) -> dict[str, Checked]:
    """The sound files that there was time for. It forks, so the caller must be able to."""
    ours, theirs = multiprocessing.Pipe()

    def check() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
        ours.close()
        in_time = takewhile(lambda _: not theirs.poll(), files)  # until the parent asks, or is gone
        checked = check_ahead(root, in_time, newer_python)
        with suppress(EOFError, OSError):
            theirs.recv()
            theirs.send(checked)

    with ours:
        with theirs:
            multiprocessing.get_context("fork").Process(target=check, daemon=True).start()
        importlib.import_module("b4c.analysis.analyzer")
        try:
            ours.send(None)
            found: dict[str, Checked] = ours.recv()
        except (EOFError, OSError):  # it was killed
            return {}
    return found
