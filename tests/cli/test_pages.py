"""`b4c docs` and `b4c add`."""

import re

import pytest
from click.testing import CliRunner

from b4c.cli import main
from b4c.cli.pages import ALIASES, guides, manual
from tests.support.apps import REPOSITORY


def b4c(*arguments, status=0):
    done = CliRunner().invoke(main, arguments)
    assert done.exit_code == status, done.output
    return done


def test_every_page_is_a_topic():
    listed = {line.split()[0] for line in b4c("docs").stdout.splitlines() if line}
    assert {path.stem for path in (REPOSITORY / "docs").rglob("*.md")} | {"readme"} <= listed
    assert set(ALIASES.values()) <= listed


@pytest.mark.parametrize(
    "topic", ["tools", "Tools.MD", "docs/how-to/tools.md#toolcontext", "../how-to/tools.md", "types"]
)
def test_a_topic_prints_its_page(topic):
    assert b4c("docs", topic).stdout == (REPOSITORY / "docs/how-to/tools.md").read_text()


@pytest.mark.parametrize("command", ["docs", "add"])
@pytest.mark.parametrize("name", ["", "*", "../README", "deploy/docker", str(REPOSITORY / "README.md")])
def test_a_name_is_never_a_path(command, name):
    done = b4c(command, name, status=2)
    assert done.stdout == "" and "there is no" in done.stderr


def test_a_misspelling_gets_a_suggestion():
    assert "Did you mean `storage`?" in b4c("docs", "postgress", status=2).stderr
    assert "Did you mean `pgvector`?" in b4c("add", "pg-vector", status=2).stderr


@pytest.mark.parametrize("name", guides())
def test_a_guide_is_listed_and_names_real_topics(name):
    text = b4c("add", name).stdout
    assert name in b4c("add").stdout and f"| `{name}` |" in manual()["commands"].text
    assert "## What was tested" in text
    assert set(re.findall(r"b4c docs ([\w-]+)", text)) <= {*manual(), *ALIASES}
