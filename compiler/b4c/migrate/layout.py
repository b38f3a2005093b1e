"""Chooses `Config`'s layout options, so that each import and path means in a bundle what it means now."""

import ast
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from b4c.checks.bundle_names import is_reserved
from b4c.names import (
    APP_DIR,
    SOURCE_ROOT,
    TOOLS_DIR,
    WORKSPACE,
    Places,
    is_importable,
    is_within,
    module_name,
    parent,
    root_name,
)

from .data_files import looks_secret, named_paths
from .settings import Note
from .sources import ProjectCode, Reference, import_statements

_SERVER_FILES = ("api.py", "middleware.py", "thread_access.py", "lifespan.py", "toolsets")
_NO_CODE = ("tests", "__init__.py", "__pycache__")


class Layout:
    """A bundle has each top-level module at its root. Where that would break the code, it keeps a folder
    around the module whole, as a package.
    """

    def __init__(self, code: ProjectCode, api: Reference | None, configured: Places | None) -> None:
        self.notes: list[Note] = []
        self.packages: dict[str, str] = {}  # the `__init__.py` of each folder that has to be made
        self._code, self._root = code, code.root
        self._kept: set[str] = set()  # the folders that stay whole
        self._renamed: set[str] = set()  # the tops that go by their names in such a folder
        self._data: set[str] = set()
        is_app_code = self._has(f"{APP_DIR}/__init__.py") or any(
            is_within(each, APP_DIR) for each in code.trees
        )
        has_routes = not is_app_code and any(Path(self._root, APP_DIR).rglob("index.py"))
        for name in self._names_in(SOURCE_ROOT):  # all of `src` is bundled, so all that it imports is too
            code.add(f"{SOURCE_ROOT}/{name}")
        while self._keep_folders():
            pass
        places = configured or (Places() if has_routes else self._free_places(api))
        self.places = places._replace(include=self._include(), data_files=self._data_files())
        self.has_api_in_place = bool(api and (api.file, api.name) == (f"{places.server_dir}/api.py", "app"))

    @property
    def options(self) -> dict[str, object]:
        changed = (each for each in self.places._asdict().items() if each[1] != getattr(Places(), each[0]))
        return {name: list(value) if isinstance(value, tuple) else value for name, value in changed}

    def module_of(self, reference: Reference) -> str:
        if not reference.file:
            return reference.module
        holders = [each for each in (*self._named(), *self._kept) if is_within(reference.file, each)]
        # A module that is imported by two names is loaded twice, so use the name that the code uses.
        top = min(holders, key=lambda each: (each not in self._code.imported, -len(each)))
        return module_name(root_name(top) + reference.file[len(top) :])

    def _has(self, path: str) -> bool:
        return os.path.lexists(f"{self._root}/{path}")

    def _names_in(self, folder: str) -> list[str]:
        paths = sorted(Path(self._root, folder).glob("[!.]*"))
        names = (each.name for each in paths if each.is_dir() or each.suffix == ".py")
        return [name for name in names if is_importable(name.removesuffix(".py")) and name not in _NO_CODE]

    def _named(self) -> set[str]:
        """The tops that are imported by their own names."""
        return self._code.tops - self._renamed - self._kept

    def _keep_folders(self) -> bool:
        """Whether anything changed. A folder that is kept brings more code, which may need another."""
        before = (len(self._kept), len(self._renamed), len(self._code.tops))
        if SOURCE_ROOT in self._code.tops:  # `from src.x import y`
            self._kept.add(SOURCE_ROOT)
        for top, folder in sorted({*self._clashes(), *self._climbing_imports()}):
            if self._keep(folder) and top not in self._code.imported:
                self._renamed.add(top)
        self._find_data()
        return before != (len(self._kept), len(self._renamed), len(self._code.tops))

    def _keep(self, folder: str) -> bool:
        """Keeps it, or else the nearest folder above it whose name is free."""
        while folder not in self._kept:
            if not folder or folder.endswith(".."):
                return False
            name = root_name(folder)
            taken = {root_name(each) for each in (*self._named(), *self._kept) if each != folder}
            is_free = name not in (SOURCE_ROOT, *taken) and not is_reserved(name)
            if folder == SOURCE_ROOT or (
                is_free and is_importable(os.path.basename(folder).replace("-", "_"))
            ):
                self._kept.add(folder)
                self._code.add(folder)
            elif is_importable(os.path.basename(folder)):
                folder = parent(folder)
            else:
                return False
        return True

    def _clashes(self) -> Iterator[tuple[str, str]]:
        """Each top whose name is another's too, or the bundle's, with the folder around it."""
        tops = self._named()
        uses = Counter(map(root_name, tops))
        for top in tops:
            name = root_name(top)
            is_hidden = name in self._code.project.provided and not self._code.is_installed(top)
            if uses[name] > 1 or is_hidden or is_reserved(name):
                yield top, parent(top)

    def _climbing_imports(self) -> Iterator[tuple[str, str]]:
        """Each top in which a relative import leads out of it, with the folder that it leads to."""
        for file, tree in self._code.trees.items():
            levels = (node.level for node in import_statements(tree) if isinstance(node, ast.ImportFrom))
            steps = file.split("/")
            folder = "/".join(steps[: max(0, len(steps) - max(levels, default=0))])
            for top in self._named():
                if is_within(file, top) and folder and not is_within(folder, top):
                    yield top, folder

    def _find_data(self) -> None:
        trees = dict(self._code.trees)
        from_code = self._code.reads_own_path
        for file, tree in trees.items():
            top = min((each for each in self._code.tops if is_within(file, each)), key=len)
            if self._code.is_installed(top):
                continue
            for start, path in named_paths(self._root, file, tree, from_code):
                if is_within(start, top) or start == SOURCE_ROOT:
                    continue  # it lies beside the code, and moves with it
                if start:
                    self._keep(start)
                elif _overlaps(path, (SOURCE_ROOT, *self._code.tops)):
                    self._keep(path.partition("/")[0])
                else:
                    self._data.add(path)
                    if from_code and top != file.partition("/")[0]:  # it counts the folders up to the root
                        self._keep(file.partition("/")[0])

    def _include(self) -> tuple[str, ...]:
        code, keeps_src = self._code, SOURCE_ROOT in self._kept
        entries = [Reference(file, "", "") for file in code.entries]
        in_use = {self.module_of(each).partition(".")[0] for each in entries}
        paths = set(self._kept)
        for top in self._named():
            is_nested = any(is_within(parent(top), each) for each in (*code.tops, SOURCE_ROOT))
            is_named = top in code.imported or root_name(top) in in_use
            has_its_name = parent(top) == SOURCE_ROOT and not keeps_src
            if not (code.is_installed(top) or has_its_name) and (is_named or not is_nested):
                paths.add(top)
        return tuple(sorted(paths))

    def _data_files(self) -> tuple[str, ...]:
        code = (WORKSPACE, *self._code.tops)
        paths = {path for path in self._data if not _overlaps(path, code)}
        for path in sorted(filter(looks_secret, paths)):
            advice = "Its name suggests a secret, so it is not bundled. Mount it, or list it in `data_files`."
            self.notes.append(Note(path, advice))
            paths.remove(path)
        return tuple(
            sorted(path for path in paths if not any(is_within(parent(path), each) for each in paths))
        )

    def _is_taken(self, name: str) -> bool:
        return name in map(root_name, (*self._code.tops, *self._data)) or self._has(f"{SOURCE_ROOT}/{name}")

    def _free(self, name: str) -> str:
        while self._is_taken(name):
            name += "_"
        return f"{SOURCE_ROOT}/{name}"

    def _free_places(self, api: Reference | None) -> Places:
        """The project's own `app`, `tools`, `middleware` and so on stay ordinary code."""
        places = Places()
        if self._is_taken("app"):
            places = places._replace(app_dir=self._free("routes"))
        if any(name.lower() == "tools" for name in self._names_in(SOURCE_ROOT)):
            places = places._replace(tools_dir=self._free("shared_tools"))
        own = {name.lower() for name in self._names_in(SOURCE_ROOT)}.intersection(_SERVER_FILES)
        if api and (api.file, api.name) == (f"{SOURCE_ROOT}/api.py", "app"):
            own.discard("api.py")
        elif api and self._is_taken("api"):
            own.add("api.py")
        if own:
            places = places._replace(server_dir=self._free("hosting"))
            text = "Where b4c looks for `middleware.py`, `thread_access.py`, `lifespan.py` and `api.py`."
            self.packages[f"{places.server_dir}/__init__.py"] = f'"""{text}"""\n'
        if places.tools_dir != TOOLS_DIR:
            self.packages[f"{places.tools_dir}/__init__.py"] = (
                '"""Tools for every agent and workflow route."""\n'
            )
        return places


def _overlaps(path: str, others: Iterable[str]) -> bool:
    return any(is_within(path, each) or is_within(each, path) for each in others)
