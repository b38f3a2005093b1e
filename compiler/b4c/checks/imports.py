"""Follows import statements to the app's own files, and reports those that cannot work in a bundle."""

import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import chain

import b4run
from b4c import ir
from b4c.analysis.report import Import, Report
from b4c.checks.start.closure import owners_of
from b4c.diagnostics import Diagnostic
from b4c.names import (
    CONFIG_FILE,
    SOURCE_ROOT,
    WORKSPACE,
    Places,
    folders_above,
    identifier,
    package_name,
    parent,
    top_module_path,
)
from b4run.contract.codes import Code
from b4run.contract.hints import suggest

_Fault = tuple[str, str]  # a message and a hint
_ASSIGNED_ATTRIBUTE = re.compile(rb"""\.(?<!self\.)(\w+) *=(?!=)|setattr\([^,\n]+, *["'](\w+)""")


class _ImportedNames:
    """Whether a module has the name that `from module import name` asks for. In doubt, it has."""

    def __init__(self, root: str, modules: frozenset[str]) -> None:
        self.by_file: dict[str, str | None] = {}  # as in a `Report`
        self._root = root
        self._modules = modules
        self._split: dict[str, frozenset[str]] = {}

    def defined_in(self, file: str) -> frozenset[str] | None:
        if (names := self.by_file.get(file)) is None:
            return None
        if file not in self._split:
            self._split[file] = frozenset(names.split())
        return self._split[file]

    def check(self, path: str, name: str) -> _Fault | None:
        """`path` is a package's folder, or a module's file without `.py`."""
        file = next((each for each in (f"{path}/__init__.py", f"{path}.py") if each in self._modules), None)
        defined = self.defined_in(file) if file else frozenset()
        if defined is None or name in defined or name.startswith("__") or name == "*":
            return None
        choices = defined | _members(f"{self._root}/{path}")
        if name in choices or name in self.assigned:
            return None
        message = f"{file} defines no `{name}`" if file else f"{path} has no module `{name}`"
        otherwise = f"Define it in {file}." if file else f"Create `{path}/{name}.py`."
        return message, suggest(name, choices - {"", "__pycache__", "__init__"}, otherwise)

    @cached_property
    def assigned(self) -> set[str]:
        """One module can give another a name: `db.pool = ...`. Only an app with a suspect pays for this."""
        names: set[str] = set()
        for module in self._modules:
            with contextlib.suppress(OSError), open(f"{self._root}/{module}", "rb") as file:
                names.update(b"".join(found).decode() for found in _ASSIGNED_ATTRIBUTE.findall(file.read()))
        return names


def _check_runtime_name(name: str) -> _Fault | None:
    if name == "*" or hasattr(b4run, name) or name in _members(b4run.__path__[0]):
        return None
    return f"`b4run` has no `{name}`", suggest(name, b4run.__all__)


def _members(folder: str) -> set[str]:
    """The names that a folder's entries may have in a bundle."""
    with contextlib.suppress(OSError):
        return {
            package_name(entry.name) if entry.is_dir() else identifier(entry.name.partition(".")[0])
            for entry in list(os.scandir(folder))
            if entry.is_dir() or entry.name.endswith((".py", ".so"))
        }
    return set()


def _occurrences(reports: Mapping[str, Report], wanted: set[Import]) -> Iterator[tuple[str, Import]]:
    for file, report in reports.items() if wanted else ():
        yield from ((file, each) for each in report.imports if each in wanted)


class ImportGraph:
    def __init__(
        self, root: str, modules: frozenset[str], routes: Iterable[str], project: ir.Project, places: Places
    ) -> None:
        self.reached: set[str] = set()  # the app's files that something imports
        self.outside: set[str] = set()  # the top-level names of other packages
        self.distinct: set[Import] = set()
        self._reports: dict[str, Report] = {}
        self._names = _ImportedNames(root, modules)
        self._root = root
        self._places, self._top_modules = places, places.top_modules
        self._modules = modules | {f"{parent(index)}/_route.py" for index in routes}
        self._packages = folders_above(modules)
        self._own_names = {
            path.rpartition("/")[2].removesuffix(".py") for path in (*modules, *self._packages)
        }
        self._declared = {name.replace("-", "_") for name in project.declared} | project.provided
        self._follow_once = cache(self._follow)
        self._check_name = cache(self._names.check)
        self._check_outside = cache(self._outside_fault)

    def add(self, reports: Mapping[str, Report]) -> None:
        self._reports |= reports
        self._names.by_file |= {file: report.names for file, report in reports.items()}
        # An absolute import means the same in every file, and files repeat each other's.
        # The cache also shares whole lists of them, which are quicker to tell apart by identity.
        lists = {id(report.imports): report.imports for report in reports.values()}
        distinct = set(chain.from_iterable(lists.values()))
        self.distinct |= distinct
        for each in distinct:
            if not each.level:
                self._target("", each)
        for file, each in _occurrences(reports, {each for each in distinct if each.level}):
            self._target(file, each)

    @property
    def reports(self) -> Iterable[Report]:
        return self._reports.values()

    @property
    def by_file(self) -> Mapping[str, Report]:
        return self._reports

    def files_of(self, file: str, each: Import) -> list[str]:
        """The files that the import loads, among others that may not exist."""
        if not isinstance(target := self._target(file, each), str):
            return []
        paths = (target, f"{target}/{each.name}") if each.name else (target,)
        return [path + end for path in paths for end in (".py", "/__init__.py")]

    def is_explained(self, file: str, each: Import) -> bool:
        """Whether it means the app's own data or extension module, or has a diagnostic already."""
        top = each.module.partition(".")[0]
        return top == WORKSPACE or top in self._top_members or self._fault(file, each) is not None

    def may_be_given(self, file: str, name: str) -> bool:
        """Whether another module may set this name in the file's module, or importing a submodule does."""
        if file.endswith("/__init__.py") and name in _members(f"{self._root}/{parent(file)}"):
            return True
        return file in self.reached and name in self._names.assigned

    @cached_property
    def _top_members(self) -> set[str]:
        return _members(f"{self._root}/{SOURCE_ROOT}")

    def mentions(self, name: str) -> bool:
        """Whether any file imports this name from `b4run`."""
        return any(each.name == name and each.module.partition(".")[0] == "b4run" for each in self.distinct)

    def diagnostics(self) -> Iterator[Diagnostic]:
        """Only once every file is added is it known which names each one has."""
        suspects = {each for each in self.distinct if not each.optional and self._may_fail(each)}
        for file, each in _occurrences(self._reports, suspects):
            if fault := self._fault(file, each):
                yield Diagnostic(Code.IMPORT, fault[0], file, fault[1], (), each.line, each.column)

    def _may_fail(self, each: Import) -> bool:
        """Whether `_fault` could find something in any file that has this import."""
        if each.level:
            return True
        if (target := self._target("", each)) is None:
            is_near = each.module.partition(".")[0] in self._own_names
            return is_near or self._check_outside(each.module, each.name) is not None
        return not isinstance(target, str) or self._name_fault(target, each.name) is not None

    def _name_fault(self, target: str, name: str | None) -> _Fault | None:
        return None if not name or f"{target}/{name}.py" in self._modules else self._check_name(target, name)

    def _target(self, file: str, each: Import) -> str | _Fault | None:
        return self._follow_once(parent(file) if each.level else "", each.level, each.module, each.name)

    def _fault(self, file: str, each: Import) -> _Fault | None:
        target = self._target(file, each)
        if target is None:
            return self._check_outside(each.module, each.name) or self._meant_as_relative(file, each)
        if not isinstance(target, str):
            return target
        # Analysis reports a missing name itself if a schema or an entry needs it.
        if any(found.is_error for found in self._reports[file].diagnostics):
            return None
        return self._name_fault(target, each.name)

    def _follow(self, folder: str, level: int, module: str, name: str | None) -> str | _Fault | None:
        """The module's path without `.py`, or None if it is not the app's Python code."""
        steps = module.split(".") if module else []
        if not level:
            top = steps.pop(0)
            folder = top_module_path(top, self._top_modules)
            if not self._exists(folder):
                self.outside.add(top)
                return None
        for _ in range(level - 1):
            folder = parent(folder)
        if level and self._places.import_root(folder) is None:
            hint = f"Import it by its name at the top level: `from {module or 'lib'} import ...`."
            return "this relative import climbs out of its top-level package", hint
        for step in steps:
            if not self._exists(f"{folder}/{step}"):
                return self._missing(folder, step, "." * level + module)
            folder = f"{folder}/{step}"
        if name:
            self._exists(f"{folder}/{name}")
        return None if steps[-1:] == ["_route"] else folder  # generated, so its names are not known here

    def _exists(self, path: str) -> bool:
        if f"{path}.py" in self._modules:
            self.reached.add(f"{path}.py")
            return True
        if f"{path}/__init__.py" in self._modules:
            self.reached.add(f"{path}/__init__.py")
        return path in self._packages

    def _missing(self, folder: str, step: str, spelled: str) -> _Fault | None:
        names = os.listdir(f"{self._root}/{folder}") if os.path.isdir(f"{self._root}/{folder}") else []
        if any(each == step or (each.startswith(f"{step}.") and each.endswith(".so")) for each in names):
            return None  # a folder of data, or an extension module
        if step == "_route":
            return "only a route's folder has a `_route` module", "In a route's tool, write `from .._route`."
        choices = {each.removesuffix(".py") for each in names if not each.startswith(("__", "."))}
        return f"the app has no module `{spelled}`", suggest(step, choices, f"Create `{folder}/{step}.py`.")

    def _outside_fault(self, module: str, name: str | None) -> _Fault | None:
        steps = module.split(".")
        top = steps[0]
        if top not in self.outside:
            return None
        if module == "b4run" and name:
            return _check_runtime_name(name)
        if top == SOURCE_ROOT:
            hint = f"Leave it out: `from {'.'.join(steps[1:]) or 'lib'} import ...`."
            return f"`{SOURCE_ROOT}` is the import root, not a package", hint
        if top == "b4c":
            return "`b4c` is the compiler, and is not in the bundle", "App code imports from `b4run`."
        if (
            f"{top}.py" == CONFIG_FILE
            or top in (WORKSPACE, *self._declared)
            or top in sys.stdlib_module_names
        ):
            return None
        if self._places.keeps_src and top in self._top_members and not owners_of(module)[1]:
            hint = f"Write `{SOURCE_ROOT}.{module}`, or list its path in `include` too."
            return f"`include` makes `{SOURCE_ROOT}` a package, so `{top}` is not at the top level", hint
        # A folder with no `__init__.py` counts only if it holds the very module that is asked for.
        paths = (top, "/".join(steps), "/".join([*steps, name or "__init__"]))
        if any(
            os.path.isfile(f"{self._root}/{path}{end}") for path in paths for end in (".py", "/__init__.py")
        ):
            return (
                f"`{top}` lies outside `{SOURCE_ROOT}`, so it is not bundled",
                f"Move it into `{SOURCE_ROOT}`, or list it in `Config(include=[...])`.",
            )
        return None

    def _meant_as_relative(self, file: str, each: Import) -> _Fault | None:
        """`from state import State` beside `state.py`, unless an installed package may be what is meant."""
        if each.module.partition(".")[0] not in self._own_names:  # as for nearly every import
            return None
        path = f"{parent(file)}/{each.module.replace('.', '/')}"
        if each.level or not (f"{path}.py" in self._modules or path in self._packages):
            return None
        top = each.module.partition(".")[0]
        if top not in self.outside or top in sys.stdlib_module_names or top == "_route":
            return None
        near = f"{path}.py" if f"{path}.py" in self._reports else f"{path}/__init__.py"
        defined = self._names.defined_in(near)
        if each.name in (None, "*"):
            fits = near in self._reports
        else:
            fits = f"{path}/{each.name}.py" in self._modules or bool(defined and each.name in defined)
        # `tools/wikipedia.py` may well wrap the package of that name.
        own = f"{parent(file)}/{top}"
        wraps = any(
            not one.level and one.module.partition(".")[0] == top
            for other, report in self._reports.items()
            if other == f"{own}.py" or other.startswith(f"{own}/")
            for one in report.imports
        )
        declared = any(
            top.lower() in (name, *name.split("_"), name.removeprefix("py")) for name in self._declared
        )
        if not fits or wraps or declared or top in sys.modules or importlib.util.find_spec(top):
            return None
        spelled = f"from .{each.module} import {each.name}" if each.name else f"from . import {top}"
        return f"`{top}` lies beside this file, but imports start at `{SOURCE_ROOT}`", f"Write `{spelled}`."
