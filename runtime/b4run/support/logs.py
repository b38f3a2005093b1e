"""Logging, with tracebacks that name the app's own files and hold no secret."""

import functools
import json
import logging
import os
import re
import sys
import traceback
import zipimport
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..errors import redact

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
    """Unless the app has set up logging itself. JSON, if asked for, applies even then."""
    if logs_json():
        _log_json()
    elif not log.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)s %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False


def logs_json() -> bool:
    chosen = os.environ.get("B4_LOG_FORMAT") or "text"
    if chosen.lower() not in ("text", "json"):
        sys.exit(f"B4_LOG_FORMAT must be text or json, not {chosen!r}.")
    return chosen.lower() == "json"


def _log_json() -> None:
    if not log.hasHandlers():
        log.setLevel(logging.INFO)
    if not logging.root.handlers:
        logging.root.addHandler(logging.StreamHandler())
    logging.captureWarnings(True)
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if isinstance(handler, logging.StreamHandler) and not isinstance(handler, logging.FileHandler):
                handler.setFormatter(_JsonFormatter())


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "b4_fields", {}),
        }
        if isinstance(record.exc_info, tuple) and record.exc_info[1] is not None:
            line["traceback"] = record.exc_text or format_traceback(record.exc_info[1])
        # Before encoding, which could spell a secret in another way.
        return json.dumps(
            {name: redact(each) if isinstance(each, str) else each for name, each in line.items()}
        )


def format_traceback(error: BaseException, only_app: bool = False) -> str:
    """With `only_app`, the frames of b4run and of libraries are left out."""
    report = traceback.TracebackException.from_exception(error, compact=True)
    pending = [report] if only_app else []
    while pending:
        each = pending.pop()
        each.stack[:] = [frame for frame in each.stack if _original(frame.filename) != frame.filename]
        pending += filter(None, (each.__cause__, each.__context__, *(each.exceptions or ())))
    text = "".join(report.format()).rstrip()
    return redact(re.sub(r'(?<=File ")(.+)(?=", line \d)', lambda path: _original(path[0]), text))


def format_import_traceback(error: BaseException) -> str:
    """Starts at the app's first frame, if it has one. Those above it only show how the app is imported."""
    start = error.__traceback__
    while start and _original(start.tb_frame.f_code.co_filename) == start.tb_frame.f_code.co_filename:
        start = start.tb_next
    return format_traceback(error.with_traceback(start) if start else error)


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
