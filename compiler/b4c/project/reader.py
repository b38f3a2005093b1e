"""`pyproject.toml`, `uv.lock` and `constraints.txt`."""

import os
import re
import tomllib
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.texts import PROJECT_FILE_LIMIT, read_text
from b4run.contract.codes import Code

from .uv import locked_packages, source_url

PYPROJECT, LOCK, CONSTRAINTS = "pyproject.toml", "uv.lock", "constraints.txt"
_OURS = ("b4c", "b4run")  # a bundle carries its own copy of the runtime
_SECRET_KEY = re.compile("token|key|secret|sig|auth|pass|pwd|cred|jwt|^(pat|code)$", re.IGNORECASE)
_LONG_BUT_PUBLIC = ("ref", "rev", "sha", "sha256", "branch", "tag", "at", "path", "subdirectory", "egg")


class ProjectReader:
    def __init__(self, root: str, diagnostics: list[Diagnostic]) -> None:
        self.root = root
        self.diagnostics = diagnostics

    def read(self) -> ir.Project:
        document = self._toml(PYPROJECT)
        project = self._value(document, "project", dict, {})
        tool = self._value(document, "tool", dict, {})
        sources = self._value(self._value(tool, "uv", dict, {}), "sources", dict, {})
        if "dependencies" not in project:
            self._warn_of_unread_dependencies(project, tool)
        dependencies = self._dependencies(self._value(project, "dependencies", list, []), sources)
        return ir.Project(
            name=self._value(project, "name", str, "app"),
            python=self._python(self._value(project, "requires-python", str, "")),
            dependencies=dependencies,
            declared=frozenset(canonicalize_name(Requirement(line).name) for line in dependencies),
            constraints=self._constraints(),
            locked=self._locked(),
        )

    def _refuse(self, file: str, message: str, hint: str, near: str = "", line: int = 0) -> None:
        self.diagnostics.append(Diagnostic(Code.PROJECT_FILE, message, file, hint, (near,), line))

    def _text(self, file: str) -> str:
        if not os.path.isfile(f"{self.root}/{file}"):
            return ""
        return read_text(self.root, file, PROJECT_FILE_LIMIT, Code.PROJECT_FILE, self.diagnostics) or ""

    def _toml(self, file: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text(file))
        except (ValueError, RecursionError) as error:
            place = re.search(r"at line (\d+)", str(error))
            line = int(place[1]) if place else 0
            self._refuse(file, f"this is not valid TOML: {error}", "Correct the syntax.", line=line)
            return {}

    def _value(self, table: dict[str, Any], key: str, kind: type, default: Any) -> Any:
        value = table.get(key, default)
        if isinstance(value, kind):
            return value
        wanted = {"str": "a string", "list": "an array", "dict": "a table"}[kind.__name__]
        self._refuse(PYPROJECT, f"`{key}` has the wrong type", f"It must be {wanted}.", key)
        return default

    def _warn_of_unread_dependencies(self, project: dict[str, Any], tool: dict[str, Any]) -> None:
        if os.path.isfile(f"{self.root}/requirements.txt"):
            file = "requirements.txt"
        elif "poetry" in tool or "dependencies" in self._value(project, "dynamic", list, []):
            file = PYPROJECT
        else:
            return
        message = "the dependencies listed this way do not reach the bundle's `requirements.txt`"
        hint = f"List them under `[project]` in `{PYPROJECT}`, as `dependencies = [...]`."
        self.diagnostics.append(Diagnostic(Code.NO_EFFECT, message, file, hint))

    def _python(self, requirement: str) -> str:
        """The oldest minor version that both the app and the runtime support."""
        try:
            allowed = SpecifierSet(requirement)
        except ValueError:
            message = f"`requires-python` cannot be {requirement!r}"
            self._refuse(PYPROJECT, message, 'Write it like ">=3.11".', "requires-python")
            return "3.11"
        for minor in range(11, 30):
            if any(f"3.{minor}.{patch}" in allowed for patch in range(40)):
                return f"3.{minor}"
        message = f"`requires-python` is {requirement!r}, but a bundle needs Python 3.11 or later"
        self._refuse(PYPROJECT, message, 'Allow a newer version, such as ">=3.11".', "requires-python")
        return "3.11"

    def _dependencies(self, lines: list[Any], sources: dict[str, Any]) -> tuple[str, ...]:
        by_name = {canonicalize_name(name): source for name, source in sources.items()}
        found = []
        for line in lines:
            requirement = self._requirement(PYPROJECT, str(line))
            if requirement is None:
                continue
            if url := source_url(by_name.get(canonicalize_name(requirement.name))):
                requirement.url, requirement.specifier = url, SpecifierSet()
            if self._can_ship(PYPROJECT, requirement.name, requirement.url):
                found.append(str(requirement))
        return tuple(found)

    def _constraints(self) -> tuple[str, ...]:
        found = []
        for line in self._text(CONSTRAINTS).replace("\\\n", " ").splitlines():
            # Options are left out: an index's address can hold a password, and hashes need a full lock.
            line = re.split(r"(?:^|\s)(?:#|--?[a-z])", line)[0].strip()
            requirement = self._requirement(CONSTRAINTS, line) if line else None
            if requirement and self._can_ship(CONSTRAINTS, requirement.name, requirement.url):
                requirement.extras = set()  # pip refuses them in a constraint
                found.append(str(requirement))
        return tuple(found)

    def _locked(self) -> tuple[ir.Locked, ...]:
        try:
            packages = locked_packages(self._toml(LOCK))
        except (AttributeError, KeyError, TypeError, ValueError):
            self._refuse(LOCK, "this is not a lock file that b4c can read", "Run `uv lock` again.")
            return ()
        shipped = (package for package in packages if package.name not in _OURS)
        return tuple(package for package in shipped if self._can_ship(LOCK, package.name, package.url))

    def _requirement(self, file: str, line: str) -> Requirement | None:
        try:
            requirement = Requirement(line)
        except InvalidRequirement as error:
            # No place for an address, which may hold a credential.
            message = f"this is not a valid requirement: {str(error).splitlines()[0]}"
            self._refuse(file, message, 'Write it like "httpx>=0.28".', "" if "://" in line else line)
            return None
        return None if canonicalize_name(requirement.name) in _OURS else requirement

    def _can_ship(self, file: str, name: str, url: str | None) -> bool:
        if not url:
            return True
        try:
            parts = urlsplit(url)
        except ValueError:
            self._refuse(file, f"the address of `{name}` is not a valid URL", "Correct it.")
            return False
        login = parts.netloc.rpartition("@")[0]
        in_login = login and "${" not in login and (":" in login or "ssh" not in parts.scheme)
        if parts.scheme.rpartition("+")[2] in ("", "file"):
            message = f"`{name}` comes from a local path, which does not exist where the bundle runs"
            self._refuse(file, message, "Move its code into `src/`, or depend on a published version.", name)
        elif in_login or _holds_secret(parts.query):
            message = f"the address of `{name}` holds a credential, which would be written to the bundle"
            # No place: showing the line would print the credential.
            self._refuse(file, message, "Use a variable that the installer expands, such as `${TOKEN}`.")
        else:
            return True
        return False


def _holds_secret(query: str) -> bool:
    return any(
        "${" not in value
        and (_SECRET_KEY.search(key) or (len(value or key) >= 20 and key not in _LONG_BUT_PUBLIC))
        for key, value in parse_qsl(query, keep_blank_values=True)
    )
