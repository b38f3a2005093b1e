"""What goes wrong before the first request, and `python -m b4run.commands.run_once`."""

import json
import socket
import subprocess
import sys

import pytest

from tests.support.apps import agent, clean_environment
from tests.support.server import answer, user

FILES = {
    "src/lib/commands.py": "import b4run.commands.run_once",  # or a build leaves it out
    "src/app/(main)/a/index.py": agent(
        'retry={"max_attempts": int(os.environ.get("ATTEMPTS", 1))}',
        'import os\nif "BREAK" in os.environ:\n    raise KeyError(os.getenv("BREAK") or os.environ["UNSET"])',
    ),
    "src/app/(main)/a/tools/odd.py": """
        import os, socket

        def odd(value: socket.socket if "ODD" in os.environ else int) -> str:
            return "odd"
    """,
    "src/app/talk/index.py": """
        import os

        print("importing")

        def _talk(state: dict[str, int]):
            print("talking")
            os.system("echo child")
            return {"share": 6 // state.get("people", 1)}

        workflow = os.environ.get("WORKFLOW") or _talk
    """,
}
HIDE_PROVIDER = """
import runpy, sys
sys.modules["langchain_openai"] = None
runpy.run_module("b4run.commands.run_once", run_name="__main__")
"""


@pytest.fixture
def python(bundle, tmp_path):
    def run(*arguments, input="", **variables):
        env = clean_environment(PYTHONPATH=str(bundle), B4_DATA_DIR=str(tmp_path), **variables)
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=env, input=input, capture_output=True, text=True)

    return run


def test_importing_b4run_is_light(python):
    done = python("-c", "import sys, b4run, b4run.boot; print(*sys.modules)")
    assert "b4run" in done.stdout.split()
    assert {"langgraph", "langchain_core", "pydantic"}.isdisjoint(done.stdout.split())


def test_an_import_error_names_the_original_file(python, bundle):
    done = python(bundle / "server.py", BREAK="broken")
    assert done.returncode == 1
    assert 'File "src/app/(main)/a/index.py", line 4' in done.stderr.splitlines()[1]
    assert done.stderr.splitlines()[-1] == "B4_E1117: the app failed to load: KeyError: 'broken'"


def test_a_variable_that_is_not_set_is_called_one(python, bundle):
    done = python(bundle / "server.py", BREAK="")
    assert "KeyError: 'UNSET'. Set that environment variable." in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("variables", "lines"),
    [
        (
            {"ATTEMPTS": "0", "WORKFLOW": "text"},
            ["B4_E1106: src/app/(main)/a/index.py", "B4_E1105: src/app/talk/index.py"],
        ),
        ({"ODD": "1"}, ["B4_E1114: src/app/(main)/a/tools/odd.py"]),
    ],
)
def test_real_values_are_checked(python, bundle, variables, lines):
    done = python(bundle / "server.py", **variables)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert [line for line in lines if line not in done.stderr] == []


def test_a_server_that_cannot_start_says_why(python, bundle, tmp_path):
    (tmp_path / "b4.sqlite").write_text("not a database" * 100)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {"eighty": "PORT", str(taken.getsockname()[1]): "already in use", "0": "B4_E1115"}
        for port, words in cases.items():
            done = python(bundle / "server.py", PORT=port)
            assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_once_prints_only_the_output(python):
    done = python("-m", "b4run.commands.run_once", "/talk#workflow")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"share": 6})
    assert done.stderr.split() == ["importing", "talking", "child"]


@pytest.mark.parametrize(
    ("people", "words"), [(0, 'File "src/app/talk/index.py"'), ("x", "Invalid input: people")]
)
def test_once_reports_a_failure(python, people, words):
    done = python("-m", "b4run.commands.run_once", "/talk#workflow", input=json.dumps({"people": people}))
    assert (done.returncode, done.stdout, words in done.stderr) == (1, "", True)
    assert done.stderr.count('File "') == done.stderr.count('File "src/')


@pytest.mark.parametrize(
    ("start", "words"),
    [(("-m", "b4run.commands.run_once"), "B4_E1116: OPENAI_API_KEY"), (("-c", HIDE_PROVIDER), "B4_E4001: ")],
)
def test_once_names_what_the_environment_lacks(python, start, words):
    done = python(*start, "/a#agent", input=json.dumps(user()))
    _, line = done.stderr.splitlines()
    assert (done.returncode, line.startswith(words)) == (2, True)


def test_once_continues_a_thread(python, model):
    for count in (2, 4):
        done = python(
            "-m",
            "b4run.commands.run_once",
            "/a#agent",
            "--thread",
            "t",
            input=json.dumps(user()),
            **model.env,
        )
        output = json.loads(done.stdout)
        assert (len(output["messages"]), answer(output)) == (count, "ok")
