"""What every page says at its top, in Chromium: a failed start, and a key that is refused."""

from playwright.sync_api import expect

from tests.inspector.test_routes_data import described
from tests.support.dev import Inspector

ROUTE = "src/app/a/index.py"
WORKFLOW = "def workflow(state):\n    return {}\n"
LIFESPAN = """
    from contextlib import asynccontextmanager

    @asynccontextmanager
    async def lifespan():
        raise ValueError("<b>no database</b>")
        yield
"""
MODELS = """
    from pydantic import BaseModel

    class Address(BaseModel):
        street: str
        forwards_to: "Address | None" = None

    class Item(BaseModel):
        sku: str

    class Order(BaseModel):
        address: Address | None = None
        items: list[Item] | None = None

    def workflow(state: Order):
        return {}
"""
START = 60_000  # milliseconds


def test_a_failed_start_shows_on_every_page_until_it_is_mended(page, make_app):
    app, alerts = make_app({ROUTE: WORKFLOW}), page.locator("#alerts")
    with Inspector(app) as inspector:
        assert inspector.http.get("/api/app").json()["running"], inspector.log
        page.goto(f"{inspector.url}/routes")
        expect(page.get_by_label("Details")).to_contain_text("No errors")
        app.write({ROUTE: f"import nosuchpkg\n{WORKFLOW}"})
        expect(alerts).to_contain_text("No module named 'nosuchpkg'", timeout=START)
        expect(alerts).to_contain_text(f'{ROUTE}", line 1')
        expect(page.get_by_label("Details")).not_to_contain_text("No errors")
        page.goto(inspector.url)
        expect(alerts).to_contain_text("the old code is still running")
        app.write({"src/lifespan.py": LIFESPAN, ROUTE: WORKFLOW})
        expect(alerts).to_contain_text("<b>no database</b>", timeout=START)
        (app.root / "src/lifespan.py").unlink()
        expect(alerts).to_be_hidden(timeout=START)
        page.goto("about:blank")


def test_a_refused_key_shows_on_every_page(page, inspector, make_app):
    server = inspector.http.get("/api/app").json()["server"]
    with Inspector(make_app({}), "--url", server, "--cwd", "/", env={"B4_API_KEY": "wrong-key"}) as attached:
        for path in ("/", "/routes", "/memory?id=a-candidate"):
            page.goto(attached.url + path, wait_until="networkidle")
            expect(page.locator("#alerts")).to_contain_text("The server refused the key")
            expect(page.locator("#alerts")).to_contain_text("B4_API_KEY in the shell")
            for untruth in ("No routes", "is gone", "wrong-key"):
                expect(page.locator("body")).not_to_contain_text(untruth)
        page.goto("about:blank")
    page.faults[:] = [each for each in page.faults if "401" not in each]


def test_the_fields_of_an_optional_model_are_listed(page, make_app):
    app = make_app({ROUTE: MODELS})
    page.route("**/api/routes", lambda route: route.fulfill(json=described(app)))
    page.goto("/routes?route=/a")
    names = page.get_by_label("Details").locator(".fields .name")
    expect(names).to_have_text(["address", "street", "forwards_to", "items", "sku"])
