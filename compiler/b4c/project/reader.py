"""The app's dependencies, with the lock, the constraints and the overrides that choose their versions."""

import os
import re
from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.names import LANGGRAPH_FILE
from b4run.contract.codes import Code

from .dependencies import Dependencies
from .files import (
    CONSTRAINTS,
    LOCK,
    OURS,
    POETRY_LOCK,
    PYPROJECT,
    ProjectFiles,
    pyproject_in,
    setting,
    strings,
)
from .langgraph import read_settings
from .local import Local
from .poetry import poetry_packages
from .requirements_file import Line
from .uv import is_locked_by, locked_packages, workspace_of
from .vendoring import copy_in


class ProjectReader:
    def __init__(self, root: str, diagnostics: list[Diagnostic], nearest_lock: str | None) -> None:
        self.files = ProjectFiles(root, diagnostics)
        settings = read_settings(root, LANGGRAPH_FILE)
        self.langgraph = settings if isinstance(settings, dict) else {}
        self.more = strings(self.langgraph.get("dependencies"))
        self.lock = (
            nearest_lock if nearest_lock and is_locked_by(self.files, nearest_lock) else self._own_lock()
        )

    def read(self) -> ir.Project:
        project = self.files.value(PYPROJECT, "project", dict)
        self._refuse_misspelt(self.files.toml(PYPROJECT), "project")
        self._refuse_misspelt(project, "name", "dependencies", "optional-dependencies", "requires-python")
        needed = Dependencies(self.files, self.more)
        if not needed.roots[0].listed:
            self._warn_of_unread_dependencies()
        copies = copy_in(self.files, needed.local.values())
        pythons = {each.file: each.python for each in (*needed.roots, *needed.local.values())}
        if self.lock != LOCK:  # its pins are for the versions that every member allows
            pythons[self.lock] = self.files.value(self.lock, "requires-python", str)
        overrides = self._shippable(self._uv_setting("override-dependencies"))
        lines = [*_overridden(needed.lines, overrides)]
        constraints = self._constraints(needed.roots)
        names = [Requirement(each.text).name for each in lines]
        names += (each.name for each in needed.local.values())
        locked = self._locked()
        return ir.Project(
            name=self.files.value(PYPROJECT, "project.name", str) or "app",
            python=self._python(pythons),
            dependencies=tuple(dict.fromkeys(each.text for each in lines)),
            declared=frozenset(map(canonicalize_name, names)),
            constraints=tuple(each.text for each in constraints),
            overrides=tuple(each.text for each in overrides),
            listed_in=tuple((each.text, each.file) for each in (*overrides, *constraints, *lines)),
            locked=locked,
            copied=tuple(sorted(copies.contents.items())),
            provided=frozenset(copies.names),
            origins=tuple(sorted(copies.origins)),
            settings_files=tuple(sorted(self.files.read)),
            lock_file=self.lock,
            locks_older_python=self._locks_older_python(),
        )

    def _locks_older_python(self) -> bool:
        allowed = setting(self.files.toml(self.lock), "requires-python")
        try:
            return isinstance(allowed, str) and "3.10.99" in SpecifierSet(allowed)
        except ValueError:
            return False

    def _own_lock(self) -> str:
        """Beside the app, or else in the one folder that `langgraph.json` installs."""
        folders = [each for each in self.more if each.startswith(".")]
        places = (".", *folders) if len(folders) == 1 else (".",)
        paths = (self.files.path(folder, name) for folder in places for name in (LOCK, POETRY_LOCK))
        return next((path for path in paths if os.path.isfile(f"{self.files.root}/{path}")), LOCK)

    def _refuse_misspelt(self, table: dict[str, object], *keys: str) -> None:
        """Or the bundle would lack what is listed under it."""
        for key in table:
            meant = key.strip().lower().replace("_", "-")
            if meant in keys and meant != key:
                self.files.refuse(PYPROJECT, f"there is no key {key!r}", f"Spell it `{meant}`.", key)

    def _warn_of_unread_dependencies(self) -> None:
        if "dependencies" in self.files.value(PYPROJECT, "project.dynamic", list):
            file = PYPROJECT
        elif "install_requires" in self.files.text("setup.py") + self.files.text("setup.cfg"):
            file = "setup.py" if "install_requires" in self.files.text("setup.py") else "setup.cfg"
        else:
            return
        message = "the dependencies listed this way do not reach the bundle's `requirements.txt`"
        hint = f"List them under `[project]` in `{PYPROJECT}`, as `dependencies = [...]`."
        self.files.diagnostics.append(Diagnostic(Code.NO_EFFECT, message, file, hint))

    def _python(self, requirements: dict[str, str]) -> str:
        """The oldest minor version that the runtime and all of these files support."""
        minors = list(range(11, 30))
        for file, requirement in requirements.items():
            try:
                allowed = SpecifierSet(requirement)
            except ValueError:
                message = f"`requires-python` cannot be {requirement!r}"
                self.files.refuse(file, message, 'Write it like ">=3.11".', "requires-python")
                continue
            if fit := [each for each in minors if any(f"3.{each}.{patch}" in allowed for patch in range(40))]:
                minors = fit
            else:
                message = f"`requires-python` is {requirement!r}, but the bundle needs Python 3.{minors[0]}"
                hint = f'Allow that version, as in ">=3.{minors[0]}".'
                later = " or later" if len(minors) > 1 else ""
                self.files.refuse(file, message + later, hint, "requires-python")
        wanted = re.match(r"3\.(\d\d)\b", str(self.langgraph.get("python_version")))
        return wanted[0] if wanted and int(wanted[1]) in minors else f"3.{minors[0]}"

    def _constraints(self, roots: list[Local]) -> list[Line]:
        lines = [each for root in roots for each in root.listed if each.is_constraint]
        for line in self.files.text(CONSTRAINTS).replace("\\\n", " ").splitlines():
            # Options are left out: an index's address can hold a password, and hashes need a full lock.
            if line := re.split(r"(?:^|\s)(?:#|--?[a-z])", line)[0].strip():
                lines.append(Line(line, CONSTRAINTS, True))
        uv = (each._replace(is_constraint=True) for each in self._uv_setting("constraint-dependencies"))
        return self._shippable(dict.fromkeys((*lines, *uv)))

    def _uv_setting(self, key: str) -> list[Line]:
        """uv reads it only at a workspace's root, which is where the lock is."""
        workspace = workspace_of(self.files, ".")
        file = pyproject_in(workspace.folder if workspace else os.path.dirname(self.lock) or ".")
        return [Line(each, file) for each in strings(setting(self.files.toml(file), f"tool.uv.{key}"))]

    def _shippable(self, lines: Iterable[Line]) -> list[Line]:
        found = []
        for each in lines:
            requirement = self.files.requirement(each.file, each.text)
            if requirement and self.files.can_ship(each.file, requirement.name, requirement.url):
                if each.is_constraint:
                    requirement.extras = set()  # pip refuses them in a constraint
                found.append(each._replace(text=str(requirement)))
        return found

    def _locked(self) -> tuple[ir.Locked, ...]:
        tool, read = (
            ("poetry", poetry_packages) if self.lock.endswith(POETRY_LOCK) else ("uv", locked_packages)
        )
        try:
            packages = read(self.files.toml(self.lock))
        except (AttributeError, KeyError, TypeError, ValueError):
            self.files.refuse(
                self.lock, "this is not a lock file that b4c can read", f"Run `{tool} lock` again."
            )
            return ()
        shipped = (package for package in packages if package.name not in OURS)
        return tuple(each for each in shipped if self.files.can_ship(self.lock, each.name, each.url))


def _overridden(lines: list[Line], overrides: list[Line]) -> Iterator[Line]:
    """An override replaces the versions that the app itself asks for, too."""
    by_name: dict[str, list[Line]] = {}
    for each in overrides:
        by_name.setdefault(canonicalize_name(Requirement(each.text).name), []).append(each)
    for line in lines:
        asked = Requirement(line.text)
        for override in by_name.get(canonicalize_name(asked.name), [line]):
            forced = Requirement(override.text)
            forced.extras, forced.marker = forced.extras | asked.extras, forced.marker or asked.marker
            yield override._replace(text=str(forced))
