"""Lays local dependencies out as an installer would, with the bundle's root in place of `site-packages`.

So no target needs a build backend or the repository, and the layer of installed packages stays cached.
"""

import contextlib
import io
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from b4c.discovery.secrets import Secrets, file_holds_key, holds_private_key, is_code, key_left_out
from b4c.discovery.tree import is_ignored, unreadable, walk
from b4c.names import SOURCE_ROOT

from .backends import installed_code, needs_compiling
from .files import PYPROJECT, ProjectFiles, setting, strings
from .local import Local, Unusable, refuse_if_large

_TEST_STEP = re.compile(r"tests|evals|(test_.*|.*_test|.*_eval|conftest)\.py")
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t][^\n(#]*(?:\([^()]*\))?", re.MULTILINE)
_WHEEL_CODE = re.compile(r"[^/]+\.data/(purelib|platlib)/")
_WHEEL_EXTRAS = re.compile(r"[^/]+\.data/.*|[^/]+\.dist-info/(RECORD.*|WHEEL|direct_url\.json)|[^/]+\.pth")


class Copies(NamedTuple):
    contents: dict[str, bytes]  # by their paths in a bundle
    names: set[str]  # what `import` finds among them
    origins: set[str]


def copy_in(files: ProjectFiles, dependencies: Iterable[Local]) -> Copies:
    copies = Copies({}, set(), set())
    for each in dependencies:
        copies.origins.add(each.file)
        try:
            found = _of_wheel(files, each) if each.unpacked else _of_folder(files, each, copies.origins)
            for path, content in sorted(found.items()):
                if copies.contents.setdefault(path, content) != content:
                    raise Unusable(f"and another local dependency both install `{path}`", "Rename one.")
        except Unusable as error:
            files.refuse(PYPROJECT, f"`{each.name}` {error.args[0]}", error.args[1], each.name)
    for path in _unused_tests(files.root, copies.contents):
        del copies.contents[path]
    tops = {path.partition("/")[0] for path in copies.contents if path.endswith((".py", ".so"))}
    copies.names.update(top.partition(".")[0] for top in tops if not top.endswith(".libs"))
    return copies


def _of_wheel(files: ProjectFiles, wheel: Local) -> dict[str, bytes]:
    placed = {}
    for path, content in (wheel.unpacked or {}).items():
        if (
            is_code(path)
            or path.endswith(".dist-info/METADATA")
            or not holds_private_key(io.BytesIO(content))
        ):
            placed[_WHEEL_CODE.sub("", path, count=1)] = content
        else:
            files.diagnostics.append(key_left_out(wheel.path, f"`{path}` in this wheel"))
    return {
        path: content
        for path, content in placed.items()
        # Repaired wheels keep their shared libraries in hidden folders.
        if not _WHEEL_EXTRAS.fullmatch(path) and not is_ignored(re.sub(r"/\.(dy)?libs/", "/", path))
    }


def _of_folder(files: ProjectFiles, dependency: Local, origins: set[str]) -> dict[str, bytes]:
    document = files.toml(dependency.file)
    if setting(document, "tool.uv.package") is False:  # it only lists dependencies
        return {}
    if needs_compiling(document):
        raise Unusable("must be compiled", "Build a wheel for the bundle's platform, and depend on it.")
    sources: dict[str, str] = {}
    for installed, path in installed_code(f"{files.root}/{dependency.path}", document).items():
        top = files.path(dependency.path, path)
        if not is_ignored(installed) and not is_ignored(posixpath.basename(top)):
            sources |= {installed + below: top + below for below in _files_below(files, top)}
    if not sources and not dependency.needs[""]:  # with dependencies, it may be there to gather them
        hint = "Name its packages in its build backend's settings, or depend on a wheel of it."
        raise Unusable(f"has no code that b4c can find in `{dependency.path}`", hint)
    secrets = Secrets(files.root, lambda path: file_holds_key(f"{files.root}/{path}"))
    data = {path for installed, path in sources.items() if not is_code(installed)}
    left_out = secrets.among(data, files.diagnostics)
    sources = {installed: path for installed, path in sources.items() if path not in left_out}
    origins.update(secrets.ignore_files)
    refuse_if_large(sum(os.path.getsize(f"{files.root}/{path}") for path in sources.values()))
    origins.update(sources.values())
    contents = dict(_metadata(dependency.name, document))
    for installed, path in sources.items():
        try:
            with open(f"{files.root}/{path}", "rb") as file:
                contents[installed] = file.read()
        except OSError as error:
            files.diagnostics.append(unreadable(path, error))
    return contents


def _files_below(files: ProjectFiles, top: str) -> list[str]:
    """By the rules for the app's own files. A path starts with a slash, or is empty if `top` is a file."""
    above, name = os.path.split(os.path.realpath(f"{files.root}/{top}"))
    tree = walk(above, (name,))
    files.diagnostics += (each._replace(file=top + each.file[len(name) :]) for each in tree.diagnostics)
    app = f"{os.path.realpath(files.root)}/"
    holds_the_app = app.startswith(f"{above}/{name}/")
    return [
        path[len(name) :] for path in tree.files if not (holds_the_app and f"{above}/{path}".startswith(app))
    ]


def _metadata(name: str, document: dict[str, object]) -> Iterator[tuple[str, bytes]]:
    """For `importlib.metadata`: many packages ask it for their own version as they are imported."""
    version = re.sub(r"[^\w.+!]", "_", "".join(strings(setting(document, "project.version")))) or "0"
    folder = re.sub(r"\W", "_", name) + f"-{version}.dist-info"
    yield f"{folder}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode()
    if isinstance(groups := setting(document, "project.entry-points"), dict):
        lines = (
            line
            for group, points in groups.items()
            if isinstance(points, dict)
            for line in (f"[{group}]\n", *(f"{key} = {value}\n" for key, value in points.items()))
        )
        yield f"{folder}/entry_points.txt", "".join(lines).encode()


def _unused_tests(root: str, contents: dict[str, bytes]) -> set[str]:
    """What is named like a test stays only if an import statement of shipped code spells that name."""
    left = {path: steps for path in contents if (steps := _test_steps(path))}
    code = [content for path, content in contents.items() if path.endswith(".py") and path not in left]
    if left:
        code += _app_code(root)
    spelled: set[str] = set()
    while left and code:
        statements = b" ".join(statement for each in code for statement in _IMPORT.findall(each))
        spelled.update(re.findall(r"\w+", statements.decode(errors="replace")))
        used = [path for path, steps in left.items() if steps <= spelled]
        left = {path: steps for path, steps in left.items() if not steps <= spelled}
        code = [contents[path] for path in used if path.endswith(".py")]
    return set(left)


def _test_steps(path: str) -> set[str]:
    return {step.removesuffix(".py") for step in path.split("/") if _TEST_STEP.fullmatch(step)}


def _app_code(root: str) -> Iterator[bytes]:
    for path in walk(root, (SOURCE_ROOT,)).files:
        if path.endswith(".py") and not _test_steps(path):
            with contextlib.suppress(OSError), open(f"{root}/{path}", "rb") as file:
                yield file.read()
