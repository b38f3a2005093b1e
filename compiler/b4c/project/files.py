"""Reads project files, the app's and its neighbours', and reports what is wrong with them."""

import os
import re
import tomllib
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from b4c.diagnostics import HIDDEN, Diagnostic
from b4c.discovery.texts import PROJECT_FILE_LIMIT, read_text
from b4run.contract.codes import Code

PYPROJECT, LOCK, CONSTRAINTS = "pyproject.toml", "uv.lock", "constraints.txt"
POETRY_LOCK = "poetry.lock"
OURS = ("b4c", "b4run")  # a bundle carries its own copy of the runtime
EXTRA = re.compile(r"""extra\s*==\s*["']([^"']*)["']""")
_SECRET_KEY = re.compile("token|key|secret|sig|auth|pass|pwd|cred|jwt|^(pat|code)$", re.IGNORECASE)
_LONG_BUT_PUBLIC = ("ref", "rev", "sha", "sha256", "branch", "tag", "at", "path", "subdirectory", "egg")


class ProjectFiles:
    """Paths run from the app's root, and may climb out of it."""

    def __init__(self, root: str, diagnostics: list[Diagnostic]) -> None:
        self.root = root
        self.diagnostics = diagnostics
        self.read: set[str] = set()
        self._documents: dict[str, dict[str, Any]] = {}

    def path(self, *steps: str) -> str:
        """One spelling for each file."""
        path = os.path.realpath(os.path.join(self.root, *steps).replace("\0", ""))
        return os.path.relpath(path, os.path.realpath(self.root))

    def refuse(self, file: str, message: str, hint: str, near: str = "", line: int = 0) -> None:
        fault = Diagnostic(Code.PROJECT_FILE, message, file, hint, (near,), line)
        # With no place the first line would be shown, and it may hold a credential.
        self.diagnostics.append(fault if near or line else fault._replace(line=1, width=HIDDEN))

    def text(self, file: str) -> str:
        if not os.path.isfile(f"{self.root}/{file}"):
            return ""
        self.read.add(file)
        return read_text(self.root, file, PROJECT_FILE_LIMIT, Code.PROJECT_FILE, self.diagnostics) or ""

    def toml(self, file: str) -> dict[str, Any]:
        if file not in self._documents:
            try:
                self._documents[file] = tomllib.loads(self.text(file))
            except (ValueError, RecursionError) as error:
                place = re.search(r"at line (\d+)", str(error))
                line = int(place[1]) if place else 0
                self.refuse(file, f"this is not valid TOML: {error}", "Correct the syntax.", line=line)
                self._documents[file] = {}
        return self._documents[file]

    def name_of(self, folder: str) -> str:
        """The name of the project in a folder, or nothing."""
        document = self.toml(pyproject_in(folder))
        return canonicalize_name(
            str(setting(document, "project.name") or setting(document, "tool.poetry.name") or "")
        )

    def value(self, file: str, keys: str, kind: type) -> Any:
        """What lies at these dotted keys, or an empty `kind`."""
        above, _, key = keys.rpartition(".")
        value = (self.value(file, above, dict) if above else self.toml(file)).get(key, kind())
        if isinstance(value, kind):
            return value
        wanted = {"str": "a string", "list": "an array", "dict": "a table"}[kind.__name__]
        fault = Diagnostic(
            Code.PROJECT_FILE, f"`{key}` has the wrong type", file, f"It must be {wanted}.", (key,)
        )
        if fault not in self.diagnostics:
            self.diagnostics.append(fault)
        return kind()

    def requirement(self, file: str, line: str) -> Requirement | None:
        try:
            requirement = Requirement(line)
        except InvalidRequirement as error:
            # No place for an address, which may hold a credential.
            message = f"this is not a valid requirement: {str(error).splitlines()[0]}"
            self.refuse(file, message, 'Write it like "httpx>=0.28".', "" if "://" in line else line)
            return None
        return None if canonicalize_name(requirement.name) in OURS else requirement

    def can_ship(self, file: str, name: str, url: str | None) -> bool:
        if not url:
            return True
        try:
            parts = urlsplit(url)
        except ValueError:
            self.refuse(file, f"the address of `{name}` is not a valid URL", "Correct it.")
            return False
        login = parts.netloc.rpartition("@")[0]
        in_login = login and "${" not in login and (":" in login or "ssh" not in parts.scheme)
        if parts.scheme.rpartition("+")[2] in ("", "file"):
            message = f"`{name}` comes from a local path, which does not exist where the bundle runs"
            self.refuse(file, message, f"List it under `dependencies` in `{PYPROJECT}`.", name)
        elif in_login or _holds_secret(parts.query):
            message = f"the address of `{name}` holds a credential, which would be written to the bundle"
            # No place: showing the line would print the credential.
            self.refuse(file, message, "Use a variable that the installer expands, such as `${TOKEN}`.")
        else:
            return True
        return False


def _holds_secret(query: str) -> bool:
    return any(
        "${" not in value
        and (_SECRET_KEY.search(key) or (len(value or key) >= 20 and key not in _LONG_BUT_PUBLIC))
        for key, value in parse_qsl(query, keep_blank_values=True)
    )


def decide_extra(text: str, extra: str) -> str:
    """With the tests of `extra` decided, because a requirements file has no extra."""
    always, never = 'python_version >= "3"', 'python_version < "3"'
    decided = EXTRA.sub(lambda test: always if canonicalize_name(test[1]) == extra else never, text)
    return re.sub(rf"(^|\s*(;|\band)\s*){always}$", "", decided) if extra else text


def pyproject_in(folder: str) -> str:
    return os.path.normpath(f"{folder}/{PYPROJECT}")


def setting(document: object, keys: str) -> Any:
    """Another tool's setting, whose shape is not b4c's to judge. None if it is absent."""
    for key in keys.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def strings(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def project_name(root: str, dependencies: Iterable[str] = ()) -> str:
    """A new project is named after its folder, unless an installer would take it for a dependency."""
    name = re.sub(r"[^a-z0-9]+", "-", os.path.basename(root).lower()).strip("-")
    return "app" if name in ("", *OURS, *dependencies) else name
