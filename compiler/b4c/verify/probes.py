"""The checks that need the app's own objects. `probe` runs this with a bundle on the import path."""

import asyncio
import importlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from b4run.api.sandbox import SandboxSettings
from b4run.contract.hints import install_command, lacks_packages
from b4run.errors import B4Error, describe, describe_load_failure, redact
from b4run.sandbox.policy import preflight
from b4run.support.logs import format_import_traceback, name_sources

from . import Check, ProbeInput, gather
from .keys import check_keys
from .stores import check_stores
from .threads import check_threads

# Each runs once the app has been imported. Whatever else an app needs from its host is checked here.
PROBES: dict[str, Callable[[ProbeInput], Check]] = {
    "keys": check_keys,
    "stores": check_stores,
    "threads": check_threads,
}


def run(bundle: str, targets: list[str], providers: list[str]) -> Iterator[Check]:
    name_sources(bundle)
    spec, loaded = None, False
    try:
        spec = importlib.import_module("b4_manifest").APP
        importlib.import_module("server")  # reads the server's settings, and opens nothing
    except SystemExit as stop:
        yield Check("load", "failed", [f"The app stops as it loads: {stop.code}"])
    except B4Error as error:
        yield Check("load", "failed", [describe(error)])
    except Exception as error:
        yield Check("load", "failed", [describe_load_failure(error), format_import_traceback(error)])
    else:
        loaded = True
        yield Check("load", "passed", ["The app's code imports."])
    for name, check in PROBES.items():
        try:
            yield check(ProbeInput(spec, targets, providers))
        except Exception as error:
            yield Check(name, "failed", [f"It could not be checked: {describe(error)}"])
    if spec and loaded and spec.config.sandbox:
        yield _check_sandbox(spec.config.sandbox)


def _check_sandbox(settings: SandboxSettings) -> Check:
    """Whether the app's sandbox provider could start a sandbox here."""
    try:
        warnings = asyncio.run(preflight(settings))
    except B4Error as error:
        return Check("sandbox", "failed", [str(error)])
    passed = f"{type(settings['provider']).__name__} passes its preflight."
    return gather("sandbox", (("warning", each) for each in warnings), passed)


def _skip_if_packages_are_missing(check: Check) -> Check:
    """The `packages` check has already failed, and has given the command."""
    if lacks_packages() and any(redact(install_command()) in redact(each) for each in check.messages):
        return Check(check.name, "skipped", ["It needs the missing packages."])
    return check


if __name__ == "__main__":
    request, report = sys.argv[1:]
    found = map(_skip_if_packages_are_missing, run(**json.loads(request)))
    checks = [(name, status, [*map(redact, texts)]) for name, status, texts in found]
    Path(report).write_text(json.dumps(checks))
    os._exit(0)  # the app may have started threads that never end
