import json
import re
import shlex
import subprocess

import pytest
import yaml

from b4c_targets.target import target_names
from tests.support.apps import BIN, REPOSITORY, App, clean_environment
from tests.support.compiler import WORKFLOW, contents, tool
from tests.support.programs import program

FILES = {"src/app/a/index.py": WORKFLOW, "src/app/old/index.py": WORKFLOW}
IN_ACTIONS = {"GITHUB_ACTIONS": "true"}


def change(app):
    app.write({"src/app/a/index.py": WORKFLOW + "LIMIT = 2\n", "src/tools/new.py": tool("new")})
    (app.root / "src/app/old/index.py").unlink()


@pytest.mark.parametrize("target", target_names())
def test_drift_is_shown_with_the_command_that_fixes_it(make_app, target):
    app = make_app(FILES)
    build = ["build", "--target", target, "--out", "my deploy"]
    app.b4c(*build)
    app.b4c(*build, "--check")
    change(app)
    before = contents(app.root)
    shown = app.b4c(*build, "--check", status=1).stderr
    assert contents(app.root) == before
    for state, path in (
        ("changed", "app/a/index.py"),
        ("missing", "tools/new.py"),
        ("orphaned", "app/old/index.py"),
    ):
        assert f"{state}: my deploy/{target}/{path}\n" in shown
    assert "\n+LIMIT = 2\n" in shown
    app.b4c(*shlex.split(shown.rpartition("run: b4c ")[2]))
    app.b4c(*build, "--check")


def test_the_diff_of_stubs(make_app, snapshot):
    app = make_app(FILES)
    app.b4c("typegen")
    change(app)
    assert app.b4c("typegen", "--check", status=1).stderr == snapshot
    app.b4c("typegen")
    app.b4c("typegen", "--check")
    assert not (app.root / "src/app/old").exists()


def test_a_copy_of_the_app_and_its_bundle_has_no_drift(make_app):
    app = make_app(FILES)
    app.b4c("build", "--out", "deploy")
    app.b4c("typegen")
    clone = make_app({path: content for path, content in contents(app.root).items() if path[:4] != ".b4/"})
    clone.write({"deploy/server/notes.txt": "not generated"})
    clone.b4c("build", "--out", "deploy", "--check")
    assert not (clone.root / ".b4").exists()


@pytest.mark.parametrize(
    ("edit", "shown"),
    [
        (lambda content: content.replace(b"\n", b"\r\n"), "only the line ends differ"),
        (lambda content: b"\xff\x00", "not UTF-8 text"),
        (lambda content: content + b"x\n" * 100_000, "more lines)"),
    ],
)
def test_differences_that_a_diff_shows_badly(make_app, edit, shown):
    app = make_app(FILES)
    file = app.build() / "server.py"
    file.write_bytes(edit(file.read_bytes()))
    assert shown in app.b4c("build", "--check", status=1).stderr


def test_annotations(make_app):
    app = make_app(FILES)
    app.b4c("build", "--out", "deploy")
    app.write({"src/app/a/index.py": WORKFLOW + '"""\n::error::forged\n"""\n', "src/app/b,c/plan.md": ""})
    env = IN_ACTIONS | {"GITHUB_WORKSPACE": str(app.root.parent)}
    shown = app.b4c("build", "--out", "deploy", "--check", status=1, env=env).stderr
    obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", shown)
    assert "forged" in shown and "forged" not in obeyed
    assert (
        "::error file=root/deploy/server/app/a/index.py,line=1,col=1,title=b4c drift%3A changed::" in obeyed
    )

    app.write({"src/app/b,c/index.py": b"\n\nx = (\n"})
    done = app.b4c("check", "--json", status=1, env=env)
    assert json.loads(done.stdout)["diagnostics"]
    assert re.search(
        r"(?m)^::error file=root/src/app/b%2Cc/index.py,line=3,col=5,title=B4_E1100::.*%0A", done.stderr
    )


@pytest.fixture
def new_app(make_app, tmp_path):
    make_app().b4c("init", tmp_path / "new")
    return App(tmp_path / "new")


def test_the_workflow_of_init_passes_actionlint(new_app):
    subprocess.run([program("actionlint"), ".github/workflows/b4c.yml"], cwd=new_app.root, check=True)


def test_the_workflows_steps_and_the_hooks_pass_until_something_drifts(new_app):
    steps = yaml.safe_load((new_app.root / ".github/workflows/b4c.yml").read_text())["jobs"]["drift"]["steps"]
    hooks = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    checks = ("b4c check", "b4c typegen", "b4c build --check")  # test_templates.py runs the app's tests
    commands = [step["run"].split() for step in steps if step.get("run", "").startswith(checks)]
    commands += [hook["entry"].split() + hook.get("args", []) for hook in hooks]

    def statuses():
        return [
            subprocess.run(each, cwd=new_app.root, env=clean_environment()).returncode for each in commands
        ]

    new_app.b4c("build", "--out", "deploy")
    assert statuses() == [0] * 6
    new_app.write({"src/tools/new.py": tool("new")})
    assert statuses() == [0, 1, 1] * 2


def test_pre_commit_accepts_the_hooks():
    subprocess.run(
        [BIN / "pre-commit", "validate-manifest", REPOSITORY / ".pre-commit-hooks.yaml"], check=True
    )
