"""An app with owners reaches LangGraph's server only with handlers for threads and the store."""

import itertools
import json
import re

import pytest
from langgraph_sdk import Auth

from b4c.names import Places
from b4c.project.auth_handlers import read_auth
from tests.support import forks
from tests.support.apps import clean_environment
from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted
from tests.support.hosts import LangGraphServer

ROUTE = {"src/app/a/index.py": WORKFLOW}
SIGN_IN = """\
from langgraph_sdk import Auth

auth = Auth()

@auth.authenticate
async def authenticate(headers):
    if b"x-user" not in headers:
        raise auth.exceptions.HTTPException(401)
    return "ann"
"""
CONFIG = "from b4run import Config\nconfig = Config(auth=lambda request: None)\n"
_numbers = itertools.count()


def handlers(*decorators):
    return "".join(
        f"@auth.{each}\nasync def f{next(_numbers)}(ctx, value): return False\n" for each in decorators
    )


def guarded(source, path="./src/auth.py:auth"):
    return {**ROUTE, "src/auth.py": source, "langgraph.json": json.dumps({"auth": {"path": path}})}


@pytest.mark.parametrize(
    ("decorators", "missing"),
    [
        ([], "`threads`, `store`"),
        (["on"], None),
        (["on()"], None),
        (["on.threads"], "`store`"),
        (["on.store", "on.assistants"], "`threads`"),
        (["on.threads", "on.store()"], None),
        (['on(resources=["threads", "store"])'], None),
        (
            [
                "on.store",
                'on.threads(actions=["create", "read", "update"])',
                'on(actions=("search", "delete"))',
            ],
            "`threads.create_run`",
        ),
        (
            ["on.threads", "on.store.put", "on.store.get", 'on(resources="store", actions="search")'],
            "`store.list_namespaces`, `store.delete`",
        ),
    ],
)
def test_handlers_are_read_as_the_sdk_registers_them(make_app, decorators, missing):
    source = SIGN_IN + handlers(*decorators)
    app = make_app(guarded(source))
    exec(source, names := {})
    real: Auth = names["auth"]
    read = read_auth(str(app.root), "./src/auth.py:auth", Places(), ())
    assert set(read.handlers) == {*real._handlers, *[("*", "*")] * len(real._global_handlers)}
    if missing:
        [error] = diagnostics(app, "langgraph")
        assert (error.code, error.file, error.line) == ("B4_E1005", "src/auth.py", 3)
        assert f"no handler for {missing}, which" in error.message
        assert diagnose(app, "server") == []
        app.write({"src/auth.py": source + "\n".join(re.findall("`(.*?)`", error.hint)[:2])})
    assert diagnose(app, "langgraph") == []


@pytest.mark.parametrize("path", ["auth:auth", "src.auth:auth", "src/auth.py:auth"])
def test_every_form_of_reference_is_read(make_app, path):
    assert diagnose(make_app(guarded(SIGN_IN, path)), "langgraph") == [("B4_E1005", "src/auth.py")]


@pytest.mark.parametrize(
    ("source", "path"),
    [
        (SIGN_IN + "async def no(ctx, value): return False\nauth.on(no)\n", "./src/auth.py:auth"),
        (SIGN_IN + "ALL = ['threads', 'store']\n" + handlers("on(resources=ALL)"), "./src/auth.py:auth"),
        (SIGN_IN + "if True:\n    @auth.on\n    async def no(ctx, value): ...\n", "./src/auth.py:auth"),
        (SIGN_IN + handlers("on") + "auth = Auth()\n", "./src/auth.py:auth"),
        (SIGN_IN + "import rules\n", "auth:auth"),
        (SIGN_IN, "installed.auth:auth"),
    ],
    ids=["call", "computed", "conditional", "rebound", "another module", "installed"],
)
def test_what_cannot_be_read_is_left_to_start_up(make_app, source, path):
    app = make_app({**guarded(source, path), "src/rules.py": "from auth import auth\n" + handlers("on")})
    files = emitted(app, "langgraph")
    assert diagnose(app, "langgraph") == []
    assert json.loads(files["langgraph.json"])["auth"] == {"path": "./b4-auth.py:auth"}
    assert ":auth" in files["b4-auth.py"]


def test_the_server_starts_only_with_the_handlers(make_app):
    imported = "from base import auth\n"
    app = make_app({**guarded(imported + handlers("on.threads")), "src/base.py": SIGN_IN})
    with (
        pytest.raises(AssertionError, match=r"B4_E1005: .* no handler for `store`"),
        LangGraphServer(app.build("langgraph"), {}),
    ):
        pass
    app.write({"src/auth.py": imported + handlers("on.threads", "on.store")})
    with LangGraphServer(app.build("langgraph"), {}) as server:
        assert server.http.post("/threads", json={}).status_code == 401
        assert server.http.post("/threads", json={}, headers={"x-user": "ann"}).status_code == 403


def test_config_auth_needs_an_auth_that_the_server_runs(make_app):
    app = make_app({**ROUTE, "b4_config.py": CONFIG})
    assert diagnose(app, "langgraph") == [("B4_E1005", "b4_config.py")]
    app.write(guarded(SIGN_IN + handlers("on")))
    assert diagnose(app, "langgraph") == [("B4_W1103", "b4_config.py")]


def test_config_auth_that_the_compiler_cannot_see_stops_the_start(make_app):
    hidden = "(env='.env', build={}, **(lambda: {'auth': lambda request: None})())"
    app = make_app({**ROUTE, "b4_config.py": f"from b4run import Config\nconfig = Config{hidden}\n"})
    done = forks.run(["-c", "import b4_graphs"], cwd=app.build("langgraph"), env=clean_environment())
    assert done.returncode and "would not run `Config(auth=)`" in done.stderr
