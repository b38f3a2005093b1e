"""The public surface, as snapshots. docs/compatibility.md says which changes to them are allowed."""

import importlib
import re

import click
import pytest

from b4c.cli import main
from b4run import Config
from b4run.http.access import Access
from b4run.http.app import create_app
from b4run.http.langgraph.router import router
from b4run.spec import AppSpec
from tests.compatibility.signatures import describe, public_names
from tests.support.apps import REPOSITORY

# With None, all of `__all__` is public.
PUBLIC = {
    "b4c.evals": None,
    "b4c.testing": None,
    "b4run": None,
    "b4run.client": None,
    "b4run.errors": ["StoreError"],
    "b4run.memory": None,
    "b4run.memory.conformance": None,
    "b4run.permissions": ["Denied"],
    "b4run.sandbox": None,
    "b4run.sandbox.conformance": None,
    "b4run.sandbox.testing": None,
    "b4run.stores": None,
    "b4run.stores.conformance": None,
    "b4run.stores.memories.sqlite": ["SqliteMemories"],
    "b4run.stores.sqlite": ["SqliteStore"],
    "b4run.workspace": None,
}


def _names(module):
    return PUBLIC[module] or public_names(module)


@pytest.mark.parametrize("module", PUBLIC)
def test_python_names_and_signatures(module, snapshot):
    assert [name for name in _names(module) if not hasattr(importlib.import_module(module), name)] == []
    assert describe(module, _names(module)) == snapshot


def test_the_manual_imports_only_public_names():
    pages = [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    imports = re.findall(r"(?m)^from (b4(?:c|run)[\w.]*) import ([\w, ]+)$", text)
    used = {(module, name.split()[0]) for module, names in imports for name in names.split(",")}
    assert ("b4run", "Agent") in used
    assert used - {(module, name) for module in PUBLIC for name in _names(module)} == set()


def _parameter(parameter):
    info = parameter.to_info_dict()
    words = ["/".join(info["opts"] + info["secondary_opts"])]
    words.append("|".join(info["type"].get("choices", ())) or info["type"]["param_type"].lower())
    words += [key for key in ("required", "multiple", "is_flag") if info.get(key)]
    words += [f"nargs={info['nargs']}"] if info["nargs"] != 1 else []
    words += [f"env={info['envvar']}"] if info["envvar"] else []
    if isinstance(info["default"], str | int | float) and info["default"] is not False:
        words.append(f"default={info['default']}")
    return " ".join(words)


def _commands(path, command):
    yield path
    yield from (f"    {_parameter(each)}" for each in command.params)
    if isinstance(command, click.Group):
        for name, inner in sorted(command.commands.items()):
            yield from _commands(f"{path} {name}", inner)


def test_commands_and_flags(snapshot):
    assert "\n".join(_commands("b4c", main)) == snapshot


def test_http_routes(snapshot):
    spec = AppSpec(name="empty", routes=(), config=Config())
    app = create_app(spec)
    runner = app.state.runner
    # The mount makes its router at the first request.
    mounted = {"/langgraph": router(Access(spec, runner, has_api_key=False), runner, app.state.settings)}
    served = set()
    for route in app.routes:
        prefix, routes = (route.path, mounted[route.path].routes) if route.path in mounted else ("", [route])
        served |= {(prefix + each.path, method) for each in routes for method in each.methods - {"HEAD"}}
    served = {each for each in served if each[0] != "/langgraph/{rest:path}"}  # which answers 501
    assert "\n".join(f"{method} {path}" for path, method in sorted(served)) == snapshot
