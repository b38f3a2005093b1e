"""`expose` in a route's `index.py`: its value, the exposed name, and what a bundle then carries."""

import pytest

from b4run.contract.codes import Code
from tests.support.apps import agent

WORKFLOW = "def workflow(state): ...\n"
MCP = 'expose = ["mcp"]\n'


def test_each_fault_is_reported_and_a_variable_of_the_apps_own_is_no_error(make_app):
    routes = {
        "text": ('expose = "mcp"\n' + WORKFLOW, "must be a list"),
        "typo": ('expose = ["mpc"]\n' + WORKFLOW, "cannot hold 'mpc'"),
        "more": ('expose = ["mcp", "grpc"]\n' + WORKFLOW, "cannot hold 'grpc'"),
        "[only]": (MCP + WORKFLOW, "no fixed segment"),
        "x" * 129: (MCP + WORKFLOW, "at most 128"),
        "a/b": (MCP + WORKFLOW, None),
        "a_b": (MCP + WORKFLOW, "both exposed as `a_b`"),
        "a/[id]/b": ('expose = ["a2a"]\n' + WORKFLOW, None),
        "chat/[message]": (MCP + agent(), "the parameter `message`"),
        "fields": ('expose = ["name", "email"]\n' + WORKFLOW, "names no protocol"),
        "function": ("def expose(): ...\n" + WORKFLOW, None),
    }
    app = make_app({f"src/app/{folder}/index.py": source for folder, (source, _) in routes.items()})
    found = {each["file"]: each for each in app.diagnostics()}
    for folder, (_, text) in routes.items():
        diagnostic = found.get(f"src/app/{folder}/index.py")
        assert text in diagnostic["message"] if text else diagnostic is None, folder
    assert found["src/app/fields/index.py"]["code"] == Code.NO_EFFECT


@pytest.mark.parametrize("source", ["", MCP])
def test_only_an_app_that_exposes_a_route_carries_mcp(make_app, source):
    bundle = make_app({"src/app/hello/index.py": source + WORKFLOW}).build()
    assert (bundle / "b4run/http/mcp").exists() == bool(source)
    assert ("\nmcp" in (bundle / "requirements.txt").read_text()) == bool(source)


def test_langgraphs_server_cannot_serve_it(make_app):
    done = make_app({"src/app/hello/index.py": MCP + WORKFLOW}).b4c(
        "build", "--target", "langgraph", status=1
    )
    assert "cannot serve `expose.mcp`" in done.stdout + done.stderr
