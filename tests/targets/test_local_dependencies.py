"""uv workspaces, path dependencies, and included code that `langgraph.json` names."""

import json
import subprocess
import sys
import zipfile

import pytest

from tests.support.apps import clean_environment
from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted

ROUTE = {"src/app/a/index.py": "import shared\n" + WORKFLOW}
BY_PATH = '[tool.uv.sources]\nshared = { path = "../common" }'
MEMBERS = "[tool.uv.sources]\nshared = { workspace = true }\nbase = { workspace = true }\n"
LOCK = (
    '[[package]]\nname = "idna"\nversion = "3.7"\n[[package]]\nname = "shared"\nsource = { editable = "x" }\n'
)


def project(name, *dependencies, more=""):
    return f'[project]\nname = "{name}"\nversion = "1.2"\ndependencies = {list(dependencies)!r}\n{more}\n'


def by_path(files, more=""):
    own = {"pyproject.toml": project("shop", "shared", more=BY_PATH)}
    theirs = {"pyproject.toml": project("shared", more=more), **files}
    return ROUTE | own | {f"../common/{name}": text for name, text in theirs.items()}


def test_a_workspace_member_runs_without_the_repository(make_app):
    extras = '[project.optional-dependencies]\nweb = ["httpx"]\nunused = ["rich"]'
    app = make_app({
        **ROUTE,
        "pyproject.toml": project("shop", "shared[web]"),
        "../pyproject.toml": '[tool.uv.workspace]\nmembers = ["root", "libs/*"]\n' + MEMBERS,
        "../uv.lock": LOCK,
        "../libs/one/pyproject.toml": project("shared", "base", more=extras),
        "../libs/one/src/shared/__init__.py": "from base import WORD",
        "../libs/one/src/shared/prompt.txt": "Be brief.",
        "../libs/one/src/shared/.env": "KEY=hunter2",
        "../libs/one/src/shared/test_it.py": "",
        "../libs/two/pyproject.toml": project("base", "idna", "shared"),
        "../libs/two/base.py": "WORD = 'tea'",
    })  # fmt: skip
    bundle = app.build()
    lines = set((bundle / "requirements.txt").read_text().splitlines())
    assert {"httpx", "idna==3.7"} < lines and not {"rich", "shared", "base"} & lines
    assert sorted(each.name for each in (bundle / "shared").iterdir()) == ["__init__.py", "prompt.txt"]
    script = "import shared, importlib.metadata as m; print(shared.WORD, m.version('shared'))"
    shown = subprocess.check_output([sys.executable, "-Bc", script], cwd=bundle, env=clean_environment())
    assert shown == b"tea 1.2\n"
    app.write({"../libs/two/base.py": "WORD = 'milk'"})
    assert "base.py" in app.b4c("build", "--check", status=1).stderr


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("shared/__init__.py", ""),
        ("code/shared/__init__.py", '[tool.hatch.build.targets.wheel]\npackages = ["code/shared"]'),
        ("code/shared/__init__.py", '[tool.setuptools.packages.find]\nwhere = ["code"]'),
        ("code/__init__.py", '[tool.setuptools.package-dir]\nshared = "code"'),
        ("code/shared/__init__.py", '[tool.poetry]\npackages = [{ include = "shared", from = "code" }]'),
        ("code/shared/__init__.py", '[tool.uv.build-backend]\nmodule-root = "code"'),
    ],
)
def test_the_backends_settings_say_what_is_copied(make_app, file, settings):
    files = emitted(make_app(by_path({file: "x = 1", "scripts/release.py": ""}, settings)))
    assert files["shared/__init__.py"] == "x = 1" and "scripts/release.py" not in files


def test_a_wheel(make_app):
    app = make_app(ROUTE | {"pyproject.toml": project("shop", "shared @ file:///${PROJECT_ROOT}/shared.whl")})
    with zipfile.ZipFile(app.root / "shared.whl", "w") as wheel:
        wheel.writestr("shared.py", "x = 1")
        wheel.writestr(
            "shared-1.dist-info/METADATA",
            "Name: shared\nRequires-Dist: idna\nRequires-Dist: rich; extra == 'x'",
        )
    files = emitted(app)
    assert files["shared.py"] == "x = 1" and "idna" in files["requirements.txt"]
    assert "rich" not in files["requirements.txt"]
    with zipfile.ZipFile(app.root / "shared.whl", "a") as wheel:
        wheel.writestr("../out.py", "")
    assert "leaves the wheel" in diagnostics(app)[0].message


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (ROUTE | {"pyproject.toml": project("shop", "shared", more=BY_PATH)}, "does not exist"),
        (ROUTE | {"pyproject.toml": project("shop", "shared", more=MEMBERS)}, "not a member"),
        (by_path({}, '[build-system]\nbuild-backend = "maturin"'), "must be compiled"),
        (by_path({}, 'dynamic = ["dependencies"]'), "only a build could tell"),
        (by_path({"README.md": ""}), "no code"),
        (by_path({"shared.py": ""}) | {"src/shared.py": ""}, "both be imported as `shared`"),
        (by_path({"src/server.py": "", "src/shared.py": ""}), "installs `server`"),
    ],
)
def test_what_cannot_be_copied_is_an_error(make_app, files, reason):
    (found,) = diagnostics(make_app(files))
    assert found.is_error and reason in found.message


def test_the_lock_of_a_project_that_only_contains_the_app_is_skipped(make_app):
    outer = {"../pyproject.toml": project("other"), "../uv.lock": LOCK}
    app = make_app(ROUTE | outer | {"pyproject.toml": project("shop", "idna")})
    assert "idna" in emitted(app)["requirements.txt"].splitlines()


def test_a_stale_pin_is_shown_in_the_workspaces_lock(make_app):
    outer = {"../pyproject.toml": '[tool.uv.workspace]\nmembers = ["*"]', "../uv.lock": LOCK}
    app = make_app(outer | {"src/app/a/index.py": WORKFLOW, "pyproject.toml": project("shop", "idna>=4")})
    assert diagnose(app) == [("B4_E1113", "../uv.lock")]


def test_langgraph_json_can_name_and_import_included_code(make_app):
    app = make_app({
        **ROUTE,
        "b4_config.py": 'from b4run import Config\nconfig = Config(include=["shared", "libs/site_app"])',
        "langgraph.json": '{"auth": {"path": "./auth.py:auth"}, "http": {"app": "libs/site_app/web.py:app"}}',
        "auth.py": "from shared import auth",
        "shared/__init__.py": "auth = 1",
        "libs/site_app/web.py": "from . import pages",
        "libs/site_app/pages.py": "",
    })  # fmt: skip
    assert diagnose(app, "langgraph") == []
    assert json.loads(emitted(app, "langgraph")["langgraph.json"])["http"] == {"app": "./site_app/web.py:app"}
