import subprocess
import sys
import zipfile

import pytest

from tests.support.apps import BIN, REPOSITORY

HEAVY = {"jinja2", "langchain_core", "langgraph", "libcst", "pydantic"}


@pytest.mark.parametrize("module", ["b4run", "b4run.api.config_rules", "b4c.cli", "b4c.cli.compiled"])
def test_light_modules_stay_light(module):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert HEAVY.isdisjoint(loaded.split())


def test_the_wheel_holds_every_source_file(tmp_path):
    subprocess.run([BIN / "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    sources = {
        path.relative_to(REPOSITORY / folder).as_posix()
        for folder in ("compiler", "runtime", "targets")
        for path in (REPOSITORY / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    with zipfile.ZipFile(wheel) as archive:
        assert sources - set(archive.namelist()) == set()
        archive.extractall(tmp_path / "installed")
    pages = {
        "tools": "docs/how-to/tools.md",
        "tutorial": "docs/tutorial/support-desk.md",
        "readme": "README.md",
    }
    for topic, source in pages.items():
        command = [sys.executable, "-m", "b4c", "docs", topic]  # the current folder comes first on the path
        printed = subprocess.check_output(command, cwd=tmp_path / "installed", text=True)
        assert printed.strip() == (REPOSITORY / source).read_text().strip()
