"""The public surface, as snapshots. docs/reference/compatibility.md says which changes are allowed."""

import importlib
import re
from pathlib import Path

import click
import pytest

from b4c.cli import main
from b4c.testing import fixtures, plugin
from b4run import Config
from b4run.contract.codes import Code
from b4run.http.access.threads import Access
from b4run.http.app import create_app
from b4run.http.langgraph.router import router
from b4run.spec import AppSpec
from docgen.public import PUBLIC, list_public_names
from tests.compatibility.signatures import describe, describe_reached
from tests.support.apps import REPOSITORY


@pytest.mark.parametrize("module", PUBLIC)
def test_python_names_and_signatures(module, snapshot):
    assert [
        name for name in list_public_names(module) if not hasattr(importlib.import_module(module), name)
    ] == []
    assert describe(module, list_public_names(module)) == snapshot


def test_the_keys_of_settings_and_the_types_that_apps_are_handed(snapshot):
    assert describe_reached("b4run", list_public_names("b4run")) == snapshot


def _text(paths):
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _manual():
    return _text([REPOSITORY / "README.md", *(REPOSITORY / "docs").rglob("*.md")])


def test_environment_variables(snapshot):
    folders = ("compiler", "targets", "runtime")
    sources = (path for each in folders for path in (REPOSITORY / each).rglob("*.py"))
    read = set(re.findall(r'"(B4_[A-Z_]{2,}|HOST|PORT)"', _text(sources)))
    assert read - set(re.findall(r"\w+", _manual())) == set()
    assert "\n".join(sorted(read)) == snapshot


def test_codes(snapshot):
    assert "\n".join(sorted(f"{code.value} {code.name}" for code in Code)) == snapshot


def test_pytest_fixtures_and_options(snapshot):
    modules = (plugin, fixtures)
    text = _text(Path(each.__file__) for each in modules)
    found = re.findall(r'@pytest\.fixture.*\ndef (\w+)|addoption\(\s*"([\w-]+)', text)
    assert "\n".join(sorted(map("".join, found))) == snapshot


def test_the_manual_imports_only_public_names():
    imports = re.findall(r"(?m)^ *from (b4(?:c|run)[\w.]*) import (\([^)]+\)|[\w, ]+)", _manual())
    used = {(module, name) for module, names in imports for name in re.findall(r"(\w+)(?: as \w+)?", names)}
    assert ("b4run", "Agent") in used
    assert used - {(module, name) for module in PUBLIC for name in list_public_names(module)} == set()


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
    mounted = {"/langgraph": router(Access(runner, has_api_key=False), runner, app.state.settings)}
    served = set()
    for route in app.routes:
        prefix, routes = (route.path, mounted[route.path].routes) if route.path in mounted else ("", [route])
        served |= {(prefix + each.path, method) for each in routes for method in each.methods - {"HEAD"}}
    served = {each for each in served if each[0] != "/langgraph/{rest:path}"}  # which answers 501
    assert "\n".join(f"{method} {path}" for path, method in sorted(served)) == snapshot
