"""Each code's section of the manual: its wrong example gets the code, and its right one gets none."""

import pytest

from b4run.contract.codes import Code
from tests.project.test_docs import EXAMPLE
from tests.support.apps import FIXTURES, agent
from tests.support.compiler import diagnose

EXAMPLES = sorted((FIXTURES / "codes").glob("*.md"))


def files_in(text):
    return {name: content.encode() for name, content in EXAMPLE.findall(text)}


def app_of(make_app, files):
    has_route = any(name.endswith("/index.py") for name in files)
    return make_app(files if has_route else {"src/app/hello/index.py": agent(), **files})


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples(make_app, path):
    wrong, right = map(files_in, path.read_text().split("\nRight"))
    assert Code(path.stem) in [code for code, _ in diagnose(app_of(make_app, wrong))]
    assert diagnose(app_of(make_app, wrong | right)) == []


def test_every_code_has_its_examples():
    assert [path.stem for path in EXAMPLES] == sorted(Code)
