"""Merges the app's own `langgraph.json` into the generated one."""

import json
import posixpath
import re
from typing import Any

from packaging.utils import canonicalize_name

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.names import LANGGRAPH_FILE, is_within, module_name
from b4run.contract.codes import Code
from b4run.contract.langgraph_auth import HINT, unguarded

AUTH_ENTRY = "b4-auth.py"  # no module of an app can have this name
_CODE_REFERENCE = re.compile(r"([^:]+\.py):(\w+)")
_MODULE_REFERENCE = re.compile(r"([\w.]+):(\w+)")
_REPLACED = {
    "graphs": "Every route is a graph. To keep one of these, give it a route: `from ... import graph`.",
    "dependencies": "List packages in `pyproject.toml`, and local code in `Config(include=)`.",
    "source": "The bundle installs from its own `requirements.txt`.",
    "env": 'A bundle holds no secret. Set these on the platform, or name a file: `"env": ".env"`.',
    "ui": "b4c does not bundle JavaScript components.",
    "pip_config_file": "It can hold a password. Give the index to the platform's build instead.",
}


def _words(id: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", id))


class LangGraphSettings:
    def __init__(self, app: ir.App) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.files: dict[str, bytes] = {}  # the code that it names outside `src`
        self.auth: str | None = None  # the reference to the app's own, which the bundle's entry wraps
        self._app = app
        self._own: dict[str, Any] = {}
        if app.langgraph:
            self._read(app.langgraph)

    @property
    def has_auth(self) -> bool:
        auth = self._own.get("auth")
        return isinstance(auth, dict) and bool(auth.get("path"))

    @property
    def has_api(self) -> bool:
        http = self._own.get("http")
        return isinstance(http, dict) and bool(http.get("app"))

    def merged(self, graphs: dict[str, str]) -> bytes:
        versions = (self._app.project.python, str(self._own.get("python_version")))
        generated = {
            "python_version": max(versions, key=lambda each: [*map(int, re.findall(r"\d{1,3}", each))]),
            "dependencies": ["."],
            "graphs": graphs,
        }
        return json.dumps({"env": ".env"} | self._own | generated, indent=2).encode() + b"\n"

    def _read(self, own: ir.LangGraphFile) -> None:
        if own.fault:
            self.diagnostics.append(own.fault)
            return
        for key, value in json.loads(own.json).items():
            if key not in _REPLACED or (key == "env" and isinstance(value, str)):
                self._own[key] = self._relocated(value, dict(own.code))
            elif value and not self._is_replaced(key, value):
                message = f"the `langgraph` target does not carry over `{key}`"
                self._warn(message, _REPLACED[key], f'"{key}"')
        self.diagnostics += (fault for fault in own.code_faults if fault.file in self.files)
        if self.has_auth:
            self._check_auth(own.auth)

    def _check_auth(self, auth: ir.AuthHandlers | None) -> None:
        message = unguarded(auth.handlers if auth else ())
        if message and auth and auth.is_complete:
            hint = HINT.replace("@auth.", f"@{auth.name}.")
            self.diagnostics.append(Diagnostic(Code.UNSUPPORTED, message, auth.file, hint, (auth.name,)))
        self.auth = str(self._own["auth"]["path"])
        self._own["auth"]["path"] = f"./{AUTH_ENTRY}:auth"

    def _is_replaced(self, key: str, value: Any) -> bool:
        """Whether the app has all that the setting lists, as it does after `b4c init --from-langgraph`."""
        if key == "graphs" and isinstance(value, dict):
            routes = {_words(route.id) for route in self._app.routes if route.entry.kind == "graph"}
            return all(_words(id) in routes for id in value)
        if key == "dependencies" and isinstance(value, list):
            return all(isinstance(each, str) and self._has_dependency(each) for each in value)
        return False

    def _has_dependency(self, spelled: str) -> bool:
        if not spelled.startswith("."):
            return canonicalize_name(re.split(r"[^\w.-]", spelled)[0]) in self._app.project.declared
        folder = posixpath.normpath(spelled)
        paths = (*(file.path for file in self._app.files), *self._app.project.origins)
        return folder == "." or any(is_within(path, folder) for path in paths)

    def _relocated(self, value: Any, outside: dict[str, bytes]) -> Any:
        """With each `./src/auth.py:auth` or `src.auth:auth` pointing into the bundle."""
        if isinstance(value, dict):
            return {key: self._relocated(member, outside) for key, member in value.items()}
        if not isinstance(value, str):
            return value
        bundled = {file.path: file.bundled for file in self._app.files}
        if match := _CODE_REFERENCE.fullmatch(value):
            path = posixpath.normpath(match[1])
            if path in bundled:
                return f"./{bundled[path]}:{match[2]}"
        elif match := _MODULE_REFERENCE.fullmatch(value):
            stem = match[1].replace(".", "/")
            for path in (f"{stem}/__init__.py", f"{stem}.py"):
                if path in bundled:
                    return f"{module_name(bundled[path])}:{match[2]}"
            if path not in outside and not path.startswith("src/"):
                return value  # an installed package's, or not code at all
        else:
            return value
        if path not in outside:
            self._warn(
                f"the app has no file `{path}`", "LangGraph's server will not start without it.", value
            )
        elif path in bundled.values():
            other = next(source for source, name in bundled.items() if name == path)
            message = f"`{path}` and `{other}` would have one name in the bundle"
            self.diagnostics.append(
                Diagnostic(Code.NAME_CLASH, message, LANGGRAPH_FILE, "Rename one.", (value,))
            )
        else:
            self.files[path] = outside[path]
        return value

    def _warn(self, message: str, hint: str, near: str) -> None:
        self.diagnostics.append(Diagnostic(Code.NO_EFFECT, message, LANGGRAPH_FILE, hint, (near,)))
