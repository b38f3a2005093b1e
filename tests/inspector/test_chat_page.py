"""The chat page around its conversation, in Chromium: the route, the list of threads and the composer."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from b4run.stores import Thread
from b4run.stores.sqlite import SqliteStore
from tests.support.apps import App
from tests.support.dev import Inspector

expect.set_options(timeout=20_000)

ECHO = """
    def workflow(state):
        if state.get("fail"):
            raise ValueError("It was told to fail")
        return {"from": "echo"}
"""
FILES = {
    "src/app/chat/[team]/index.py": 'from b4run import Agent\n\nagent = Agent(model="gpt-5-mini")\n',
    "src/app/echo/index.py": ECHO,
    "src/app/order/[shop]/index.py": """
        from typing import Any, Literal

        from pydantic import BaseModel


        class Order(BaseModel):
            item: str
            code: str | int = 0
            size: Literal["small", "large"] | float | None = None
            note: Any = None
            count: int = 1
            gift: bool = False
            tags: list[str] = []


        def workflow(state: Order):
            return state.model_dump()
    """,
    "src/app/essay/index.py": """
        from threading import Event
        from typing import TypedDict

        from langgraph.graph import START, StateGraph


        class State(TypedDict):
            topic: str
            sources: list[str]
            done: Event


        def write(state):
            return {"sources": [state["topic"]]}


        graph = StateGraph(State).add_node(write).add_edge(START, "write").compile()
    """,
}


@pytest.fixture(scope="module")
def inspector(tmp_path_factory, scripted):
    app = App(tmp_path_factory.mktemp("inspected") / "shop")
    app.write(FILES)
    with Inspector(app, env=scripted.env) as inspector:
        assert inspector.http.get("/api/app").json()["running"], inspector.log
        yield inspector


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, name):
    return page.get_by_label(name, exact=True)


def run(page):
    """The input that the page sends."""
    with page.expect_request("**/runs/stream") as sent:
        button(page, "Run").click()
    expect(button(page, "Run")).to_be_enabled()
    return sent.value.post_data_json["input"]


async def add_fillers(folder, count):
    store = SqliteStore(folder)
    threads = [Thread(f"filler-{number}", {"title": f"Filler {number}"}) for number in range(count)]
    await asyncio.gather(*(store.save(each, None) for each in threads))
    await store.close()


def test_threads_are_searched_filtered_and_paged_to_the_end(page, inspector):
    def create(title, **input):
        id = inspector.http.post("/api/server/threads", json={"metadata": {"title": title}}).json()[
            "thread_id"
        ]
        if input:
            body = {"route": "/echo#workflow", "input": input}
            inspector.http.post(f"/api/server/threads/{id}/runs/wait", json=body)
        return id

    oldest = create("Refund for Müller", fail=True)
    create("Refund that worked", fail=False)
    with ThreadPoolExecutor(1) as pool:  # Playwright has this thread's event loop
        pool.submit(asyncio.run, add_fillers(inspector.data, 1003)).result()
    page.goto("/")
    titles = page.locator("#threads a > span")
    for first in range(1002, 0, -50):
        expect(titles.first).to_have_text(f"Filler {first}")
        if first > 2:
            button(page, "Older").dispatch_event("click")
    expect(titles.last).to_have_text("Refund for Müller")
    expect(button(page, "Older")).to_be_disabled()

    for text in ("MÜLLER refund", oldest[9:23]):
        field(page, "Search threads").fill("no such thread")
        expect(page.locator("#threads")).to_contain_text("No thread matches")
        field(page, "Search threads").fill(text)
        expect(titles).to_have_text(["Refund for Müller"])
    field(page, "Search threads").fill("")
    field(page, "Filter by route").select_option("/echo#workflow")
    expect(titles).to_have_text(["Refund that worked", "Refund for Müller"])
    field(page, "Filter by status").select_option("Idle")
    expect(titles).to_have_text(["Refund that worked"])
    field(page, "Filter by status").select_option("Failed")
    expect(titles).to_have_text(["Refund for Müller"])
    page.reload()
    expect(titles).to_have_text(["Refund for Müller"])
    expect(page.locator("#threads .badge")).to_have_text("Failed")


def test_a_reload_keeps_the_draft_and_the_parameters(page, model):
    page.goto("/?route=/chat/[team]")
    field(page, "team").fill("red")
    field(page, "Message").fill("Half a thought")
    page.reload()
    expect(field(page, "team")).to_have_value("red")
    expect(field(page, "Message")).to_have_value("Half a thought")
    button(page, "Send").click()
    expect(page).to_have_url(re.compile("thread="))
    page.reload()
    expect(page.locator("#transcript")).to_contain_text("Half a thought")
    expect(field(page, "team")).to_have_value("red")
    expect(field(page, "Message")).to_have_value("")

    field(page, "Route").select_option("/order/[shop]#workflow")
    field(page, "item").fill("Tea")
    field(page, "tags").fill('["half')
    page.reload()
    expect(field(page, "item")).to_have_value("Tea")
    expect(field(page, "tags")).to_have_value('["half')
    field(page, "tags").fill("")
    button(page, "JSON").click()
    field(page, "Input, as JSON").fill('{"item": ')
    page.reload()
    expect(field(page, "Input, as JSON")).to_have_value('{"item": ')


def test_the_form_and_json_are_views_of_one_input(page):
    page.goto("/?route=/order/[shop]")
    field(page, "shop").fill("north")
    field(page, "item").fill("Tea")
    field(page, "count").fill("9007199254740993")  # more than a float holds
    field(page, "gift").select_option("false")
    button(page, "JSON").click()
    written = {"item": "Tea", "count": 9007199254740993, "gift": False}
    assert json.loads(field(page, "Input, as JSON").input_value()) == written

    field(page, "Input, as JSON").fill("{")
    button(page, "Form").click()
    expect(field(page, "Input, as JSON")).to_have_value("{")
    written |= {"item": "Jam", "code": "42", "tags": ["a"], "size": None, "unknown": 1}
    field(page, "Input, as JSON").fill(json.dumps(written))
    button(page, "Form").click()
    expect(field(page, "item")).to_have_value("Jam")
    expect(page.locator("#editor")).to_contain_text('Also sent, from the JSON: {"unknown":1}')
    page.reload()
    assert run(page) == {"shop": "north", **written}


def test_a_union_takes_text(page):
    page.goto("/?route=/order/[shop]")
    field(page, "shop").fill("north")
    field(page, "item").fill("Tea")
    for typed, sent in [
        ({"code": "A-7", "size": "small", "note": "soon"}, ["A-7", "small", "soon"]),
        ({"code": "42", "size": "1.5", "note": "[1]"}, [42, 1.5, [1]]),
        ({"code": '"42"', "size": "null", "note": '"so" he said'}, ["42", None, '"so" he said']),
        ({"code": "1.5"}, ["1.5"]),
    ]:
        for name, text in typed.items():
            field(page, name).fill(text)
        input = run(page)
        assert [input[name] for name in typed] == sent


def test_a_graph_shows_its_fields(page):
    page.goto("/?route=/essay")
    expect(page.locator("#fields")).to_have_text(
        "Fields: topic string, sources array of string, done anything"
    )
    button(page, "Form").click()
    field(page, "topic").fill("Tides")
    page.reload()
    expect(field(page, "topic")).to_have_value("Tides")
    assert run(page) == {"topic": "Tides"}


def test_a_thread_keeps_its_route_while_that_is_broken_or_gone(page, inspector):
    page.goto("/?route=/echo")
    run(page)
    field(page, "Input, as JSON").fill('{"draft": 1}')
    inspector.app.write({"src/app/echo/index.py": "def workflow(:\n"})
    expect(page.locator("#health")).to_contain_text("The app has 1 error")
    expect(field(page, "Route")).to_have_value("/echo#workflow")
    expect(button(page, "Run")).to_be_disabled()

    (inspector.root / "src/app/echo/index.py").unlink()
    expect(page.locator("#health")).not_to_contain_text("error")
    page.reload()
    expect(page.locator("#missing")).to_contain_text("The route /echo is not available")
    expect(field(page, "Route")).to_have_value("/echo#workflow")
    expect(page.locator("#send")).to_be_disabled()

    inspector.app.write({"src/app/echo/index.py": ECHO})
    expect(field(page, "Input, as JSON")).to_have_value('{"draft": 1}')
    with page.expect_request(lambda request: request.method == "POST" and "/runs/" in request.url) as sent:
        button(page, "Run").click()
    assert sent.value.post_data_json["route"] == "/echo#workflow"
    page.faults[:] = [each for each in page.faults if "Failed to load resource" not in each]  # the restarts


def test_files_are_attached_and_downloaded(page, scripted):
    scripted.plays()
    page.goto("/?route=/chat/[team]")
    field(page, "team").fill("red")
    picked = {"Reçu #1.txt": b"Teapot, 35 euros", "wrong.txt": b"Not this one"}
    with page.expect_file_chooser() as chooser:
        button(page, "Attach").click()
    chooser.value.set_files([{"name": k, "mimeType": "text/plain", "buffer": v} for k, v in picked.items()])
    button(page, "Remove wrong.txt").click()
    page.locator("textarea.message").fill("Read this")
    button(page, "Send").click()
    expect(page.locator("#files a")).to_have_text(["Reçu #1.txt"])
    expect(page.locator(".user.plain")).to_contain_text("[Reçu #1.txt]")
    expect(page.locator("#attached")).to_be_hidden()
    assert "Teapot, 35 euros" in json.dumps(scripted.requests[-1])
    with page.expect_download() as download:
        page.locator("#files a").click()
    assert download.value.suggested_filename == "Reçu #1.txt"
    assert download.value.path().read_bytes() == picked["Reçu #1.txt"]
