"""A constant that the app's code may change is deferred, and one that it only reads is not."""

import pytest

from b4c.analysis.report import Unit
from b4c.pipeline.cache import Cache
from b4c.pipeline.stages import compile_app
from tests.support.apps import agent
from tests.support.server import Server, user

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
        ("from lib.r import L as X\nimport lib.reader", [1]),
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


SHARED = {
    "src/app/a/index.py": agent(),
    "src/lib/r.py": """
        import contextlib, enum
        from pydantic import BaseModel
        L = [1]
        D = {"a": {"m": 1}}
        N = 1
        NAMES = ["red"]
        Color = enum.Enum("Color", NAMES)
        class Order(BaseModel):
            count: int = 1
        class Limits:
            MOST = 5
            SIZES = [1]
        class Wider(Limits): ...
        class Holder:
            def __init__(self):
                self.held, self.own = None, []
                self.shared = L
            def names(self): return self.shared
            @property
            def table(self): return D
        holder = Holder()
        def get(key=None): return L
        async def fetch(key=None):
            found = D[key] if key else None
            return found
        def model(): return Order
        def copied(): return list(L)
        def wrapped(): return {"items": L}
        def shadowed():
            L = []
            return L
        def edit(value): ...
        @contextlib.contextmanager
        def lent(): yield L
    """,
    "src/lib/again.py": "from .r import *\nfrom . import r\nSAME = r.L",
}
IMPORTS = "from lib.r import *\n"


def tool_beside(make_app, parameter, other):
    app = make_app(
        SHARED | {"src/tools/t.py": f"{IMPORTS}def t({parameter}): ...", "src/lib/other.py": other}
    )
    cache = Cache(str(app.root))
    compile_app(str(app.root), cache)
    return cache.reports[Unit("tool", "src/tools/t.py")]


@pytest.mark.parametrize(
    ("parameter", "other"),
    [
        ("x=L", "from .again import L as items\nitems.append(2)"),
        ("x=L", "from .again import SAME\nSAME += [2]"),
        ("x=L", "import lib.r\nlib.r.L[0] = 2"),
        ("x=L", "from .r import L\nregister = L.append\nregister(2)"),
        ("x=L", "from .r import L\ndef add(to=L):\n    to.append(2)\nadd()"),
        ("x=L", "from . import r\ndef add():\n    to = r.L\n    to.append(2)\nadd()"),
        ("x=L", "def load():\n    from lib.r import L as items\n    items.append(2)"),
        ("x=L", "def load():\n    import lib.r as r\n    r.L.clear()"),
        ("x=L", IMPORTS + "done = edit(L)"),
        ("x=D", "from . import r\nfor each in r.D.values():\n    each['m'] = 9"),
        ("x=N", "from . import r\nr.N = 2"),
        ("x=N", "from . import r\nsetattr(r, 'N', 2)"),
        ("x=N", "from . import r\nfor name in 'N':\n    setattr(r, name, 2)"),
        ("x: Color", IMPORTS + "NAMES.append('blue')"),
        ("x: Order", IMPORTS + "Order.model_fields['count'].default = 2"),
        ("x: Order", IMPORTS + "del Order.model_fields['count']"),
        ("x: Order", IMPORTS + "Order.model_config.update(extra='forbid')"),
        ("x: Order", IMPORTS + "setattr(Order, '__doc__', 'An order.')"),
        ("x: Order", IMPORTS + "for each in (Order,):\n    each.__doc__ = 'An order.'"),
        ("x: Order", IMPORTS + "edit(Order)"),
        ("x=Limits.MOST", IMPORTS + "Limits.MOST = 6"),
        ("x=Limits.SIZES", "from lib import r\nr.Limits.SIZES.append(2)"),
        ("x=L", "from .again import get as g\ng().append(2)"),
        ("x=L", "from . import r\ndef add():\n    to = r.get('k')\n    to += [2]"),
        ("x=L", "def mine():\n    from .r import get\n    return get()\nmine()[0] = 2"),
        ("x=L", "from .r import L\nmine = lambda: L\nmine().append(2)"),
        ("x=L", IMPORTS + "wrapped()['items'].append(2)"),
        ("x=L", IMPORTS + "done = edit(get())"),
        ("x=L", IMPORTS + "holder.names().append(2)"),
        ("x=L", IMPORTS + "class C:\n    def a(self): return L\n    def b(self): self.a().clear()"),
        ("x=D", IMPORTS + "Holder().table.clear()"),
        ("x=D", IMPORTS + "async def f():\n    (await fetch('a'))['m'] = 2"),
        ("x: Order", IMPORTS + "model().model_fields['count'].default = 2"),
        ("x=Limits.SIZES", IMPORTS + "Limits().SIZES.append(2)"),
        ("x=Limits.SIZES", IMPORTS + "one = Wider()\none.SIZES.append(2)"),
        ("x=L", "from importlib import import_module as load\nload('lib.r').L.append(2)"),
        ("x=L", "import importlib\nimportlib.import_module('.again', __package__).get().append(2)"),
        ("x=L", "import importlib\ndef f(name):\n    m = importlib.import_module(name)\n    m.L.clear()"),
        ("x=L", "import sys\nsys.modules['lib.r'].L.append(2)"),
        ("x=L", "__import__('lib.r').r.L.append(2)"),
        ("x=L", "m = __import__('lib.r', fromlist=['L'])\nm.L.append(2)"),
        ("x=L", IMPORTS + "with lent() as items:\n    items.append(2)"),
        ("x=D", IMPORTS + "with Holder() as it:\n    it.table.clear()"),
        ("x=L", IMPORTS + "def f():\n    def mine(): return L\n    mine().append(2)"),
        ("x=L", IMPORTS + "def f():\n    mine = lambda: L\n    got = mine()\n    got.append(2)"),
        ("x=N", "import sys\ndef f():\n    m = sys.modules.get('lib.r')\n    m.N = 2"),
    ],
)
def test_changed_by_a_module_that_the_tool_does_not_import(make_app, parameter, other):
    report = tool_beside(make_app, parameter, other)
    assert (codes(report), schema_of(report)["properties"]) == (["DEFERRED"], {"x": {}})
    assert "src/lib/other.py" in report.diagnostics[0].message or "Color" in parameter


@pytest.mark.parametrize(
    ("parameter", "other"),
    [
        ("x=L", IMPORTS + "D.clear()\nmine = list(L)"),
        ("x=L", "L = []\nL.append(2)"),
        ("x=L", IMPORTS + "if __name__ == '__main__':\n    L.append(2)"),
        ("x=L", "from . import again\nagain.L = [2]"),
        ("x=N", IMPORTS + "edit(N)\nprint(N)\nN += 1"),
        ("x: Order", IMPORTS + "import atexit\natexit.register(print, Order)\nOrder(count=2).count = 3"),
        ("x=Limits.MOST", IMPORTS + "Limits.SIZES.append(2)\nedit(Limits.MOST)"),
        ("x=L", IMPORTS + "d = {}\nd.setdefault('k', []).append(L[0])\nprint(len(get()))"),
        ("x=L", IMPORTS + "copied().append(2)\nshadowed().append(2)\nwrapped().clear()"),
        ("x=L", IMPORTS + "def f():\n    at = L.index(1)\n    at += 1\nHolder().own.append(2)"),
        ("x=Limits.MOST", IMPORTS + "Limits().MOST = 6"),
        ("x=L", IMPORTS + "with lent() as items, open('f') as file:\n    file.mode = len(items)"),
        ("x=L", IMPORTS + "def f():\n    def mine(): return list(L)\n    mine().append(2)"),
        ("x=L", "__import__('os').environ['A'] = 'b'"),
        ("x: Order", IMPORTS + "Order().__dict__.update(count=2)\nOrder().model_dump().clear()"),
        ("x=L", "import sys\nsys.modules['json'].L.append(2)\nsys.modules[__name__].L.append(2)"),
        ("x=L", "def f(): return f().get()\nf()" + ".get().pop()" * 100),
    ],
)
def test_left_alone_by_another_module(make_app, parameter, other):
    assert codes(tool_beside(make_app, parameter, other)) == []


def test_changed_through_a_result_in_the_tools_own_module(make_app):
    source = "X = [1]\ndef _get(): return X\n_get().append(2)\ndef t(x=X): ..."
    root = str(make_app(SHARED | {"src/tools/t.py": source}).root)
    compile_app(root, cache := Cache(root))
    assert codes(cache.reports[Unit("tool", "src/tools/t.py")]) == ["DEFERRED"]


def test_a_warm_build_sees_what_a_function_now_returns(make_app):
    files = {
        "src/tools/t.py": IMPORTS + 'def t(x: list[int] = L):\n    "Do it."',
        "src/lib/getter.py": "",
        "src/lib/other.py": "from .getter import get\nget().append(2)",
    }
    app = make_app(SHARED | files)
    for result, is_deferred in (("[]", False), ("L", True), ("list(L)", False)):
        (app.root / "src/lib/getter.py").write_text(f"from .r import L\ndef get(): return {result}\n")
        assert ("may be modified in src/lib/other.py" in app.b4c("check", "--json").stdout) == is_deferred


def test_the_model_is_offered_the_schema_as_it_was_changed(make_app, model):
    plugin = "L.append(2)\nOrder.model_fields['count'].default = 7\nOrder.model_rebuild(force=True)\n"
    files = {
        "src/tools/t.py": IMPORTS + 'def t(order: Order, sizes: list[int] = L):\n    "Do it."',
        "src/app/z/index.py": agent(imports="import lib.plugin"),
        "src/lib/plugin.py": IMPORTS + plugin,
    }
    with Server(make_app(SHARED | files).build(), model.env) as server:
        server.wait("/a#agent", user())
    offered = model.requests[-1]["tools"][0]["function"]["parameters"]["properties"]
    assert (offered["sizes"]["default"], offered["order"]["properties"]["count"]["default"]) == ([1, 2], 7)
