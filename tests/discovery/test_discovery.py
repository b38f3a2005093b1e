import os
import unicodedata

import pytest

from tests.support.apps import agent
from tests.support.compiler import WORKFLOW, diagnose, emitted, ir_of, tool

A = {"src/app/a/index.py": agent()}


def ids(app):
    return [route.id for route in ir_of(app).routes]


def bundled(app):
    return {file.bundled for file in ir_of(app).files}


def test_every_kind_of_segment(make_app):
    folders = [
        "",
        "(g)/plain/",
        "[one]/",
        "x/[...rest]/",
        "y/[[...maybe]]/",
        "_private/",
        ".hidden/",
        "_p/q/",
    ]
    routes = ir_of(make_app({f"src/app/{folder}index.py": WORKFLOW for folder in folders})).routes
    assert {route.id: [tuple(param) for param in route.params] for route in routes} == {
        "/": [],
        "/plain": [],
        "/[one]": [("one", "one")],
        "/x/[...rest]": [("rest", "rest")],
        "/y/[[...maybe]]": [("maybe", "optional_rest")],
    }


def test_local_tools_shadow_shared_ones_and_private_files_are_not_tools(make_app):
    app = make_app({
        **A,
        "src/app/a/tools/find.py": tool("find"),
        "src/app/a/tools/_helpers.py": "",
        "src/app/a/tools/__init__.py": "",
        "src/app/a/tools/index.py": tool("index"),
        "src/tools/find.py": tool("find"),
        "src/tools/shared.py": tool("shared"),
    })  # fmt: skip
    (route,) = ir_of(app).routes
    assert [each.file for each in route.tools] == [
        "src/app/a/tools/find.py",
        "src/app/a/tools/index.py",
        "src/tools/shared.py",
    ]


def test_a_route_may_be_named_like_a_convention(make_app):
    names = ["evals", "tests", "tools"]
    app = make_app({f"src/app/{name}/index.py": WORKFLOW for name in names})
    assert ids(app) == [f"/{name}" for name in names]
    assert bundled(app) == {f"app/{name}/index.py" for name in names}


def test_conventional_names_in_another_letter_case(make_app):
    app = make_app({
        "src/app/a/Index.PY": agent(),
        "src/app/a/Tools/find.py": tool("find"),
        "src/app/a/PLAN.md": b"\xef\xbb\xbf- [ ] One\r\n- [ ] Two\r\n",
    })  # fmt: skip
    (route,) = ir_of(app).routes
    assert ([each.name for each in route.tools], route.plan) == (
        ["find"],
        (("One", "pending"), ("Two", "pending")),
    )


def test_two_spellings_of_one_convention_are_ambiguous(make_app):
    app = make_app({**A, "src/app/a/plan.md": "", "src/app/a/Plan.md": ""})
    if len(os.listdir(app.root / "src/app/a")) == 2:
        pytest.skip("this disk ignores letter case")
    assert ("B4_E1104", "src/app/a/plan.md") in diagnose(app)


def test_an_accent_stored_as_two_characters(make_app):
    app = make_app({f"src/app/{unicodedata.normalize('NFD', 'café')}/index.py": WORKFLOW})
    assert (ids(app), bundled(app)) == (["/café"], {"app/café/index.py"})


@pytest.mark.parametrize(("file", "limit"), [("plan.md", 64), ("memory.md", 32), ("skills/s/SKILL.md", 256)])
def test_marker_limits(make_app, file, limit):
    start = "---\ndescription: A skill.\n---\n"
    app = make_app({**A, f"src/app/a/{file}": start.ljust(limit * 1024, "x")})
    assert ("B4_E1101", f"src/app/a/{file}") not in diagnose(app)
    app.write({f"src/app/a/{file}": start.ljust(limit * 1024 + 1, "x")})
    assert ("B4_E1101", f"src/app/a/{file}") in diagnose(app)


def test_secrets_tests_and_litter_stay_behind(make_app):
    behind = [
        *("src/.env", "src/lib/.env.local", "src/prod.env", "src/lib/__pycache__/x.pyc", "src/lib/x.py~"),
        *("src/app/a/run_test.py", "src/app/a/evals/q_eval.py", "src/app/a/evals/cases.jsonl"),
        *("src/tests/helpers.py", "src/lib/test_x.py", "src/conftest.py", "src/shop.egg-info/PKG-INFO"),
        *("src/venv/pyvenv.cfg", "src/venv/lib/x.py", "workspace/tool-outputs/big.txt", "workspace/.env"),
    ]
    app = make_app(
        {**A, **dict.fromkeys(behind, "not python ("), "src/lib/data.csv": "", "workspace/a.md": ""}
    )
    assert bundled(app) == {"app/a/index.py", "lib/data.csv", "workspace/a.md"}


def test_code_that_only_looks_like_a_test_is_bundled(make_app):
    app = make_app({
        "src/app/a/index.py": agent(imports="from lib import ab_test"),
        "src/lib/ab_test.py": "from . import test_groups\n",
        "src/lib/test_groups.py": "",
        "src/tools/test_connection.py": tool("test_connection"),
    })  # fmt: skip
    assert bundled(app) == {
        "app/a/index.py",
        "lib/ab_test.py",
        "lib/test_groups.py",
        "tools/test_connection.py",
    }


def test_only_folders_that_lead_to_routes_are_renamed(make_app):
    app = make_app({
        "src/app/(g)/class/my-route/[id]/index.py": WORKFLOW,
        "src/app/(g)/class/my-route/[id]/my-data/a-b.txt": "",
        "src/html/page.html": "",
        "src/tools/get-it.py": tool("get_it"),
    })  # fmt: skip
    folder = "app/_group_g/class_/my_route/_param_id"
    assert bundled(app) == {
        f"{folder}/index.py",
        f"{folder}/my-data/a-b.txt",
        "html/page.html",
        "tools/get_it.py",
    }
    assert "html/__init__.py" not in emitted(app)  # it would hide the standard library's


def test_links(make_app, tmp_path):
    app = make_app({**A, "common/notes.txt": "inside", ".env": "KEY=secret"})
    (tmp_path / "outside.txt").write_text("outside")
    links = {"in": "../common", "loop": ".", "out": tmp_path, "secret": "../.env", "self": "self"}
    for name, target in links.items():
        (app.root / "src" / name).symlink_to(target)
    os.mkfifo(app.root / "src/pipe.py")
    assert bundled(app) == {"app/a/index.py", "in/notes.txt"}
    assert diagnose(app) == [("B4_W1102", f"src/{name}") for name in ("loop", "out", "secret", "self")]


def test_a_name_that_is_not_utf8(make_app):
    app = make_app(A)
    try:
        (app.root / os.fsdecode(b"src/caf\xe9.txt")).write_text("")
    except OSError:
        pytest.skip("this disk refuses such names")
    assert "B4_E1100" in app.b4c("build", status=1).stderr


def test_an_import_that_may_fail_is_no_error(make_app):
    source = "try:\n    from . import local\n    from .local import X\nexcept ImportError:\n    X = 1\n"
    assert diagnose(make_app({"src/app/a/index.py": source + WORKFLOW})) == []


def test_secrets_under_other_names_stay_behind(make_app):
    key = '{"private_key": "-----BEGIN PRIVATE KEY-----hunter2"}'
    app = make_app({
        **A,
        "b4_config.py": 'from b4run import Config\nconfig = Config(env="./src/local.txt")',
        "langgraph.json": '{"env": "src/hosted.cfg"}',
        **dict.fromkeys(("src/local.txt", "src/hosted.cfg", "src/env.production", "src/a.env.local"), "K=1"),
        **dict.fromkeys(("src/account.json", "src/id_rsa"), key),
        "src/ca.pem": "-----BEGIN CERTIFICATE-----",
    })  # fmt: skip
    assert bundled(app) == {"app/a/index.py", "b4_config.py", "ca.pem"}
    shown = app.b4c("check").stderr
    assert shown.count("holds a private key") == 2 and "hunter2" not in shown


def test_a_test_beside_its_tool_is_no_tool(make_app):
    tests = dict.fromkeys(("src/tools/test_greet.py", "src/tools/greet_test.py"), tool("test_greet"))
    assert bundled(make_app({**A, **tests, "src/tools/greet.py": tool("greet")})) == {
        "app/a/index.py",
        "tools/greet.py",
    }


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("src/tools/crm/find.py", ("B4_W1103", "src/tools/crm")),
        ("src/app/a/tools/list/index.py", ("B4_W1103", "src/app/a/tools/list")),
        ("B4_Config.py", ("B4_E1104", "B4_Config.py")),
        ("src/tools/get-it.py", ("B4_E1104", "src/app/a/tools/get_it.py")),
    ],
)
def test_nothing_is_passed_over_in_silence(make_app, file, expected):
    app = make_app({**A, "src/app/a/tools/get_it.py": tool("get_it"), file: tool("get_it")})
    assert diagnose(app) == [expected]
