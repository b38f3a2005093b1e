"""A bundle's folder. A ledger in it lists what builds wrote there."""

import contextlib
import json
import os
import re
from collections.abc import Iterable

from b4c.names import folders_above

from .folder import Content, Difference, Output
from .salvage import generated_files

LEDGER = ".b4-files.json"
_LISTED_PATH = re.compile(r'^ *("(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})+"),? *$', re.MULTILINE)


class BundleOutput(Output):
    def ours(self) -> set[str]:
        paths, is_intact = self._listed()
        if not is_intact:
            paths |= generated_files(self.folder, self.files)
        return {path for path in paths if "/../" not in f"/{path}/" and "\0" not in path and path != LEDGER}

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
            if isinstance(paths, list) and all(isinstance(path, str) for path in paths):
                return set(paths), True
        return set(map(json.loads, _LISTED_PATH.findall(text))), False

    def claim(self, paths: set[str]) -> None:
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
    lines = ",\n    ".join(map(json.dumps, sorted(paths)))
    return f'{{\n  "files": [\n    {lines}\n  ]\n}}\n'.encode()
