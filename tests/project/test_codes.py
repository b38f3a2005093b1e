"""Each code's section of the manual: its wrong example gets the code, and its right one gets none.

An example is files and `console` blocks. The right one is applied on top of the wrong one.
"""

import re
import subprocess

import pytest

from b4c.cli.error_page import page
from b4run.contract.codes import Code
from tests.project.test_docs import EXAMPLE
from tests.support.apps import FIXTURES, agent, clean_environment
from tests.support.compiler import diagnose
from tests.support.model import Reply, calls
from tests.support.programs import program
from tests.support.server import Server, user

EXAMPLES = {Code(path.stem): path.read_text() for path in sorted((FIXTURES / "codes").glob("*.md"))}
NOT_RUN = {
    Code.INTERNAL,  # no input is known to cause these two
    Code.UNCHECKED,
    Code.SANDBOX_UNAVAILABLE,  # it stops the machine's Docker engine
    Code.PROVIDER_MISSING,  # it installs packages
}
DELEGATES = calls("task", subagent="research", input="Find it.")
# The codes that only a running app gives, with the calls that the model makes in it.
SERVED = {
    Code.DATA_FORMAT: [],
    Code.API_KEY: [],
    Code.APP_LOAD: [],
    Code.SANDBOX_PREFLIGHT: [],
    Code.PERMISSION_DENIED: [calls("runBash", command="date")],
    Code.DISPATCH_DENIED: [DELEGATES],
    Code.INCOMPLETE_ANSWER: [],
    Code.SUBAGENT_UNAVAILABLE: [DELEGATES],
    Code.STORE_MISSING: [],
}
CHECKED = [code for code in EXAMPLES if code not in {*NOT_RUN, *SERVED, Code.TYPE_CHECK}]


def files_in(text):
    return {name: content.encode() for name, content in EXAMPLE.findall(text)}


def wrong_then_right(make_app, code, env):
    """Yields the app as each example leaves it. `export` and `unset` change `env`."""
    wrong, right = EXAMPLES[code].split("\nRight")
    app = make_app()
    has_route = any(name.endswith("/index.py") and "/subagents/" not in name for name in files_in(wrong))
    if not has_route and code is not Code.NO_ROUTES:
        app.write({"src/app/hello/index.py": agent()})
    for example in wrong, right:
        app.write(files_in(example))
        for command in re.findall(r"^\$ (.*)", example, re.M):
            if variable := re.match(r"export (\w+)=(\S+)", command):
                env[variable[1]] = variable[2]
            elif variable := re.match(r"unset (\w+)", command):
                del env[variable[1]]
            else:
                subprocess.run(["sh", "-c", command], cwd=app.root, env=clean_environment(), check=True)
        yield app


class LongAnswer(Reply):
    """It takes 100 tokens, so it is cut off if the request allows fewer."""

    def __init__(self, model):
        self.model = model
        super().__init__("A long answer.")

    @property
    def finish(self):
        return "length" if self.model.requests[-1].get("max_completion_tokens", 100) < 100 else None

    @finish.setter
    def finish(self, _): ...


def serve_once(app, target, env):
    """Whether the bundle started and ran `/hello`, and all that it said."""
    on_edge = ("-c", "import uvicorn; uvicorn.run('asgi:app', port=0)")
    server = Server(app.build(target), env, *([on_edge] if target == "edge" else []))
    try:
        with server:
            response = server.post_run("/hello#agent", user())
            return response.is_success, response.text + server.log
    except AssertionError:  # it ended as it started
        return False, server.log


@pytest.mark.parametrize("code", CHECKED, ids=str)
def test_an_example_that_check_reports(make_app, code):
    wrong, right = map(diagnose, wrong_then_right(make_app, code, {}))
    assert code in [found for found, _ in wrong]
    assert right == []


def test_the_example_of_a_type_error(make_app):
    found = []
    for app, status in zip(wrong_then_right(make_app, Code.TYPE_CHECK, {}), (1, 0), strict=True):
        found.append(re.findall(r"\[(B4_\w+)\]", app.b4c("check", "--types", status=status).stderr))
    assert found == [[Code.TYPE_CHECK], []]


@pytest.mark.parametrize("code", SERVED, ids=str)
def test_an_example_that_only_a_running_app_reports(make_app, model, tmp_path, code):
    if "BubblewrapSandbox(" in EXAMPLES[code]:
        program("bwrap")
    # No example may reach the machine's own Docker engine.
    env = {**model.env, "DOCKER_HOST": f"unix://{tmp_path}/none"}
    outcomes = []
    for app in wrong_then_right(make_app, code, env):
        model.plays(*SERVED[code], LongAnswer(model))
        outcomes.append(serve_once(app, "edge" if '"edge"' in EXAMPLES[code] else "server", env))
    (_, wrong), (has_run, right) = outcomes
    assert code in wrong
    assert has_run and not re.search(r'B4_[EW]\d|"status": ?"error"', right), right
    assert diagnose(app) == []


def test_the_page_names_the_examples_that_are_not_run():
    introduction = page(FIXTURES / "codes").partition("\n## ")[0]
    assert set(re.findall(r"B4_\w+", introduction)) == NOT_RUN


def test_every_code_has_a_wrong_and_a_right_example():
    assert list(EXAMPLES) == sorted(Code)
    shape = re.compile(r"^Wrong.*?^```.*^Right.*?^```", re.M | re.S)
    assert [code for code, text in EXAMPLES.items() if not shape.search(text)] == []
