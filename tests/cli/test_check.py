"""`b4c check --strict`, `# b4c: ignore[CODE]` and `b4c docs CODE`."""

import json

import pytest

from tests.support.compiler import diagnose

INDEX = "src/app/a/index.py"
MISSPELT = 'from b4run import Agent\nagent = Agent(model="gpt-5-mni", system_prompt={prompt!r}){comment}\n'


def test_strict_fails_on_a_warning(make_app):
    app = make_app({INDEX: MISSPELT.format(prompt="Help.", comment="")})
    assert "No errors" in app.b4c("check").stdout
    assert "Found 1 warning." in app.b4c("check", "--strict", status=1).stderr
    (found,) = json.loads(app.b4c("check", "--strict", "--json", status=1).stdout)["diagnostics"]
    assert found["code"] == "B4_E4002"


@pytest.mark.parametrize(
    ("prompt", "comment", "is_silenced"),
    [
        ("Help.", "  # b4c: ignore[B4_E4002]", True),
        ("Help.", "  # noqa: E501  #b4c:ignore[W1105, e4002] it is new", True),
        ("Help.", "  # b4c: ignore[B4_W1105]", False),
        ("Help.", "  # b4c: ignore", False),
        ("Help.", "\n# b4c: ignore[B4_E4002]", False),
        ("# b4c: ignore[B4_E4002]", "", False),
    ],
)
def test_a_comment_silences_one_code_on_its_own_line(make_app, prompt, comment, is_silenced):
    app = make_app({INDEX: MISSPELT.format(prompt=prompt, comment=comment)})
    assert diagnose(app) == ([] if is_silenced else [("B4_E4002", INDEX)])


def test_an_error_that_leaves_nothing_to_build_cannot_be_silenced(make_app):
    assert diagnose(make_app({INDEX: "x = 1  # b4c: ignore[B4_E1007]\n"})) == [("B4_E1007", INDEX)]


@pytest.mark.parametrize("given", ["B4_W1105", "w1105"])
def test_docs_prints_one_codes_section(make_app, given):
    printed = make_app().b4c("docs", given).stdout
    assert printed.startswith("## B4_W1105\n") and "Wrong" in printed and printed.count("## B4_") == 1


def test_docs_refuses_a_code_that_does_not_exist(make_app):
    assert "there is no code B4_W9999" in make_app().b4c("docs", "W9999", status=2).stderr
