"""Words what the bundles require, and is not installed beside b4c, with the one command that installs it."""

import os
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata

from b4c.checks.installed import Comparison
from b4run.contract.hints import install_command

from . import Check, Finding, gather

_MOST_NAMED = 8  # a lock can differ in a hundred


def check_packages(found: Comparison, root: str) -> Check:
    return gather("packages", _findings(found, root), f"All {len(found.wanted)} are installed.")


def _findings(found: Comparison, root: str) -> Iterator[Finding]:
    if found.missing:
        names = [
            each.name + (f"[{','.join(sorted(each.extras))}]" * bool(each.extras)) for each in found.missing
        ]
        yield "failed", f"Not installed: {_join(names)}."
    if found.other_version:
        versions = [f"{each.name} {metadata.version(each.name)}" for each in found.other_version]
        yield "warning", f"A bundle would use another version of: {_join(versions)}."
    if requirements := found.to_install():
        if os.path.isfile(f"{root}/.venv/pyvenv.cfg") and not os.path.samefile(f"{root}/.venv", sys.prefix):
            yield "warning", "b4c runs the app in its own environment. To use .venv, install b4c there."
        yield "warning", f"Run: {install_command(*requirements)}"


def _join(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
