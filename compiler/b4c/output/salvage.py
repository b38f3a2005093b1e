"""Tells, without a ledger, which files of a bundle's folder a build certainly wrote."""

import contextlib
import json
import os
from collections.abc import Iterable

from b4c.names import folders_above
from b4c_targets.render import SIGNATURE

_SOURCES = "b4_sources.json"
_START = 4096


def generated_files(folder: str, expected: Iterable[str]) -> set[str]:
    if not os.path.isfile(f"{folder}/b4_manifest.py"):
        return set()
    found = {"b4_manifest.py", "b4_schemas.json", _SOURCES}
    with contextlib.suppress(OSError, ValueError, AttributeError), open(f"{folder}/{_SOURCES}", "rb") as file:
        found.update(json.load(file).keys())
    for above, _, names in os.walk(f"{folder}/b4run"):
        found.update(
            f"{above[len(folder) + 1 :]}/{name}" for name in names if name.endswith((".py", ".typed"))
        )
    markers = (
        f"{package}/{name}" for package in folders_above(found) for name in ("__init__.py", "_route.py")
    )
    others = {*expected, *os.listdir(folder), *markers} - found
    return found | {path for path in others if _is_marked(f"{folder}/{path}")}


def _is_marked(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if path.endswith("/langgraph.json"):  # its reader allows no key for a mark
            return b'"./b4_graphs.py:' in file.read()
        start = file.read(_START)
        return f"# {SIGNATURE}".encode() in start or f'"x-generated": "{SIGNATURE}'.encode() in start
    return False
