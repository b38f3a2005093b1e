"""Follows import statements to the app's own files, and reports those that cannot work in a bundle."""

import os
from collections.abc import Iterable
from functools import cache

from b4c import ir
from b4c.analysis.report import Import
from b4c.diagnostics import Diagnostic
from b4c.names import CONFIG_FILE, SOURCE_ROOT, folders_above, parent
from b4run.contract.codes import Code
from b4run.contract.hints import suggest


class ImportGraph:
    def __init__(
        self, root: str, modules: frozenset[str], routes: Iterable[str], project: ir.Project
    ) -> None:
        self.reached: set[str] = set()  # the app's files that something imports
        self.outside: set[str] = set()  # the top-level names of other packages
        self.diagnostics: list[Diagnostic] = []
        self._root = root
        self._modules = modules | {f"{parent(index)}/_route.py" for index in routes}
        self._packages = folders_above(modules)
        self._declared = {name.replace("-", "_") for name in project.declared}
        self._follow_once = cache(self._follow)

    def add(self, file: str, imports: Iterable[Import]) -> None:
        for each in imports:
            fault = self._follow_once(parent(file) if each.level else "", each.level, each.module, each.name)
            if fault and not each.optional:
                message, hint = fault
                self.diagnostics.append(
                    Diagnostic(Code.IMPORT, message, file, hint, (), each.line, each.column)
                )

    def _follow(self, folder: str, level: int, module: str, name: str | None) -> tuple[str, str] | None:
        steps = module.split(".") if module else []
        if not level:
            folder = SOURCE_ROOT
            if not self._exists(f"{folder}/{steps[0]}"):
                return self._leave_the_app(steps)
        for _ in range(level - 1):
            folder = parent(folder)
        if level and not folder.startswith(f"{SOURCE_ROOT}/"):
            hint = f"Import it by its name inside `{SOURCE_ROOT}`: `from {module or 'lib'} import ...`."
            return f"this relative import climbs to `{SOURCE_ROOT}`, which is the import root", hint
        for step in steps:
            if not self._exists(f"{folder}/{step}"):
                return self._missing(folder, step, "." * level + module)
            folder = f"{folder}/{step}"
        if name:
            self._exists(f"{folder}/{name}")
        return None

    def _exists(self, path: str) -> bool:
        if f"{path}.py" in self._modules:
            self.reached.add(f"{path}.py")
            return True
        if f"{path}/__init__.py" in self._modules:
            self.reached.add(f"{path}/__init__.py")
        return path in self._packages

    def _missing(self, folder: str, step: str, spelled: str) -> tuple[str, str] | None:
        names = os.listdir(f"{self._root}/{folder}") if os.path.isdir(f"{self._root}/{folder}") else []
        if any(each == step or (each.startswith(f"{step}.") and each.endswith(".so")) for each in names):
            return None  # a folder of data, or an extension module
        if step == "_route":
            return "only a route's folder has a `_route` module", "In a route's tool, write `from .._route`."
        choices = {each.removesuffix(".py") for each in names if not each.startswith(("__", "."))}
        return f"the app has no module `{spelled}`", suggest(step, choices, f"Create `{folder}/{step}.py`.")

    def _leave_the_app(self, steps: list[str]) -> tuple[str, str] | None:
        top = steps[0]
        self.outside.add(top)
        if top == SOURCE_ROOT:
            hint = f"Leave it out: `from {'.'.join(steps[1:]) or 'lib'} import ...`."
            return f"`{SOURCE_ROOT}` is the import root, not a package", hint
        if top == "b4c":
            return "`b4c` is the compiler, and is not in the bundle", "App code imports from `b4run`."
        beside = (f"{self._root}/{top}.py", f"{self._root}/{top}/__init__.py")
        if f"{top}.py" != CONFIG_FILE and top not in self._declared and any(map(os.path.isfile, beside)):
            return (
                f"`{top}` lies outside `{SOURCE_ROOT}`, so it is not bundled",
                f"Move it into `{SOURCE_ROOT}`.",
            )
        return None
