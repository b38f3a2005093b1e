"""Notices which of the app's files changed. The workspace is the agent's to write, so it does not count."""

import contextlib
import os
from collections.abc import Iterable

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.discovery.tree import walk
from b4c.names import CONFIG_FILE, ENV_EXAMPLE, LANGGRAPH_FILE, SOURCE_ROOT, WORKSPACE

_Stamp = tuple[int, ...]
SETTINGS = (
    "pyproject.toml",
    "uv.lock",
    "constraints.txt",
    LANGGRAPH_FILE,
    ".env",
    ENV_EXAMPLE,
    ".gitignore",
)


class SourceWatcher:
    def __init__(self, root: str) -> None:
        self.closed = False
        self._root = root
        self._others = {f"{root}/{name}" for name in SETTINGS}
        self._stamps: dict[str, _Stamp] = {"": ()}  # so that the first look finds a change
        self._folders: set[str] = set()
        self._roots: tuple[str, ...] = ()
        self._data: tuple[str, ...] = ()

    def include(self, path: str) -> None:
        """One more file, as it is now."""
        if path not in self._others:
            self._others.add(path)
            self._stamps = self._stamp_of(path) | self._stamps  # an earlier stamp must still show a change

    def follow(self, app: ir.App, diagnostics: Iterable[Diagnostic]) -> None:
        """What a compilation read outside `src`, and the files in which it found an error."""
        added, self._roots = set(app.places.roots) - set(self._roots), app.places.roots
        data, self._data = set(app.places.data_files) - set(self._data), app.places.data_files
        found = walk(self._root, (), added - {SOURCE_ROOT}, data).files
        self._stamps |= {path: _stamp(status) for path, status in found.items()}
        faulty = (each.file for each in diagnostics if each.is_error)
        for file in (*app.project.origins, *app.ignore_files):  # a `.gitignore` may be yet to come
            self.include(os.path.normpath(f"{self._root}/{file}"))
        for file in (*app.project.settings_files, *faulty):
            if os.path.isfile(path := os.path.normpath(f"{self._root}/{file}")):
                self.include(path)

    def close(self) -> None:
        self.closed = True

    def watched(self) -> set[str]:
        """Each folder by itself, which keeps the watcher out of `.venv` and `.b4`."""
        return self._folders | {
            folder for folder in map(os.path.dirname, self._others) if os.path.isdir(folder)
        }

    def changes(self, remember: bool = True) -> list[str]:
        """The paths that differ from the last time."""
        if self.closed:
            return []
        tree = walk(self._root, (CONFIG_FILE, SOURCE_ROOT), self._roots, self._data)
        stamps = {path: _stamp(status) for path, status in tree.files.items()}
        for path in self._others:
            stamps |= self._stamp_of(path)
        if os.path.isdir(f"{self._root}/{WORKSPACE}"):  # its presence turns tools on
            stamps[WORKSPACE] = ()
        changed = {path for path, _ in stamps.items() ^ self._stamps.items()}
        if remember:
            self._stamps = stamps
        self._folders = {os.path.normpath(f"{self._root}/{folder}") for folder in tree.folders}
        return sorted(changed)

    def _stamp_of(self, path: str) -> dict[str, _Stamp]:
        with contextlib.suppress(OSError):
            return {os.path.relpath(path, self._root): _stamp(os.stat(path))}
        return {}


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
