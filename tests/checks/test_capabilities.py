"""Tool scope, subagents and the names of built-ins, as the compiler checks them."""

import json

import pytest

from b4c.inspector.routes_page.built_ins import offer
from b4c_targets.stubs import emit_stubs
from b4run.contract.capabilities import BUILT_IN_TOOLS
from tests.support.apps import agent
from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted, ir_of, tool

A, B, CHILD = "src/app/a/index.py", "src/app/b/index.py", "src/app/a/subagents/c/index.py"
IMPORTS = "import os\nfrom app.b.index import agent as b\nfrom .subagents.c.index import agent as c"
AUDIT = {"src/tools/audit.py": tool("audit")}


def codes(app, *targets):
    return [code for code, _ in diagnose(app, *targets)]


def config(options):
    return {"b4_config.py": f"import os\nfrom b4run import Config\nconfig = Config({options})\n"}


def test_a_typo_is_reported_where_the_call_stands(make_app):
    shared = agent('\n  tools={"deny": ["audti"]}')
    (found,) = diagnostics(make_app({A: "from lib.x import agent", "src/lib/x.py": shared, **AUDIT}))
    assert (found.code, found.file, found.line) == ("B4_E1001", "src/lib/x.py", 4)
    assert "`audit`" in found.hint


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ('tools={"allow": ["audit", "readFile"], "deny": [os.environ["X"]]}', []),
        ("tools=os.scope(), subagents=os.more(), delegation={'rules': {'x': os.rule}}", []),
        ("**os.options(), delegation={'rules': {'x': {'action': 'allow'}}}", []),
        ('tools={"deny": "audit"}', ["B4_E1001"]),
        ('tools=["audit"]', ["B4_E1001"]),
        ('tools={"constrain": {"audit": True}}', ["B4_E1001"]),
        ('tools={"deny": ["writeTodos"]}', ["B4_E1001"]),
        ('tools={"constrain": {"task": lambda a, c: True}}', ["B4_E1004"]),
        ('tools={"approve": ["runBash"]}', ["B4_W1104"]),
        ('tools={"approve": ["audit"], "deny": ["audit"]}', ["B4_W1104"]),
        ('tools={"approve": ["audit"], "constrain": {"audit": os.check}}', ["B4_W1104"]),
        ('subagents={"task": b, "other": c}', []),
        ('subagents={"c": b, "other": c}', []),
        ('subagents={"c": c}, delegation={"rules": {"c": {"action": "constrain", "predicate": os.p}}}', []),
        ('subagents={"c": os.pick()}', []),
        ("subagents=[b]", ["B4_E1004"]),
        ('subagents={"c": b}', ["B4_E1004"]),
        ('subagents={"x": b, "y": b}', ["B4_E1004"]),
        ('subagents={"x y": b}', ["B4_E1004"]),
        ('subagents={"x": "/b"}', ["B4_E1004"]),
        ('subagents={"x": Agent(model="gpt-5")}', ["B4_E1004"]),
        ('delegation={"default": "constrain"}', ["B4_E1004"]),
        ('delegation={"rules": {"c": {"action": "deny"}}}', ["B4_E1004"]),
        ('subagents={"b": b}, delegation={"rules": {"b": {}}}', ["B4_E1004"]),
        (
            'subagents={"b": b}, delegation={"rules": {"b": {"action": "deny", "predicate": os.p}}}',
            ["B4_E1004"],
        ),
    ],
)
def test_options(make_app, options, expected):
    files = {A: agent(options, IMPORTS), B: agent(), CHILD: agent(), "workspace/x": "", **AUDIT}
    assert codes(make_app(files)) == expected


def test_a_broken_tool_is_not_also_an_unknown_name(make_app):
    app = make_app({A: agent('tools={"deny": ["audit"]}'), "src/tools/audit.py": "x = 1"})
    assert codes(app) == ["B4_E5002"]


def test_an_agent_that_two_routes_export_is_ambiguous(make_app):
    same = "from lib.x import agent"
    parent = agent('subagents={"x": x}', "from lib.x import agent as x")
    app = make_app({A: parent, B: same, "src/app/c/index.py": same, "src/lib/x.py": agent()})
    assert diagnose(app) == [("B4_E1004", A)]


def test_agents_of_one_statement_are_left_to_start_up(make_app):
    app = make_app({
        "src/lib/x.py": 'from b4run import Agent\nALL = [Agent(model="gpt-5"), Agent(model="gpt-5-mini")]',
        A: agent('subagents={"x": ALL[0], "y": ALL[1]}', "from lib.x import ALL"),
        B: "from lib.x import ALL\nagent = ALL[0]",
        "src/app/c/index.py": "from lib.x import ALL\nagent = ALL[1]",
    })  # fmt: skip
    assert diagnose(app) == []


def test_a_module_is_no_subagent(make_app):
    app = make_app({A: agent('subagents={"x": index}', "from app.b import index"), B: agent()})
    assert diagnose(app) == [("B4_E1004", A)]


@pytest.mark.parametrize(("folder", "source"), [("c", WORKFLOW), ("two words", agent())])
def test_bad_children(make_app, folder, source):
    child = f"src/app/a/subagents/{folder}/index.py"
    assert diagnose(make_app({A: agent(), child: source})) == [("B4_E1004", child)]


def test_a_registered_route_has_a_subagents_tools(make_app):
    parent = agent('subagents={"b": b}', "from app.b.index import agent as b")
    app = make_app({A: parent, B: agent('tools={"approve": ["writeTodos"]}'), "src/app/b/plan.md": ""})
    assert diagnose(app) == [("B4_W1104", B), ("B4_W1103", "src/app/b/plan.md")]
    app.write({B: agent('tools={"allow": ["writeTodos"]}')})
    assert diagnose(app) == []
    routes = json.loads(app.b4c("routes", "--json").stdout)["routes"]
    assert [(each["features"], each["tools"]) for each in routes] == [(["subagents"], []), (["planning"], [])]


@pytest.mark.parametrize(
    ("file", "source", "needs"),
    [
        ("src/tools/readFile.py", tool("readFile"), {"workspace/x": ""}),
        ("src/app/a/tools/task.py", tool("task"), {CHILD: agent()}),
        (
            "src/app/a/state.py",
            "from pydantic import BaseModel\nclass State(BaseModel):\n    todos: int = 0",
            {"src/app/a/plan.md": ""},
        ),
    ],
    ids=["workspace", "subagents", "planning"],
)
def test_a_name_clashes_only_with_a_built_in_that_the_agent_has(make_app, file, source, needs):
    assert diagnose(make_app({A: agent(), file: source})) == []
    assert diagnose(make_app({A: agent(), file: source, **needs})) == [("B4_E1121", file)]


def test_only_agents_have_reserved_names(make_app):
    files = {"src/app/[b4_x]/index.py": WORKFLOW, "src/tools/runBash.py": tool("runBash"), "workspace/x": ""}
    assert diagnose(make_app(files)) == []
    assert codes(make_app({"src/app/[b4_x]/index.py": agent()})) == ["B4_E1121"]


@pytest.mark.parametrize(
    ("options", "on_server", "on_edge"),
    [
        ('permissions={"deny": {"bash": [" "]}}', ["B4_E1107"], ["B4_E1107"]),
        ('backends={"exec": os.backend()}', [], ["B4_E1005"]),
        ('tool_output={"preview_lines": 1}', ["B4_W1103"], ["B4_E1005", "B4_W1103"]),
        ('summarization={"model": os.environ["M"]}', ["B4_W1101"], ["B4_W1101"]),
    ],
)
def test_config(make_app, options, on_server, on_edge):
    app = make_app({A: agent(), **config(options)})
    assert (codes(app, "server"), codes(app, "edge")) == (on_server, on_edge)


def test_requirements_follow_what_is_used(make_app):
    capable, plain = (emitted(make_app(fixture=f"apps/{name}")) for name in ("capable", "demo"))
    for package in ("tree-sitter>", "tree-sitter-bash", "langchain-anthropic"):
        assert package in capable["requirements.txt"] and package not in plain["requirements.txt"]


def test_stubs_have_the_built_ins_of_agents_only(make_app):
    stubs = emit_stubs(ir_of(make_app({A: agent(), B: WORKFLOW, CHILD: agent(), "workspace/x": ""})))
    found = {
        file: [name for name in ("runBash", "task", "readSkill") if f"def {name}(".encode() in stub]
        for file in (A, B, CHILD)
        for stub in [stubs[file.replace("index.py", "_route.pyi")]]
    }
    assert found == {A: ["runBash", "task"], B: [], CHILD: ["runBash"]}


def test_the_capable_app_is_clean_and_well_typed(make_app):
    app = make_app(fixture="apps/capable")
    assert json.loads(app.b4c("check", "--types", "--json").stdout)["diagnostics"] == []


@pytest.mark.parametrize("name", BUILT_IN_TOOLS)
def test_a_built_in_takes_the_parameters_that_the_table_lists(name):
    listed, schema = BUILT_IN_TOOLS[name], offer(name, ())["parameters"]
    assert set(schema["properties"]) == {*listed.required, *listed.optional}
    assert schema.get("required", []) == [*listed.required]
