"""Importing libcst keeps one core busy for a fifth of a second. Another checks files meanwhile."""

import importlib
import multiprocessing
import os
import signal
import warnings
from collections.abc import Iterable
from contextlib import suppress

from .syntax.checking import Checked, check_source

_LARGE_FILE = 50_000  # one of these could outlast the import


def check_while_libcst_loads(root: str, files: Iterable[str], newer_python: str | None) -> dict[str, Checked]:
    """The sound files that there was time for. It forks, so the caller must be able to."""
    ours, theirs = multiprocessing.Pipe()

    def check() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
        warnings.simplefilter("ignore")
        ours.close()
        checked = {}
        for file in files:
            if theirs.poll():  # time is up, or the parent is gone
                break
            with suppress(Exception):  # analysis meets it again, and reports it
                if os.path.getsize(os.path.join(root, file)) < _LARGE_FILE:
                    checked[file] = check_source(root, file, newer_python)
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
