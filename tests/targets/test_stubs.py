"""The stubs, through the real checkers. A line that ends in `# wrong` must be an error, and no other."""

import ast
import json
import subprocess
import sys

import pytest

from b4c_targets.stubs import emit_stubs
from tests.support.apps import App
from tests.support.compiler import WORKFLOW, contents, ir_of, tool
from tests.support.programs import program

ROUTE = "src/app/(shop)/orders/[tenant-id]/[[...path]]"
FILES = {
    "src/lib/__init__.py": "from .models import *\nfrom .models import Order as Purchase\n",
    "src/lib/models.py": """
        from enum import Enum
        from typing import Annotated, Generic, NewType, TypeVar
        from pydantic import BaseModel, Field

        T = TypeVar("T")
        Sku = NewType("Sku", str)
        Count = Annotated[int, Field(gt=0)]

        class Size(Enum):
            SMALL = 1
            LARGE = 2

        class Order(BaseModel):
            total: int

        class Page(BaseModel, Generic[T]):
            items: list[T]
    """,
    "src/app/(shop)/orders/shared.py": """
        from dataclasses import dataclass

        @dataclass
        class Order:
            note: str
    """,
    "src/tools/list.py": '''
        import lib

        def list(size: lib.Size | None = None) -> "lib.Page[lib.Purchase]":
            """List "orders" \\\\ all.

            Args:
                size: Only these.
            """
            return lib.Page(items=[])
    ''',
    "src/tools/get-it.py": """
        from typing import Literal
        from langchain_core.tools import tool
        from lib import Size

        @tool
        def get_it(self: Literal["a", -1, Size.SMALL]) -> list[str]:
            "Get it."
            return []
    """,
    "src/tools/wrapped.py": "import functools\n\n@functools.cache\n" + tool("wrapped", "x: int"),
    f"{ROUTE}/tools/book.py": """
        from __future__ import annotations
        import datetime as dt
        import collections.abc
        from typing import TYPE_CHECKING, Annotated
        from pydantic import Field
        from b4run import ToolResult
        from lib import Count, Sku
        from .._route import ToolContext

        if TYPE_CHECKING:
            from ....shared import Order

        async def book(
            where: ToolContext,
            skus: collections.abc.Sequence[Sku],
            day: Annotated[dt.date, "When."],
            count: Count = Field(),
            rush: bool = Field(False),
        ) -> Order:
            print(where.params["tenant-id"].upper(), where.tool_call_id, ToolResult)
            print(where.params["tenant"])  # wrong
            raise NotImplementedError
    """,
    f"{ROUTE}/index.py": """
        from datetime import date
        from typing import TYPE_CHECKING
        from lib import Size, Sku
        from ._route import Context, ToolName

        if TYPE_CHECKING:
            from b4_routes import RouteId, RouteKey, RouteParams

        async def workflow(state: dict[str, str], ctx: Context) -> None:
            page = await ctx.tools.list(size=Size.LARGE)
            print(page.items[0].total + 1, ctx.params["path"][0].upper(), ctx.thread_id)
            order = await ctx.tools.book(skus=[Sku("a")], day=date.today(), count=1)
            print(order.note, (await ctx.tools.get_it(self=-1))[0].upper())
            await ctx.tools.wrapped(anything=1)
            await ctx.tools.lsit()  # wrong
            await ctx.tools.list(szie=None)  # wrong
            await ctx.tools.list(size="large")  # wrong
            await ctx.tools.list(None)  # wrong
            await ctx.tools.get_it(self="b")  # wrong
            await ctx.tools.book(skus=["a"], day=date.today(), count=1)  # wrong
            await ctx.tools.book(skus=[], day=date.today())  # wrong
            await ctx.tools.book(skus=[], day=date.today(), count=1, where=1)  # wrong
            print(page.items[0].note)  # wrong
            print(order.total)  # wrong
            print(ctx.params["tenant"])  # wrong
            print(ctx.principal and ctx.principal.id.upper())
            print(ctx.principal.id)  # wrong
            print(ctx.params["path"].upper())  # wrong

        def names(params: "RouteParams") -> None:
            print(params["/orders/[tenant-id]/[[...path]]"]["tenant-id"])
            print(params["/"]["tenant-id"])  # wrong

        hyphenated: ToolName = "get-it"
        misspelt: ToolName = "bok"  # wrong
        key: "RouteKey" = "/#workflow"
        no_such_key: "RouteKey" = "/#agent"  # wrong
        no_such_id: "RouteId" = "/orders"  # wrong
    """,
    "src/app/notes/index.py": """
        from b4run import Agent
        from lib import Order
        from ._route import Tools

        agent = Agent(model="gpt-5-mini")

        async def use(tools: Tools) -> None:
            await tools.remember(data=Order(total=1), content=await tools.recall(query="a", limit=2))
            await tools.remember(data={"total": 1}, content="a")  # wrong
    """,
    "src/app/notes/memory.py": """
        from b4run import Memory
        from lib import Purchase

        memory = Memory(kind="episodic", scope=["route"], schema=Purchase)
    """,
    "src/app/index.py": WORKFLOW.replace("dict", "dict[str, str]"),
    "pyproject.toml": '[tool.pyright]\ninclude = ["src"]\nextraPaths = ["src"]\n',
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App(tmp_path_factory.mktemp("stubs"), FILES)


def marked_wrong(app):
    lines = ((file, enumerate((app.root / file).read_text().split("\n"), 1)) for file in FILES)
    return {(file, number) for file, each in lines for number, line in each if line.endswith("# wrong")}


@pytest.mark.parametrize("settings", [{}, {"mypy.ini": "[mypy]\n"}], ids=["pyrefly", "mypy"])
def test_errors_are_reported_at_the_authors_paths(make_app, settings):
    app = make_app(FILES | settings)
    found = json.loads(app.b4c("check", "--types", "--json", status=1).stdout)["diagnostics"]
    assert {(each["file"], each["line"]) for each in found if each["code"] == "B4_E1119"} == marked_wrong(app)


def test_pyright(app):
    app.b4c("typegen")
    command = [program("pyright"), "--pythonpath", sys.executable, "--outputjson"]
    found = json.loads(subprocess.run(command, cwd=app.root, capture_output=True).stdout)[
        "generalDiagnostics"
    ]
    places = {
        (each["file"].removeprefix(f"{app.root}/"), each["range"]["start"]["line"] + 1)
        for each in found
        if each["message"] != 'Import "b4_routes" could not be resolved from source'  # a documented warning
    }
    assert places == marked_wrong(app)


def test_snapshots(app, snapshot):
    for path, content in emit_stubs(ir_of(app)).items():
        assert content.decode() == snapshot(name=path)


def test_the_apps_mypy_settings_apply_and_the_stubs_pass_strict(make_app):
    app = make_app({"mypy.ini": "[mypy]\nstrict = True\n", "src/lib/loose.py": "def f(x): ..."}, "apps/demo")
    found = json.loads(app.b4c("check", "--types", "--json", status=1).stdout)["diagnostics"]
    assert [each["file"] for each in found] == ["src/lib/loose.py"]


def test_a_docstring_stays_text_for_hover(make_app):
    text = 'Ends a string: """ \\N{x} {{ 7*7 }}\n\nSecond line \u2028 🙂"'
    app = make_app({"src/app/a/index.py": WORKFLOW, "src/tools/t.py": f"def t():\n    {text!r}\n".encode()})
    stub = ast.parse(emit_stubs(ir_of(app))["src/app/a/_route.pyi"])
    (method,) = (node for node in ast.walk(stub) if isinstance(node, ast.AsyncFunctionDef))
    assert ast.get_docstring(method).strip() == text


def test_a_build_is_the_same_before_and_after_typegen(make_app):
    app = make_app({"src/app/a/index.py": WORKFLOW})
    sources, before = contents(app.root / "src"), contents(app.build())
    assert contents(app.root / "src") == sources
    app.b4c("typegen")
    assert contents(app.build()) == before


def test_a_file_of_the_authors_is_never_replaced_or_removed(make_app):
    mine = {"src/app/a/_route.py": b"MINE = 1\n", "src/lib/_route.py": b"MINE = 2\n"}
    app = make_app({"src/app/a/index.py": WORKFLOW, **mine})
    assert "did not write" in app.b4c("typegen", status=2).stderr
    assert mine.items() <= contents(app.root).items()
    (app.root / "src/app/a/_route.py").write_bytes(b"# Gener")  # as a full disk leaves it
    app.b4c("typegen")
    assert (app.root / "src/lib/_route.py").read_bytes() == b"MINE = 2\n"


def test_types_are_checked_with_an_init_file_in_src(make_app):
    app = make_app({"src/__init__.py": "", "src/app/a/index.py": "def workflow(state): ...\nx: int = ''\n"})
    assert "not assignable to `int`" in app.b4c("check", "--types", status=1).stderr


def test_the_type_check_runs_no_code_skips_no_folder_and_accepts_langgraph(make_app):
    graph = """
        from importlib.resources import files
        from typing import TypedDict
        import not_installed.at_all
        from langgraph.graph import START, StateGraph
        from langgraph.runtime import get_runtime

        class State(TypedDict):
            total: int

        def build():
            builder = StateGraph(State, context_schema=State, input_schema=State, output_schema=State)
            builder.add_node("a", lambda state: {"total": get_runtime(State).context["total"]})
            return builder.add_edge(START, "a").compile().invoke({"total": 1}, context={"total": 2})

        graph = StateGraph(State).add_node("a", lambda state: {}).add_edge(START, "a").compile()
        StateGraph(State).add_node("a", lambda s: {}).add_node("b", lambda _, config: {})
        known: int = ""  # type: ignore[assignment]
        not_installed.at_all.anything("é🙂", files(__package__))
    """
    trap = "open('/dev/stderr', 'w').write('RAN'); raise SystemExit(3)\n"
    wrong = "def workflow(state):\n    '🙂'.uper()\n"
    folders = ("venv", "node_modules_x", "build", "(site-packages)/a")
    app = make_app(
        {"src/app/g/index.py": graph, "src/sitecustomize.py": trap, ".gitignore": ".b4\n"}
        | {f"src/app/{folder}/index.py": wrong for folder in folders}
    )
    found = json.loads(app.b4c("check", "--types", "--json", status=1).stdout)["diagnostics"]
    assert {(each["file"], each["line"]) for each in found if each["code"] == "B4_E1119"} == {
        (f"src/app/{folder}/index.py", 2) for folder in folders
    }


def test_types_are_checked_in_files_as_people_save_them(make_app):
    text = "\x0c\ndef f() -> int:\n    return 'café'\n"
    saved = {
        "src/lib/latin.py": f"# coding: latin-1\n{text}".encode("latin-1"),
        "src/lib/windows.py": f"import os\n{text}".replace("\n", "\r\n").encode("utf-8-sig"),
    }
    app = make_app({"src/app/a/index.py": "def workflow(state): ...\n", **saved})
    found = json.loads(app.b4c("check", "--types", "--json", status=1).stdout)["diagnostics"]
    assert [(each["file"], each["line"]) for each in found] == [(file, 4) for file in saved]


def test_a_file_that_mypy_is_told_to_ignore_passes(make_app):
    app = make_app({"src/app/a/index.py": "# mypy: ignore-errors\ndef workflow(state): ...\nx: int = ''\n"})
    assert json.loads(app.b4c("check", "--types", "--json").stdout)["diagnostics"] == []
