"""A thread reads the same live, after a reload, in another browser and after a restart."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.inspector.test_chat import ask, button, held, plan
from tests.support.apps import App
from tests.support.dev import Inspector
from tests.support.model import Reply, calls, fails, says
from tests.support.postgres import Postgres

FILES = {
    "src/lib/xai.py": """
        import os

        OPTIONS = {"base_url": os.environ["OPENAI_BASE_URL"], "api_key": "key"}
    """,
    "src/app/desk/index.py": """
        from b4run import Agent
        from lib.xai import OPTIONS

        agent = Agent(model="grok-3-mini", model_options=OPTIONS, tools={"approve": ["refund"]})
    """,
    "src/app/desk/plan.md": "",
    "src/app/desk/tools/refund.py": '''
        def refund(cents: int) -> str:
            """Refunds."""
            return f"Refunded {cents}"
    ''',
    "src/app/desk/subagents/clerk/index.py": """
        from b4run import Agent
        from lib.xai import OPTIONS

        agent = Agent(model="grok-3-mini", model_options=OPTIONS, description="Looks things up.")
    """,
    "src/app/desk/subagents/clerk/tools/find.py": '''
        def find(word: str) -> str:
            """Finds."""
            return f"Found {word} on shelf 4"
    ''',
    "src/app/guarded/index.py": """
        from b4run import Agent

        agent = Agent(model="gpt-5-mini", delegation={"default": "approve"})
    """,
    "src/app/guarded/subagents/aide/index.py": """
        from b4run import Agent

        agent = Agent(model="gpt-5-mini", description="Helps.", tools={"approve": ["sweep"]})
    """,
    "src/app/guarded/subagents/aide/tools/sweep.py": '''
        def sweep(room: str) -> str:
            """Sweeps."""
            return f"Swept the {room}"
    ''',
    "workspace/notes.txt": "Notes",
    "src/app/keyless/index.py": """
        from b4run import Agent

        agent = Agent(model="claude-sonnet-4-5")
    """,
    "src/app/slow/index.py": """
        import asyncio
        import os
        from pathlib import Path


        async def workflow(state: dict):
            if "crash" in state and not Path(state["crash"]).exists():
                Path(state["crash"]).touch()
                os._exit(1)
            while not Path(state.get("until", "/")).exists():
                await asyncio.sleep(0.02)
            return {"text": state["text"] * state.get("times", 1)}
    """,
    "src/app/count/index.py": """
        from typing import TypedDict

        from langgraph.config import get_stream_writer
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt


        class State(TypedDict, total=False):
            n: int
            total: int


        def add(state: State):
            if state["n"] < 0:
                raise ValueError("n is negative")
            n = state["n"] or interrupt("Add how many?")
            get_stream_writer()(f"adding {n}")
            return {"total": state.get("total", 0) + n}


        graph = StateGraph(State).add_node(add).add_edge(START, "add").compile()
    """,
}


@pytest.fixture(scope="module")
def environment(scripted):
    """Two processes can share Postgres."""
    with Postgres() as postgres:
        keys = {name: value for name, value in scripted.env.items() if "ANTHROPIC" not in name}
        yield {**keys, "B4_DATABASE_URL": postgres.new_database()}


@pytest.fixture(scope="module")
def inspector(tmp_path_factory, environment):
    with Inspector(App(tmp_path_factory.mktemp("recorded") / "app", FILES), env=environment) as inspector:
        assert inspector.http.get("/api/app").json()["running"], inspector.log
        yield inspector


@pytest.fixture(scope="module")
def restarted(tmp_path_factory, environment, inspector):
    """A later process at another address, which knows only what is in the store."""
    with Inspector(App(tmp_path_factory.mktemp("restarted") / "app", FILES), env=environment) as second:
        yield second


def transcript(page):
    """All the text, folded cards too, once the page is at rest."""
    page.wait_for_function(
        """() => document.querySelector(".turn") && !document.querySelector(".working")
        && ![...document.querySelectorAll(".prose, .output[open] > div")].some((each) => !each.textContent)"""
    )
    return page.locator("#transcript").text_content()


@pytest.fixture
def reads_the_same(page, browser, restarted):
    def check():
        live = transcript(page)
        page.reload()
        assert transcript(page) == live
        with browser.new_context() as context:
            other = context.new_page()
            other.goto(f"{restarted.url}/?thread={thread_of(page)}")
            assert transcript(other) == live

    return check


def thread_of(page):
    return re.search(r"thread=([\w-]+)", page.url)[1]


def run(inspector, thread, route, input):
    path = f"/api/server/threads/{thread}/runs/wait"
    return inspector.http.post(path, json={"route": route, "input": input}).raise_for_status().json()


def said(text):
    return {"messages": [{"role": "user", "content": text}]}


def run_json(page, text):
    expect(page.locator("#send")).to_be_enabled()
    if button(page, "JSON").count():
        button(page, "JSON").click()
    page.get_by_label("Input, as JSON").fill(text)
    page.keyboard.press("Control+Enter")


def test_a_turn_keeps_its_reasoning_subagent_plan_and_figures(page, model, reads_the_same):
    model.plays(
        plan("completed", "pending"),
        plan("no such status"),
        calls("task", subagent="clerk", input="Find the atlas"),
        Reply(calls=[("find", {"word": "atlas"})], reasoning="The shelves, then."),
        says("Shelf 4."),
        says("It is on shelf 4.", reasoning="The clerk knows."),
    )
    page.goto("/?route=/desk")
    ask(page, "Where is the atlas?")
    expect(page.locator(".cost")).to_have_text(
        re.compile(r"30 tokens in, 18 out · \$0\.0+\d+ · [\d.]+ m?s · View run")
    )
    reads_the_same()
    expect(page.get_by_label("Plan")).to_contain_text("1 of 2")
    expect(page.locator(".call:visible", has_text="writeTodos").locator(".badge")).to_have_text("Failed")
    expect(page.locator(".subagent .call")).to_contain_text("Found atlas on shelf 4")
    expect(page.locator(".reasoning .prose")).to_have_text(["The shelves, then.", "The clerk knows."])
    assert re.fullmatch(r"/runs\?run=[\w-]{36}", page.get_by_text("View run").get_attribute("href"))


def test_a_stopped_answer_and_an_error_are_kept(page, model, monkeypatch, reads_the_same):
    model.plays(says("Going on and on"), fails(400, error="The model is out"), says("Finished"))
    page.goto("/?route=/desk")
    with held(model, monkeypatch, after="Going"):
        ask(page, "Go on for ever")
        expect(page.locator(".prose")).to_have_text("Going")
        button(page, "Stop").click()
        expect(button(page, "Continue")).to_be_visible()
    reads_the_same()
    expect(page.locator(".prose")).to_have_text("Going")
    button(page, "Continue").click()
    expect(page.get_by_role("alert")).to_contain_text("The model is out")
    reads_the_same()
    button(page, "Try again").click()
    expect(page.locator(".cost a")).to_have_text(["Run 1", "Run 2", "Run 3"])
    expect(page.locator(".prose")).to_have_text(["Going", "Finished"])
    expect(page.locator("#transcript button")).to_have_count(0)


def test_a_first_question_sent_with_no_key_is_kept(page, reads_the_same):
    page.goto("/?route=/keyless")
    ask(page, "First words")
    expect(page.locator("#transcript").get_by_role("alert")).to_contain_text("B4_E")
    reads_the_same()
    expect(page.get_by_label("Route", exact=True)).to_have_value("/keyless#agent")
    button(page, "Try again").click()
    expect(page.locator(".cost a")).to_have_count(2)
    expect(page.locator(".user")).to_have_text(["First words", "First words"])


def test_a_workflows_output_waits_for_a_page_that_left(page, tmp_path, reads_the_same):
    page.goto("/?route=/slow")
    run_json(page, f'{{"text": "late", "until": "{tmp_path}/go"}}')
    expect(button(page, "Stop")).to_be_visible()
    address = page.url
    page.goto("about:blank")
    (tmp_path / "go").touch()
    page.goto(address)
    expect(page.locator(".output")).to_contain_text('"text": "late"')
    run_json(page, '{"text": "long", "times": 40000}')
    expect(page.locator(".output").last).to_contain_text("too large to keep whole")
    reads_the_same()


def test_a_graph_keeps_each_run_with_its_question_and_answer(page, reads_the_same):
    page.goto("/?route=/count")
    run_json(page, '{"n": 2}')
    expect(page.locator(".output")).to_contain_text('"total": 2')
    run_json(page, '{"n": 0}')
    page.get_by_label("Answer, as JSON").fill("5")
    button(page, "Answer").click()
    expect(page.locator(".output").last).to_contain_text('"total": 7')
    run_json(page, '{"n": -1}')
    expect(page.get_by_role("alert")).to_contain_text("n is negative")
    reads_the_same()
    expect(page.locator(".output")).to_contain_text(['"total": 2', '"total": 7'])
    expect(page.locator(".turn").last.locator(".output")).to_have_count(0)
    expect(page.locator(".answered")).to_have_text(re.compile(r"Add how many\?Answer5"))
    expect(page.locator(".feed > code")).to_have_text(["adding 2", "adding 5"])


def test_command_path_and_subagent_prompts(page, model, tmp_path, reads_the_same):
    (outside := tmp_path / "outside.txt").write_text("Far away")
    model.plays(
        calls("runBash", command="touch made.txt"),
        calls("readFile", path=str(outside)),
        calls("task", subagent="aide", input="Tidy up"),
        calls("task", subagent="aide", input="Tidy less"),
        calls("sweep", room="hall"),
        says("Tidied."),
        says("All done."),
    )
    page.goto("/?route=/guarded")
    ask(page, "Do it all")
    asked = [("touch made.txt", "Deny"), (str(outside), "Once"), ("Tidy up", "Deny"), ("Tidy less", "Once")]
    for text, answer in [*asked, ("hall", "Once")]:
        button(page.locator(".prompt", has_text=text), answer).click()
    expect(page.locator(".cost a")).to_have_count(6)
    reads_the_same()
    expect(page.locator(".call .badge")).to_have_text(["Denied", "Done", "Denied", "Done", "Done"])
    expect(page.locator(".answered .badge")).to_have_text(["Denied", "Allowed once"] * 2 + ["Allowed once"])
    expect(page.locator(".subagent .call")).to_contain_text("Swept the hall")
    expect(page.locator(".call").nth(1)).to_contain_text("Far away")


def test_a_second_tab_follows_short_turns_and_is_told_of_a_late_answer(page, model, inspector):
    model.plays(says("One"), says("Two"), calls("refund", cents=5), says("Refunded."))
    page.goto("/?route=/desk")
    ask(page, "First")
    expect(page.locator(".cost a")).to_have_count(1)
    run(inspector, thread_of(page), "/desk#agent", said("Second"))
    expect(page.locator(".prose")).to_have_text(["One", "Two"])
    paused = run(inspector, thread_of(page), "/desk#agent", said("Refund"))

    def approve_first(route):
        id = paused["__interrupt__"][0]["interruptId"]
        resume = [{"interruptId": id, "status": "resolved", "payload": "once"}]
        body = {"route": "/desk#agent", "resume": resume}
        inspector.http.post(f"/api/server/threads/{thread_of(page)}/resume", json=body).raise_for_status()
        route.continue_()

    page.route("**/resume", approve_first)
    button(page, "Deny").click()
    expect(page.get_by_text("Your answer came too late, and was not used")).to_be_visible()
    expect(page.locator(".answered .badge")).to_have_text("Allowed once")
    assert "409" in page.faults.pop()


def test_a_run_that_a_crash_cut_short_keeps_its_input(page, make_app, tmp_path):
    """On SQLite, with a real restart."""
    app = make_app({"src/app/slow/index.py": FILES["src/app/slow/index.py"]})
    with Inspector(app) as own:
        page.goto(own.url)
        run_json(page, '{"text": "whole"}')
        expect(page.locator(".output")).to_contain_text("whole")
        before, thread = transcript(page), thread_of(page)
        page.goto("about:blank")
        body = {"route": "/slow#workflow", "input": {"text": "cut short", "crash": f"{tmp_path}/crashed"}}
        assert own.http.post(f"/api/server/threads/{thread}/runs/wait", json=body).status_code == 503
        own.kill()
        page.goto(f"{own.start().url}/?thread={thread}")
        expect(page.get_by_role("alert")).to_contain_text("its process stopped")
        assert transcript(page).startswith(before)
        button(page, "Try again").click()
        expect(page.locator(".output").last).to_contain_text("cut short")


def test_a_thread_from_before_the_record_goes_on(page, model, inspector):
    model.plays(calls("task", subagent="clerk", input="Look"), says("Seen."), says("Old"), says("New"))
    run(inspector, thread := str(uuid.uuid4()), "/desk#agent", said("Before"))
    [record] = inspector.http.get(f"/api/server/threads/{thread}/runs").json()
    inspector.http.delete(
        f"/api/server/langgraph/threads/{thread}/runs/{record['run_id']}"
    ).raise_for_status()
    page.goto(f"/?thread={thread}")
    ask(page, "After")
    expect(page.locator(".cost")).to_have_text(["10 tokens in, 6 out", re.compile("5 tokens in.*View run")])
    expect(page.locator(".prose")).to_have_text(["Seen.", "Old", "New"])


def test_a_fork_folds_the_run_that_it_replaced(page, model, inspector):
    model.plays(says("One"), says("Dropped"), says("Kept"))
    thread = str(uuid.uuid4())
    for text in ("First", "Second"):
        run(inspector, thread, "/desk#agent", said(text))
    _, first = inspector.http.get(f"/api/server/threads/{thread}/runs?detail=true").json()
    body = {
        "assistant_id": "/desk#agent",
        "input": said("Edited"),
        "checkpoint_id": first["checkpoint_after"],
    }
    inspector.http.post(f"/api/server/langgraph/threads/{thread}/runs/wait", json=body).raise_for_status()
    page.goto(f"/?thread={thread}")
    expect(page.locator(".prose")).to_have_text(["One", "Kept"])
    expect(page.locator(".turn").last).to_contain_text("started from an earlier checkpoint")
    page.locator(".gone summary").click()
    expect(page.locator(".gone")).to_contain_text("SecondDropped")


def test_a_long_thread_shows_its_last_runs_first(page, inspector):
    thread = str(uuid.uuid4())
    for n in range(103):
        run(inspector, thread, "/slow#workflow", {"text": f"run {n}."})
    page.goto(f"/?thread={thread}")
    expect(page.locator(".turn")).to_have_count(100)
    expect(page.locator(".turn").last).to_contain_text("run 102.")
    button(page, "Show earlier runs").click()
    expect(page.locator(".turn")).to_have_count(103)
    expect(page.locator(".turn").first).to_contain_text("run 0.")
