import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.programs import program

ROOT = Path(__file__).parents[2]


def test_the_compose_file_is_the_one_that_the_guide_prints():
    guide = (ROOT / "compiler/b4c/guides/deploy/docker.md").read_text()
    printed = re.search(r"```yaml\n(.*?)```", guide, re.S)[1]
    assert yaml.safe_load((ROOT / "deploy/compose.yaml").read_text()) == yaml.safe_load(printed)


@pytest.mark.parametrize("name", ["checks", "engines", "charts"])
def test_the_workflow_is_valid_and_its_files_exist(name):
    workflow = ROOT / f".github/workflows/{name}.yml"
    subprocess.run([program("actionlint"), workflow], check=True)
    named = re.findall(r"(?:tests|deploy|\.ci)/[\w/.-]*\w", workflow.read_text())
    assert named and [path for path in named if not (ROOT / path).exists()] == []


def test_a_tag_packages_both_charts_with_its_version(tmp_path):
    steps = yaml.safe_load((ROOT / ".github/workflows/charts.yml").read_text())["jobs"]["publish"]["steps"]
    [script] = [step["run"] for step in steps if step.get("name") == "Package"]
    env = {"PATH": str(Path(program("helm")).parent), "HOME": tmp_path, "RUNNER_TEMP": tmp_path}
    subprocess.run(
        ["/bin/bash", "-ec", script], cwd=ROOT, env=env | {"GITHUB_REF_NAME": "v1.2.3"}, check=True
    )
    packages = sorted(path.name for path in (tmp_path / "charts").iterdir())
    assert packages == ["b4-app-1.2.3.tgz", "b4-sandbox-infra-1.2.3.tgz"]
