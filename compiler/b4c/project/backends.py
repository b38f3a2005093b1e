"""Which code a project installs, as its build backend's settings say. The backend is never run."""

import glob
import os
import posixpath
from fnmatch import fnmatchcase
from typing import Any

from b4c.discovery.tree import is_ignored
from b4c.names import is_importable

from .files import setting, strings

_COMPILING = ("maturin", "mesonpy", "scikit_build_core")
_NOT_INSTALLED = {
    *(
        "benchmarks",
        "build",
        "dist",
        "doc",
        "docs",
        "example",
        "examples",
        "scripts",
        "test",
        "tests",
        "venv",
    ),
    *("conftest.py", "noxfile.py", "setup.py", "tasks.py"),
}


def needs_compiling(document: dict[str, Any]) -> bool:
    backend = str(setting(document, "build-system.build-backend"))
    return backend.startswith(_COMPILING) or bool(setting(document, "tool.setuptools.ext-modules"))


def installed_code(folder: str, document: dict[str, Any]) -> dict[str, str]:
    """From each package's or module's path once installed, to its path in the project."""
    for read in (_hatch, _setuptools, _poetry, _named, _conventional):
        found = {
            posixpath.normpath(installed): posixpath.normpath(path)
            for installed, path in read(folder, document).items()
            if os.path.exists(f"{folder}/{path}") and not installed.startswith("/") and ".." not in installed
        }
        if found:
            return found
    return {}


def _hatch(folder: str, document: dict[str, Any]) -> dict[str, str]:
    def option(name: str) -> Any:
        build = setting(document, "tool.hatch.build")
        return setting(build, f"targets.wheel.{name}") or setting(build, name)

    sources = option("sources")
    moves = sources if isinstance(sources, dict) else dict.fromkeys(strings(sources), "")
    found = {posixpath.basename(path.rstrip("/")): path.strip("/") for path in strings(option("packages"))}
    for pattern in strings(option("only-include") or (not found and option("include"))):
        for path in _matching(folder, pattern.strip("/")):
            old = next((each for each in moves if f"{path}/".startswith(f"{each.strip('/')}/")), None)
            new = path if old is None else f"{moves[old]}/{path[len(old.strip('/')) :]}".strip("/")
            found |= {new: path} if new else _inside(folder, path)
    if "." in found:
        found |= _inside(folder, found.pop("."))
    if found and isinstance(forced := option("force-include"), dict):
        found |= {str(installed): path for path, installed in forced.items()}
    return found


def _setuptools(folder: str, document: dict[str, Any]) -> dict[str, str]:
    table = setting(document, "tool.setuptools")
    places = setting(table, "package-dir")
    places = {name: str(path) for name, path in places.items()} if isinstance(places, dict) else {}
    base = places.pop("", None)
    found = {name.replace(".", "/"): path for name, path in places.items()}
    for name in strings(setting(table, "packages")):
        if not any(f"{name}.".startswith(f"{placed}.") for placed in places):
            found[name.replace(".", "/")] = f"{base or '.'}/{name.replace('.', '/')}"
    for name in strings(setting(table, "py-modules")):
        found[f"{name}.py"] = f"{base or '.'}/{name}.py"
    if (find := setting(table, "packages.find")) is not None:
        wanted = [each.partition(".")[0] for each in strings(setting(find, "include"))] or ["*"]
        for where in strings(setting(find, "where")) or [base or "."]:
            for name, path in _inside(folder, where).items():
                chosen = any(fnmatchcase(name, each) for each in wanted) and not name.endswith(".py")
                if chosen and not any(fnmatchcase(name, each) for each in strings(setting(find, "exclude"))):
                    found[name] = path
    # A template that lists a package twice, once inside another project's namespace, means the short name.
    shortest = {path: name for name, path in sorted(found.items(), key=lambda each: -len(each[0]))}
    return {name: path for path, name in shortest.items()} or (_inside(folder, base) if base else {})


def _poetry(folder: str, document: dict[str, Any]) -> dict[str, str]:
    packages = setting(document, "tool.poetry.packages")
    return {
        path: f"{base}/{path}"
        for each in (packages if isinstance(packages, list) else ())
        for base in strings(setting(each, "from") or ".")
        for pattern in strings(setting(each, "include"))
        for path in _matching(f"{folder}/{base}", pattern)
    }


def _named(folder: str, document: dict[str, Any]) -> dict[str, str]:
    """uv's backend, Flit and PDM."""
    names = setting(document, "tool.uv.build-backend.module-name") or setting(
        document, "tool.flit.module.name"
    )
    bases = strings(setting(document, "tool.uv.build-backend.module-root"))
    bases += strings(setting(document, "tool.pdm.build.package-dir"))
    if not names:
        return (_own(folder, document, bases[0] or ".") or _inside(folder, bases[0] or ".")) if bases else {}
    paths = [name.replace(".", "/") + ending for name in strings(names) for ending in ("", ".py")]
    found = ((path, f"{base or '.'}/{path}") for base in bases or (".", "src") for path in paths)
    return {name: path for name, path in found if os.path.exists(f"{folder}/{path}")}


def _conventional(folder: str, document: dict[str, Any]) -> dict[str, str]:
    return _own(folder, document, ".") or _inside(folder, "src") or _inside(folder, ".")


def _own(folder: str, document: dict[str, Any], base: str) -> dict[str, str]:
    own = str(setting(document, "project.name")).lower().replace("-", "_").replace(".", "_")
    found = _inside(folder, base)
    return {name: path for name, path in found.items() if name.lower().removesuffix(".py") == own}


def _inside(folder: str, base: str) -> dict[str, str]:
    """The modules in a folder, and the folders there that hold one."""
    return {
        name: f"{base}/{name}"
        for name in _matching(f"{folder}/{base}", "*")
        if name not in _NOT_INSTALLED
        and name != "__init__.py"
        and is_importable(name.removesuffix(".py"))
        and (name.endswith(".py") or _holds_code(f"{folder}/{base}/{name}"))
    }


def _holds_code(folder: str) -> bool:
    is_environment = os.path.exists(f"{folder}/pyvenv.cfg")
    return not is_environment and any(name.endswith(".py") for *_, names in os.walk(folder) for name in names)


def _matching(folder: str, pattern: str) -> list[str]:
    return sorted(
        path for path in glob.glob(pattern, root_dir=folder, recursive=True) if not is_ignored(path)
    )
