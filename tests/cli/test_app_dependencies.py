import subprocess
import sys

import pytest
import yaml

from b4c.scaffold import create
from b4run.contract import hints
from tests.support.apps import App, clean_environment


def test_the_workflow_installs_the_apps_own_dependencies_before_it_checks_anything(tmp_path):
    app = App(tmp_path / "app")
    create(str(app.root), "basic")
    app.write({"pyproject.toml": '[project]\nname = "app"\ndependencies = ["humanize>=4"]\n'})
    steps = yaml.safe_load((app.root / ".github/workflows/b4c.yml").read_text())["jobs"]["drift"]["steps"]
    scripts = [step.get("run", "") for step in steps]
    step = scripts[scripts.index("b4c check --types") - 1]

    installer_that_prints = 'python() { [ "$1 $2 $3 $4" = "-m pip install -r" ] && cat "$5"; }\n'
    printed = subprocess.check_output(
        ["bash", "-ec", installer_that_prints + step],
        cwd=app.root,
        env=clean_environment(RUNNER_TEMP=str(tmp_path / "runner temp")),
        text=True,
    )
    assert "humanize>=4" in printed.splitlines()


@pytest.mark.parametrize(
    ("has_pip", "command"),
    [
        (True, "'/uv tools/python' -m pip install 'a>=1'"),
        (False, "uv pip install --python '/uv tools/python' 'a>=1'"),
    ],
)
def test_advice_installs_into_the_environment_of_b4c(monkeypatch, has_pip, command):
    monkeypatch.setattr(hints, "find_spec", lambda name: has_pip)
    monkeypatch.setattr(sys, "executable", "/uv tools/python")
    assert hints.install_command("a>=1") == command
