"""`init`, `check`, `routes` and `build`."""

import json
import subprocess

import pytest

from tests.support.apps import BIN, App, clean_environment
from tests.support.compiler import WORKFLOW, contents, tool
from tests.support.terminal import in_terminal

VALID = {"src/app/a/index.py": WORKFLOW}
BROKEN = {"src/app/a/index.py": b"\nx = 1 +\n"}


def test_init_gives_an_app_that_builds_and_passes_its_own_test(make_app, tmp_path):
    make_app().b4c("init", tmp_path / "My Shop!")
    app = App(tmp_path / "My Shop!")
    assert app.diagnostics(status=0) == []
    assert 'name="my-shop"' in (app.build() / "b4_manifest.py").read_text()
    subprocess.run([BIN / "pytest", "-q"], cwd=app.root, env=clean_environment(), check=True)


def test_init_overwrites_nothing(make_app):
    app = make_app({"pyproject.toml": "mine"})
    assert "pyproject.toml" in app.b4c("init", ".", status=2).stderr
    assert contents(app.root) == {"pyproject.toml": b"mine"}


def test_the_root_is_found_from_below(make_app):
    app = make_app(VALID)
    assert "/a#workflow" in app.b4c("routes", "--cwd", "src/app/a").stdout


def test_routes_as_json(make_app, snapshot):
    assert make_app(fixture="apps/demo").b4c("routes", "--json").stdout == snapshot


@pytest.mark.parametrize("command", ["check", "routes", "build"])
def test_errors_as_json_are_alone_on_stdout(make_app, command):
    done = make_app(BROKEN).b4c(command, "--json", status=1)
    (found,) = json.loads(done.stdout)["diagnostics"]
    assert list(found) == ["code", "severity", "message", "file", "line", "column", "hint"]
    assert (found["code"], found["line"], done.stderr) == ("B4_E1100", 2, "")


def test_build_as_json_and_into_another_folder(make_app):
    app = make_app(VALID)
    app.b4c("build", "--out", "deploy")
    app.write({"src/app/a/index.py": WORKFLOW + "# edited\n"})
    (result,) = json.loads(app.b4c("build", "--out", "deploy", "--json").stdout)["targets"]
    assert (result["folder"], result["changed"]) == (str(app.root / "deploy/server"), ["app/a/index.py"])


def test_a_failed_build_leaves_the_last_one_as_it_was(make_app):
    app = make_app(VALID)
    app.build()
    before = contents(app.root / ".b4")
    app.write({"src/app/b/index.py": WORKFLOW, "src/lib/x.py": "("})
    app.b4c("build", "--clean", status=1)
    assert contents(app.root / ".b4") == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["build", "--target", "sever"], "B4_E1003: there is no target 'sever'. Did you mean `server`?"),
        (["build", "--out", "src/out"], "among the app's sources"),
        (["build", "--out", "src/../README/x"], "Not a directory"),
        (["check", "--cwd", "/"], "no app found"),
        (["start"], "Run `b4c build` first"),
        (["run", "/aa"], "Did you mean `/a`?"),
        (["run", "/a", "--env-file", "nope.env"], "no environment file"),
        (["run", "/a", "--url", "localhost:1"], "must start with http"),
    ],
)
def test_misuse_is_status_2_with_the_cause(make_app, arguments, cause):
    shown = make_app({**VALID, "README": ""}).b4c(*arguments, status=2).stderr
    assert cause in shown and "Traceback" not in shown


def test_colour_is_for_terminals(make_app):
    app = make_app(BROKEN)
    assert "\x1b[31m" in in_terminal(app, "check")
    assert "\x1b" not in in_terminal(app, "check", env={"NO_COLOR": "1"})
    assert "\x1b" not in app.b4c("check", status=1).stderr


def test_escape_sequences_in_a_source_do_not_reach_the_terminal(make_app):
    assert "\x1b" not in in_terminal(
        make_app({"src/app/a/index.py": "x = '\x1b[2J' +"}), "check", env={"NO_COLOR": "1"}
    )


def test_a_long_build_shows_progress(make_app):
    app = make_app(
        {"src/app/a/index.py": WORKFLOW, **{f"src/tools/t{n}.py": tool(f"t{n}") for n in range(219)}}
    )
    assert "220/220" in in_terminal(app, "build")
    assert app.b4c("build", "--clean").stderr == ""
