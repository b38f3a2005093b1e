"""Undefined names, paths from the project's root, unlisted variables and keys in the source."""

import json

import pytest

from b4c.analysis.syntax.source import read_source
from b4c.dev.sources import SourceWatcher
from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted, ir_of

INDEX = "src/app/a/index.py"
HEAD = "import os\nfrom pathlib import Path\n"
FILES = {"src/lib/p.md": "Help.", "src/app/a/near.md": "", "data/faq.md": "", "workspace/w.md": ""}
RANDOM = "q7Lm2Zp9Rt4Vb8Nc" * 3


def found(make_app, source, files=()):
    app = make_app({INDEX: f"{HEAD}{source}\n{WORKFLOW}", **dict(files)})
    return " ".join(code.removeprefix("B4_") for code, _ in diagnose(app))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = json.dumps(1)", "E1125"),
        ("class A(Base): ...", "E1125"),
        ("@cached\ndef f(): ...", "E1125"),
        ("def f():\n    return json", "W1106"),
        ("def f():\n    order = 1\ndef g():\n    return order", "W1106"),
        ("class A:\n    n = 1\n    def f(self):\n        return n", "W1106"),
        ("f = lambda: gone", "W1106"),
        ("def f(x: 'list[Gone]'): ...", "W1106"),
        ("def f(x) -> list['Gone']: ...", "W1106"),
        ("def f():\n    x: Gone = 1", "W1106"),
        ("if os.name == 'nt':\n    gone()", "W1106"),
        ("x = os.name or gone", "W1106"),
        ("try:\n    gone\nexcept ValueError: ...", "W1106"),
        ("try:\n    unicode\nexcept NameError: ...", ""),
        ("from os.path import *\nx = join", ""),
        ("globals()['made'] = 1\nx = made", ""),
        ("def f():\n    global pool\n    pool = 1\ndef g():\n    return pool", ""),
        ("from typing import Literal as L\ndef f(x: L['Gone'], y: 'count'): ...", ""),
        ("import builtins\nbuiltins.given = 1\nx = given", ""),
        ("from typing import Literal\ndef f(x: Literal['gone']): ...", ""),
        ("x = [y for z in [[1]] if (y := z)], __file__, __name__, __spec__, __builtins__", ""),
        ("class A:\n    n = 1\n    m = n, __qualname__\n    def f(self):\n        return __class__", ""),
        ("if __name__ == '__main__':\n    gone()", ""),
    ],
)
def test_undefined_names(make_app, source, expected):
    assert found(make_app, source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from lib import x", "E1125"),
        ("def f():\n    from lib import x", "W1106"),
        ("", "W1106"),
    ],
)
def test_an_undefined_name_is_an_error_only_in_a_module_that_loads(make_app, source, expected):
    assert found(make_app, source, {"src/lib/x.py": "y = gone"}) == expected


def test_a_name_that_another_module_gives_is_defined(make_app):
    assert (
        found(make_app, "from lib import x\nx.pool = 1", {"src/lib/x.py": "def f():\n    return pool"}) == ""
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = open('src/lib/p.md').read()", "W1107"),
        ("with open(file='./src/lib/p.md', mode='rb') as f: ...", "W1107"),
        ("x = (Path('src') / 'lib' / 'p.md').read_text()", "W1107"),
        ("x = Path.cwd().joinpath('src/lib', 'p.md').open()", "W1107"),
        ("D = 'src/lib'\nx = open(os.path.join(D, 'p.md'))", "W1107"),
        ("from lib.where import P\nx = P.read_bytes()", "W1107"),
        ("x = os.listdir('src/lib')", "W1107"),
        ("def f(n):\n    return open(f'src/lib/{n}.md')", "W1107"),
        ("def load(p):\n    return Path(p).read_text()\nx = load('src/lib/p.md')", "W1107"),
        ("import glob\nx = glob.glob('src/lib/*.md')", "W1107"),
        ("from langchain_core.prompts import PromptTemplate as T\nT.from_file('src/lib/p.md')", "W1107"),
        ("try:\n    open('src/lib/p.md')\nexcept OSError: ...", "W1107"),
        ("x = open('near.md')", "W1107"),
        ("x = open('src/lib/{}.md'.format(1))", "W1107"),
        ("x = open('src/lib/%s.md' % 1)", "W1107"),
        ("import sqlite3\nx = sqlite3.connect('src/lib/p.md')", "W1107"),
        ("import configparser\nc = configparser.ConfigParser()\nc.read('src/lib/p.md')", "W1107"),
        ("import sqlite3\nx = sqlite3.connect('data/faq.md'), open('{}/lib/p.md'.format(1))", ""),
        ("x = open('data/faq.md')", "W1107"),
        ("x = (Path(__file__).parents[3] / 'src/lib/p.md').read_text()", ""),
        ("def f(root):\n    return open(os.path.join(root, 'src/lib/p.md'))", ""),
        ("x = open('src/lib/p.md', 'w'), Path('src/lib/p.md').open('a'), open('src/lib/p.md')", ""),
        ("x = open('lib/p.md'), open('workspace/w.md'), open('/etc/p.md'), open('made.txt')", ""),
        ("x = open('.env'), open('ignored.json')", ""),
        ("os.chdir('/app')\nx = open('src/lib/p.md')", ""),
        ("print('src/lib/p.md', Path('src/lib/p.md'))", ""),
        ("if __name__ == '__main__':\n    open('src/lib/p.md')", ""),
    ],
)
def test_paths(make_app, source, expected):
    others = {
        "src/lib/where.py": "from pathlib import Path\nP = Path('src/lib/p.md')",
        "src/script.py": "open('src/lib/p.md')",
        ".env": "",
        "ignored.json": "",
        ".gitignore": "ignored.json",
    }
    assert found(make_app, source, FILES | others) == expected


def test_the_hint_gives_the_path_from_the_file(make_app):
    (each,) = diagnostics(make_app({INDEX: f"open('src/lib/p.md')\n{WORKFLOW}", **FILES}))
    assert '`Path(__file__).parents[2] / "lib/p.md"`' in each.hint


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = os.environ['MY_X']", "W1108"),
        ("from os import environ as e\nN = 'MY_X'\nf = lambda: e[N]", "W1108"),
        ("x = os.environ.pop('MY_X')", "W1108"),
        ("x = int(os.getenv('MY_X'))", "W1108"),
        ("x = os.getenv('MY_X')\nif not x:\n    raise ValueError", "W1108"),
        ("def f(n):\n    if os.getenv(n) is None:\n        raise ValueError\nf('MY_X')", "W1108"),
        ("x = os.getenv('MY_X')\nif os.name == 'nt':\n    if not x:\n        raise ValueError", ""),
        ("x = os.getenv('MY_X')\nif not x:\n    x = int(os.getenv('MY_Y', '1'))", ""),
        ("if os.getenv('MY_X'):\n    x = int(os.getenv('MY_X'))", ""),
        ("try:\n    x = int(os.getenv('MY_X'))\nexcept TypeError: ...", ""),
        ("from lib.env import need\nx = need('MY_X')", "W1108"),
        ("from lib.env import maybe\nx = maybe('MY_X')", ""),
        ("x = os.environ.get('MY_X'), os.getenv('MY_Y'), os.environ.pop('MY_Z', None)", ""),
        ("if 'MY_X' in os.environ:\n    x = os.environ['MY_X']", ""),
        ("def f():\n    return os.getenv('MY_X') and os.environ['MY_X']", ""),
        ("if all(n in os.environ for n in ['MY_X']):\n    x = os.environ['MY_X']", ""),
        ("try:\n    x = os.environ['MY_X']\nexcept KeyError: ...", ""),
        ("os.environ.setdefault('MY_X', '')\nx = os.environ['MY_X']", ""),
        ("os.environ.update(MY_X='')\nx = os.environ['MY_X']", ""),
        ("x = os.environ['OPENAI_API_KEY'], os.environ['B4_DATA_DIR'], os.environ['HOME']", ""),
        ("x = os.environ['LISTED']", ""),
        ("environ = {}\nx = environ['MY_X']", ""),
    ],
)
def test_variables(make_app, source, expected):
    wrappers = (
        "import os\ndef need(name):\n    return os.environ[name]\n"
        "def maybe(name):\n    if name in os.environ:\n        return os.environ[name]"
    )
    files = {".env.example": "LISTED=", ".env": "MY_X=1", "src/lib/env.py": wrappers}
    assert found(make_app, source, files) == expected


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbfX=\r\n", "A=\r\nX=1".encode("utf-16"), b"export X = 'a'", b"# X=", b"# caf\xe9\nX"],
)
def test_the_example_is_read_however_it_was_saved(make_app, content):
    app = make_app({INDEX: f"{HEAD}x = os.environ['X']\n{WORKFLOW}"})
    assert diagnose(app) == []
    watcher = SourceWatcher(str(app.root))
    watcher.changes()
    (app.root / ".env.example").write_bytes(b"XY=X")
    assert (diagnose(app), watcher.changes()) == ([("B4_W1108", INDEX)], [".env.example"])
    (app.root / ".env.example").write_bytes(content)
    assert diagnose(app) == []


def test_routes_lists_the_variables_and_their_lines_reach_no_bundle(make_app):
    source = f"{HEAD}a = os.getenv('B'), os.getenv('A')\ndef f():\n    os.getenv('C')\nc = os.environ['C']\n{WORKFLOW}"  # noqa: E501
    app = make_app({INDEX: source})
    assert json.loads(app.b4c("routes", "--json").stdout)["env"] == [
        {"name": name, "required": name == "C", "file": INDEX, "line": line}
        for name, line in (("A", 3), ("B", 3), ("C", 6))
    ]
    before = emitted(app)
    app.write({INDEX: "# moved\n" + source})
    assert (ir_of(app).env[0].line, emitted(app)) == (4, before)


@pytest.mark.parametrize(
    "start", ["sk-", "sk-proj-", "sk-ant-api03-", "AIza", "gsk_", "ghp_", "hf_", "tvly-"]
)
def test_keys(make_app, start):
    assert found(make_app, f"KEY = '{start}{RANDOM}'") == "W1109"
    for text in (f"{start}...", start + "x" * 48, f"{start}your-key-{RANDOM}", f"ta{start}{RANDOM}"):
        assert found(make_app, f"KEY = '{text}'") == ""


@pytest.mark.parametrize(
    "line",
    [
        "agent = Agent(model='sk-proj-{}')",
        "agent = Agent(model='gpt-5-mni', model_options={{'api_key': 'sk-{}'}})  # b4c: ignore[W1109]",
        "agent = Agent(model='gpt-5', description='sk-proj-{}'))",
    ],
)
def test_no_diagnostic_shows_a_key(make_app, line):
    app = make_app({INDEX: "from b4run import Agent\n" + line.format(RANDOM)})
    for flags in ((), ("--json",)):
        done = app.b4c("check", "--strict", *flags, status=1)
        assert "B4_E" in done.stdout + done.stderr and RANDOM[:8] not in done.stdout + done.stderr


def test_a_drift_shows_no_key(make_app):
    app = make_app({INDEX: WORKFLOW})
    app.b4c("build")
    app.write({INDEX: f"KEY = 'sk-{RANDOM}'\n{WORKFLOW}"})
    shown = app.b4c("build", "--check", status=1).stderr
    assert "+KEY = '...'" in shown and RANDOM[:8] not in shown


def test_a_sound_file_is_spared_pyflakes(make_app):
    source = """
from typing import Annotated, Literal
class Filter:
    column: Annotated[str, "a name"]
    op: Literal["eq", "lt"] = "eq"
    def __init__(self, column: str, other: "Filter"):
        self.column = {"key": "value", "all": [each for each in column]}
"""
    app = make_app({"src/sound.py": source, "src/broken.py": source.replace("in column", "in colum")})
    unbound = [read_source(str(app.root), f"src/{name}.py", None).unbound for name in ("sound", "broken")]
    assert unbound == [set(), {"colum"}]
