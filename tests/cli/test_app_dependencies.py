import re
import subprocess
import sys

import pytest
import yaml

from b4c.checks.installed import compare_installed
from b4c.scaffold import create
from b4run.contract import hints
from tests.support.apps import App, agent, clean_environment
from tests.support.dev import Dev


def test_the_workflow_installs_the_apps_own_dependencies_before_it_checks_anything(tmp_path):
    app = App(tmp_path / "app")
    create(str(app.root), "basic")
    app.write({"pyproject.toml": '[project]\nname = "app"\ndependencies = ["humanize>=4"]\n'})
    steps = yaml.safe_load((app.root / ".github/workflows/b4c.yml").read_text())["jobs"]["drift"]["steps"]
    scripts = [step.get("run", "") for step in steps]
    step = scripts[scripts.index("b4c check --types") - 1]

    installer_that_prints = 'python() { [ "$1 $2 $3 $4" = "-m pip install -r" ] && cat "$5"; }\n'
    printed = subprocess.check_output(
        ["bash", "-ec", installer_that_prints + step],
        cwd=app.root,
        env=clean_environment(RUNNER_TEMP=str(tmp_path / "runner temp")),
        text=True,
    )
    assert "humanize>=4" in printed.splitlines()


@pytest.mark.parametrize(
    ("has_pip", "command"),
    [
        (True, "'/uv tools/python' -m pip install 'a>=1'"),
        (False, "uv pip install --python '/uv tools/python' 'a>=1'"),
    ],
)
def test_advice_installs_into_the_environment_of_b4c(monkeypatch, has_pip, command):
    monkeypatch.setattr(hints, "find_spec", lambda name: has_pip)
    monkeypatch.setattr(sys, "executable", "/uv tools/python")
    assert hints.install_command("a>=1") == command


def requirements_in(command, **variables):
    """What the installer is given, once a shell has read the command."""
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {command}"], env=variables, text=True)
    words = printed.splitlines()
    return [each for each in words[words.index("install") + 1 :] if each not in ("--python", sys.executable)]


def test_the_command_holds_extras_urls_and_pins_but_none_that_would_break_b4c():
    found = compare_installed(
        [
            "psycopg[c]>=3",
            "private @ git+https://${TOKEN}@git.example/private@v1",
            "absent==1; python_version >= '3'",
            "for-windows; sys_platform == 'win32'",
            "langgraph==1.0.1",
            "click==7.0",
        ]
    )
    assert requirements_in(hints.install_command(*found.to_install()), TOKEN="a b") == [
        "psycopg[c]>=3",
        "private @ git+https://a b@git.example/private@v1",
        "absent==1",
        "langgraph==1.0.1",
    ]


def test_advice_about_one_package_installs_the_other_missing_ones_too(monkeypatch):
    monkeypatch.setenv(hints.TO_INSTALL, "a==1 langchain-groq==2")
    command = hints.install_command("langchain_groq>=1", "b")
    assert requirements_in(command) == ["a==1", "langchain-groq==2", "b"]


LACKING = {
    "pyproject.toml": '[project]\nname = "app"\ndependencies = ["absent-one>=1", "absent-two[more]"]\n',
    "src/app/a/index.py": agent(imports="import absent_one"),
    "src/app/a/evals/a_eval.py": "",
    "tests/test_a.py": "import absent_two",
    "tests/test_b.py": "def test_b(b4_app): ...",
}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("verify", 2), ("run /a", 1), ("test", 2), ("test tests/test_b.py", 2), ("eval", 1), ("start", 1)],
)
def test_missing_packages_get_one_command_and_no_traceback(make_app, arguments, status):
    app = make_app(LACKING)
    if arguments == "start":
        app.build()
    done = app.b4c(*arguments.split(), status=status)
    printed = done.stdout + done.stderr
    [command] = re.findall(r"Run: (.*)", printed)
    assert requirements_in(command) == ["absent-one>=1", "absent-two[more]"]
    assert "Traceback" not in printed
    if arguments == "verify":
        assert re.findall(r"^failed +(\w+)", printed, re.MULTILINE) == ["packages"]


def test_dev_gives_the_same_command(make_app):
    with Dev(make_app(LACKING), {"B4_DEV_SPARE": "off"}) as dev:
        assert dev.post_run("/a#agent").status_code == 503
        [command] = re.findall(r"Run: (.*)", dev.log)
        assert requirements_in(command) == ["absent-one>=1", "absent-two[more]"]
        assert "Traceback" not in dev.log


def test_a_missing_package_stops_only_the_run_that_imports_it(make_app):
    workflow = """
        async def workflow(state, ctx):
            if state.get("imports"):
                import absent_one
            return {}
    """
    evaluation = """
        from b4c.evals import Case, Eval, contains

        cases = [Case(name=name, input={"imports": True}) for name in "ab"]
        eval = Eval(name="a", dataset=cases, scorers=[contains("a")])
    """
    app = make_app({**LACKING, "src/app/a/index.py": workflow, "src/app/a/evals/a_eval.py": evaluation})
    app.b4c("run", "/a", input="{}")
    assert "'absent-one>=1'" in app.b4c("run", "/a", input='{"imports": true}', status=1).stderr
    done = app.b4c("eval", status=2)
    assert (done.stdout + done.stderr).count("'absent-one>=1'") == 1
