"""The first thing that a bundle's entry imports, so it stays light."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .contract.codes import Code
from .contract.hints import is_missing_package
from .errors import B4Error, describe, describe_load_failure
from .support.logs import format_import_traceback, log_to_stderr, name_sources


@contextmanager
def loading(entry: str) -> Iterator[None]:
    """Wraps the import of the app. `entry` is the path of a file in the bundle's root."""
    name_sources(os.path.dirname(os.path.abspath(entry)))
    try:
        with starting():
            yield
    except Exception as error:
        if not is_missing_package(error):
            print(format_import_traceback(error), file=sys.stderr)
        sys.exit(f"{Code.APP_LOAD}: the app failed to load: {describe_load_failure(error)}")
    log_to_stderr()


@contextmanager
def starting() -> Iterator[None]:
    """Wraps start-up work, where a `B4Error` ends the process.

    What start-up builds lives as long as the process, so the garbage collector need never look at it.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    except B4Error as error:
        sys.exit(describe(error))
    finally:
        gc.freeze()
        if collecting:
            gc.enable()
