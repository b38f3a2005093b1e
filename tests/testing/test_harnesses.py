"""The harnesses, as an app's author meets them: one pytest run over the manual's app and harder cases."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from b4c.testing import AppError, RunResult, ToolCall, explain, is_subset
from b4c.testing.loading import as_app_error
from b4run.boot import starting
from b4run.errors import B4Error
from tests.support.apps import BIN, REPOSITORY, App, agent, clean_environment
from tests.support.model import says
from tests.testing.usual_cases import CONVERSATIONS

EXAMPLE = re.compile(r"^```python\n# (\S+)\n([\s\S]*?)^```", re.M)
FILES = {
    **CONVERSATIONS,
    ".env": "GREETING=hei\nB4_API_KEY=sesame-sesame\nB4_DATABASE_URL=not-a-database\n",
    "pytest.ini": "[pytest]\npythonpath = src\n",
    "b4_config.py": """
        from b4run import Config

        def real():
            raise RuntimeError("the app's own store")

        config = Config(store=real, memory={"store": real}, tool_output={"offload_threshold_chars": 300})
    """,
    "workspace/note.txt": "first",
    "src/lifespan.py": """
        from contextlib import asynccontextmanager
        from lib import seen

        @asynccontextmanager
        async def lifespan():
            seen.starts.append(1)
            yield
            print("lifespan left")
    """,
    "src/lib/seen.py": "starts = []\n",
    "src/app/lead/[team]/index.py": agent('system_prompt="Lead."'),
    "src/app/lead/[team]/plan.md": "- [ ] Start\n",
    "src/app/lead/[team]/subagents/scout/index.py": agent('system_prompt="Scout.", description="Looks."'),
    "src/app/lead/[team]/evals/a.b_eval.py": "from pathlib import Path\nfrom ..index import agent\n"
    "rows = Path(__file__).with_name('rows.jsonl').read_text()\n",
    "src/app/lead/[team]/evals/rows.jsonl": "{}",
    "src/app/real/index.py": agent(
        'model_options={"base_url": open("tests/model_url").read(), "api_key": "a-key-in-code"}'
    ),
    "src/tools/big.py": 'def big() -> str:\n    """Much."""\n    return "x" * 400\n',
    "src/app/(x)/div/index.py": "def workflow(state: dict) -> float:\n    return 1 / state['n']\n",
    "src/app/ask/index.py": """
        from typing import TypedDict
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        class State(TypedDict, total=False):
            answer: dict

        graph = StateGraph(State)
        graph.add_node("ask", lambda state: {"answer": interrupt("Well?")}).add_edge(START, "ask")
    """,
    "tests/conftest.py": "from lib import seen\n",
    "tests/test_cases.py": Path(__file__).with_name("harness_cases.py").read_bytes(),
}


def test_the_manual_and_the_harder_cases_pass_and_leave_the_app_alone(tmp_path, model):
    model.plays(says("Live."), says("One."), says("Two."))
    app = App(
        tmp_path, {**dict(EXAMPLE.findall((REPOSITORY / "docs/how-to/testing.md").read_text())), **FILES}
    )
    app.write({"tests/model_url": model.url})
    done = subprocess.run(
        [BIN / "pytest", "-qs", "--tb=short"],
        cwd=app.root,
        env=clean_environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "18 passed" in done.stdout
    assert len(model.requests) == 3
    assert done.stdout.count("lifespan left") == 1
    assert [path.read_text() for path in (app.root / "workspace").iterdir()] == ["first"]
    assert not (app.root / ".b4/data").exists()


def test_a_broken_app_is_named_by_its_own_paths(tmp_path):
    script = r"""
        import pathlib
        from b4c.testing import AppError, load_app

        for source in ("def workflow(:\n", "1 / 0\ndef workflow(state: dict): ...\n"):
            pathlib.Path("src/app/[id]/index.py").write_text(source)
            try:
                load_app()
            except AppError as error:
                print(error)
    """
    App(tmp_path, {"src/app/[id]/index.py": "", "load.py": script})
    said = subprocess.check_output(
        [sys.executable, "load.py"], cwd=tmp_path, env=clean_environment(), text=True
    )
    assert re.match(r"The app does not compile.\nsrc/app/\[id\]/index.py:1:\d+: error\[B4_E", said)
    assert re.search(r'src/app/\[id\]/index.py", line 1[\s\S]*ZeroDivisionError', said)


def test_a_server_that_refuses_to_start_gives_only_its_reason():
    with pytest.raises(AppError, match=r"^Install mcp\.$"), as_app_error("the server"), starting():
        raise B4Error("Install mcp.")


@pytest.mark.parametrize(
    ("expected", "actual", "difference"),
    [
        ({"a": [{"b": 1}]}, {"a": [{"b": 1.0, "c": 2}], "d": 3}, None),
        ({"a": [{"b": 1}]}, {"a": [{"b": 2}]}, "a[0].b: expected 1, got 2"),
        ({"a b": None}, {"c": 1}, "['a b']: expected None, but it is missing. The keys are ['c']"),
        ([1], [1, 2], "expected a length of 1, got 2: [1, 2]"),
        (True, 1, "expected True, got 1"),
        ({}, None, "expected {}, got None"),
    ],
)
def test_subsets(expected, actual, difference):
    assert explain(expected, actual) == difference
    assert is_subset(expected, actual) == (difference is None)


def test_the_order_of_calls():
    result = RunResult(tool_calls=[ToolCall(name) for name in "abc"])
    assert result.called_in_order("a", "c") and result.called_in_order("b", "c", strict=True)
    assert not result.called_in_order("a", "c", strict=True)
    assert not result.called_in_order("c", "a") and not result.called_in_order("a", "a")
