"""What the Routes page is told, from the compiler alone."""

from types import SimpleNamespace

import pytest

from b4c.inspector.routes_page import describe
from b4c.pipeline.cache import Cache
from b4c.pipeline.locate import locate_all
from b4c.pipeline.stages import compile_app
from tests.support.apps import App, agent
from tests.support.compiler import WORKFLOW, tool

DESK = """
    from b4run import Agent

    from ..mailer.index import agent as mailer

    agent = Agent(
        model="gpt-5-mini",
        subagents={"writer": mailer},
        delegation={"default": "approve"},
        tools={
            "approve": ["refund", "close_ticket"],
            "constrain": {"pay": lambda arguments, ctx: True},
            "deny": ["runBash"],
        },
    )
"""
FILES = {
    "workspace/AGENTS.md": "Notes.",
    "src/tools/pay.py": "from uuid import uuid4\n\n\n" + tool("pay", "cents: int, key: str = str(uuid4())"),
    "src/app/desk/index.py": DESK,
    "src/app/desk/tools/refund.py": tool("refund", "order: str", "Refund <b>an</b> order."),
    "src/app/desk/toolsets/tickets.py": 'from b4run import McpServer\n\ntoolset = McpServer(command="tix")\n',
    "src/app/desk/subagents/reader/index.py": agent('tools={"allow": ["readFile"]}'),
    "src/app/mailer/index.py": agent(),
    "src/app/moody/index.py": agent('tools={"deny": os.environ["DENY"].split()}', "import os"),
    "src/app/flow/index.py": WORKFLOW,
}


def described(app):
    root = str(app.root)
    compiled, found = compile_app(root, Cache(root))
    return describe(root, SimpleNamespace(app=compiled, diagnostics=locate_all(root, found)))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = described(App(tmp_path_factory.mktemp("routes") / "app", FILES))
    assert [each for each in data["diagnostics"] if each["severity"] == "error"] == []
    return data


def route(data, id):
    return next(each for each in data["routes"] if each["id"] == id)


def uses(data, id):
    return {use["name"]: use | data["tools"][use["id"]] for use in route(data, id)["tools"]}


def test_subagents_come_from_folders_and_registrations(data):
    desk = route(data, "/desk")
    assert desk["subagents"] == [
        {"name": "reader", "route": "/desk/subagents/reader", "in_folder": True, "registered": False},
        {"name": "writer", "route": "/mailer", "in_folder": False, "registered": True},
    ]
    assert desk["delegation"] == {"file": "src/app/desk/index.py", "line": 8}
    assert route(data, "/mailer")["delegation"] is None
    assert uses(data, "/desk")["task"]["parameters"]["properties"]["subagent"]["enum"] == ["reader", "writer"]


@pytest.mark.parametrize(
    ("id", "name", "access"),
    [
        ("/desk", "refund", "approve"),
        ("/desk", "pay", "constrain"),
        ("/desk", "runBash", "denied"),
        ("/desk", "readFile", "open"),
        ("/desk/subagents/reader", "readFile", "open"),
        ("/desk/subagents/reader", "listDir", "withheld"),
        ("/mailer", "readFile", "withheld"),
        ("/mailer", "pay", "open"),
        ("/moody", "pay", "undecided"),
    ],
)
def test_a_tools_access_follows_the_routes_scope(data, id, name, access):
    assert uses(data, id)[name]["access"] == access


def test_tools_and_rules_have_their_lines(data):
    tools = uses(data, "/desk")
    assert tools["pay"]["source"] == {"file": "src/tools/pay.py", "line": 4}
    assert [(rule["key"], rule["source"]["line"]) for rule in tools["pay"]["rules"]] == [("constrain", 11)]
    assert [(rule["key"], rule["name"]) for rule in tools["tickets"]["rules"]] == [
        ("approve", "close_ticket")
    ]
    assert [*uses(data, "/flow")] == ["pay"]


def test_a_deferred_schema_says_why(data):
    tools = uses(data, "/desk")
    assert (tools["pay"]["deferred"], tools["refund"]["deferred"]) == (True, False)
    [reason] = tools["pay"]["deferred_because"]
    assert "`key`" in reason


def test_a_target_says_what_it_cannot_serve(data):
    targets = {each["name"]: each for each in data["targets"]}
    assert (targets["server"]["serves"], targets["server"]["chosen"]) == (True, True)
    assert (targets["edge"]["serves"], targets["edge"]["chosen"]) == (False, False)
    assert "src/app/desk/toolsets/tickets.py" in [
        each["source"]["file"] for each in targets["edge"]["diagnostics"]
    ]


def test_a_broken_app_shows_what_compiles_and_the_faulty_line(make_app):
    files = {
        "src/app/a/index.py": agent('tools={"deny": ["nope"]}'),
        "src/app/a/subagents/b/index.py": "def (",
    }
    data = described(make_app(files))
    [only] = data["routes"]
    assert [(each["name"], each["route"]) for each in only["subagents"]] == [("b", None)]
    assert [each["source"]["line"] for each in data["diagnostics"]] == [3, 1]
    assert data["diagnostics"][0]["excerpt"][1:] == ['"nope"', "]})"]


def test_a_line_with_a_secret_is_not_shown(make_app):
    key = '{"private_key": "-----BEGIN PRIVATE KEY-----not-a-real-one"}'
    data = described(make_app({"src/app/a/index.py": WORKFLOW, "src/app/a/account.json": key}))
    assert [each["excerpt"] for each in data["diagnostics"]] == [None]
    assert "not-a-real-one" not in str(data)
