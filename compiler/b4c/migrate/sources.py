"""Finds the code that `langgraph.json` names, and the local code that it imports."""

import ast
import os
import posixpath
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from b4c.discovery.tree import is_ignored, walk
from b4c.names import SOURCE_ROOT, is_importable, is_within, module_name, parent, root_name

_PARSE_LIMIT = 2 * 1024 * 1024


class NotImportable(Exception):
    """Says why no import statement leads to the code."""


class Reference(NamedTuple):
    file: str  # empty for an installed package's
    module: str
    name: str


class ProjectCode:
    """Paths run from the project's root."""

    def __init__(self, root: str, local_dependencies: Iterable[str], provided: Collection[str]) -> None:
        self.trees: dict[str, ast.Module] = {}
        self._root = root
        self._provided = provided  # bundled already, as path dependencies
        self._tops: set[str] = set()
        # The folders that LangGraph's server imports from. A dependency may itself be the package.
        bases = [SOURCE_ROOT, ""]
        modules = {folder: self._modules_in(folder) for folder in ("", *local_dependencies)}
        for folder in filter(None, modules):
            others = {name for other, names in modules.items() if other != folder for name in names}
            is_package = "__init__" in modules[folder] or self._needs_package(folder, modules[folder], others)
            bases += [parent(folder)] if is_package else [f"{folder}/{SOURCE_ROOT}", folder]
        self._bases = list(dict.fromkeys(bases))

    @property
    def include(self) -> list[str]:
        """What must be bundled, and lies outside `src`."""
        outside = {top for top in self._tops if not is_within(top, SOURCE_ROOT)}
        return sorted(top for top in outside if not any(is_within(parent(top), each) for each in outside))

    def find(self, spelled: object) -> Reference:
        """From `./src/graph.py:name` or `package.graph:name`."""
        place, _, name = spelled.strip().rpartition(":") if isinstance(spelled, str) else ("", "", "")
        if not place or not is_importable(name):
            raise NotImportable("It must be written `./path/to/file.py:name` or `package.module:name`.")
        if place.endswith((".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")):
            raise NotImportable("b4c runs Python only.")
        if place.endswith(".py"):
            file = relative_path(self._root, place)
        elif not all(map(is_importable, place.split("."))):
            raise NotImportable(f"{place!r} is neither a Python file nor a module's name.")
        elif not (file := next((each for _, each in self._files_of(place)), "")):
            return Reference("", place, name)
        if not os.path.isfile(f"{self._root}/{file}"):
            raise NotImportable(f"There is no file `{file}`.")
        base = self._base_of(file)
        below = file[len(base) :].lstrip("/")
        if below == "__init__.py" or is_ignored(below) or not _can_spell(below):
            raise NotImportable(f"No import statement can name `{file}`. Rename it, and run this again.")
        self._add(posixpath.join(base, below.partition("/")[0]))
        return Reference(file, module_name(below), name)

    def module_of(self, reference: Reference) -> str:
        """Ask once everything is found: a later import can bring in the package around a module."""
        top = next((each for each in self.include if is_within(reference.file, each)), None)
        return module_name(reference.file[len(parent(top)) :].lstrip("/")) if top else reference.module

    def _modules_in(self, folder: str) -> set[str]:
        files = Path(self._root, folder).glob("*.py")
        return {file.stem for file in files if file.name != "setup.py" and not _is_test(file.name)}

    def _needs_package(self, folder: str, names: set[str], others: set[str]) -> bool:
        """LangGraph's image makes a package of a folder of loose modules, so `a/agent.py` is `a.agent`."""
        if not is_importable(posixpath.basename(folder)):
            return False
        trees = [tree for name in names if (tree := self._parse(f"{folder}/{name}.py"))]
        if any(module in names for tree in trees for module in _absolute_imports(tree)):
            return False  # they import each other as top-level modules
        nodes = (node for tree in trees for node in ast.walk(tree))
        return bool(names & others) or any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)

    def _base_of(self, file: str) -> str:
        if is_within(file, SOURCE_ROOT):
            return SOURCE_ROOT
        base = max((each for each in self._bases if not each or is_within(file, each)), key=len)
        steps = file[len(base) :].lstrip("/").split("/")[:-1]
        # `backend/src/agent` and `my-agents/agent` are both imported as `agent`.
        last = max(
            (i for i, step in enumerate(steps) if step == SOURCE_ROOT or not is_importable(step)), default=-1
        )
        base = posixpath.join(base, *steps[: last + 1])
        if base not in self._bases:
            self._bases.append(base)
        return base

    def _files_of(self, module: str) -> Iterator[tuple[str, str]]:
        for base in self._bases:
            for ending in ("/__init__.py", ".py"):
                file = posixpath.join(base, module.replace(".", "/") + ending)
                if os.path.isfile(f"{self._root}/{file}"):
                    yield base, file

    def _add(self, top: str) -> None:
        pending = [top]
        while pending:
            top = pending.pop()
            if top in self._tops or root_name(top) in self._provided:
                continue
            self._tops.add(top)
            for file in walk(self._root, (), [top]).files:
                if file.endswith(".py") and not _is_test(file[len(top) :]) and (tree := self._parse(file)):
                    self.trees[file] = tree
                    pending += self._imported_by(tree)

    def _imported_by(self, tree: ast.Module) -> Iterator[str]:
        for module in _absolute_imports(tree):
            if module.partition(".")[0] not in (SOURCE_ROOT, *sys.stdlib_module_names):
                for base, file in self._files_of(module):
                    yield posixpath.join(base, file[len(base) :].lstrip("/").partition("/")[0])
                    break

    def _parse(self, file: str) -> ast.Module | None:
        """What cannot be parsed is left for the compiler to report."""
        try:
            with open(f"{self._root}/{file}", "rb") as stream, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(stream.read(_PARSE_LIMIT))
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def relative_path(root: str, path: str) -> str:
    return os.path.relpath(os.path.join(root, path.replace("\\", "/").replace("\0", "")), root)


def _can_spell(path: str) -> bool:
    return all(map(is_importable, path.removesuffix(".py").split("/")))


def _is_test(path: str) -> bool:
    return "/tests/" in path or posixpath.basename(path).startswith(("test_", "conftest."))


def _absolute_imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
            yield from (f"{node.module}.{each.name}" for each in node.names)
