"""The stubs, which lie among the app's own files. A file's first line says whether b4c wrote it."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from itertools import filterfalse

from b4c.discovery.tree import is_ignored
from b4c_targets.render import SIGNATURE
from b4c_targets.stubs import STUB_NAMES

from . import OutputFolder


class StubOutput(OutputFolder):
    def ours(self) -> set[str]:
        # Routes can lie outside `src`. Then the stubs that are wanted lead to them.
        tops = {path.partition("/")[0] for path in self.files}
        paths = {path for top in tops for path in self._stubs_in(top)} | self.files.keys()
        found = set(filter(self._is_generated, paths))
        if others := found - self.files.keys():
            # The stubs of a route whose folder is a link are also seen under the folder's real name.
            wanted = {os.path.realpath(f"{self.root}/{path}") for path in self.files}
            found -= {path for path in others if f"{self.root}/{path}" in wanted}
        return found

    def claim(self, paths: Iterable[str]) -> None:
        """Each file carries its own mark."""

    def _stubs_in(self, top: str) -> Iterator[str]:
        """It follows no link, and enters no folder that a bundle would leave out."""
        pending = [] if os.path.islink(f"{self.root}/{top}") else [top]
        while pending:
            folder = pending.pop()
            with contextlib.suppress(OSError):
                entries = {entry.name: entry for entry in os.scandir(f"{self.root}/{folder}")}
                yield from (f"{folder}/{name}" for name in STUB_NAMES if name in entries)
                if "pyvenv.cfg" not in entries:
                    below = (name for name, entry in entries.items() if entry.is_dir(follow_symlinks=False))
                    pending += filterfalse(is_ignored, (f"{folder}/{name}" for name in below))

    def _is_generated(self, path: str) -> bool:
        """A file that a full disk cut short, even to nothing, still counts."""
        mark = f"# {SIGNATURE}".encode()
        if not os.path.isfile(f"{self.folder}/{path}"):
            return False
        with open(f"{self.folder}/{path}", "rb", buffering=0) as file:
            start = file.read(len(mark) + 3).removeprefix(b"\xef\xbb\xbf")
        return start.startswith(mark) or mark.startswith(start)
