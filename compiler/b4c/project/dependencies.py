"""Follows the app's dependencies through the local ones, down to those that an installer can fetch."""

import os
import re
from collections import deque
from collections.abc import Iterator
from functools import cache, partial
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from .files import PYPROJECT, ProjectFiles, pyproject_in, setting
from .local import Local, Unusable, read_folder, read_wheel
from .uv import chosen_source, source_url, workspace_of

_FROM_PROJECT = re.compile(r"(file:/*)?(\$\{PROJECT_ROOT\}|\{root:uri\})/*")  # as uv, PDM and Hatch spell it


class Dependencies:
    def __init__(self, files: ProjectFiles) -> None:
        self.lines: list[str] = []  # for the installer
        self.local: dict[str, Local] = {}  # by path
        self._files = files
        self._workspace = cache(partial(workspace_of, files))
        self._app = read_folder(files, ".")
        self._places = {self._app.name: "."}  # as in uv, a name has one source
        self._follow()

    def _follow(self) -> None:
        fetched: list[tuple[Requirement, frozenset[str]]] = []
        seen: dict[tuple[str, str], list[frozenset[str]]] = {(".", ""): [frozenset()]}
        pending = deque([(self._app, "", frozenset[str]())])
        while pending:
            owner, extra, above = pending.popleft()
            for requirement in self._requirements(owner, extra):
                markers = above | {str(requirement.marker or "")} - {""}
                path = self._place(owner, requirement)
                if path is None:
                    if self._files.can_ship(owner.file, requirement.name, requirement.url):
                        fetched.append((requirement, markers))
                elif found := self._read(owner, requirement.name, path):
                    for each in ("", *sorted(map(canonicalize_name, requirement.extras))):
                        known = seen.setdefault((path, each), [])
                        if not any(earlier <= markers for earlier in known):
                            known.append(markers)
                            pending.append((found, each, markers))
        for requirement, markers in fetched:
            if canonicalize_name(requirement.name) not in self._places:
                joined = " and ".join(f"({each})" for each in sorted(markers))
                requirement.marker = Marker(joined) if joined else None
                self.lines.append(str(requirement))

    def _requirements(self, owner: Local, extra: str) -> Iterator[Requirement]:
        lines = owner.needs.get(extra, ())
        return filter(None, (self._files.requirement(owner.file, line) for line in lines))

    def _place(self, owner: Local, requirement: Requirement) -> str | None:
        """Where a local dependency lies. Any other gets the URL of its source, if it has one."""
        name = canonicalize_name(requirement.name)
        if name in self._places and (name != self._app.name or not requirement.url):
            return self._places[name]
        workspace = self._workspace(owner.path)
        base, source = owner.path, self._source(owner.path, name)
        if not source and workspace:
            base, source = workspace.folder, self._source(workspace.folder, name)
        if "path" in source:
            return self._files.path(base, str(source["path"]))
        if workspace and name in workspace.members and (source.get("workspace") or not source):
            return workspace.members[name]
        if source.get("workspace"):
            return ""
        if url := source_url(source):
            requirement.url, requirement.specifier = url, SpecifierSet()
        url = requirement.url or ""
        if url.startswith("file:") or (url and "://" not in url):
            path = re.sub(r"^file:(//(localhost)?)?", "", _FROM_PROJECT.sub("./", url))
            return self._files.path(owner.path, unquote(path.partition("#")[0]))
        return None

    def _source(self, folder: str, name: str) -> dict[str, object]:
        sources = self._files.value(pyproject_in(folder), "tool.uv.sources", dict)
        return chosen_source(next((v for key, v in sources.items() if canonicalize_name(key) == name), None))

    def _read(self, owner: Local, name: str, path: str) -> Local | None:
        if path == ".":
            return self._app
        try:
            if path not in self.local:
                self.local[path] = self._open(path)
        except Unusable as error:
            self._files.refuse(owner.file, f"`{name}` {error.args[0]}", error.args[1], name)
            return None
        self._places[canonicalize_name(name)] = path
        return self.local[path]

    def _open(self, path: str) -> Local:
        whole = f"{self._files.root}/{path}"
        if not path:
            hint = "List it and the app in `members`, under `[tool.uv.workspace]` in the workspace's root."
            raise Unusable("is not a member of a workspace that the app is in", hint)
        if not os.path.exists(whole):
            real = os.path.realpath(whole)  # shown whole, if it has no folder in common with the app
            shown = real if os.path.commonpath([real, self._files.root]) == "/" else path
            raise Unusable(f"comes from `{shown}`, which does not exist", "Correct the path.")
        if path.endswith(".whl"):
            return read_wheel(self._files, path)
        document = self._files.toml(pyproject_in(path))
        if not setting(document, "project.name") or "dependencies" in str(
            setting(document, "project.dynamic")
        ):
            hint = f"List its name and `dependencies` under `[project]` in its `{PYPROJECT}`, or use a wheel."
            raise Unusable(f"comes from `{path}`, whose dependencies only a build could tell", hint)
        return read_folder(self._files, path)
