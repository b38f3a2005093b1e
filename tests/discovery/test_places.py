"""`Config(app_dir=, tools_dir=, include=)`."""

import pytest

from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted, ir_of, tool
from tests.support.dev import Dev


def config(options):
    return {"b4_config.py": f"from b4run import Config\nconfig = Config({options})\n"}


MOVED = {
    **config('app_dir="routes", tools_dir="agent/tools", include=["agent", "../common/utils", "rates.py"]'),
    "routes/(shop)/[tenant]/index.py": """
        from rates import RATE
        from utils.text import WORD

        from ._route import Context

        async def workflow(state: dict, ctx: Context):
            return [await ctx.tools.price(item={"cents": 3}), RATE, WORD, ctx.params["tenant"]]
    """,
    "agent/models.py": "from pydantic import BaseModel\nclass Item(BaseModel):\n    cents: int\n",
    "agent/tools/price.py": '''
        from ..models import Item

        def price(item: Item) -> int:
            """Price it."""
            return item.cents
    ''',
    "rates.py": "RATE = 2\n",
    "../common/utils/text.py": 'WORD = "one"\n',
}


def test_moved_sources_are_served_and_watched(make_app):
    app = make_app(MOVED)
    with Dev(app) as dev:
        assert dev.wait("/[tenant]#workflow", {"tenant": "t"}) == [3, 2, "one", "t"]
        app.write({"../common/utils/text.py": 'WORD = "two"\n'})
        assert dev.wait("/[tenant]#workflow", {"tenant": "t"})[2] == "two"
    assert (app.root / "routes/(shop)/[tenant]/_route.pyi").exists()


def test_types_are_followed_into_an_included_package(make_app):
    (route,) = ir_of(make_app(MOVED)).routes
    assert '"cents"' in route.tools[0].parameters.json


@pytest.mark.parametrize("spelling", ["src/web/routes", "./src/web/routes/", r"src\\web\\routes"])
def test_routes_elsewhere_in_src(make_app, spelling):
    app = make_app({**config(f'app_dir="{spelling}"'), "src/web/routes/a/index.py": WORKFLOW})
    assert [route.id for route in ir_of(app).routes] == ["/a"]
    assert "web/routes/a/index.py" in emitted(app)


def test_a_changed_layout_is_not_hidden_by_the_cache(make_app):
    app = make_app({**config('app_dir="one"'), "one/a/index.py": WORKFLOW, "two/b/index.py": WORKFLOW})
    assert list(app.routes()) == ["/a#workflow"]
    app.write(config('app_dir="two"'))
    assert list(app.routes()) == ["/b#workflow"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ('include=["gone"]', "no such folder"),
        ('include=["."]', "cannot be"),
        ('include=[".."]', "cannot be"),
        ('include=["workspace"]', "cannot be"),
        ('include=["lib"]', "would both be imported as `lib`"),
        ('app_dir="../routes"', "cannot be"),
        ('tools_dir="src/app"', "holds the routes"),
        ('app_dir=__import__("os").environ["X"]', "app_dir"),
    ],
)
def test_a_layout_that_cannot_work(make_app, options, said):
    files = {"src/app/a/index.py": WORKFLOW, "lib/a.py": "", "src/lib/b.py": "", "src/tools/t.py": tool("t")}
    errors = [each.message for each in diagnostics(make_app(files | config(options))) if each.is_error]
    assert any(said in message for message in errors), errors


def test_an_included_package_keeps_its_secrets_and_tests_out(make_app):
    files = {"src/app/a/index.py": WORKFLOW, "pkg/a.py": "", "pkg/.env": "K=1", "pkg/data.txt": "x"}
    bundle = emitted(make_app(files | config('include=["pkg"]') | {"pkg/tests/test_a.py": ""}))
    assert sorted(path for path in bundle if path.startswith("pkg/")) == [
        "pkg/__init__.py",
        "pkg/a.py",
        "pkg/data.txt",
    ]


def test_a_gate_beside_moved_routes_is_not_silently_ignored(make_app):
    gate = "from b4run import reject\ndef middleware(req):\n    return reject(403)\n"
    files = {"web/routes/a/index.py": WORKFLOW, "web/routes/middleware.py": gate}
    assert ("B4_E3004", "web/routes/middleware.py") in diagnose(
        make_app(files | config('app_dir="web/routes"'))
    )
