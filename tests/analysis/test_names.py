"""Names and constants across modules: followed where that is sound, and deferred where it is not."""

import pickle

import pytest

from b4c.analysis.report import Unit
from b4c.ir import LateImport

from .support import analyzer_for, codes, schema_of

MODEL = "from pydantic import BaseModel\nclass Item(BaseModel):\n    n: int\n"
ITEM = {"properties": {"n": {"type": "integer"}}, "required": ["n"], "type": "object"}


@pytest.mark.parametrize(
    ("imports", "annotation", "files"),
    [
        ("import lib.models", "lib.models.Item", {}),
        ("import lib.models as m", "m.Item", {}),
        ("from lib import models", "'models.Item'", {}),
        ("from ..lib.models import Item as Thing", "Thing", {}),
        ("from lib import Item", "Item", {"src/lib/__init__.py": "from .models import *"}),
        ("import lib", "lib.Item", {"src/lib/__init__.py": "from . import models\nItem = models.Item"}),
        ("from a import *", "Item", {"src/a.py": "from b import *", "src/b.py": "from a import *\n" + MODEL}),
        ("from b4_config import Item", "Item", {"b4_config.py": MODEL}),
        ("from numpy import *\nfrom lib.models import Item", "Item", {}),
        ("from lib.models import Item\nif __name__ == '__main__':\n    Item = int", "Item", {}),
        ("try:\n    from typing import Annotated as A\nexcept ImportError:\n"
         "    from typing_extensions import Annotated as A\nfrom lib.models import Item", "A[Item, 1]", {}),
    ],
)  # fmt: skip
def test_imports_are_followed(tool, imports, annotation, files):
    report = tool(f"{imports}\ndef t(x: {annotation}): ...", {"src/lib/models.py": MODEL, **files})
    assert (codes(report), schema_of(report)["properties"]["x"]) == ([], ITEM)


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("X = 2 ** 10 - 24", 1000),
        ("X = 1\nX += 2", 3),
        ("A = 1\nX = A\nA = 2", 1),
        ("N = 3\nX = f'{N:02}{{\\t{\"a\"!r}' 'b'", "03{\t'a'b"),
        ("A = {'a': 1}\nX = {**A, 'b': [*(1, 2), len(A)]}", {"a": 1, "b": [1, 2, 1]}),
        ("class A:\n    N = 4\nclass B(A): ...\nX = B.N", 4),
        ("import enum\nclass E(enum.Enum):\n    A = 'a'\nX = E.A.value + E['A'].name", "aA"),
        ("A, X = 1, 2", 2),
        ("X = ', '.join(sorted({'b', 'a'}))", "a, b"),
        ("import sys\nif sys.version_info >= (3, 9):\n    X = 1\nelse:\n    X = 2", 1),
    ],
)
def test_constants_are_folded(tool, setup, expected):
    assert schema_of(tool(f"{setup}\ndef t(x=X): ..."))["properties"]["x"] == {"default": expected}


@pytest.mark.parametrize(
    "setup",
    [
        "X = [1]\nX.append(2)",
        "X = {}\nX['a'] = 1",
        "X = [1]\nY = X\nY += [2]",
        "X = Y = [1]\nY.append(2)",
        "X = [1]\ndef fill(items): ...\nfill(X)",
        "X = 1\ndef set_up():\n    global X\n    X = 2",
        "X = 1\nif input():\n    X = 2",
        "X = 1\nfor X in range(3): ...",
        "X = 1\n(X := 2)",
        "X = 1\nwith open('f') as X: ...",
        "X = 1\nmatch 2:\n    case X: ...",
        "X = 1\nfrom vendor import *",
        "X = 1\nglobals()['X'] = 2",
        "class A:\n    N = 1\nA.N = 2\nX = A.N",
        "import limits\nlimits.N = 2\nX = limits.N",
        "X = [1]\nY: dict = {'a': X}\nY['a'].append(2)",
        "class A:\n    N = [1]\n    N.append(2)\nX = A.N",
        "X = f'{dict(a=1).keys()}'",
        "X = list({'a', 'b'})",
        "X = 9**9**9",
        "X = 'x' * 10**10",
        "X = f'{1:9999999999}'",
        "X = float('nan')",
        "X = '\\ud800'",
        "A = [0] * 999\nB = [A] * 999\nC = [B] * 999\nX = [C] * 999",
        "from broken import X",
    ],
)
def test_what_may_have_changed_is_deferred(tool, setup):
    report = tool(f"{setup}\ndef t(x=X): ...", {"src/limits.py": "N = 1", "src/broken.py": "X = ("})
    assert (codes(report), schema_of(report)["properties"]) == (["DEFERRED"], {"x": {}})


def test_a_computed_default_is_not_taken_for_none_at_all(tool):
    schema = schema_of(tool("def t(x: int = 1 if input() else 2): ..."))
    assert (schema["properties"], schema.get("required")) == ({"x": {}}, None)


def test_all_limits_a_star_import(tool):
    files = {"src/lib.py": "__all__ = ['A']\nA = B = str"}
    report = tool("A = B = int\nfrom lib import *\ndef t(a: A, b: B): ...", files)
    assert schema_of(report)["properties"] == {"a": {"type": "string"}, "b": {"type": "integer"}}


def test_a_quoted_name_is_not_taken_from_the_wrong_module(tool):
    files = {"src/lib.py": "Item = int\nItems = list['Item']"}
    assert codes(tool("from lib import Items\nItem = str\ndef t(x: Items): ...", files)) == ["DEFERRED"]


def test_late_imports_cover_the_context_and_the_models_reached(tool):
    report = tool(
        """
        from __future__ import annotations
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from b4run import ToolContext
            from lib.orders import Order
            from unused import Result
        def t(order: Order, ctx: ToolContext) -> Result: ...
        """,
        {
            "src/lib/orders.py": """
                import typing, vendor
                if typing.TYPE_CHECKING:
                    import datetime as dt
                class Order(vendor.Base):
                    day: "dt.date"
            """
        },
    )
    assert report.value.parameters.late_imports == (
        LateImport("src/lib/orders.py", "dt", "datetime", None),
        LateImport("src/tools/t.py", "Order", "src/lib/orders.py", "Order"),
        LateImport("src/tools/t.py", "ToolContext", "b4run", "ToolContext"),
    )


def test_reports_list_their_reads_whatever_ran_before(make_app):
    source = "from lib.models import Item\nimport vendor\ndef {}(x: Item, y: vendor.Y): ..."
    app = make_app(
        {"src/lib/models.py": MODEL, **{f"src/app/[id]/tools/{n}.py": source.format(n) for n in "ab"}}
    )
    first, second = (Unit("tool", f"src/app/[id]/tools/{name}.py") for name in "ab")
    warm = analyzer_for(app.root)
    warm.analyze(first)
    report = warm.analyze(second)
    assert report == analyzer_for(app.root).analyze(second) == pickle.loads(pickle.dumps(report))
    assert {"src/lib/models.py", "src/lib/__init__.py", "src/vendor.py", "src/vendor"} <= set(report.reads)
