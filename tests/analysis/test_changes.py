"""A constant that the app's code may change is deferred, and one that it only reads is not."""

import pytest

from .support import codes, schema_of

LIB = {
    "src/lib/r.py": """
        L = [1]
        D = {"a": {"m": 1}}
        def edit(value): ...
        class Registry:
            def take(self, value): ...
    """,
    "src/lib/again.py": "from .r import *\nfrom pydantic import Field",
    "src/lib/plug.py": "from .again import L as items\nitems.append(2)",
    "src/lib/dotted.py": "import lib.r\nlib.r.L.append(2)",
    "src/lib/loop.py": "from . import r\nfor each in r.D.values():\n    each['m'] = 9",
    "src/lib/indirect.py": "from . import plug",
    "src/lib/reader.py": "from .r import L\nN = len(L)\nfor each in L:\n    print(each)",
}
NESTED = "D = {'a': {'m': 1}}\n"


@pytest.mark.parametrize(
    "setup",
    [
        "from lib.r import edit\nX = {}\nr = edit(X)",
        "from lib import r\nX = {}\nY = X\nz = r.edit(value=[Y])",
        "from lib.r import Registry\nX = {}\nz = Registry()\nr = z.take(X)",
        "from lib import r\nz = r.edit(r.L)\nX = r.L",
        f"from lib.r import edit\n{NESTED}r = edit(D['a'])\nX = D['a']['m']",
        NESTED + "for v in D.values():\n    v['m'] = 9\nX = D['a']['m']",
        NESTED + "for i, (k, v) in enumerate(D.items()):\n    v.clear()\nX = D['a']['m']",
        NESTED + "z = [v.update(m=9) for v in D.values()]\nX = D['a']['m']",
        NESTED + "v = D.get('a')\nv['m'] = 9\nX = D['a']['m']",
        "X = [1]\nfor v in (X, []):\n    v.append(2)",
        "from lib.r import L as X\nimport lib.plug",
        "from lib.r import L as X\nimport lib.dotted",
        "from lib.r import L as X\nfrom lib import indirect",
        "from lib.r import D as X\nimport lib.loop",
    ],
)
def test_changed(tool, setup):
    report = tool(f"{setup}\ndef t(x=X): ...", LIB)
    assert (codes(report), schema_of(report)["properties"]) == (["DEFERRED"], {"x": {}})


def test_a_model_that_an_imported_helper_gets(tool):
    source = "from pydantic import BaseModel\nfrom lib.r import edit\nclass M(BaseModel):\n    a: int\n"
    assert codes(tool(source + "M2 = edit(M)\ndef t(m: M): ...", LIB)) == ["DEFERRED"]


@pytest.mark.parametrize(
    ("setup", "value"),
    [
        ("from lib.again import Field\nX = [1]\nf = Field(examples=X)", [1]),
        ("from lib.r import edit\nX = [1]\nr = edit(X[0])", [1]),
        ("X = [1]\nfor v in X:\n    print(v)", [1]),
        ("from lib.r import L as X\nimport lib.reader, lib.loop", [1]),
        ("X = '%s of %03d%%' % ('a', 2)", "a of 002%"),
        ("X = '%(n).1f' % {'n': 2}", "2.0"),
        ("import enum\nclass C(str, enum.Enum):\n    R = enum.auto()\n    G = enum.auto()\nX = C.G", "2"),
    ],
)
def test_known(tool, setup, value):
    report = tool(f"{setup}\ndef t(x=X): ...", LIB)
    assert (codes(report), schema_of(report)["properties"]) == ([], {"x": {"default": value}})


@pytest.mark.parametrize("text", ["'%9999999999d' % 1", "'%*d' % (10**10, 1)", "'%s' % ([1],)"])
def test_a_format_that_is_not_folded(tool, text):
    assert codes(tool(f"def t(x={text}): ...")) == ["DEFERRED"]
