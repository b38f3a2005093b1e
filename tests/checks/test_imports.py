import pytest

from tests.support.compiler import WORKFLOW, diagnose, diagnostics

INDEX = "src/app/a/index.py"
FILES = {
    "shared/db.py": "x = 1",
    "redis/notes.py": "",
    "src/app/a/kinds.py": "class Kind: ...",
    "src/app/a/json.py": "def loads(): ...",
    "src/app/a/wiki.py": "import wiki\ndef search(): ...",
    "src/app/a/tavily.py": "class Client: ...",
    "src/app/a/my-child/index.py": WORKFLOW,
    "src/lib/db.py": "def connect():\n    global pool\n    pool = 1\nfor each in [1]:\n    last = each",
    "src/lib/lazy.py": "def __getattr__(name): ...",
    "src/lib/made.py": "space = globals()\nspace['x'] = 1",
    "src/lib/setup.py": "from . import db\ndb.given = 1",
    "pyproject.toml": '[project]\ndependencies = ["tavily-python"]',
}


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("from shared.db import x", "Move it into `src`, or list it in `Config(include=[...])`."),
        ("from shared import db", "Move it into `src`, or list it in `Config(include=[...])`."),
        ("from kinds import Kind", "Write `from .kinds import Kind`."),
        ("import kinds", "Write `from . import kinds`."),
        ("def f():\n    from src.lib.db import connect", "Leave it out: `from lib.db import ...`."),
        ("def f():\n    from lib.zzz import z", "Create `src/lib/zzz.py`."),
        ("from lib import dbb", "Did you mean `db`?"),
        ("from . import zzz", "Create `src/app/a/zzz.py`."),
        ("from lib.db import conect", "Did you mean `connect`?"),
        ("from b4run import Agnet", "Did you mean `Agent`?"),
    ],
)
def test_an_import_that_cannot_work(make_app, source, hint):
    (found,) = diagnostics(make_app({**FILES, INDEX: f"{source}\n{WORKFLOW}"}))
    assert (found.code.value, found.file, found.hint) == ("B4_E1110", INDEX, hint)


def test_imports_that_work(make_app):
    source = """
from redis import Redis
from json import loads
from wiki import search
from tavily import Client
from . import _route, kinds, my_child
from ._route import Context
from lib import db
from lib.db import connect, pool, last, given, __file__
from lib.lazy import anything
from lib.made import x
from b4run import Agent, contract
def f():
    try:
        from lib.db import newer
    except ImportError: ...
"""
    undeclared = [("B4_W1105", INDEX)] * 2  # `redis` and `wiki`
    assert diagnose(make_app({**FILES, INDEX: source + WORKFLOW})) == undeclared


def test_langchain_must_be_declared(make_app):
    app = make_app({INDEX: "from langchain.agents import create_agent\n" + WORKFLOW})
    assert diagnose(app) == [("B4_W1105", INDEX)]
    app.write({"pyproject.toml": '[project]\ndependencies = ["langchain"]'})
    assert diagnose(app) == []
