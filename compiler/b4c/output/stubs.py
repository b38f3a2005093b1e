"""The stubs, which lie among the app's own files. A file's first line says whether b4c wrote it."""

import os
from collections.abc import Iterable

from b4c.discovery.tree import walk
from b4c_targets.render import SIGNATURE
from b4c_targets.stubs import STUB_NAMES

from . import OutputFolder


class StubOutput(OutputFolder):
    def ours(self) -> set[str]:
        # Routes can lie outside `src`. Then the stubs that are wanted lead to them.
        tops = {path.partition("/")[0] for path in self.files}
        real_folders = (
            folder for folder in walk(self.root, tuple(tops)).folders if not self._is_linked(folder)
        )
        paths = {f"{folder}/{name}" for folder in real_folders for name in STUB_NAMES} | self.files.keys()
        found = {path for path in paths if self.status(path) and self._is_generated(path)}
        if others := found - self.files.keys():
            # The stubs of a route whose folder is a link are also seen under the folder's real name.
            wanted = {os.path.realpath(f"{self.root}/{path}") for path in self.files}
            found -= {path for path in others if f"{self.root}/{path}" in wanted}
        return found

    def claim(self, paths: Iterable[str]) -> None:
        """Each file carries its own mark."""

    def _is_linked(self, folder: str) -> bool:
        return os.path.realpath(f"{self.root}/{folder}") != f"{self.root}/{folder}"

    def _is_generated(self, path: str) -> bool:
        """A file that a full disk cut short, even to nothing, still counts."""
        mark = f"# {SIGNATURE}".encode()
        if not os.path.isfile(f"{self.folder}/{path}"):
            return False
        with open(f"{self.folder}/{path}", "rb") as file:
            start = file.read(len(mark) + 3).removeprefix(b"\xef\xbb\xbf")
        return start.startswith(mark) or mark.startswith(start)
