"""The mirror is the bundle's import root, so every name in it must be its own."""

import sys
from collections.abc import Collection, Iterator

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.names import CONFIG_FILE, WORKSPACE, is_within, parent, root_name
from b4run.contract.codes import Code
from b4run.contract.providers import PROVIDERS

# What any target writes at a bundle's root. An app that builds for one target builds for the others.
_BUNDLE_FILES = {
    *("server.py", "asgi.py", "b4run", "workspace", "requirements.txt", "constraints.txt"),
    *("Dockerfile", "openapi.json", "langgraph.json", "pyproject.toml"),
}
_BUNDLE_MODULES = {"server", "asgi", "b4run"}
_RUNTIME_IMPORTS = {
    *("anyio", "click", "httptools", "httpx", "langchain", "langchain_core", "langgraph", "langsmith"),
    *("openai", "anthropic", "orjson", "packaging", "pydantic", "requests", "starlette", "tenacity"),
    *("genai_prices", "tree_sitter", "tree_sitter_bash", "typing_extensions", "uvicorn", "uvloop", "yaml"),
    *(provider.module for provider in PROVIDERS.values()),
}
_BACKGROUND_IMPORTS = ("croniter", "dateutil", "dbos", "greenlet", "psycopg", "sqlalchemy", "tzdata")


def is_reserved(module: str) -> bool:
    """Whether the app can never have a top-level module of this name."""
    return any(_check_top_level(module, module, True, _BACKGROUND_IMPORTS))


def check_bundle_names(app: ir.App, modules: frozenset[str]) -> Iterator[Diagnostic]:
    folders: dict[str, str] = {}  # from the path in the bundle to the path in the app
    packages: dict[str, str] = {}
    taken: dict[str, str] = {}
    data, workspace = app.places.data_files, f"{WORKSPACE}/"
    for file, file_in_bundle, _, _ in app.files:
        if file in (CONFIG_FILE, WORKSPACE) or file.startswith(workspace):
            continue
        if (other := taken.setdefault(file_in_bundle, file)) != file:
            is_data = any(is_within(path, each) for path in (other, file) for each in data)
            if parent(other) == parent(file) or is_data:
                yield _clash(file, f"this and `{other}` would both be `{file_in_bundle}` in the bundle")
        path, bundled, is_module = parent(file), parent(file_in_bundle), file in modules
        while bundled and (folders.get(bundled) != path or (is_module and bundled not in packages)):
            other = folders.setdefault(bundled, path)
            if other != path and parent(other) == parent(path):
                yield _clash(file, f"`{path}` and `{other}` would both be `{bundled}` in the bundle")
            if is_module:
                packages.setdefault(bundled, path)
            path, bundled = parent(path), parent(bundled)

    for bundled, path in packages.items():
        if module := taken.get(f"{bundled}.py"):
            yield _clash(module, f"this module and the folder `{path}` have one import name")
    extras = (*app.extras, *(_BACKGROUND_IMPORTS if app.has_background else ()))
    top_level = [(name, each[name]) for each in (taken, folders) for name in each if "/" not in name]
    for bundled, path in top_level:
        yield from _check_top_level(bundled, path, path in modules or bundled in packages, extras)
    for path in app.places.nested:
        yield from _check_top_level(root_name(path), path, True, extras)
    own = {name.removesuffix(".py"): path for name, path in top_level}
    own |= {root_name(path): path for path in app.places.nested}
    for name in sorted(app.project.provided):
        if name in own:
            yield _clash(own[name], f"this and a local dependency would both be imported as `{name}`")
        elif name in (*_BUNDLE_MODULES, WORKSPACE, *sys.stdlib_module_names) or name.startswith("b4_"):
            message = f"a local dependency installs `{name}`, a name that the bundle or Python needs"
            yield Diagnostic(Code.NAME_CLASH, message, "pyproject.toml", "Rename that module.")


def _check_top_level(name: str, path: str, importable: bool, extras: Collection[str]) -> Iterator[Diagnostic]:
    module = name.removesuffix(".py") if importable else None
    if name == CONFIG_FILE:
        hint = "Move it up, beside `src`."
        yield Diagnostic(Code.NAME_CLASH, f"`{CONFIG_FILE}` belongs in the app's root", path, hint)
    elif name in _BUNDLE_FILES or name.startswith("b4_") or module in _BUNDLE_MODULES:
        yield _clash(path, f"a bundle needs the name `{name}` for a file of its own")
    elif module in sys.stdlib_module_names:
        yield _clash(path, f"this would hide Python's own `{module}` from the server and its libraries")
    elif module in _RUNTIME_IMPORTS or module in extras:
        yield _clash(path, f"this would hide the package `{module}`, which the server needs")


def _clash(file: str, message: str) -> Diagnostic:
    return Diagnostic(
        Code.NAME_CLASH, message, file, "Rename it, or move it into a package such as `src/lib`."
    )
