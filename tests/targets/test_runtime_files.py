"""A bundle carries the runtime that it uses, and that part is closed under its imports."""

import ast
import importlib.util
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import b4run
from b4c_targets.runtime import FEATURES, features_listing, with_needs
from tests.support.apps import agent, clean_environment
from tests.support.compiler import WORKFLOW, emitted, tool

RUNTIME = Path(b4run.__file__).parent
MODULES = {
    ".".join(path.relative_to(RUNTIME.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in RUNTIME.rglob("*.py")
}
TARGETS = {"server": "server", "edge": "http", "langgraph": "hosted"}
PLAIN = {"src/app/a/index.py": agent(), "src/tools/pay.py": tool("pay")}

# A function in these modules imports a feature's code only after it has seen that the app has the feature.
# Before you add one, make sure that neither a variable nor stored data can lead an app without it there.
GUARDS = {
    "api.config_rules": "sandbox_rules webhook_rules",
    "client.clients": "in_process",
    "hosted.graphs": "memory",
    "http.access.sign_in": "jwt",
    "http.access.gates": "sdk_auth",
    "http.app": "webhooks in_process telemetry background server sdk_auth own_api mcp a2a",
    "http.langgraph.router": "background saved_assistants",
    "http.langgraph.run_bodies": "webhook_rules",
    "http.langgraph.store": "sdk_auth",
    "http.native.candidates": "memory",
    "permissions.gate": "workspace",
    "routes.agent.abilities": "lifespan memory workspace planning skills summarization subagents",
    "routes.agent.loop": "subagents",
    "routes.agent.program": "memory agent_middleware",
    "routes.load": "graph workflow background",
    "routes.program": "relay",
    "routes.services": "disk sandbox lifespan",
    "routes.workflow": "lifespan",
    "runs.edits": "graph",
    "runs.planning": "graph",
    "runs.resources": "memory",
    "runs.runner": "limits memory",
    "stores": "http server own_store graph_store",
    "stores.postgres.items": "graph_store",
    "stores.sqlite.items": "graph_store",
    "stores.runs.in_memory": "webhooks",
    "stores.runs.sql": "webhooks",
    "stores.memories": "http server",
    "workspace": "workspace",
    "workspace.root": "workspace",
}


@cache
def imports(module):
    """Each module of the runtime that it imports when it runs, and whether it does so in a function."""
    path = MODULES[module]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]

    def walk(node, is_late):
        if isinstance(node, ast.Import):
            yield from ((alias.name, is_late) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for name in (f"{base}.{alias.name}" for alias in node.names):
                is_lazy_export = name.removeprefix("b4run.") in {part.export for part in FEATURES.values()}
                yield (name if name in MODULES else base), is_late
                if is_lazy_export and (home := getattr(importlib.import_module(base), name[len(base) + 1 :])):
                    yield home.__module__, is_late
        else:
            is_typing = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
            for child in node.orelse if is_typing else ast.iter_child_nodes(node):
                yield from walk(child, is_late or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))

    return [each for each in walk(ast.parse(path.read_bytes()), False) if each[0] in MODULES]


def lacking(module, features):
    return set(features_listing(module.removeprefix("b4run."))) - features


def bundled(app, target="server"):
    """The runtime's modules and packages in the bundle."""
    paths = (path for path in emitted(app, target) if path.startswith("b4run/"))
    return {path[6:].removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in paths}


def test_the_table_names_modules_that_exist():
    listed = {f"b4run.{name}" for part in FEATURES.values() for name in part.modules.split()}
    assert (listed | {f"b4run.{name}" for name in GUARDS}) - MODULES.keys() == set()


@pytest.mark.parametrize("target", TARGETS)
def test_the_runtime_is_closed_under_its_imports_with_each_feature(target):
    faults = set()
    for feature in FEATURES:
        features = with_needs([TARGETS[target], feature])
        for module in (each for each in MODULES if not lacking(each, features)):
            guards = GUARDS.get(module.removeprefix("b4run."), "").split()
            for imported, is_late in imports(module):
                if (lacked := lacking(imported, features)) and not (is_late and lacked & {*guards}):
                    faults.add(f"{module} imports {imported}, which needs {sorted(lacked)}")
    assert sorted(faults) == []


@pytest.mark.parametrize(("target", "share"), [("server", 0.6), ("edge", 0.6), ("langgraph", 0.4)])
def test_a_plain_agent_carries_a_part_that_imports(make_app, target, share):
    app = make_app(PLAIN)
    bundle = app.build(target)

    def lines(folder):
        return sum(path.read_bytes().count(b"\n") for path in folder.rglob("*.py"))

    assert lines(bundle / "b4run") <= share * lines(RUNTIME)
    entry = {"server": "server", "edge": "asgi", "langgraph": "b4_graphs"}[target]
    script = f"import {entry}, b4run; print(b4run.__file__)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=bundle, env=clean_environment(), capture_output=True, text=True
    )
    assert done.stdout == f"{bundle}/b4run/__init__.py\n", done.stderr


def test_each_target_has_what_its_environment_may_choose_and_no_more(make_app):
    app = make_app(PLAIN)
    optional = {"stores.postgres", "stores.sqlite", "stores.in_memory", "commands.backup", "commands.grants"}
    optional |= {"workspace", "background", "sandbox", "http", "hosted"}
    assert optional - bundled(app) == {"background", "sandbox", "hosted"}
    assert optional & bundled(app, "edge") == {
        "stores.postgres",
        "stores.in_memory",
        "commands.grants",
        "http",
    }
    assert optional & bundled(app, "langgraph") == {"workspace", "hosted"}


def test_the_grants_command_of_an_edge_bundle_asks_for_a_database(make_app):
    done = subprocess.run(
        [sys.executable, "-m", "b4run.commands.grants", "list"],
        cwd=make_app(PLAIN).build("edge"),
        env=clean_environment(),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Set B4_DATABASE_URL" in done.stderr) == (2, True), done.stderr


def config(options, before=""):
    return {"b4_config.py": f"import os\nfrom b4run import Config\n{before}\nconfig = Config({options})\n"}


def late(statement):
    return {"src/lib/late.py": f"def late():\n    {statement}\n"}


def vendored(source):
    return {
        "pyproject.toml": """
            [project]
            name = "app"
            dependencies = ["shared"]
            [tool.uv.sources]
            shared = { path = "common" }
        """,
        "common/pyproject.toml": '[project]\nname = "shared"\nversion = "1"\n',
        "common/shared/__init__.py": source,
    }


BY_ATTRIBUTE = "sandbox={'provider': b4run.sandbox.DockerSandbox(image='x')}"
UNSEEN = "import json\nMORE = json.loads('{}')"


@pytest.mark.parametrize(
    ("files", "present", "absent"),
    [
        ({"src/app/w/index.py": WORKFLOW}, "routes.workflow", "routes.graph"),
        (config("store=lambda: None"), "stores.own", "client"),
        (config("background={}"), "background", "telemetry"),
        (config("telemetry='TRACE' in os.environ"), "telemetry", "background"),
        (config("env='.env', build={}, **MORE", UNSEEN), "sandbox.kubernetes", "client"),
        ({"src/app/b/index.py": agent("**MORE", UNSEEN)}, "routes.agent.hooks", "memory"),
        (config(BY_ATTRIBUTE, "import b4run.sandbox.testing"), "sandbox.docker", "sandbox.kubernetes"),
        ({"src/app/b/index.py": agent("agent_middleware=[]")}, "routes.agent.hooks", "memory"),
        (
            {"src/app/a/subagents/b/index.py": agent('description="B."')},
            "routes.agent.dispatch",
            "routes.relay",
        ),
        ({"src/app/b/index.py": agent("subagents=TEAM", "TEAM = {}")}, "routes.agent.dispatch", "memory"),
        ({"src/api.py": "async def app(scope, receive, send): ..."}, "http.hosting.own_api", "memory"),
        (late("import b4run.client"), "client", "sandbox"),
        (late("from b4run import memory"), "memory", "memory.conformance"),
        (late("from b4run.sandbox import DockerSandbox"), "sandbox.docker", "sandbox.kubernetes"),
        (late("from b4run import sandbox"), "sandbox.kubernetes", "sandbox.testing"),
        (late("from b4run.workspace import LocalExec"), "workspace.processes", "sandbox"),
        (late("return __import__('b4run.' + 'client')"), "client", None),
        (late("from importlib import import_module as load"), "client", None),
        (vendored("def late():\n    from b4run import client\n"), "client", "sandbox"),
        (vendored("import importlib\nload = importlib.import_module\n"), "client", None),
    ],
)
def test_what_the_app_may_use_is_bundled(make_app, files, present, absent):
    modules = bundled(make_app(PLAIN | files))
    assert (present in modules, absent in modules) == (True, False)


def test_a_rebuild_removes_what_is_no_longer_used(make_app):
    app = make_app(PLAIN | late("import b4run.client"))
    assert (app.build() / "b4run/client").is_dir()
    (app.root / "src/lib/late.py").write_text("")
    assert not (app.build() / "b4run/client").exists()
