"""Dependencies as Poetry, pip, uv and `langgraph.json` list them."""

import json
import re
import shlex
import subprocess
import sys
import zipfile

import pytest
from click.testing import CliRunner
from uv import find_uv_bin

from b4c.cli.init import command as init
from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted

ROUTE = {"src/app/a/index.py": WORKFLOW}


def own_lines(app, file="requirements.txt"):
    return [line for line in emitted(app)[file].splitlines() if line.startswith("my-")]


def pyproject(*dependencies, more=""):
    return f'[project]\nname = "shop"\nversion = "1"\ndependencies = {json.dumps(dependencies)}\n{more}'


def uv_lock(**packages):
    """From `name="version need need"`."""
    return "".join(
        f'[[package]]\nname = "{name.replace("_", "-")}"\nversion = "{version}"\n'
        f"dependencies = [{', '.join(f'{{ name = {json.dumps(each)} }}' for each in needs)}]\n"
        for name, (version, *needs) in zip(packages, map(str.split, packages.values()), strict=True)
    )


def publish(folder, *releases, python="3.9"):
    """From `"name version need need"`."""
    for name, version, *needs in map(str.split, releases):
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        fields += (f"Requires-Python: >={python}", *(f"Requires-Dist: {each}" for each in needs))
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(fields))


def uv(app, folder, command):
    options = ["--quiet", "--no-index", "--find-links", folder, "--python", sys.executable]
    subprocess.run([find_uv_bin(), *shlex.split(command), *options], cwd=app.root, check=True)


@pytest.mark.parametrize(
    ("written", "line"),
    [
        ('"^1.2.3"', "my-db<2,>=1.2.3"),
        ('"^0.2.3"', "my-db<0.3,>=0.2.3"),
        ('"^0.0"', "my-db<0.1,>=0.0"),
        ('"~1.2.3"', "my-db<1.3,>=1.2.3"),
        ('"~=1.2"', "my-db~=1.2"),
        ('"1.2.*"', "my-db==1.2.*"),
        ('"*"', "my-db"),
        ('">= 1.2 < 1.5"', "my-db<1.5,>=1.2"),
        ('"^1.2 || ^2.0"', "my-db>=1.2"),
        ('{ version = "2", extras = ["a"], python = ">=3.12" }', 'my-db[a]==2; python_version >= "3.12"'),
        ('{ git = "https://git.test/db", tag = "v1" }', "my-db @ git+https://git.test/db@v1"),
    ],
)
def test_poetrys_versions(make_app, written, line):
    others = 'python = "^3.12"\nmy-spare = { version = "1", optional = true }'
    app = make_app({**ROUTE, "pyproject.toml": f"[tool.poetry.dependencies]\nmy-db = {written}\n{others}"})
    assert own_lines(app) == [line]
    assert "python:3.12" in emitted(app)["Dockerfile"]


def test_poetrys_lock_pins_what_is_needed(make_app):
    lock = """
        [[package]]
        name = "My_DB"
        version = "1.4"
        dependencies.my-core = ">=1"
        dependencies.my-fast = { version = "*", optional = true, markers = 'extra == "fast"' }
        dependencies.my-docs = { version = "*", optional = true }
        extras = { fast = ["my-fast (>=1)"], docs = ["my-docs"] }
    """ + "".join(f'\n[[package]]\nname = "my-{name}"\nversion = "2"' for name in ("core", "fast", "docs"))
    settings = '[tool.poetry.dependencies]\nmy-db = { version = "^1", extras = ["fast"] }'
    app = make_app({**ROUTE, "pyproject.toml": settings, "poetry.lock": lock})
    assert own_lines(app) == ["my-core==2", "my-db[fast]==1.4", "my-fast==2"]


def test_requirements_as_pip_reads_them(make_app):
    lines = [
        "--extra-index-url https://me:hunter2@index.test/simple",
        "-e .",
        "-e ./lib",
        "my-db[a]==1.0 \\\n    --hash=sha256:00  # pinned",
        "-r deps/more.txt",
        "git+https://git.test/us/my-git.git@feature/x",
        "-e git+ssh://git@git.test/us/repo#egg=my-egg&subdirectory=egg",
    ]
    files = {
        "deps/more.txt": "my-more\n-c pins.txt\n-r ../requirements.txt",
        "deps/pins.txt": "my-more==3",
        "lib/pyproject.toml": '[project]\nname = "lib"\ndependencies = ["my-inner"]',
        "lib/lib.py": "",
    }
    app = make_app({**ROUTE, **files})
    (app.root / "requirements.txt").write_text("\r\n".join(lines), "utf-16")
    assert diagnose(app) == [("B4_W1103", "requirements.txt")]
    assert own_lines(app) == [
        "my-db[a]==1.0",
        "my-egg @ git+ssh://git@git.test/us/repo#subdirectory=egg",
        "my-git @ git+https://git.test/us/my-git.git@feature/x",
        "my-inner",
        "my-more==3",
    ]
    assert "lib.py" in emitted(app) and "hunter2" not in str(emitted(app))


def test_a_conflict_is_reported_in_the_file_that_holds_it(make_app):
    app = make_app({**ROUTE, "requirements.txt": "-r old.txt", "old.txt": "pydantic<2"})
    assert diagnose(app) == [("B4_E1113", "old.txt")]


def test_a_credential_in_requirements_is_refused_and_not_shown(make_app):
    app = make_app({**ROUTE, "requirements.txt": "ours @ git+https://me:hunter2@git.test/ours"})
    shown = app.b4c("check", status=1).stderr
    assert "holds a credential" in shown and "hunter2" not in shown


def test_langgraph_json_lists_packages_folders_and_a_python(make_app):
    settings = {"dependencies": [".", "./a", "./b", "my-own>=1"], "python_version": "3.12"}
    files = {"a/requirements.txt": "my-a", "b/setup.py": "NEEDS = ['my-b']\nsetup(install_requires=NEEDS)"}
    app = make_app({**ROUTE, **files, "langgraph.json": json.dumps(settings)})
    assert own_lines(app) == ["my-a", "my-b", "my-own>=1"]
    assert "python:3.12" in emitted(app)["Dockerfile"]


@pytest.mark.parametrize("lock", ["", uv_lock(my_plugin="1 my-base", my_base="2")], ids=["free", "locked"])
def test_an_override_installs(make_app, tmp_path, lock):
    publish(tmp_path, "my_plugin 1 my-base<2", "my_base 2", "my_base 3")
    more = '[tool.uv]\noverride-dependencies = ["my-base>=2"]\nconstraint-dependencies = ["my-base<4"]'
    app = make_app({**ROUTE, "pyproject.toml": pyproject("my-plugin", more=more), "uv.lock": lock})
    files = emitted(app)
    assert "--override b4_overrides.txt" in files["Dockerfile"]
    assert own_lines(app, "constraints.txt") == ["my-base<4"]
    (tmp_path / "own.txt").write_text("\n".join(own_lines(app)))
    (tmp_path / "overrides.txt").write_text(files["b4_overrides.txt"])
    options = ["--no-index", "-f", ".", "-p", sys.executable, "--override", "overrides.txt", "own.txt"]
    resolved = subprocess.check_output([find_uv_bin(), "pip", "compile", *options], cwd=tmp_path, text=True)
    assert f"my-base=={2 if lock else 3}" in resolved
    assert diagnose(app, "server") == []
    [warning] = diagnostics(app, "langgraph")
    assert (warning.file, "override-dependencies" in warning.message) == ("pyproject.toml", True)


def test_init_says_where_a_bundle_installs_differently(tmp_path):
    more = '[tool.uv]\noverride-dependencies = ["my-base>=2"]'
    (tmp_path / "pyproject.toml").write_text(pyproject("langgraph-cli[inmem]", "my-plugin", more=more))
    (tmp_path / "langgraph.json").write_text('{"graphs": {"a": "./agent.py:graph"}}')
    (tmp_path / "agent.py").write_text("from langgraph.graph import StateGraph\ngraph = StateGraph(dict)\n")
    done = CliRunner().invoke(init, ["--json", "--from-langgraph", f"{tmp_path}/langgraph.json"])
    notes = {each["what"]: each["advice"] for each in json.loads(done.stdout)["not_carried_over"]}
    assert "LangGraph's server" in notes["langgraph-cli"]
    assert "--override b4_overrides.txt" in notes["override-dependencies"]


@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("", []),
        ("import dotenv", ["python-dotenv"]),
        ("import langgraph_api", ["langgraph-api", "structlog"]),
    ],
)
def test_langgraphs_server_stays_out_unless_it_is_imported(make_app, code, kept):
    needs = {"langgraph_cli": "1 langgraph-api python-dotenv", "langgraph_api": "1 structlog"}
    lock = uv_lock(**needs, python_dotenv="1", structlog="1")
    app = make_app(
        {**ROUTE, "src/lib.py": code, "pyproject.toml": pyproject("langgraph-cli"), "uv.lock": lock}
    )
    lines = emitted(app)["requirements.txt"].splitlines()
    assert [line.removesuffix("==1") for line in lines if line.endswith("==1")] == kept


@pytest.mark.parametrize("python", ["3.10", "3.11"])
def test_the_hint_for_a_pin_that_another_package_holds_back(make_app, tmp_path, python):
    publish(tmp_path, "a_kit 1 langgraph<1", "langgraph 0.6")
    app = make_app({**ROUTE, "pyproject.toml": pyproject("a-kit", more=f'requires-python = ">={python}"')})
    uv(app, tmp_path, "lock")
    publish(tmp_path, "a_kit 2 langgraph", "langgraph 1.2", "langgraph 2", python="3.11")
    (found,) = diagnostics(app)
    assert (app.root / found.file).read_text().splitlines()[found.line - 1] == 'name = "langgraph"'
    uv(app, tmp_path, re.search("`uv (lock.*?)`", found.hint)[1])
    assert diagnose(app) == []
    assert "langgraph==1.2" in emitted(app)["requirements.txt"]


def test_the_hint_for_a_range_also_moves_the_lock(make_app, tmp_path):
    publish(tmp_path, "langgraph 0.6", "langgraph 1.2")
    python = 'requires-python = ">=3.11"'
    app = make_app({**ROUTE, "pyproject.toml": pyproject("langgraph<1", more=python)})
    uv(app, tmp_path, "lock")
    (found,) = diagnostics(app)
    wanted, command = re.findall("`(.*?)`", found.hint)
    app.write({found.file: pyproject(wanted, more=python)})
    uv(app, tmp_path, command.removeprefix("uv "))
    assert diagnose(app) == []


def test_poetrys_hint_names_what_holds_a_pin_back(make_app):
    lock = '[[package]]\nname = "a-kit"\nversion = "1"\ndependencies.langgraph = "<1"\n'
    lock += '[[package]]\nname = "langgraph"\nversion = "0.6"'
    settings = '[tool.poetry.dependencies]\na-kit = "^1"'
    (found,) = diagnostics(make_app({**ROUTE, "pyproject.toml": settings, "poetry.lock": lock}))
    assert found.file == "poetry.lock"
    assert re.findall("`(.*?)`", found.hint) == ["poetry update a-kit langgraph", "a-kit<2,>=1"]


def test_a_pre_release_is_kept(make_app):
    app = make_app({**ROUTE, "pyproject.toml": pyproject(), "uv.lock": uv_lock(langgraph="1.0.10rc1")})
    assert "langgraph==1.0.10rc1" in emitted(app)["requirements.txt"].splitlines()


@pytest.mark.parametrize(("declared", "faults"), [((), []), (("croniter",), [("B4_E1113", "uv.lock")])])
def test_background_runs_raise_a_pin_that_the_app_did_not_choose(make_app, declared, faults):
    files = {"pyproject.toml": pyproject(*declared), "uv.lock": uv_lock(croniter="6.0.0", pyyaml="6.0.1")}
    app = make_app({**ROUTE, **files, "b4_config.py": "import b4run\nconfig = b4run.Config(background={})"})
    assert diagnose(app) == faults
    assert faults or {"croniter==6.2.4", "pyyaml==6.0.2"} <= {*emitted(app)["requirements.txt"].split()}
