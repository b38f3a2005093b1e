"""The chat page, in Chromium, on the research template."""

import shutil
import threading
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.model import Reply, calls, fails, says

expect.set_options(timeout=20_000)

SIGN = """
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import interrupt


    def sign(state, config):
        answer = interrupt({"question": "Which contract?"})
        return {"messages": [("ai", f"{config['configurable']['tenant']} signed {answer['id']}")]}


    graph = StateGraph(MessagesState).add_node(sign).add_edge(START, "sign").compile()
"""


def ask(page, text):
    expect(page.locator("#send")).to_be_enabled()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def plan(*statuses):
    return calls("writeTodos", todos=[{"content": f"Step {n}", "status": s} for n, s in enumerate(statuses)])


@contextmanager
def held(model, monkeypatch, after):
    """The model's answer halts at the frame that follows this word, until the block ends."""
    released = threading.Event()

    class Frames(list):
        def __getitem__(self, part):
            for frame in self:
                yield frame
                if after in frame:
                    released.wait(60)

    send = model.RequestHandlerClass._send
    monkeypatch.setattr(
        model.RequestHandlerClass, "_send", lambda self, *head: send(self, *head[:2], Frames(head[2]))
    )
    try:
        yield
    finally:
        released.set()


def test_a_run_streams_and_survives_a_reload(page, model, monkeypatch):
    model.plays(
        plan("completed", "in_progress"),
        calls("task", subagent="researcher", input="Find out about jitter"),
        calls("search_corpus", query="jitter"),
        says("It spreads retries."),
        says("Use **jitter** halfway and back off."),
    )
    page.goto("/")
    answer = page.locator(".turn > .feed > .prose")
    with held(model, monkeypatch, after="halfway"):
        page.get_by_label("Message").press_sequentially("Why")
        page.keyboard.press("Shift+Enter")
        page.keyboard.type("jitter?\n")
        for reloaded in (False, True):
            if reloaded:
                page.reload()
            expect(answer).to_have_text("Use jitter halfway")
            expect(page.locator(".user")).to_have_text("Why jitter?")
            expect(page.get_by_label("Plan")).to_contain_text("1 of 2")
            expect(page.locator(".subagent .call")).to_contain_text("corpus/retries.md")
            expect(page.locator(".subagent .prose")).to_have_text("It spreads retries.")
            expect(button(page, "Stop")).to_be_visible()
    assert model.requests[0]["messages"][1]["content"] == "Why\njitter?"
    for reloaded in (False, True):
        if reloaded:
            page.reload()
        expect(answer).to_have_text("Use jitter halfway and back off.")
        expect(answer.locator("strong")).to_have_text("jitter")
        expect(page.locator(".cost")).to_contain_text("25 tokens in, 15 out · ")
        expect(page.get_by_label("Plan")).to_contain_text("1 of 2")
        expect(page.locator(".subagent")).to_contain_text("It spreads retries.")
    button(page, "State").click()
    expect(page.get_by_label("Thread state")).to_contain_text('"content": "Step 1"')


def test_a_later_turn_asks_for_only_its_own_messages_and_all_are_shown(page, model):
    model.plays(says("First answer"), says("Second answer"))
    page.goto("/")
    ask(page, "One")
    expect(page.locator(".cost")).to_contain_text("tokens in")
    with page.expect_request(
        lambda each: each.method == "POST" and each.url.endswith("/runs/stream")
    ) as sent:
        ask(page, "Two")
    assert sent.value.post_data_json["messages"] == "new"
    expect(page.locator(".turn > .feed > .prose")).to_have_text(["First answer", "Second answer"])
    expect(page.locator("#send")).to_be_enabled()
    expect(page.locator(".user")).to_have_text(["One", "Two"])


def test_prompts_outlive_a_reload_and_are_answered_together(page, model, inspector):
    saves = [("save_report", {"name": name, "text": "Text"}) for name in ("kept", "refused")]
    model.plays(Reply(calls=saves), says("One was saved."))
    page.goto("/")
    ask(page, "Save both")
    expect(page.locator(".prompt")).to_have_count(2)
    page.reload()
    button(page.locator(".prompt", has_text="kept"), "Once").click()
    expect(page.get_by_text("1 of 2 answered")).to_be_visible()
    expect(button(page, "Send")).to_be_disabled()
    button(page.locator(".prompt", has_text="refused"), "Deny").click()
    expect(page.locator(".prose")).to_have_text("One was saved.")
    expect(page.locator(".call .badge")).to_have_text(["Done", "Denied"])
    assert [path.name for path in (inspector.root / "workspace/reports").iterdir()] == ["kept.md"]


def test_a_run_is_stopped_continued_tried_again_and_deleted(page, model, monkeypatch):
    model.plays(says("Going on and on"), fails(400, error="The model is out"), says("Finished"))
    page.goto("/")
    with held(model, monkeypatch, after="Going"):
        ask(page, "Go on for ever")
        expect(page.locator(".prose")).to_have_text("Going")
        button(page, "Stop").click()
        expect(page.locator("#threads [aria-current]")).to_contain_text("Paused")
    button(page, "Continue").click()
    expect(page.get_by_role("alert")).to_contain_text("The model is out")
    button(page, "Try again").click()
    expect(page.locator(".prose").last).to_have_text("Finished")
    button(page, "Delete Go on for ever").click()
    button(page, "Delete").click()
    expect(page.get_by_text("Go on for ever")).to_have_count(0)
    assert "thread=" not in page.url


def test_trying_again_sends_a_message_that_was_never_stored(page, model):
    """The run leaves no record either, as on a server whose store is down."""
    failure = 'event: done\ndata: {"output": {"error": "OPENAI_API_KEY is not set"}, "outcome": "failed"}\n\n'
    page.route("**/runs/stream", lambda route: route.fulfill(body=failure), times=1)
    model.plays(says("Heard"))
    page.goto("/")
    ask(page, "First words")
    button(page, "Try again").click()
    expect(page.locator(".prose")).to_have_text("Heard")
    asked = [each["content"] for each in model.requests[0]["messages"][1:]]
    assert asked[:-1] == ["First words"]  # the last one has the plan


def test_a_workflow_gets_a_form_and_its_outputs_outlive_a_reload(page):
    page.goto("/")
    page.get_by_label("Route", exact=True).select_option("/greet#workflow")
    page.get_by_label("name", exact=True).fill("Ada")
    page.get_by_label("times", exact=True).fill("2")
    page.get_by_label("tone", exact=True).select_option("warm")
    button(page, "Run").click()
    expect(page.locator(".output")).to_contain_text('"text": "Dear Ada Dear Ada"')
    button(page, "JSON").click()
    page.get_by_label("Input, as JSON").fill('{"name": "Bo", "shout": true}')
    page.keyboard.press("Control+Enter")
    expect(page.locator(".output").last).to_contain_text("HELLO BO")
    page.reload()
    expect(page.locator(".user")).to_contain_text(['"Ada"', '"Bo"'])
    expect(page.locator(".output")).to_contain_text(["Dear Ada Dear Ada", "HELLO BO"])


@pytest.fixture
def graph(inspector):
    """The app has this route for one test. A run without its parameter is 400 while it is served."""

    def served(status):
        deadline, body = time.monotonic() + 60, {"route": "/sign/[tenant]#graph"}
        while inspector.http.post("/api/server/threads/probe/runs/wait", json=body).status_code != status:
            assert time.monotonic() < deadline, inspector.log
            time.sleep(0.1)

    inspector.app.write({"src/app/sign/[tenant]/index.py": SIGN})
    served(400)
    yield
    shutil.rmtree(inspector.root / "src/app/sign")
    served(404)


def test_a_graphs_interrupt_takes_json(graph, page):
    page.goto("/?route=/sign/[tenant]")
    expect(page.get_by_label("tenant")).to_be_focused()
    page.get_by_label("tenant").fill("acme")
    button(page, "Message").click()
    ask(page, "Sign it")
    expect(page.locator(".prompt")).to_contain_text("Which contract?")
    page.get_by_label("Answer, as JSON").fill('{"id": 9007199254740993}')  # more than a float holds
    button(page, "Answer").click()
    expect(page.locator(".prose")).to_have_text("acme signed 9007199254740993")


def test_markup_stays_text(page, model):
    markup = "<img src=x onerror=alert(1)><script>alert(1)</script>"
    links = (
        "[bad](javascript:alert(1)) ![pixel](https://example.invalid/p.png) [ok](https://example.invalid/)"
    )
    model.plays(calls("search_corpus", query=markup), says(f"{markup}\n\n{links} R&amp;D `<b>&amp;`"))
    page.goto("/")
    ask(page, markup)
    expect(page.locator(".prose")).to_have_text(f"{markup}bad Image: pixel ok R&D <b>&amp;")
    for place in (".user", ".call summary", "#threads [aria-current]"):
        expect(page.locator(place)).to_contain_text(markup)
    expect(page.locator("main img, main script, main b")).to_have_count(0)
    addresses = page.locator(".prose a").evaluate_all("links => links.map(link => link.href)")
    assert addresses == ["https://example.invalid/p.png", "https://example.invalid/"]


def test_what_stops_a_run_is_explained(page, inspector):
    """What the inspector reports of a broken app has its own tests, so here that report is replaced."""
    missing = [{"provider": "openai", "variable": "OPENAI_API_KEY"}]
    app = {**inspector.http.get("/api/app").json(), "missing_keys": missing}
    page.route("**/api/app", lambda route: route.fulfill(json={**app, "running": False, "error_count": 2}))
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto("/")
    expect(page.get_by_role("alert")).to_contain_text("The app has 2 errors")
    expect(page.locator("#health")).to_contain_text("Add OPENAI_API_KEY=... to the app's .env")
    expect(button(page, "Send")).to_be_disabled()
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
