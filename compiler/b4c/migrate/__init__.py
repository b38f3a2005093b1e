"""Adds routes and a config to a LangGraph project. Its code is read, never run, and no file is changed."""

import ast
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from b4c.discovery.tree import is_ignored
from b4c.errors import EnvironmentFault
from b4c.names import APP_DIR, CONFIG_FILE, SOURCE_ROOT, Places, identifier, is_within, root_name
from b4c.project import read_project
from b4c.project.files import strings

from .settings import Note, left_behind, read_settings
from .sources import NotImportable, ProjectCode, Reference, relative_path

_API = f"{SOURCE_ROOT}/api.py"
_CLOSED_GATES = {
    f"{SOURCE_ROOT}/middleware.py": '''\
"""Refuses every run. Replace it with the rules of the `auth` in langgraph.json."""

from b4run import MiddlewareRequest, reject


def middleware(req: MiddlewareRequest):
    return reject(403, {"error": "Authentication has not been set up in src/middleware.py."})
''',
    f"{SOURCE_ROOT}/thread_access.py": '''\
"""Refuses access to every thread. Replace it with the rules of the `auth` in langgraph.json."""

from b4run import ThreadAccess, deny

thread_access = ThreadAccess(fallback=lambda req: deny())
''',
}
_CLAIMED = {
    "src/api.py": "serves an `app` in it over HTTP",
    "src/middleware.py": "runs its `middleware` before each request",
    "src/thread_access.py": "reads its thread policy there",
    "src/lifespan.py": "enters its `lifespan`, with no arguments, at start-up",
    "src/toolsets": "takes each file in it for a toolset",
    "workspace": "bundles it, and gives agent routes file and shell tools in it",
}


class Migration:
    """Decides which files a LangGraph project lacks, and writes them."""

    def __init__(self, path: str, configured: Places | None) -> None:
        """`configured` is what the project's `b4_config.py` says, if it has one."""
        self.root = os.path.dirname(path)
        self.routes: dict[str, str] = {}  # each graph's route key
        self.notes: list[Note] = []
        self._files: dict[str, str] = {}
        self._settings = settings = read_settings(path)
        listed = (each for each in strings(settings.get("dependencies")) if each.startswith("."))
        local = [folder for each in listed if (folder := relative_path(self.root, each)) != "."]
        project = read_project(self.root, [])
        self._sources = ProjectCode(self.root, local, project.provided)

        graphs = {id: self._find(f"graphs.{id}", value) for id, value in settings["graphs"].items()}
        if not any(graphs.values()):
            reasons = " ".join(f"{what!r}: {advice}" for what, advice in self.notes)
            raise EnvironmentFault(f"no graph can be carried over. {reasons}")
        if "auth" in settings:
            self._close_gates()  # first, so that a write that fails halfway leaves nothing open
        self._add_api()
        if configured is None:
            self.notes += _claimed_names(self.root, has_api=bool(settings.get("http", {}).get("app")))
        places = configured or self._free_places()
        self._add_config(places, is_new=configured is None)
        for id, reference in graphs.items():
            if reference:
                folder = self._folder_for(id)
                self.routes[id] = f"/{folder}#graph"
                self._files[f"{places.app_dir}/{folder}/index.py"] = self._export(reference, "graph")
        self.notes += (*_context_notes(self._sources.trees), *left_behind(settings))

    def write(self) -> tuple[list[str], list[str]]:
        """The paths that were written, and those that were there already and stay as they are."""
        kept = [path for path in self._files if self._has(path)]
        written = [path for path in self._files if path not in kept]
        for path in written:
            try:
                Path(self.root, path).parent.mkdir(parents=True, exist_ok=True)
                with open(f"{self.root}/{path}", "x", encoding="utf-8") as file:
                    file.write(self._files[path])
            except OSError as error:
                raise EnvironmentFault(f"cannot write {self.root}/{path}: {error.strerror}.") from None
        return written, kept

    def _has(self, path: str) -> bool:
        return os.path.lexists(f"{self.root}/{path}")

    def _is_taken(self, name: str) -> bool:
        """Whether the project has a top-level module of this name."""
        included = name in map(root_name, self._sources.include)
        return included or self._has(f"{SOURCE_ROOT}/{name}") or self._has(f"{SOURCE_ROOT}/{name}.py")

    def _free(self, name: str) -> str:
        while self._is_taken(name):
            name += "_"
        return f"{SOURCE_ROOT}/{name}"

    def _find(self, key: str, value: object) -> Reference | None:
        try:
            return self._sources.find(value.get("path") if isinstance(value, dict) else value)
        except NotImportable as error:
            self.notes.append(Note(key, str(error)))
            return None

    def _export(self, reference: Reference, name: str) -> str:
        alias = "" if reference.name == name else f" as {name}"
        module = self._sources.module_of(reference)
        return f'from {module} import {reference.name}{alias}\n\n__all__ = ["{name}"]\n'

    def _close_gates(self) -> None:
        self._files |= _CLOSED_GATES
        advice = "b4c does not run it, so every request is refused until you write its rules in "
        if any(map(self._has, _CLOSED_GATES)):
            advice = "b4c does not run it. Make sure that its rules are in "
        self.notes.append(Note("auth", advice + " and ".join(f"`{path}`" for path in _CLOSED_GATES) + "."))

    def _add_api(self) -> None:
        http = self._settings.get("http", {})
        if not http.get("app") or not (reference := self._find("http.app", http["app"])):
            return
        is_in_place = (reference.file, reference.name) == (_API, "app")
        if "auth" in self._settings and http.get("enable_custom_route_auth"):
            advice = "`auth` guarded its routes, and b4c's middleware would not. "
            if is_in_place:
                raise EnvironmentFault(f"b4c would serve {_API} to anyone: {advice}Rename that file first.")
            advice += f"Guard them in the app itself, and then export it as `app` from `{_API}`."
            self.notes.append(Note("http.app", advice))
            return
        if reference.file and (tree := self._sources.trees.get(reference.file)) and _adds_middleware(tree):
            advice = "It now covers the app's own routes, not runs and threads. Move any check of the caller "
            self.notes.append(Note("middleware of http.app", advice + "to `src/middleware.py` as well."))
        text = self._export(reference, "app")
        if not self._is_taken("api") or (self._has(_API) and self._holds(_API, text)):
            self._files[_API] = text
        elif not is_in_place:
            advice = f"The name `api` is in use. Free it, or export the app as `app` from `{_API}`."
            self.notes.append(Note("http.app", advice))

    def _holds(self, path: str, text: str) -> bool:
        file = Path(self.root, path)
        return file.is_file() and file.read_bytes() == text.encode()

    def _free_places(self) -> Places:
        """The project's own `app` and `tools` packages stay ordinary code."""
        is_code = self._has(f"{APP_DIR}/__init__.py") or any(
            is_within(each, APP_DIR) for each in self._sources.trees
        )
        has_routes = not is_code and any(Path(self.root, APP_DIR).rglob("index.py"))
        places = Places() if has_routes or not self._is_taken("app") else Places(self._free("routes"))
        if os.path.isdir(f"{self.root}/{places.tools_dir}") and not has_routes:
            places = places._replace(tools_dir=self._free("shared_tools"))
            self._files[f"{places.tools_dir}/__init__.py"] = (
                '"""Tools for every agent and workflow route."""\n'
            )
        return places

    def _add_config(self, places: Places, is_new: bool) -> None:
        options: dict[str, object] = {
            name: value
            for name, value in places._asdict().items()
            if is_new and value != getattr(Places(), name)
        }
        if include := [each for each in self._sources.include if each not in places.include]:
            options["include"] = include
            if not is_new:
                self.notes.append(Note("local code", f"Add {include} to `include` in `{CONFIG_FILE}`."))
        env = self._settings.get("env")
        if isinstance(env, str) and (env := relative_path(self.root, env)) != ".env":
            options["env"] = env
            if not is_new:
                self.notes.append(Note("env", f"See that `{CONFIG_FILE}` has `env={env!r}`."))
        arguments = ", ".join(
            f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in options.items()
        )
        self._files[CONFIG_FILE] = f"from b4run import Config\n\nconfig = Config({arguments})\n"

    def _folder_for(self, id: str) -> str:
        """A plain segment, which no other route has on any disk or in a bundle."""
        name = re.sub(r"[^\w-]+", "-", id).strip("_-")[:48] or "graph"
        taken = {identifier(key[1:].partition("#")[0]).casefold() for key in self.routes.values()}
        # An id that needs no change keeps its name, wherever it stands in the file.
        exact = {
            identifier(each).casefold()
            for each in self._settings["graphs"]
            if re.fullmatch(r"[^\W_][\w-]*", each)
        }
        folder, number = name, 1
        while (
            (spelled := identifier(folder).casefold()) in taken
            or (folder != id and spelled in exact)
            or is_ignored(folder)
        ):
            number += 1
            folder = f"{name}-{number}"
        return folder


def _claimed_names(root: str, has_api: bool) -> Iterator[Note]:
    for path, meaning in _CLAIMED.items():
        if os.path.exists(f"{root}/{path}") and not (has_api and path == "src/api.py"):
            yield Note(path, f"b4c {meaning}. Rename it, unless that is what it is for.")


def _context_notes(trees: Mapping[str, ast.Module]) -> Iterator[Note]:
    """LangGraph's server lets a caller set any key of the context. Which ones are safe is a person's call."""
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    schemas = {
        ast.unparse(node.value).rpartition(".")[2]
        for node in nodes
        if isinstance(node, ast.keyword)
        and node.arg in ("context_schema", "config_schema")
        and isinstance(node.value, ast.Name | ast.Attribute)
    }
    keys = [
        field.target.id
        for node in nodes
        if isinstance(node, ast.ClassDef) and node.name in schemas
        for field in node.body
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)
    ]
    if schemas or any(isinstance(node, ast.Constant) and node.value == "configurable" for node in nodes):
        found = f" The context schemas have: {', '.join(dict.fromkeys(keys))}." if keys else ""
        advice = "List the keys that a caller may set as `client_context` in the route's `index.py`."
        yield Note("context from callers", f"{advice} Pass the others to `allow()` in middleware.{found}")


def _adds_middleware(tree: ast.Module) -> bool:
    spelled = (getattr(node, "attr", None) or getattr(node, "arg", None) for node in ast.walk(tree))
    return any(name in ("add_middleware", "middleware") for name in spelled)
