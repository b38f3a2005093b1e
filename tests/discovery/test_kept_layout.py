"""`Config(include=["src"])`, paths inside an included one, and `data_files`."""

import pytest

from tests.support.compiler import diagnose, emitted

ROUTE = {"src/app/a/index.py": "async def workflow(input):\n    return 1\n"}


def config(options):
    return {"b4_config.py": f"from b4run import Config\nconfig = Config({options})"}


def test_src_as_a_package_frees_the_names_in_it(make_app):
    files = {"src/server.py": "import types\nfrom .types import x", "src/types.py": "x = 1"}
    app = make_app({**ROUTE, **files, **config('include=["src"]')})
    assert diagnose(app) == []
    assert {"src/server.py", "src/app/a/index.py"} <= emitted(app).keys()


@pytest.mark.parametrize(("include", "found"), [([], [("B4_E1110", "src/one.py")]), (["src/two.py"], [])])
def test_a_module_of_that_package_has_a_short_name_only_if_it_is_listed(make_app, include, found):
    files = {"src/one.py": "from two import x", "src/two.py": "x = 1"}
    assert diagnose(make_app({**ROUTE, **files, **config(f"include={['src', *include]}")})) == found


def test_data_files_keep_their_paths_and_leave_secrets_behind(make_app):
    files = dict.fromkeys(
        ("my-data/a/run.py", "my-data/.env", "my-data/keys.json", "conf/a.md", "conf/b.md"), "("
    )
    app = make_app(
        {**ROUTE, **files, ".gitignore": "keys.json", **config('data_files=["my-data", "conf/a.md"]')}
    )
    assert files.keys() & emitted(app).keys() == {"my-data/a/run.py", "conf/a.md"}


@pytest.mark.parametrize("path", ["gone.md", "../up.md", ".env", "prod.env", "link.md", "src/app", "a.md"])
def test_data_files_that_cannot_be_bundled_are_refused(make_app, path):
    files = dict.fromkeys((".env", "prod.env", "a.md", "src/a.md"), "")
    app = make_app({**ROUTE, **files, **config(f"data_files={[path]}")})
    (app.root / "link.md").symlink_to(".env")
    assert [code[3] for code, _ in diagnose(app)] == ["E"]


GATE = "from b4run import reject\ndef middleware(req):\n    return reject(403)\n"


def test_server_dir_frees_the_names_in_src(make_app):
    files = {"src/middleware.py": "class Trim: ...", "src/hosting/middleware.py": GATE}
    app = make_app({**ROUTE, **files, **config('server_dir="src/hosting"')})
    assert diagnose(app) == []
    assert "hosting" in str(emitted(app)["b4_manifest.py"])


def test_a_gate_that_server_dir_leaves_behind_is_an_error(make_app):
    files = {"src/middleware.py": GATE, "src/hosting/__init__.py": ""}
    app = make_app({**ROUTE, **files, **config('server_dir="src/hosting"')})
    assert [(code[3], file) for code, file in diagnose(app)] == [("E", "src/middleware.py")]
