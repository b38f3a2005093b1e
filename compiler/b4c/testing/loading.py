"""Imports the emitted manifest, and says what went wrong in the author's terms."""

import dataclasses
import importlib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from b4run import Config
from b4run.contract.codes import Code
from b4run.contract.hints import is_missing_package
from b4run.errors import B4Error, describe, describe_load_failure, redact
from b4run.spec import AppSpec

from .errors import AppError


def import_spec() -> AppSpec:
    """Without telemetry: a test's runs do not belong among the traces of the real ones."""
    spec: AppSpec = importlib.import_module("b4_manifest").APP
    if isinstance(spec.config, Config) and spec.config.telemetry:
        return dataclasses.replace(spec, config=dataclasses.replace(spec.config, telemetry=False))
    return spec


@contextmanager
def as_app_error(what: str) -> Iterator[None]:
    try:
        yield
    except B4Error as error:
        raise AppError(describe(error)) from None
    except (Exception, SystemExit) as error:
        # The server's start-up turns a `B4Error` into an exit.
        if isinstance(error, SystemExit) and isinstance(error.__context__, B4Error):
            raise AppError(describe(error.__context__)) from None
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not _is_machinery(frame.filename)]
        text = "" if is_missing_package(error) else redact("".join(report.format()))
        raise AppError(
            f"{text}{Code.APP_LOAD}: {what} failed to load: {describe_load_failure(error)}"
        ) from None


def _is_machinery(file: str) -> bool:
    return any(part in file for part in ("importlib", "/b4c/testing/", "/contextlib.py", "/b4_manifest.py"))
