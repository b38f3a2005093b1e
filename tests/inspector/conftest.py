"""One `b4c inspect` of the research template, and one Chromium, for the tests of every page."""

import pytest

from tests.support.apps import App
from tests.support.dev import Inspector
from tests.support.model import Model
from tests.support.programs import program

GREET = '''
    from typing import Literal

    from pydantic import BaseModel


    class Greeting(BaseModel):
        name: str
        times: int = 1
        tone: Literal["plain", "warm"] = "plain"
        shout: bool = False


    def workflow(state: Greeting):
        """Greets someone."""
        text = " ".join([f"{'Dear' if state.tone == 'warm' else 'Hello'} {state.name}"] * state.times)
        return {"text": text.upper() if state.shout else text}
'''
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def scripted():
    with Model() as model:
        yield model


@pytest.fixture(scope="package")
def inspector(tmp_path_factory, scripted):
    app = App(tmp_path_factory.mktemp("inspected") / "research")
    app.b4c("init", ".", "--template", "research")
    app.write({"src/app/greet/index.py": GREET})
    with Inspector(app, env={**scripted.env, "B4_API_KEY": "the-servers-key"}) as inspector:
        assert inspector.http.get("/api/app").json()["running"], inspector.log
        inspector.settings = {**scripted.env, "B4_DATA_DIR": str(inspector.data)}  # for a command on its data
        yield inspector


@pytest.fixture(scope="module")
def browser():
    """Not for longer: while Playwright runs, no other test can start an event loop in this thread."""
    from playwright.sync_api import sync_playwright

    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@pytest.fixture
def page(browser, inspector):
    """`page.goto("/routes")` opens that page. A test that expects an error takes it from `page.faults`."""
    with browser.new_context(base_url=inspector.url, viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        faults = page.faults = []

        def requested(request):
            if not request.url.startswith("http://127.0.0.1:"):
                faults.append(f"a request to {request.url}")

        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", requested)
        yield page
        assert faults == []
