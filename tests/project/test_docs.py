"""The manual: its examples build and start, its links lead somewhere, and its generated pages are current."""

import re

import pytest

from b4c.cli.error_page import page
from docgen import api_page, cli_page
from tests.support import forks
from tests.support.apps import FIXTURES, REPOSITORY, agent, clean_environment
from tests.support.programs import program

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
# test_codes.py runs the error page's examples, test_support_desk.py follows the tutorial,
# and the API page's code is signatures.
GUIDING = [path for path in PAGES if path.name not in ("errors.md", "support-desk.md", "python-api.md")]
EXAMPLE = re.compile(
    r"^```\w+\n(?:# |<!-- )((?:src/|tests/|workspace/|b4_config|pyproject|uv\.lock|\.env\.example)\S*)"
    r".*\n([\s\S]*?)^```",
    re.M,
)
START = "import server\nfrom starlette.testclient import TestClient\nwith TestClient(server.app) as c:\n"


def section(path, heading):
    """With its subsections."""
    hashes, text = re.split(rf"(?m)^(#{{2,}}) {re.escape(heading)}\n", path.read_text())[1:]
    return re.split(rf"(?m)^#{{2,{len(hashes)}}} ", text)[0]


def example_app(path, *headings):
    """The files that a page shows, or that some of its sections do."""
    text = "".join(section(path, each) for each in headings) or path.read_text()
    return {name: content.encode() for name, content in EXAMPLE.findall(text)}


def example_apps(path):
    """A page's examples add up to one app. A file that is shown again makes another version of it."""
    files = {}
    for name, content in EXAMPLE.findall(path.read_text()):
        if name in files:
            yield dict(files)
        files[name] = content.encode()
    if files:
        yield files


APPS = {f"{path.stem}-{at}": files for path in GUIDING for at, files in enumerate(example_apps(path))}


@pytest.mark.parametrize("path", GUIDING, ids=lambda path: path.name)
def test_every_python_example_names_its_file(path):
    named = [name for name, _ in EXAMPLE.findall(path.read_text()) if name.endswith(".py")]
    assert len(named) == path.read_text().count("```python")


@pytest.mark.parametrize("name", APPS)
def test_a_pages_examples_form_an_app_that_starts(make_app, tmp_path, name):
    script = START + "    c.get('/readyz').raise_for_status()"
    files = dict(APPS[name])
    config = files.get("b4_config.py", b"")
    if not any(each.endswith("/index.py") for each in files):  # a page that is not about a route
        files["src/app/hello/index.py"] = agent()
    bundle = make_app(files).build()
    if b"BubblewrapSandbox(" in config:
        program("bwrap")
    # No example may reach the machine's own Docker engine.
    environment = clean_environment(OPENAI_API_KEY="unused", DOCKER_HOST=f"unix://{tmp_path}/none")
    environment["WEBHOOK_SECRET"] = "whsec_" + "madeup00" * 4
    started = forks.run(["-c", script], cwd=bundle, env=environment)
    if b"DockerSandbox(" in config:  # with no engine, it gets as far as looking for one
        assert started.returncode and "B4_E2002" in started.stderr, started.stderr
    else:
        assert started.returncode == 0, started.stderr


def test_the_readme_shows_what_its_mistake_prints(make_app):
    readme = REPOSITORY / "README.md"
    files = {
        name: f"# {name}\n{content.decode()}".replace('["refund"]', '["refunds"]')
        for name, content in example_app(readme).items()
    }
    (shown,) = re.findall(r"(?ms)^\$ b4c check\n(.*?)^```", readme.read_text())
    assert make_app(files).b4c("check", status=1).stderr.startswith(shown)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links(path):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / file if file else path
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_index_lists_every_page():
    index = REPOSITORY / "docs/index.md"
    names = [path.relative_to(index.parent) for path in PAGES[1:] if path != index]
    assert [name for name in names if f"({name})" not in index.read_text()] == []


def test_the_error_page_is_current():
    assert (REPOSITORY / "docs/reference/errors.md").read_text() == page(FIXTURES / "codes"), (
        "run `make generate`"
    )


@pytest.mark.parametrize(("name", "generator"), [("python-api.md", api_page), ("cli.md", cli_page)])
def test_a_generated_page_is_current(name, generator, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")  # the terminal must make no difference
    committed = (REPOSITORY / "docs/reference" / name).read_text("utf-8")
    assert committed.splitlines() == generator.render_page().splitlines(), "run `make generate`"
