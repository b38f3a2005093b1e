import re
import subprocess
from pathlib import Path

import yaml

from tests.support.programs import program

ROOT = Path(__file__).parents[2]


def test_the_compose_file_is_the_one_that_the_guide_prints():
    guide = (ROOT / "compiler/b4c/guides/deploy/docker.md").read_text()
    printed = re.search(r"```yaml\n(.*?)```", guide, re.S)[1]
    assert yaml.safe_load((ROOT / "deploy/compose.yaml").read_text()) == yaml.safe_load(printed)


def test_the_workflow_is_valid_and_its_files_exist():
    workflow = ROOT / ".github/workflows/engines.yml"
    subprocess.run([program("actionlint"), workflow], check=True)
    named = re.findall(r"(?:tests|deploy)/[\w/.-]+", workflow.read_text())
    assert named and [path for path in named if not (ROOT / path).exists()] == []
