"""Imports libraries ahead of a save, and gives up wherever the app could tell that from a plain start."""

import gc
import importlib
import logging
import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn

from .imports import (
    WORKING_FOLDER,
    Observer,
    Phase,
    Recorder,
    is_library_spec,
    package_of,
    read_environment,
    resolve,
    watching_imports,
)


class Refusal(NamedTuple):
    """Why a spare cannot serve the app."""

    reason: str
    modules: Sequence[str] = ()  # those that later spares must leave out
    variables: Sequence[Mapping[str, str | None]] = ()  # what the app set in each phase, if that matters


class _Import(NamedTuple):
    """What importing one module of the plan did."""

    module: str
    loaded: dict[str, ModuleSpec | None]  # None for a module that was looked for in vain
    used: set[str]  # the packages that its import statements named, whether loaded before or not


class Spare:
    """Without `warm`, it only records."""

    def __init__(self, bundle: str, refuse: Callable[[Refusal], NoReturn]) -> None:
        self._bundle, self._refuse = bundle, refuse
        self._plan: Sequence[Phase] = ()
        self._imports: list[_Import] = []
        self._files: dict[str, tuple[int, ...]] = {}
        self._installed = list_installed()
        self._namespaces: list[tuple[str, Mapping[Any, Any], dict[Any, Any]]] = []  # live, and copied
        self._modules: dict[str, ModuleType] = {}
        self._search = (list(sys.path), list(sys.meta_path))

    def warm(self, plan: Sequence[Phase]) -> None:
        """It may be called again, with a plan that has grown."""
        self._plan, done = plan, {each.module for each in self._imports}
        environment = read_environment()
        original = {name: environment.get(name) for phase in self._plan for name in phase.variables}
        show, observer = warnings.showwarning, Observer(self._note_module)
        warnings.showwarning = lambda *_, **__: None  # the app may filter them, or else has shown them once
        sys.meta_path.insert(0, observer)
        gc.disable()
        with watching_imports(self._note_statement):
            for phase in self._plan:
                _set_variables(phase.variables)
                for module in phase.modules:
                    if module not in done:
                        self._import(module)
        gc.freeze()
        gc.enable()
        sys.meta_path.remove(observer)
        warnings.showwarning = show
        _set_variables(original)
        self._search = (list(sys.path), list(sys.meta_path))
        self._modules = dict(sys.modules)
        self._namespaces = [(name, each, dict(each)) for name, each in self._patchable()]

    def _patchable(self) -> Iterator[tuple[str, Mapping[Any, Any]]]:
        """Every module, and the public classes, objects and dicts of those that the app imports itself."""
        named = {name for phase in self._plan for name in phase.statements}
        for name, module in self._modules.items():
            yield name, (namespace := _attributes(module))
            for key, value in namespace.items() if name in named else ():
                if not key.startswith("_") and type(value) not in (ModuleType, FunctionType):
                    yield name, value if type(value) is dict else _attributes(value)

    def _import(self, module: str) -> None:
        self._imports.append(_Import(module, {}, {package_of(module)}))
        handlers = list(logging.root.handlers)
        try:
            importlib.import_module(module)
        except BaseException:
            self._refuse(Refusal(f"{module} cannot be imported before the app", [module]))
        if logging.root.handlers != handlers:  # the app's own `basicConfig` would then do nothing
            self._refuse(Refusal(f"{module} configures logging", [module]))

    def _note_statement(self, name: str, *_: object) -> AbstractContextManager[None]:
        self._imports[-1].used.add(package_of(name))
        return nullcontext()

    def _note_module(self, name: str, spec: ModuleSpec | None) -> None:
        current = self._imports[-1]
        if spec and not is_library_spec(spec, self._bundle):
            self._refuse(Refusal(f"{current.module} imports the app's {name}", [current.module]))
        current.loaded[name] = spec
        if spec and spec.has_location and spec.origin:
            self._files[spec.origin] = _stamp(spec.origin)

    @contextmanager
    def loading(self) -> Iterator[Recorder]:
        """Wraps the import of `server.py`."""
        importlib.invalidate_caches()
        if self._plan:
            is_edited = any(_stamp(file) != was for file, was in self._files.items())
            if is_edited or list_installed() != self._installed:
                self._refuse(Refusal("the installed packages changed"))
            self._check_shadowing({package_of(each) for each in os.listdir(self._bundle)})
        recorder = Recorder(self._bundle, self._plan)

        def around(name: str, names: Sequence[str], importer: Mapping[str, Any]) -> Any:
            if name == "b4_manifest" and importer.get("__name__") == "server":
                return self._checked(recorder)
            return recorder.statement(name, names) if recorder.is_app(importer) else nullcontext()

        with watching_imports(around):
            yield recorder

    @contextmanager
    def _checked(self, recorder: Recorder) -> Iterator[None]:
        """Wraps the import of the app. A failure is checked too, since the spare may be its cause."""
        is_whole = False
        try:
            yield
            is_whole = True
        finally:
            recorder.end_loading()
            if self._plan:
                self._check_phases(recorder.phases, is_whole)
                self._check_patches()
                if (sys.path, [each for each in sys.meta_path if type(each) is not Observer]) != self._search:
                    self._check_shadowing(None)
            self._namespaces, self._modules = [], {}

    def _check_shadowing(self, names: set[str] | None) -> None:
        for each in self._imports:
            for name, spec in each.loaded.items():
                if "." not in name and (names is None or name in names):
                    now = resolve(name)
                    if (now and now.origin) != (spec and spec.origin):
                        self._refuse(Refusal(f"the app has its own {name}", [each.module]))

    def _check_phases(self, phases: Sequence[Phase], is_whole: bool) -> None:
        """Each library must have been imported under the environment that the app now gives it."""
        variables = [phase.variables for phase in phases]
        for index, (planned, actual) in enumerate(zip(self._plan, phases, strict=False)):
            if not any(phase.modules for phase in self._plan[index:]):
                return
            is_last = index + 1 == len(phases)
            if planned.variables != actual.variables or is_last != (index + 1 == len(self._plan)):
                self._refuse(Refusal("the app sets other environment variables", (), variables))
            before, now = set(planned.statements), set(actual.statements)
            # What a removed import did would stay. An added one may belong to a later phase.
            if (before - now and (is_whole or not is_last)) or (now - before and not is_last):
                self._refuse(Refusal("the app's imports changed", (), variables))

    def _check_patches(self) -> None:
        for module, original in self._modules.items():
            if sys.modules.get(module) is not original:
                self._refuse_patch(module, module)
        for module, now, before in self._namespaces:
            if len(now) != len(before) or not all(map(operator.is_, before.values(), list(now.values()))):
                is_lazy = "__getattr__" in before  # such a module adds names to itself
                for name in before if is_lazy else {**before, **now}:
                    if _is_patch(module, str(name), before.get(name), now.get(name)):
                        self._refuse_patch(module, f"{name} in {module}")
        for each in self._imports:  # a stand-in for a module that is not installed
            for name, spec in each.loaded.items():
                if spec is None and name in sys.modules and "." not in name:
                    self._refuse(Refusal(f"the app supplies {name}", [each.module]))

    def _refuse_patch(self, module: str, what: str) -> None:
        """A patch matters only to what is imported after the module, and uses its package."""
        start = next((at + 1 for at, each in enumerate(self._imports) if each.loaded.get(module)), 0)
        affected, modules = {package_of(module)}, []
        if what == module:  # the app may have replaced it before its first import
            start = max(start - 1, 0)
        for each in self._imports[start:]:
            if each.loaded and each.used & affected:
                modules.append(each.module)
                affected |= {package_of(name) for name in each.loaded} - sys.stdlib_module_names
        if modules:
            self._refuse(Refusal(f"the app replaces {what}", modules))


def _is_patch(module: str, name: str, old: object, new: object) -> bool:
    """Whether the app replaced something, as far as that can be told from a library keeping its state."""
    if new is old or name.endswith(("hook", "showwarning")):  # those are looked up when they are called
        return False
    if old is None and issubclass(type(new), ModuleType):  # a package gains each submodule that is loaded
        return False
    if type(new) is FunctionType and new.__globals__.get("__package__") == "b4run.in_process":
        return False  # `connect_sdk` patches the modules that are already loaded too
    if (module, name) in (("builtins", "__import__"), ("importlib", "import_module")):
        return False  # `watching_imports` does
    is_code, is_public = callable(old) or type(old) is ModuleType, not name.startswith("_")
    if package_of(module) in sys.stdlib_module_names or package_of(module) == "b4run":
        return is_code and is_public
    return is_code or is_public


def _attributes(value: object) -> Mapping[str, Any]:
    if issubclass(type(value), type):
        return vars(value)
    try:  # `vars` would wake a lazy module or proxy
        found = object.__getattribute__(value, "__dict__")
    except Exception:
        return {}
    return found if type(found) is dict else {}


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if name == WORKING_FOLDER:
            with suppress(OSError):
                os.chdir(value or "")
        elif value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def list_installed() -> set[str]:
    """An installer renames a package's metadata folder with each version."""
    found: set[str] = set()
    for folder in (each for each in sys.path if each.endswith("-packages")):
        with suppress(OSError):
            found.update(f"{folder}/{name}" for name in os.listdir(folder) if name != "__pycache__")
    return found


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_size, status.st_ino
