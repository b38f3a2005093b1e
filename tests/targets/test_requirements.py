import tomllib

import pytest
from packaging.requirements import Requirement

from b4c_targets.requirements import BACKGROUND_RUNTIME, JWT_RUNTIME, SCHEDULE_RUNTIME, WORKSPACE_RUNTIME
from b4c_targets.target import load_target, target_names
from b4run.contract.providers import PROVIDERS
from tests.support.apps import REPOSITORY, agent
from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted

ROUTE = {"src/app/a/index.py": WORKFLOW}
LOCK = """
    version = 1

    [[package]]
    name = "shop"
    version = "1"
    source = { virtual = "." }

    [[package]]
    name = "pydantic"
    version = "2.14.1"
    source = { registry = "https://index.test/simple" }

    [[package]]
    name = "my-db"
    version = "3.0"
    source = { registry = "https://index.test/simple" }
    dependencies = [
        { name = "colours", marker = "sys_platform == 'win32'" },
        { name = "maths", version = "1.0", marker = "python_full_version < '3.12'" },
        { name = "maths", version = "2.0", marker = "python_full_version >= '3.12'" },
    ]

    [package.optional-dependencies]
    pool = [{ name = "pools" }]
    unused = [{ name = "pytest" }]

    [[package]]
    name = "pools"
    version = "0.1"
    source = { git = "https://git.test/pools?branch=main#abc123" }
    dependencies = [{ name = "my-db" }]
""" + "".join(
    f'\n    [[package]]\n    name = "{name}"\n    version = "{version}"\n'
    for name, version in [("colours", "0.4"), ("maths", "1.0"), ("maths", "2.0"), ("pytest", "9")]
)


def project(*dependencies, more=""):
    return {"pyproject.toml": f'[project]\nname = "shop"\ndependencies = {list(dependencies)!r}\n{more}'}


def requirements(app):
    return emitted(app)["requirements.txt"].splitlines()[1:]


@pytest.mark.parametrize("target", target_names())
def test_a_bundle_asks_for_the_versions_that_b4c_runs_on(target):
    own = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = {
        **load_target(target).runtime,
        **WORKSPACE_RUNTIME,
        **BACKGROUND_RUNTIME,
        **SCHEDULE_RUNTIME,
        **JWT_RUNTIME,
    }
    assert {Requirement(name + versions) for name, versions in needed.items()} <= set(map(Requirement, own))


def test_only_the_providers_in_use(make_app):
    app = make_app({
        "src/app/a/index.py": agent().replace("gpt-5-mini", "claude-sonnet-5"),
        "src/app/b/index.py": "from langchain_ollama import ChatOllama\n" + WORKFLOW,
    })  # fmt: skip
    names = {Requirement(line).name for line in requirements(app)}
    assert names & {each.package for each in PROVIDERS.values()} == {
        "langchain-anthropic",
        "langchain-ollama",
    }


def test_the_apps_dependencies_without_b4c(make_app):
    lines = requirements(make_app(ROUTE | project("B4C>=0.1", "HTTPX[http2] >= 0.28", "pydantic[email]")))
    assert {"httpx[http2]>=0.28", "pydantic[email]<3,>=2.11.2"} <= set(lines)
    assert not [line for line in lines if "b4c" in line.lower()]


def test_pins_from_a_lock_reach_every_depth_and_no_further(make_app):
    lines = requirements(make_app({**ROUTE, **project("My_DB[pool]"), "uv.lock": LOCK}))
    assert [line for line in lines if "==" in line or "@" in line] == [
        'colours==0.4; sys_platform == "win32"',
        'maths==1.0; python_full_version < "3.12"',
        'maths==2.0; python_full_version >= "3.12"',
        "my-db[pool]==3.0",
        "pools @ git+https://git.test/pools@abc123",
        "pydantic==2.14.1",
    ]


def test_pins_from_constraints_as_pip_tools_and_windows_write_them(make_app):
    constraints = (
        "\ufeff--index-url https://me:hunter2@index.test\r\n\r\n"
        "HTTPX==0.28.1 \\\r\n    --hash=sha256:ab  # via shop\r\nidna==3.7\r\n"
    )
    files = emitted(make_app({**ROUTE, **project("httpx>=0.2"), "constraints.txt": constraints.encode()}))
    assert {"httpx==0.28.1", "-c constraints.txt"} <= set(files["requirements.txt"].splitlines())
    assert files["constraints.txt"].splitlines()[1:] == ["HTTPX==0.28.1", "idna==3.7"]


def test_a_lock_that_the_runtime_cannot_run_on(make_app):
    (found,) = diagnostics(make_app({**ROUTE, **project(), "uv.lock": LOCK.replace("2.14.1", "2.9.0")}))
    assert (found.file, found.line) == ("uv.lock", 9)
    assert found.hint == "Run `uv lock --upgrade-package 'pydantic<3,>=2.11.2'`."


def test_a_git_source_is_not_mistaken_for_a_published_package(make_app):
    source = '[tool.uv.sources]\nours = { git = "https://git.test/ours", tag = "v1" }\n'
    assert "ours @ git+https://git.test/ours@v1" in requirements(
        make_app(ROUTE | project("ours", more=source))
    )


def test_a_credential_is_refused_and_not_shown(make_app):
    app = make_app(ROUTE | project("ours @ git+https://me:hunter2@git.test/ours"))
    shown = app.b4c("build", status=1).stderr
    assert "B4_E1113" in shown and "hunter2" not in shown


@pytest.mark.parametrize(
    ("wanted", "image"),
    [(">=3.9", "3.11"), (">=3.12,<3.14", "3.12"), ("==3.13.2", "3.13"), ("~=3.11.4", "3.11")],
)
def test_requires_python_sets_the_image(make_app, wanted, image):
    app = make_app(ROUTE | project(more=f'requires-python = "{wanted}"'))
    assert f"FROM python:{image}-slim" in emitted(app)["Dockerfile"]


@pytest.mark.parametrize(
    "content",
    [b"[project", b"project = 3", b"[project]\ndependencies = 'httpx'", "[project]".encode("utf-16")],
)
def test_a_broken_pyproject(make_app, content):
    assert diagnose(make_app({**ROUTE, "pyproject.toml": content})) == [("B4_E1113", "pyproject.toml")]


@pytest.mark.parametrize(
    "content", ["[Project]", "[project]\nDependencies = ['a']", "[project]\nrequires_python = '>=3.13'"]
)
def test_a_misspelt_key_is_not_skipped(make_app, content):
    assert diagnose(make_app({**ROUTE, "pyproject.toml": content})) == [("B4_E1113", "pyproject.toml")]


def test_dependencies_that_would_be_left_out_get_a_warning(make_app):
    app = make_app({**ROUTE, "setup.py": "setup(install_requires=read_them())"})
    assert diagnose(app) == [("B4_W1103", "setup.py")]


def test_listing_a_providers_package_answers_the_warning(make_app):
    app = make_app(
        {"src/app/a/index.py": agent(imports="import os").replace('"gpt-5-mini"', 'os.environ["M"]')}
    )
    assert diagnose(app) == [("B4_W1101", "src/app/a/index.py")]
    app.write(project("langchain_anthropic"))
    assert diagnose(app) == []


@pytest.mark.parametrize("query", ["token=hunter2", "a=1&X-Amz-Signature=hunter2", "t=" + "hunter2" * 4])
def test_a_credential_in_a_query(make_app, query):
    shown = make_app(ROUTE | project(f"ours @ https://x.test/o.whl?{query}")).b4c("build", status=1).stderr
    assert "B4_E1113" in shown and "hunter2" not in shown


@pytest.mark.parametrize("line", ["langgraph<1", "pydantic<2", "langchain-core~=0.3.0", "pydantic!=2.*"])
def test_a_range_that_the_runtime_cannot_run_on(make_app, line):
    assert diagnose(make_app(ROUTE | project(line))) == [("B4_E1113", "pyproject.toml")]


def test_what_can_be_installed_is_accepted(make_app):
    lines = ("pydantic>2.14,<2.14.1", "langgraph==1.*", "langgraph<1; python_version<'3.9'", "a>1.0a1,<1.0b1")
    urls = ("b @ https://x.test/b.whl?raw=true", "c @ https://x.test/c.whl?token=${TOKEN}")
    assert diagnose(make_app(ROUTE | project(*lines, *urls))) == []


@pytest.mark.parametrize(("file", "content"), [("uv.lock", LOCK), ("constraints.txt", "my-db==3.0")])
def test_a_stale_pin(make_app, file, content):
    assert diagnose(make_app({**ROUTE, **project("my-db>=4"), file: content})) == [("B4_E1113", file)]


def test_a_project_file_in_another_letter_case(make_app):
    assert diagnose(make_app({**ROUTE, "PyProject.toml": ""})) == [("B4_E1113", "PyProject.toml")]
