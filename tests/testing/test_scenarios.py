"""Scenarios, mocks and the plugin. One `b4c test` runs them all, and each test here reads its report."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from b4c.testing import Scenario
from tests.support.apps import BIN, App, agent, clean_environment
from tests.support.server import Server
from tests.testing.usual_cases import SCENARIOS_AND_UNITS

WORKFLOW = """
    import asyncio, datetime, os, pytest, re
    from unittest.mock import ANY, AsyncMock, Mock, create_autospec
    from b4c.testing import Scenario as S
    from b4run.client import Client
    from tools.greet import greet

    URL = os.environ["STAGING_URL"]
    shared, awaited = Mock(return_value="m"), AsyncMock(return_value="a")
    specced = create_autospec(greet, return_value="s")

    async def later(result):
        await asyncio.sleep(0)
        assert result.output["text"] == "other"

    def run(name, mock=None, **more):
        return S(name, input={"name": "A"}, mock_tools=mock and {"greet": mock}, **more)

    scenarios = [
        run("ok default", lambda name, times: name * (times + 1), output={"text": "AA"}),
        run("ok context", lambda ctx: ctx.route_id, output={"text": "/build"}),
        run("ok shared 1", shared, check=lambda r: shared.assert_called_once_with(name="A")),
        run("ok shared 2", shared, check=lambda r: shared.assert_called_once_with(name="A")),
        run("ok async", awaited, output={"text": "a"}, check=lambda r: awaited.assert_awaited_once()),
        run("ok autospec", specced, output={"text": "s"}),
        run("ok no leak", output={"text": "Hi A", "day": datetime.date(2030, 1, 2), "seen": ANY}),
        run("ok clean workspace", output={"seen": ["seed"]}),
        run("ok approx", lambda: 0.1 + 0.2, output={"text": pytest.approx(0.3)}),
        run("ok raises", Mock(side_effect=KeyError("k9")), error=re.compile(r"k\\d")),
        S("ok schema", input={"name": 1}, mock_tools={"greet": shared}, error="invalid arguments",
          check=lambda r: r.assert_called("greet", times=0)),
        S("ok toolset", input={"name": "A", "kit": 1}, mock_tools={"shout": lambda: "x"},
          output={"text": "x"}),
        run("ok refused", server=Client(URL, headers={"x-banned": "1"}), error="HTTP 401"),
        S("ok server error", input={}, server=URL, error="HTTP 500"),
        run("ok meta", meta={"mode": "workflow", "route_id": "/build", "execution_source": "in-process"},
            check=lambda r: r.meta["route_path"] == "src/app/build/index.py"),
        S("ok meta of a failure", server=URL, error=True, meta={"execution_source": "server"}),
        run("other meta", meta={"mode": "agent"}),
        run("differs", output={"text": "Bye"}),
        run("differs on the server", server=URL, output={"text": "Bye"}),
        run("no failure", error=True),
        S("failure", input={}),
        S("another failure", input={}, error="disk full"),
        run("false check", check=lambda r: r.output == 1),
        run("failed search", check=lambda r: re.search("Bye", r.output["text"])),
        run("async check", check=later),
        run("lazy check", check=lambda r: (False for _ in "x")),
        run("check with a reason", check=lambda r: (False, "why")),
        run("count", shared, check=lambda r: r.assert_called("greet", times=2)),
        run("arguments", shared, check=lambda r: r.assert_called("greet", {"name": "B"})),
        run("signature", lambda nam: 1, error=True),
        S("typo", mock_tools={"gret": shared}, error=True),
        S("built in", mock_tools={"readFile": shared}),
    ]
"""
AGENT = """
    from b4c.testing import Scenario as S, script

    def asks(tool, args):
        return script().user("go").calls_tool(tool, args).replies("done")

    def picky(order_id):
        assert order_id == "8"

    def not_for_the_child(result):
        result.assert_called("greet", times=0)
        assert result.subagents[0].tool_results[0].content == "Hi A"

    def paused(result):
        result.assert_called("greet", times=0)
        assert result.interrupts[0].kind == "tool"

    child = script().user("sub").calls_tool("greet", {"name": "A"}).replies("said").build()
    scenarios = [
        S("ok gate", input="go", fixtures=asks("greet", {"name": "A"}), mock_tools={"greet": str},
          check=paused),
        S("ok subagent", input="go", mock_tools={"greet": lambda: "x"}, check=not_for_the_child,
          fixtures=asks("task", {"subagent": "kid", "input": "sub"}).build() + child),
        S("swallowed", input="go", fixtures=asks("find_order", {"order_id": "7"}),
          mock_tools={"find_order": picky}),
        S("miss", input="unscripted", error=True),
        S("ok expected miss", input="unscripted", error="No fixture"),
        S("unexpected pause", input="go", fixtures=asks("greet", {"name": "A"})),
        S("ok pause", input="go", fixtures=asks("greet", {"name": "A"}), output={"__interrupt__": [{}]}),
    ]
"""
FILES = {
    **SCENARIOS_AND_UNITS,
    "pyproject.toml": '[tool.pytest.ini_options]\ntestpaths = ["tests"]\n',
    ".env": "GREETING=Unread\n",
    "other.env": "GREETING=Hi\n",
    "workspace/test_written_by_an_agent.py": "raise SystemExit",
    "tests/test_plain.py": """
        from tools.greet import greet

        def test_plain():
            assert greet("A") == "Hi A"
    """,
    "conftest.py": """
        import pytest
        from tools.greet import greet

        @pytest.fixture(autouse=True)
        def seeded(b4_app):
            (b4_app.workspace / "seed").write_text(greet("A"))
    """,
    "src/middleware.py": """
        from b4run import allow, reject

        def middleware(req):
            return reject(401) if "x-banned" in req.headers else allow()
    """,
    "src/tools/greet.py": """
        import os

        def greet(name: str, times: int = 1) -> str:
            "Greet."
            return f"{os.environ.get('GREETING')} {name}"
    """,
    "src/app/build/__init__.py": "",
    "src/app/build/index.py": """
        async def workflow(state: dict, ctx) -> dict:
            seen = [name for name in await ctx.fs.list_dir() if name in ("ran", "seed")]
            await ctx.fs.write_file("ran", "")
            tools = ctx.tools
            text = await (tools.shout(text="a") if "kit" in state else tools.greet(name=state["name"]))
            return {"text": text, "day": "2030-01-02", "seen": seen}
    """,
    "src/app/build/toolsets/kit.py": """
        from langchain_core.tools import tool

        @tool
        def shout(text: str) -> str:
            "Shout."
            return text.upper()

        toolset = [shout]
    """,
    "src/app/build/run_test.py": WORKFLOW,
    "src/app/boss/index.py": agent('system_prompt="Lead.", tools={"approve": ["greet"]}'),
    "src/app/boss/subagents/kid/index.py": agent('system_prompt="Help.", description="Helps."'),
    "src/app/boss/run_test.py": AGENT,
    "src/lib/run_test.py": "scenarios = []",
    "src/app/notes/run_test.py": "from b4c.testing import Scenario\nscenarios = [Scenario('a')] * 2",
    "src/app/boss/subagents/kid/run_test.py": "import not_installed",
}
FAILURES = {
    "differs": "text: expected 'Bye', got 'Hi A'",
    "differs on the server": "text: expected 'Bye', got 'None A'",
    "other meta": "mode: expected 'agent', got 'workflow'",
    "no failure": "should have failed",
    "failure": "The run failed: KeyError",
    "another failure": "expected: 'disk full'",
    "false check": "`check` returned False",
    "failed search": "`check` returned None",
    "async check": "'Hi A' == 'other'",
    "count": "expected 2 call(s), got 1",
    "arguments": "was not called with {'name': 'B'}",
    "signature": "takes `nam`",
    "typo": "Did you mean `greet`?",
    "built in": "`readFile` is a built-in tool",
    "swallowed": "'7' == '8'",
    "miss": "unscripted",
    "unexpected pause": "paused before its end",
    "lazy check": "nothing was checked",
    "check with a reason": "returned (False,",
    "src.lib.run_test": "must be beside the index.py",
    "src.app.notes.run_test": "2 scenarios named 'a'",
    "src.app.boss.subagents.kid.run_test": "No module named 'not_installed'",
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App(tmp_path_factory.mktemp("scenarios") / "root", FILES)


@pytest.fixture(scope="module")
def report(app):
    """What went wrong in each test, or None."""
    ownerless = app.root / "src/thread_access.py"
    policy = ownerless.read_text()
    ownerless.unlink()  # this policy would refuse the server's scenarios
    bundle = app.build()
    ownerless.write_text(policy)
    with Server(bundle) as server:
        options = ["--env-file=other.env", "--junit-xml=report.xml", "--continue-on-collection-errors"]
        app.b4c("test", *options, status=1, env={"STAGING_URL": str(server.http.base_url)})
    cases = ElementTree.parse(app.root / "report.xml").iter("testcase")
    return {case.get("name"): next((each.text for each in case), None) for case in cases}


def test_everything_else_passes(report):
    assert {name: text for name, text in report.items() if text and name not in FAILURES} == {}
    assert sum(name.startswith("ok ") for name in report) == (WORKFLOW + AGENT).count('("ok ')
    assert {"test_plain", "works on staging", "looks the order up", "test_seeding"} <= report.keys()


def test_each_failure_names_its_cause(report):
    assert {name: report[name] for name, text in FAILURES.items() if text not in (report[name] or "")} == {}


def test_the_apps_own_data_is_left_alone(app, report):
    assert not (app.root / "workspace/ran").exists()
    assert not (app.root / ".b4/data").exists()


def test_pytest_takes_a_bracket_folder(app):
    command = [BIN / "pytest", "-q", "src/app/status/[tenant]/run_test.py::finds an order"]
    done = subprocess.run(command, cwd=app.root, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0 and "1 passed in" in done.stdout, done.stdout + done.stderr


def test_exit_statuses(make_app):
    app = make_app({"src/app/a/index.py": "def workflow(state): return state"})
    assert "no tests found" in app.b4c("test", status=1).stderr
    assert "no file or folder 'nowhere'" in app.b4c("test", "nowhere", status=2).stderr
    app.write({"src/app/a/index.py": "x = 1"})
    assert "B4_E1007" in app.b4c("test", status=1).stderr


def test_the_plugin_is_inert_outside_an_app(tmp_path):
    (tmp_path / "src/app").mkdir(parents=True)
    (tmp_path / "src/app/index.py").write_text("title = 'Another framework'")
    (tmp_path / "src/app/run_test.py").write_text(
        "import sys\ndef test():\n"
        "    assert 'b4c.testing.plugin' in sys.modules\n"
        "    assert not {'b4run', 'b4c.pipeline.stages', 'b4c.testing.fixtures'} & sys.modules.keys()\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "b4c"]
    environment = clean_environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output": {}, "error": "x"}, "not both"),
        ({"error": ""}, "part of the message"),
        ({"server": "http://example.test", "mock_tools": {"a": str}}, "cannot reach a server"),
    ],
)
def test_a_scenario_that_cannot_hold_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Scenario("a", **arguments)
