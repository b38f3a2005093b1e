"""Finds the code that `langgraph.json` names, and the local code that it imports."""

import ast
import os
import posixpath
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from b4c import ir
from b4c.discovery.tree import is_ignored, walk
from b4c.names import SOURCE_ROOT, is_importable, is_within, parent, root_name

CLIENT_FACTORIES = ("get_client", "get_sync_client")
_PARSE_LIMIT = 2 * 1024 * 1024


class NotImportable(Exception):
    """Says why no import statement leads to the code."""


class Reference(NamedTuple):
    file: str  # empty for an installed package's
    module: str  # empty for the project's own, whose name depends on the layout
    name: str


class ProjectCode:
    """Paths run from the project's root."""

    def __init__(self, root: str, local_dependencies: Iterable[str], project: ir.Project) -> None:
        self.root = root
        self.trees: dict[str, ast.Module] = {}
        self.tops: set[str] = set()  # the top-level packages and modules
        self.imported: set[str] = set()  # those that an import statement names
        self.entries: dict[str, str] = {}  # the files that `langgraph.json` names, each with its top
        self.reads_own_path = False  # whether any module uses `__file__`
        self.project = project
        # The folders that LangGraph's server imports from. A dependency may itself be the package.
        bases = [SOURCE_ROOT, ""]
        modules = {folder: self._modules_in(folder) for folder in ("", *local_dependencies)}
        for folder in filter(None, modules):
            others = {name for other, names in modules.items() if other != folder for name in names}
            is_package = "__init__" in modules[folder] or self._needs_package(folder, modules[folder], others)
            bases += [parent(folder)] if is_package else [f"{folder}/{SOURCE_ROOT}", folder]
        self._bases = list(dict.fromkeys(bases))

    def find(self, spelled: object) -> Reference:
        """From `./src/graph.py:name` or `package.graph:name`."""
        place, _, name = spelled.strip().rpartition(":") if isinstance(spelled, str) else ("", "", "")
        if not place or not is_importable(name):
            raise NotImportable("It must be written `./path/to/file.py:name` or `package.module:name`.")
        if place.endswith((".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")):
            raise NotImportable("b4c runs Python only.")
        if place.endswith(".py"):
            file = relative_path(self.root, place)
        elif not all(map(is_importable, place.split("."))):
            raise NotImportable(f"{place!r} is neither a Python file nor a module's name.")
        elif not (file := self.file_of(place) or ""):
            return Reference("", place, name)
        if not os.path.isfile(f"{self.root}/{file}"):
            raise NotImportable(f"There is no file `{file}`.")
        base = self._base_of(file)
        below = file[len(base) :].lstrip("/")
        if below == "__init__.py" or is_ignored(below) or not _can_spell(below):
            raise NotImportable(f"No import statement can name `{file}`. Rename it, and run this again.")
        top = self.entries[file] = posixpath.join(base, below.partition("/")[0])
        self.add(top)
        return Reference(file, "", name)

    def file_of(self, module: str, importer: str = "", level: int = 0) -> str | None:
        """The project's file that an import leads to. `level` counts the dots of a relative one."""
        if not level:
            return next((file for _, file in self._files_of(module, importer)), None)
        folder = posixpath.normpath(posixpath.join(importer, *[".."] * level))
        return next(self._files_in("" if folder == "." else folder, module), None)

    def is_installed(self, top: str) -> bool:
        """Whether it is bundled already, as part of a path dependency."""
        origins = self.project.origins
        return root_name(top) in self.project.provided and any(is_within(each, top) for each in origins)

    def add(self, top: str) -> None:
        """Reads a package, a module or any folder, and the local code that it imports."""
        pending = [top]
        while pending:
            top = pending.pop()
            if top in self.tops:
                continue
            self.tops.add(top)
            for file in walk(self.root, (), [top]).files:
                is_new = file.endswith(".py") and file not in self.trees and not _is_test(file[len(top) :])
                if is_new and (tree := self._parse(file)):
                    self.trees[file] = tree
                    found = set() if self.is_installed(top) else set(self._imported_by(file))
                    self.imported |= found
                    pending += sorted(found)

    def _modules_in(self, folder: str) -> set[str]:
        files = Path(self.root, folder).glob("*.py")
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

    def _files_of(self, module: str, importer: str) -> Iterator[tuple[str, str]]:
        """Where two folders have a module of one name, the importer means the one that is nearest."""
        bases = sorted(
            self._bases, key=lambda base: -len(base) if is_within(importer, base) else int(bool(base))
        )
        for base in bases if importer else self._bases:
            yield from ((base, file) for file in self._files_in(base, module))

    def _files_in(self, folder: str, module: str) -> Iterator[str]:
        stem = posixpath.join(folder, module.replace(".", "/")).removesuffix("/")
        files = (f"{stem}/__init__.py", f"{stem}.py")
        return (file for file in files if stem and os.path.isfile(f"{self.root}/{file}"))

    def _imported_by(self, importer: str) -> Iterator[str]:
        for module in _absolute_imports(self.trees[importer]):
            if module.partition(".")[0] not in sys.stdlib_module_names:
                for base, file in self._files_of(module, importer):
                    yield posixpath.join(base, file[len(base) :].lstrip("/").partition("/")[0])
                    break

    def _parse(self, file: str) -> ast.Module | None:
        """What cannot be parsed is left for the compiler to report."""
        try:
            with open(f"{self.root}/{file}", "rb") as stream, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                source = stream.read(_PARSE_LIMIT)
                self.reads_own_path |= b"__file__" in source
                return ast.parse(source)
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def relative_path(root: str, path: str) -> str:
    return os.path.relpath(os.path.join(root, path.replace("\\", "/").replace("\0", "")), root)


def _can_spell(path: str) -> bool:
    return all(map(is_importable, path.removesuffix(".py").split("/")))


def _is_test(path: str) -> bool:
    return "/tests/" in path or posixpath.basename(path).startswith(("test_", "conftest."))


def import_statements(tree: ast.Module) -> Iterator[ast.Import | ast.ImportFrom]:
    """It skips expressions, which hold no statement and are most of a tree."""
    pending: list[ast.AST] = [tree]
    for node in pending:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, block, ())


def uses_sdk_client(tree: ast.Module) -> bool:
    clients = ("langgraph_sdk", "langgraph_sdk.client")
    return any(
        any(each.name == "langgraph_sdk" for each in node.names)
        if isinstance(node, ast.Import)
        else node.module in clients and any(each.name in CLIENT_FACTORIES for each in node.names)
        for node in import_statements(tree)
    )


def _absolute_imports(tree: ast.Module) -> Iterator[str]:
    for node in import_statements(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
            yield from (f"{node.module}.{each.name}" for each in node.names)
