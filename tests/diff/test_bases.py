"""What `b4c diff` takes as its base, and what it prints."""

import json
import subprocess

import pytest
import yaml

from tests.support.apps import App, agent, clean_environment
from tests.support.compiler import contents, tool

INDEX = "src/app/support/index.py"
FILES = {INDEX: agent('tools={"approve": ["refund"]}'), "src/tools/refund.py": tool("refund")}
LOST = "`/support` can now reach `refund` without approval"


def git(folder, *arguments):
    user = ("-c", "user.name=Ann", "-c", "user.email=ann@example.com")
    subprocess.run(["git", *user, *arguments], cwd=folder, env=clean_environment(), check=True)


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Change")


def messages(app, base, status):
    return [
        each["message"]
        for each in json.loads(app.b4c("diff", base, "--json", status=status).stdout)["changes"]
    ]


def test_a_revision_of_an_app_in_a_subfolder(tmp_path):
    commit(tmp_path)
    config = (
        'from b4run import Config\nconfig = Config(include=["../common"], auth=lambda r: __import__("os"))\n'
    )
    guarded = agent('tools={"approve": NAMES}', "from common.names import NAMES")
    more = {"b4_config.py": config, "../common/names.py": "NAMES = ['refund']\n", "workspace/.keep": ""}
    app = App(tmp_path / "my app", FILES | more | {INDEX: guarded, "kept/look.py": tool("look")})
    (app.root / "src/tools/look.py").symlink_to("../../kept/look.py")
    commit(tmp_path)
    assert messages(app, "HEAD", 0) == []
    assert messages(app, "HEAD~", 0) == ["`/support` is new"]
    app.write({"../common/names.py": "NAMES = []\n", "../.gitattributes": "* filter=mark\n"})
    git(tmp_path, "config", "filter.mark.smudge", "touch filtered; cat")
    before = contents(tmp_path)
    assert json.loads(app.b4c("diff", "HEAD", "--json", status=1).stdout)["changes"] == [
        {"severity": "authority", "route": "/support", "message": LOST, "file": INDEX, "line": 3}
    ]
    assert contents(tmp_path) == before


def test_a_moved_app_is_compared_with_its_earlier_folder(tmp_path):
    for folder in ("one", "two", "stays"):
        App(tmp_path / "apps" / folder, FILES)
    commit(tmp_path)
    app = App((tmp_path / "apps/one").rename(tmp_path / "desk"), {INDEX: agent()})
    assert messages(app, "HEAD", 1) == [LOST]
    (tmp_path / "apps/two").rename(tmp_path / "two")
    assert "any of apps/one/, apps/two/" in app.b4c("diff", "HEAD", status=2).stderr
    assert messages(App(tmp_path / "two"), "HEAD", 0) == []


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_gate_behind_two_links(make_app, is_absolute):
    app = make_app(
        FILES | {"gates/v1/gate.py": "from b4run import allow\ndef middleware(req): return allow()\n"}
    )
    (app.root / "gates/now").symlink_to("v1")
    link = app.root / "src/middleware.py"
    link.symlink_to(f"{app.root if is_absolute else '..'}/gates/now/gate.py")
    commit(app.root)
    link.unlink()
    assert messages(app, "HEAD", 1) == ["the middleware is gone"]


@pytest.mark.parametrize("base", ["absent", "--output=x", "", "src", "HEAD:src", "HEAD..HEAD", "^HEAD"])
def test_a_bad_base(make_app, base):
    app = make_app(FILES)
    commit(app.root)
    assert "error: " in app.b4c("diff", "--", base, status=2).stderr


def test_a_base_that_does_not_compile_fails_closed(make_app):
    app = make_app(FILES | {INDEX: "agent = (", "b4_config.py": "config = ("})
    commit(app.root)
    app.write({INDEX: agent(), "b4_config.py": "from b4run import Config\nconfig = Config()\n"})
    assert ["cannot be compared" in each for each in messages(app, "HEAD", 1)] == [True, True]


@pytest.mark.parametrize("target", ["server", "edge", "langgraph"])
def test_a_bundle_of_any_target(make_app, target):
    app = make_app(FILES | {"src/app/(shop)/[id]/x-y/index.py": agent()})
    bundle = app.build(target)
    assert messages(app, bundle, 0) == []
    app.write({INDEX: agent()})
    assert messages(app, bundle, 1) == [LOST]
    (bundle / "b4_sources.json").write_text('{"b4_manifest.py": "/absent/x.py"}')
    assert "damaged" in app.b4c("diff", bundle, status=2).stderr


@pytest.mark.parametrize("file", ["auth.py", "src/auth.py"])
def test_the_auth_of_langgraphs_server(make_app, file):
    auth = "from langgraph_sdk import Auth\nauth = Auth()\n"
    auth += "@auth.on\nasync def on(ctx, value): return False\n"
    app = make_app(FILES | {file: auth, "langgraph.json": json.dumps({"auth": {"path": f"./{file}:auth"}})})
    commit(app.root)
    bases = ("HEAD", app.build("langgraph"))
    assert [messages(app, each, 0) for each in bases] == [[], []]
    app.write({file: auth.replace("False", "True")})
    assert all("cannot be compared" in messages(app, each, 1)[0] for each in bases)


def test_the_summary_keeps_names_as_text(make_app, tmp_path):
    app, summary = make_app(FILES), tmp_path / "summary.md"
    bundle = app.build()
    app.write({INDEX: agent(), "src/app/x`<img src=x>*b*/index.py": agent()})
    done = app.b4c(
        "diff", bundle, status=1, env={"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    )
    assert done.stdout.startswith(f"authority (1)\n  {LOST}  {INDEX}:3\ncompatible (1)\n")
    assert f"### Authority (1)\n\n- {LOST} (`{INDEX}:3`)\n" in summary.read_text()
    assert r"- `/x`\<img src\=x\>\*b\*\` is new" in summary.read_text()


def test_the_workflow_of_init_compares_a_merge_with_its_base(make_app, tmp_path):
    make_app().b4c("init", tmp_path / "new")
    app = App(tmp_path / "new")
    commit(app.root)
    app.write({"src/tools/erase.py": tool("erase")})
    commit(app.root)
    job = yaml.safe_load((app.root / ".github/workflows/b4c.yml").read_text())["jobs"]["diff"]
    assert "can now reach `erase`" in app.b4c(*job["steps"][-1]["run"].split()[1:], status=1).stdout
