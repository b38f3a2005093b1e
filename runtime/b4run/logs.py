"""Logging, with tracebacks that name the app's own files and hold no secret."""

import functools
import json
import logging
import os
import re
import traceback
import zipimport
from pathlib import Path
from typing import Any

from .errors import redact

log = logging.getLogger("b4run")

_SOURCES = "b4_sources.json"
_roots: list[str] = []


def name_sources(bundle: str) -> None:
    """From now on, the traceback of any log record shows original paths, whichever handler prints it."""
    _roots.append(bundle)
    if len(_roots) > 1:
        return
    make_record = logging.getLogRecordFactory()

    def with_sources(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if isinstance(record.exc_info, tuple) and record.exc_info[1] is not None:
            record.exc_text = format_traceback(record.exc_info[1])
        return record

    logging.setLogRecordFactory(with_sources)


def log_to_stderr() -> None:
    """Unless the app has set up logging itself."""
    if not log.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False


def format_traceback(error: BaseException) -> str:
    text = "".join(traceback.format_exception(error)).rstrip()
    return redact(re.sub(r'(?<=File ")(.+)(?=", line \d)', lambda path: _original(path[0]), text))


def _original(path: str) -> str:
    for root in _roots:
        if source := _sources(root).get(os.path.relpath(os.path.realpath(path), os.path.realpath(root))):
            return source
    return path


@functools.cache
def _sources(root: str) -> dict[str, str]:
    path = Path(root, _SOURCES)
    try:
        data = path.read_bytes() if path.exists() else zipimport.zipimporter(root).get_data(str(path))
        return dict(json.loads(data))
    except (OSError, ImportError, ValueError):
        return {}  # a traceback with the bundle's paths is better than none
