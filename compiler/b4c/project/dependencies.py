"""Follows the app's dependencies through the local ones, down to those that an installer can fetch."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache, partial
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from b4c.names import LANGGRAPH_FILE

from .files import PYPROJECT, ProjectFiles, pyproject_in, setting, strings
from .local import Local, Unusable, read_folder, read_wheel
from .requirements_file import Line
from .uv import chosen_source, source_url, workspace_of

_FROM_PROJECT = re.compile(r"(file:/*)?(\$\{PROJECT_ROOT\}|\{root:uri\})/*")  # as uv, PDM and Hatch spell it


class Dependencies:
    def __init__(self, files: ProjectFiles, more: Sequence[str]) -> None:
        """`more` are the `dependencies` of `langgraph.json`: packages, and folders that have their own."""
        self.lines: list[Line] = []  # for the installer
        self.local: dict[str, Local] = {}  # by path
        self._files = files
        self._workspace = cache(partial(workspace_of, files))
        self._app = read_folder(files, ".")
        folders = dict.fromkeys(files.path(each) for each in more if each.startswith("."))
        self.roots = [self._app, *(read_folder(files, each) for each in folders if each != ".")]
        packages = [each for each in more if not each.startswith(".")]
        self._listed = Local("", ".", LANGGRAPH_FILE, "", {"": packages})
        self._places = {self._app.name: "."}  # as in uv, a name has one source
        self._siblings = {each.name: each.path for each in self.roots[1:]}
        self._follow()

    def _follow(self) -> None:
        fetched: list[tuple[Requirement, frozenset[str], str]] = []
        seen: dict[tuple[str, str], list[frozenset[str]]] = {(".", ""): [frozenset()]}
        pending = deque((each, "", frozenset[str]()) for each in (*self.roots, self._listed))
        while pending:
            owner, extra, above = pending.popleft()
            for requirement, file in self._requirements(owner, extra):
                markers = above | {str(requirement.marker or "")} - {""}
                path = self._place(owner, requirement)
                if path is None:
                    if self._files.can_ship(file, requirement.name, requirement.url):
                        fetched.append((requirement, markers, file))
                elif found := self._read(file, requirement.name, path):
                    for each in ("", *sorted(map(canonicalize_name, requirement.extras))):
                        known = seen.setdefault((path, each), [])
                        if not any(earlier <= markers for earlier in known):
                            known.append(markers)
                            pending.append((found, each, markers))
        for requirement, markers, file in fetched:
            if canonicalize_name(requirement.name) not in self._places:
                joined = " and ".join(f"({each})" for each in sorted(markers))
                requirement.marker = Marker(joined) if joined else None
                self.lines.append(Line(str(requirement), file))

    def _requirements(self, owner: Local, extra: str) -> Iterator[tuple[Requirement, str]]:
        """Each with the file that lists it."""
        places = {each.text: each.file for each in owner.listed}
        for line in owner.needs.get(extra, ()):
            if requirement := self._files.requirement(file := places.get(line, owner.file), line):
                yield requirement, file

    def _place(self, owner: Local, requirement: Requirement) -> str | None:
        """Where a local dependency lies. Any other gets the URL of its source, if it has one."""
        name = canonicalize_name(requirement.name)
        if name in self._places and (name != self._app.name or not requirement.url):
            return self._places[name]
        if name in self._siblings:
            return self._siblings[name]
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

    def _read(self, file: str, name: str, path: str) -> Local | None:
        if path == ".":
            return self._app
        try:
            if path not in self.local:
                self.local[path] = self._open(path)
        except Unusable as error:
            self._files.refuse(file, f"`{name}` {error.args[0]}", error.args[1], name)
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
        found = read_folder(self._files, path)
        dynamic = strings(setting(self._files.toml(found.file), "project.dynamic"))
        if not found.name or ("dependencies" in dynamic and not found.listed):
            hint = f"List its name and `dependencies` under `[project]` in its `{PYPROJECT}`, or use a wheel."
            raise Unusable(f"comes from `{path}`, whose dependencies only a build could tell", hint)
        return found
