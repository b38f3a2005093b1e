"""`pyproject.toml`, `uv.lock` and `constraints.txt`."""

import os
import re

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from .dependencies import Dependencies
from .files import CONSTRAINTS, LOCK, OURS, PYPROJECT, ProjectFiles
from .uv import is_locked_by, locked_packages
from .vendoring import copy_in


class ProjectReader:
    def __init__(self, root: str, diagnostics: list[Diagnostic], nearest_lock: str | None) -> None:
        self.files = ProjectFiles(root, diagnostics)
        self.lock = nearest_lock if nearest_lock and is_locked_by(self.files, nearest_lock) else LOCK

    def read(self) -> ir.Project:
        project = self.files.value(PYPROJECT, "project", dict)
        self._refuse_misspelt(self.files.toml(PYPROJECT), "project")
        self._refuse_misspelt(project, "name", "dependencies", "optional-dependencies", "requires-python")
        if "dependencies" not in project:
            self._warn_of_unread_dependencies()
        needed = Dependencies(self.files)
        copies = copy_in(self.files, needed.local.values())
        pythons = {PYPROJECT: self.files.value(PYPROJECT, "project.requires-python", str)}
        pythons |= {each.file: each.python for each in needed.local.values()}
        if self.lock != LOCK:  # its pins are for the versions that every member allows
            pythons[self.lock] = self.files.value(self.lock, "requires-python", str)
        names = [Requirement(line).name for line in needed.lines]
        names += (each.name for each in needed.local.values())
        return ir.Project(
            name=self.files.value(PYPROJECT, "project.name", str) or "app",
            python=self._python(pythons),
            dependencies=tuple(needed.lines),
            declared=frozenset(map(canonicalize_name, names)),
            constraints=self._constraints(),
            locked=self._locked(),
            copied=tuple(sorted(copies.contents.items())),
            provided=frozenset(copies.names),
            origins=tuple(sorted(copies.origins)),
            lock_file=self.lock,
        )

    def _refuse_misspelt(self, table: dict[str, object], *keys: str) -> None:
        """Or the bundle would lack what is listed under it."""
        for key in table:
            meant = key.strip().lower().replace("_", "-")
            if meant in keys and meant != key:
                self.files.refuse(PYPROJECT, f"there is no key {key!r}", f"Spell it `{meant}`.", key)

    def _warn_of_unread_dependencies(self) -> None:
        tool = self.files.value(PYPROJECT, "tool", dict)
        if os.path.isfile(f"{self.files.root}/requirements.txt"):
            file = "requirements.txt"
        elif "poetry" in tool or "dependencies" in self.files.value(PYPROJECT, "project.dynamic", list):
            file = PYPROJECT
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
        return f"3.{minors[0]}"

    def _constraints(self) -> tuple[str, ...]:
        found = []
        for line in self.files.text(CONSTRAINTS).replace("\\\n", " ").splitlines():
            # Options are left out: an index's address can hold a password, and hashes need a full lock.
            line = re.split(r"(?:^|\s)(?:#|--?[a-z])", line)[0].strip()
            requirement = self.files.requirement(CONSTRAINTS, line) if line else None
            if requirement and self.files.can_ship(CONSTRAINTS, requirement.name, requirement.url):
                requirement.extras = set()  # pip refuses them in a constraint
                found.append(str(requirement))
        return tuple(found)

    def _locked(self) -> tuple[ir.Locked, ...]:
        try:
            packages = locked_packages(self.files.toml(self.lock))
        except (AttributeError, KeyError, TypeError, ValueError):
            self.files.refuse(self.lock, "this is not a lock file that b4c can read", "Run `uv lock` again.")
            return ()
        shipped = (package for package in packages if package.name not in OURS)
        return tuple(each for each in shipped if self.files.can_ship(self.lock, each.name, each.url))
