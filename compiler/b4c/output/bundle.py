"""A bundle's folder. A ledger in it lists what builds wrote there."""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from json.encoder import encode_basestring_ascii

from b4c.names import folders_above
from b4c_targets.render import SIGNATURE

from . import Content, Difference, OutputFolder

LEDGER = ".b4-files.json"
_LISTED_PATH = re.compile(r'^ *("(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})+"),? *$', re.MULTILINE)
_SOURCES = "b4_sources.json"
_START = 4096


class BundleOutput(OutputFolder):
    def ours(self) -> set[str]:
        paths, is_intact = self._listed()
        if not is_intact:
            paths |= _generated_files(self.folder, self.files)
        others = paths.difference(self.files)
        paths -= {path for path in others if "/../" in f"/{path}/" or "\0" in path or path == LEDGER}
        return paths

    def compare(self) -> Difference:
        """The ledger counts too: without it, a later orphan would go unseen."""
        difference = super().compare()
        paths, is_intact = self._listed()
        if not self.status(LEDGER):
            if len(difference.missing) < len(self.files):
                difference.missing.insert(0, LEDGER)
        elif not is_intact or not (any(difference) or paths.issuperset(self.files)):
            difference.changed.insert(0, LEDGER)
        return difference

    def wanted(self, path: str) -> Content:
        return _ledger(self.files) if path == LEDGER else super().wanted(path)

    def _listed(self) -> tuple[set[str], bool]:
        """The paths that can be read from the ledger, and whether it is intact."""
        try:
            with open(f"{self.folder}/{LEDGER}", encoding="utf-8-sig", errors="replace") as file:
                text = file.read()
        except (FileNotFoundError, NotADirectoryError):
            return set(), False
        with contextlib.suppress(ValueError, KeyError, TypeError):
            paths = json.loads(text)["files"]
            if isinstance(paths, list) and set(map(type, paths)) <= {str}:
                return set(paths), True
        return set(map(json.loads, _LISTED_PATH.findall(text))), False

    def claim(self, paths: Iterable[str]) -> None:
        ledger, content = f"{self.folder}/{LEDGER}", _ledger(paths)
        with contextlib.suppress(FileNotFoundError), open(ledger, "rb") as file:
            if file.read() == content and not self.status(f"{LEDGER}.new"):
                return
        self.write_file(f"{ledger}.new", content)
        os.replace(f"{ledger}.new", ledger)

    def refuse(self, foreign: list[str], touched: list[str]) -> None:
        links = [path for path in sorted(folders_above(touched)) if os.path.islink(f"{self.folder}/{path}")]
        super().refuse(foreign + links, touched)


def _ledger(paths: Iterable[str]) -> bytes:
    lines = ",\n    ".join(map(encode_basestring_ascii, sorted(paths)))
    return f'{{\n  "files": [\n    {lines}\n  ]\n}}\n'.encode()


def _generated_files(folder: str, expected: Iterable[str]) -> set[str]:
    """Tells, without a ledger, which files of a bundle's folder a build certainly wrote."""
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
