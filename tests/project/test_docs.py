"""The manual: its examples build and start, its links lead somewhere, and its generated page is current."""

import re
import subprocess
import sys

import pytest

from b4c.error_page import page
from tests.support.apps import REPOSITORY, clean_environment

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"^```\w+\n(?:# |<!-- )((?:src/|tests/|workspace/|b4_config|pyproject)\S*).*\n([\s\S]*?)^```", re.M
)
START = "import server\nfrom starlette.testclient import TestClient\nwith TestClient(server.app) as c:\n"


def example_app(path):
    return {name: content.encode() for name, content in EXAMPLE.findall(path.read_text())}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_python_example_names_its_file(path):
    named = [name for name, _ in EXAMPLE.findall(path.read_text()) if name.endswith(".py")]
    assert len(set(named)) == path.read_text().count("```python")


@pytest.mark.parametrize("path", [path for path in PAGES if example_app(path)], ids=lambda path: path.name)
def test_a_pages_examples_form_an_app_that_starts(make_app, path):
    script = START + "    c.get('/readyz').raise_for_status()"
    bundle = make_app(example_app(path)).build()
    subprocess.run(
        [sys.executable, "-c", script], cwd=bundle, env=clean_environment(OPENAI_API_KEY="unused"), check=True
    )


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links(path):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / file if file else path
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    assert [path.name for path in PAGES[1:] if f"(docs/{path.name})" not in PAGES[0].read_text()] == []


def test_the_error_page_is_current():
    assert (REPOSITORY / "docs/errors.md").read_text() == page(), "run `make generate`"
