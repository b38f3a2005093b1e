"""Records which libraries a development server imports, and under which environment, for the next spare."""

import builtins
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, NamedTuple

WORKING_FOLDER = "="  # counts as a variable, under a name that none can have
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_COMPILER = os.path.dirname(os.path.dirname(__file__)) + "/"


class Phase(NamedTuple):
    """A part of the start. A new one begins whenever the app changes its environment."""

    variables: dict[str, str | None]  # what the app changed since the last phase; None is unset
    statements: list[str]  # the libraries' modules that the app's import statements named
    modules: list[str]  # those that were loaded, in order, without the ones that they load themselves


def read_environment() -> dict[str, str]:
    try:
        return {**os.environ, WORKING_FOLDER: os.getcwd()}
    except OSError:
        return dict(os.environ)


def is_library(path: str, bundle: str) -> bool:
    """An editable dependency is no library: it counts as a part of the app."""
    if path.startswith(f"{bundle}/"):
        return path.startswith(f"{bundle}/b4run/")
    return path.startswith(_STANDARD_LIBRARY) or "/site-packages/" in path or "/dist-packages/" in path


def is_library_spec(spec: ModuleSpec, bundle: str) -> bool:
    if spec.has_location:
        return is_library(spec.origin or "", bundle)
    folders = spec.submodule_search_locations  # a namespace package's
    return not folders or any(is_library(f"{each}/", bundle) for each in folders)


def package_of(module: str) -> str:
    return module.partition(".")[0]


class Observer:
    """A finder that reports what the finders after it find."""

    def __init__(self, report: Callable[[str, ModuleSpec | None], None]) -> None:
        self._report = report

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = _find(sys.meta_path[sys.meta_path.index(self) + 1 :], name, path, target)
        self._report(name, spec)
        return spec


def resolve(name: str) -> ModuleSpec | None:
    """Where an import would find a top-level module if it were not loaded yet."""
    return _find([each for each in sys.meta_path if not isinstance(each, Observer)], name, None, None)


def _find(finders: Sequence[Any], *arguments: object) -> ModuleSpec | None:
    specs = (each.find_spec(*arguments) for each in finders if hasattr(each, "find_spec"))
    return next(filter(None, specs), None)


@contextmanager
def watching_imports(around: Callable[[str, Sequence[str], Mapping[str, Any]], Any]) -> Iterator[None]:
    """Enters `around(module, names, importer's globals)` for each absolute import, loaded or not."""
    statement, function, is_watching = builtins.__import__, importlib.import_module, True

    def watch(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        try:
            if level or not is_watching:
                return statement(name, globals, locals, fromlist, level)
            with around(name, fromlist or (), sys._getframe(1).f_globals):
                return statement(name, globals, locals, fromlist, level)
        except BaseException as error:  # the traceback should read as that of a plain start
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    def import_module(name: str, package: str | None = None) -> ModuleType:
        if name.startswith(".") or not is_watching:
            return function(name, package)
        with around(name, (), sys._getframe(1).f_globals):
            return function(name)

    builtins.__import__, importlib.import_module = watch, import_module
    try:
        yield
    finally:
        is_watching = False  # a library may have kept or wrapped them
        if builtins.__import__ is watch:
            builtins.__import__ = statement
        if importlib.import_module is import_module:
            importlib.import_module = function


class Recorder:
    def __init__(self, bundle: str, warm: Sequence[Phase]) -> None:
        """`warm` is what this process imported as a spare, and so will not be seen to import."""
        self._bundle, self._warm = bundle, warm
        self._environment = read_environment()
        self._depth = 0  # of the app's imports of libraries
        self._seen: set[tuple[str, ...]] = set()
        self._is_loading = True
        self.phases: list[Phase] = []
        self._begin_phase({})
        sys.meta_path.insert(0, Observer(self._note_module))

    def loaded(self) -> list[Phase]:
        """Without the modules that failed, or that were only looked for."""
        return [
            each._replace(modules=[name for name in dict.fromkeys(each.modules) if sys.modules.get(name)])
            for each in self.phases
        ]

    def is_app(self, namespace: Mapping[str, Any]) -> bool:
        file = namespace.get("__file__")
        if not isinstance(file, str) or file.startswith(_COMPILER) or file == f"{self._bundle}/server.py":
            return False
        return not is_library(file, self._bundle)

    @contextmanager
    def statement(self, name: str, names: Sequence[str]) -> Iterator[None]:
        """Wraps an import by the app."""
        package, key = package_of(name), (name, *names)
        if key in self._seen or not self._is_library_package(package):
            yield
            return
        self.note_environment()
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            self._environment = read_environment()  # what a library sets, it sets in the spare too
        self._seen.add(key)
        if package not in sys.stdlib_module_names and package != "b4run":
            named = (name, *(f"{name}.{each}" for each in names))
            statements = self.phases[-1].statements
            statements.extend(each for each in named if each in sys.modules and each not in statements)

    def note_environment(self) -> None:
        if not self._depth and (now := read_environment()) != self._environment:
            changed = {name for name, _ in now.items() ^ self._environment.items()}
            self._environment = now
            self._begin_phase({name: now.get(name) for name in sorted(changed)})

    def end_loading(self) -> None:
        self.note_environment()
        self._is_loading = False

    def _begin_phase(self, variables: dict[str, str | None]) -> None:
        warm = self._warm[len(self.phases) :]
        self.phases.append(Phase(variables, [], list(warm[0].modules) if warm else []))

    def _note_module(self, name: str, spec: ModuleSpec | None) -> None:
        if not spec or not is_library_spec(spec, self._bundle):
            return
        frame: FrameType | None = sys._getframe()
        while frame and not self.is_app(frame.f_globals):
            if frame.f_code.co_name == "<module>" and self._is_library_module(frame.f_globals):
                return  # importing that module imports this one
            frame = frame.f_back
        if self._is_loading:
            self.note_environment()
        elif frame or read_environment() != self._environment:
            return  # a function may prepare for its import, and once it runs it is too late to start afresh
        self.phases[-1].modules.append(name)

    def _is_library_package(self, package: str) -> bool:
        spec = getattr(sys.modules.get(package), "__spec__", None) or resolve(package)
        return spec is not None and is_library_spec(spec, self._bundle)

    def _is_library_module(self, namespace: Mapping[str, Any]) -> bool:
        file = namespace.get("__file__")
        return isinstance(file, str) and not file.startswith(_COMPILER) and is_library(file, self._bundle)
