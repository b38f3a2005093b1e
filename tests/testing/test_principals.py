"""Acting as a principal in the harnesses, scenarios and evals."""

import subprocess
from pathlib import Path

import pytest

from b4c.evals import Case
from b4c.testing import Scenario
from tests.support.apps import BIN, App, clean_environment
from tests.testing.desk import DESK


def run(app, *command):
    done = subprocess.run(command, cwd=app.root, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_harnesses_in_an_app_with_auth(tmp_path):
    cases = Path(__file__).with_name("principal_cases.py").read_bytes()
    save = "async def workflow(state: dict, ctx):\n    await ctx.fs.write_file('a.txt', ctx.principal.id)\n"
    app = App(tmp_path, {**DESK, "src/app/save/index.py": save, "tests/test_cases.py": cases})
    assert "9 passed" in run(app, BIN / "pytest", "-q", "--tb=short")


def test_scenarios_and_evals_in_an_app_without_auth(tmp_path):
    files = {
        **{name: text for name, text in DESK.items() if "/who/" in name or "/div/" in name},
        "src/app/who/run_test.py": """
            from b4c.testing import Scenario

            scenarios = [
                Scenario("named", principal="ann", output={"id": "ann"}),
                Scenario("implied", middleware={"user": "bob"}, output={"id": "bob"}),
            ]
        """,
        "src/app/div/run_test.py": """
            from b4c.testing import Scenario

            scenarios = [Scenario("real", input={"n": 0}, middleware={"user": "bob"}, error="by zero")]
        """,
        "src/app/who/evals/rows.jsonl": '{"input": {}, "principal": {"id": "ann", "roles": ["a"]}}',
        "src/app/who/evals/who_eval.py": """
            from b4c.evals import Eval, custom

            is_ann = custom(lambda run, case: run.output == {"id": "ann"})
            eval = Eval("who", "rows.jsonl", [is_ann], threshold=1)
        """,
    }
    app = App(tmp_path, files)
    assert "3 passed" in run(app, BIN / "pytest", "-q", "--tb=short")
    assert "who" in run(app, BIN / "b4c", "eval")


@pytest.mark.parametrize("principal", ["", 7, {"name": "ann"}, {"id": "ann", "roles": "manager"}])
def test_a_bad_principal_is_refused_where_it_is_written(principal):
    with pytest.raises(ValueError, match="principal"):
        Scenario("bad", principal=principal)
    with pytest.raises(ValueError, match="principal"):
        Case("Hi", principal=principal)
