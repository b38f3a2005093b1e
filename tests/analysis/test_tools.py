import sys

import pytest

from .support import analyze, codes, schema_of


def test_filled_parameters_never_enter_the_schema(tool):
    report = tool("""
        from typing import Annotated
        from langchain.tools import InjectedState, InjectedStore, InjectedToolCallId, ToolRuntime
        from langchain_core.runnables import RunnableConfig
        from .._route import ToolContext as Ctx

        def t(ctx: int, /, a: Ctx | None, b: RunnableConfig, c: ToolRuntime[None, dict],
              d: Annotated[str, InjectedToolCallId], e: Annotated[int, InjectedState("n")],
              f: Annotated[object, InjectedStore()]): ...
    """)
    assert (codes(report), list(schema_of(report)["properties"])) == ([], ["ctx"])


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("def tt(q: str): ...", "TOOL_SHAPE", "`tt`"),
        ("def run(q: str): ...", "TOOL_SHAPE", "`run`"),
        ("def t(): ...\ndel t", "TOOL_SHAPE", "defines no `t`"),
        ("from lib import serch as t", "TOOL_SHAPE", "`search`"),
        ("def t(*words): ...", "TOOL_SHAPE", "*words"),
        ("async def t():\n    yield 1", "TOOL_SHAPE", "generator"),
        ("class t: ...", "TOOL_SHAPE", "a class"),
        ("t = 'text'", "TOOL_SHAPE", "a string"),
        ("from typing import *\nfrom langchain_core.tools import InjectedToolArg\n"
         "def t(user: Annotated[str, InjectedToolArg]): ...", "TOOL_SHAPE", "`user`"),
        ("def t(q: strr): ...", "TYPE", "`str`"),
        ("def t(q: 'a city'): ...", "TYPE", "not an expression"),
        ("def t(q: [str]): ...", "TYPE", "a list"),
        ("from typing import Callable\ndef t(q: Callable[[], int]): ...", "TYPE", "Callable"),
        ("class Db: ...\ndef t(q: list[Db]): ...", "TYPE", "plain class"),
    ],
)  # fmt: skip
def test_mistakes(tool, source, code, words):
    report = tool(source, {"src/lib.py": "def search(): ..."})
    assert (report.value, codes(report)) == (None, [code])
    assert words in report.diagnostics[0].message + report.diagnostics[0].hint


def test_a_nested_generator_is_not_the_tool(tool):
    assert codes(tool("def t():\n    def rows():\n        yield 1\n    return list(rows())")) == []


def test_names(make_app):
    app = make_app({"src/tools/get-weather.py": "def get_weather(): ...", "src/tools/météo.py": "x = 1"})
    assert analyze(app, "tool", "src/tools/get-weather.py").value[:3:2] == ("get-weather", "get_weather")
    assert codes(analyze(app, "tool", "src/tools/météo.py")) == ["TOOL_NAME"]


@pytest.mark.parametrize(
    ("decorator", "deferred"),
    [("tool", False), ("tool(parse_docstring=True)", False), ("tool('x')", True), ("other", True)],
)
def test_decorators(tool, decorator, deferred):
    report = tool(f"from langchain.tools import tool, other\n@{decorator}\ndef t(q: str):\n    'Doc.'")
    assert (report.value.description, report.value.parameters.deferred) == ("Doc.", deferred)
    assert ("properties" in schema_of(report)) is not deferred


def test_a_deferred_parameter_keeps_its_place_and_description(tool):
    report = tool("""
        import os, vendor
        from pydantic import Field

        def t(query: vendor.Query, known: int, rows: int = Field(1, le=os.N, description="Rows.")):
            '''Search.

            Args:
                query: What to find.
            '''
    """)
    assert schema_of(report)["required"] == ["query", "known"]
    assert schema_of(report)["properties"] == {
        "query": {"description": "What to find."},
        "known": {"type": "integer"},
        "rows": {"description": "Rows."},
    }
    assert [one.anchor for one in report.diagnostics] == [("t", "query"), ("t", "rows")]
    assert "`vendor.Query`" in report.diagnostics[0].message


def test_which_description_wins(tool):
    report = tool("""
        from typing import Annotated
        from pydantic import BaseModel, Field

        class M(BaseModel):
            "Class."

        def t(a: Annotated[M, "Note.", Field(description="Field.")], b: Annotated[M, "Note."],
              c: M, d: M):
            '''Args:
                a: Docstring.
                b: Docstring.
                c: Docstring.
            '''
    """)
    descriptions = [one["description"] for one in schema_of(report)["properties"].values()]
    assert descriptions == ["Field.", "Note.", "Docstring.", "Class."]


@pytest.mark.parametrize(
    "sections",
    [
        "\n\nArgs:\n    url (str): Where,\n        or: what.\n\nReturns:\n    Text.",
        "\nArgs:\n\n  url: Where,\n    or: what.\nRaises:\n  OSError: Always.",
        "\n\nParameters\n----------\nurl : str\n    Where,\n    or: what."
        "\n\nReturns\n-------\nstr\n    Text.",
        "\n\n:param str url: Where,\n    or: what.\n:returns: Text.",
    ],
)
def test_all_prose_is_kept_in_each_style(tool, sections):
    after = "Never call it twice.\n\nExamples:\n    >>> t('a')"
    report = tool(f"def t(url: str):\n    {'Fetch.' + sections + 2 * chr(10) + after!r}")
    assert report.value.description == f"Fetch.\n\n{after}"
    assert schema_of(report)["properties"]["url"]["description"] == "Where,\nor: what."


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="Python itself refuses such a docstring")
def test_text_is_always_encodable(tool):
    report = tool('def t(q: str):\n    "Half \\ud83d.\\n\\nArgs:\\n    q: \\udc00"')
    assert report.value.description == "Half \ufffd."
    assert schema_of(report)["properties"]["q"]["description"] == "\ufffd"


@pytest.mark.parametrize(
    ("items", "x", "y"),
    [
        (["- x: One.", "- y (int): Two."], "One.", "Two."),
        (["`x`: One.", "**y**: Two."], "One.", "Two."),
        (["x, y: Both."], "Both.", "Both."),
        (["x - One: a.", "y -- Two."], "One: a.", "Two."),
        (
            ["x: One, see", "https://a.test", "y: Two", "and so: on."],
            "One, see\nhttps://a.test",
            "Two\nand so: on.",
        ),
        (["x: One of", "- a: A.", "y (tuple(int)):", "    Two."], "One of\n- a: A.", "Two."),
    ],
)
def test_loose_items_under_args(tool, items, x, y):
    lines = "".join(f"        {item}\n" for item in items)
    report = tool(f'def t(x, y):\n    """Do it.\n\n    Args:\n{lines}    """')
    assert schema_of(report)["properties"] == {"x": {"description": x}, "y": {"description": y}}


def test_a_description_given_to_the_decorator(tool):
    report = tool(
        'from langchain_core.tools import tool\n@tool(description="A" + "b.")\ndef t(x: int): "No."'
    )
    assert (codes(report), report.value.description) == ([], "Ab.")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('WHAT = "parcels"\ndescription = f"Finds {WHAT}."\ndef t(): ...', "Finds parcels."),
        ('description = "Unrelated."\ndef t():\n    "Finds parcels."', "Finds parcels."),
        ("description = 3\ndef t(): ...", ""),
    ],
)
def test_a_tool_with_no_docstring_takes_its_files_description(tool, source, expected):
    assert tool(source).value.description == expected


@pytest.mark.parametrize(
    "opening",
    [
        '"""About."""\n# why\nimport os\nfrom typing import (\n    List,  # old\n)\nL = List',
        "import os; from typing import List as L",
        "from typing import List; L = List",
        "from typing import List;\\\n  L = List",
        "from typing import List as L \\\n\n",
        "import os\n\ffrom typing import \\\n  List as L",
        "from typing import Set as L\nfrom typing import List as L",
    ],
)
def test_opening_imports_are_read_however_they_are_laid_out(tool, opening):
    report = tool(f"{opening}\ndef t(q: L[int]): ...")
    assert schema_of(report)["properties"] == {"q": {"items": {"type": "integer"}, "type": "array"}}
