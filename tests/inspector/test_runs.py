"""The runs page, Save as test and the approvals inbox, attached to a server on Postgres."""

import ast
import datetime
import re
import uuid

import httpx
import pytest

from tests.inspector.shop import shop
from tests.support.apps import App
from tests.support.dev import Inspector
from tests.support.model import Reply, calls, fails, says
from tests.support.postgres import Postgres
from tests.support.server import Server, until

expect = pytest.importorskip("playwright.sync_api").expect
DESK, DIV = "/desk/[shop]#agent", "/div/[unit]#workflow"
KEY = "the-operators-key"
ODD = "It's \"\"\" \\N {x} <b>bold</b>\n\u202e\u2028 ''' + str(1/0) #"


@pytest.fixture(scope="module")
def effects(tmp_path_factory):
    log = tmp_path_factory.mktemp("effects") / "effects.log"
    log.touch()
    return log


@pytest.fixture(scope="module")
def app(tmp_path_factory, effects):
    return App(tmp_path_factory.mktemp("shop"), shop(effects))


@pytest.fixture(scope="module")
def server(app, scripted):
    with Postgres() as postgres:
        env = {**scripted.env, "B4_API_KEY": KEY, "B4_DATABASE_URL": postgres.new_database()}
        with Server(app.build(), env) as server:
            yield server


@pytest.fixture(scope="module")
def inspector(app, server):
    with Inspector(app, "--url", str(server.http.base_url), env={"B4_API_KEY": KEY}) as inspector:
        yield inspector


class Talk:
    """One thread of a signed-in user."""

    def __init__(self, server, user):
        self.url, self.user, self.id = server.http.base_url, user, str(uuid.uuid4())

    def send(self, method, path, body=None, user=None):
        headers = {"x-user": user or self.user}
        return httpx.request(method, self.url.join(path), json=body, headers=headers, trust_env=False)

    def run(self, route, **input):
        body = {"route": route, "input": input}
        return self.send("POST", f"/threads/{self.id}/runs/wait", body).headers["x-b4-run-id"]

    def say(self, text, route=DESK, **input):
        return self.run(route, messages=[{"role": "user", "content": text}], **input)

    def prompts(self):
        return self.send("GET", f"/threads/{self.id}/pending_interrupts").json()["interrupts"]

    def answer(self, prompt, payload, user=None):
        body = {"payload": payload, "thread_id": self.id}
        self.send("POST", f"/b4/approvals/{prompt['interruptId']}", body, user).raise_for_status()

    def ended(self):
        """The id of the run that goes on after the answers."""
        until(lambda: self.latest()["outcome"] not in (None, "paused"))
        return self.latest()["run_id"]

    def latest(self):
        return self.send("GET", f"/threads/{self.id}/runs").json()[0]


@pytest.fixture
def talk(server):
    return lambda user="ann": Talk(server, user)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def forgive(page, *statuses):
    """Chromium logs each refused request."""
    page.faults[:] = [each for each in page.faults if not any(f"status of {s}" in each for s in statuses)]


def delegate(scripted):
    scripted.plays(
        fails(500),
        Reply(calls=[("task", {"subagent": "clerk", "input": "Find A1"}), ("find", {"order": ""})]),
        calls("find", order="A1"),
        says("Found."),
        says(ODD),
    )


def test_the_inbox_shows_whole_arguments_and_takes_an_edit_and_a_reason(page, scripted, talk):
    memo, large = "<i>x</i> " * 400 + "the end", 2**63 + 1
    scripted.plays(Reply(calls=[("refund", {"cents": large, "memo": memo}), ("mail", {"text": "Hi"})]))
    (ann := talk()).say("Refund", shop="acme")
    page.goto("/approvals")
    refund, mail = (page.locator(".request", has_text=f"Run {name}?") for name in ("refund", "mail"))
    for text in (memo, str(large), "For manager", "Asked by ann"):
        expect(refund).to_contain_text(text)
    mail.get_by_label("Reason").fill("Not by mail.")
    button(refund, "Edit").click()
    refund.get_by_label("Arguments, as JSON").fill('{"cents": "x"}')
    button(refund, "Approve").click()
    expect(refund.get_by_role("status")).to_contain_text(re.compile("did not take this.*cents"))
    refund.get_by_label("Arguments, as JSON").fill(f'{{"cents": {large + 2}}}')
    button(refund, "Approve").press("Enter")
    expect(refund).to_contain_text("You approved it with your edit.")
    button(mail, "Deny").click()
    expect(page.locator("#waiting")).to_have_text("0 waiting")
    ann.ended()
    told = str(scripted.requests[-1])
    assert f"paid {large + 2}" in told and "Not by mail." in told
    button(page, "Clear closed").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    forgive(page, 400)


def test_the_inbox_says_who_answered_first(page, scripted, talk):
    scripted.plays(calls("refund", cents=5))
    (ann := talk()).say("Refund", shop="acme")
    page.clock.install()
    page.goto("/approvals")
    expect(button(page, "Deny")).to_be_enabled()
    page.clock.pause_at(datetime.datetime.now() + datetime.timedelta(hours=1))  # no more refreshes
    page.wait_for_load_state("networkidle")
    ann.answer(ann.prompts()[0], "once", "mia")
    ann.ended()
    button(page, "Deny").click()
    expect(page.locator(".outcome")).to_have_text(
        "Your answer was not used. mia answered first, and approved it."
    )
    forgive(page, 404, 409)


def test_filters_and_pages_are_in_the_address_and_a_refresh_keeps_ones_place(page, talk):
    bob = talk("bob")
    for n in range(53):
        bob.run(DIV, unit="m", n=n)
    page.goto("/runs")
    page.get_by_label("Owner").fill("bob")
    page.get_by_label("Owner").press("Enter")
    page.get_by_label("Route", exact=True).select_option(DIV)
    rows = page.locator(".run")
    expect(rows).to_have_count(50)
    rows.nth(30).focus()
    place = rows.nth(30).get_attribute("href")
    bob.run(DIV, unit="m", n=1)
    expect(page.locator("#range")).to_have_text("1 newer run")
    assert rows.nth(30).get_attribute("href") == place
    expect(rows.nth(30)).to_be_focused()
    button(page, "Older").click()
    expect(rows).to_have_count(3)
    page.reload()
    expect(rows).to_have_count(3)
    expect(button(page, "Older")).to_be_disabled()
    button(page, "Newer").click()
    expect(rows).to_have_count(50)
    page.get_by_label("Status").select_option("error")
    expect(rows).to_have_text([re.compile("Failed.*ZeroDivisionError")])
    page.get_by_label("Since").fill("2999-01-01")
    expect(page.get_by_text("No runs match")).to_be_visible()
    page.go_back()
    rows.press("Enter")
    expect(page.locator("#detail").get_by_role("alert")).to_contain_text("division by zero")
    page.keyboard.press("Escape")
    expect(rows).to_be_focused()


def test_the_chart_never_draws_an_unknown_cost_as_nothing(page, talk):
    talk("cy").say("Hi", "/unpriced#agent")
    talk("cy").run(DIV, unit="m", n=0)
    page.goto("/runs?owner=cy&status=success")
    expect(page.locator(".run")).to_contain_text("cost unknown")
    expect(page.locator(".cost .day.unknown")).to_have_attribute("title", re.compile("at least|cost unknown"))
    expect(page.locator(".cost figcaption strong")).to_have_text(re.compile("at least|cost unknown"))
    expect(page.locator(".failures .day i").last).to_be_visible()


def test_a_run_is_drawn_as_a_waterfall_and_saved_as_a_test(page, app, scripted, talk, effects):
    delegate(scripted)
    run = (ann := talk()).say(ODD, shop="acme")
    page.goto(f"/runs?run={run}")
    steps = page.locator(".step")
    expect(steps.first).to_contain_text(re.compile(r"gpt-5-mini.*2 attempts.*5 in, 3 out · \$0\.0000"))
    expect(steps.filter(has_text="clerk")).to_have_attribute("aria-level", "2")
    expect(page.locator('.step[aria-level="3"] .label')).to_have_text(["model", "tool", "model"])
    expect(steps.filter(has_text="Failed")).to_contain_text("ZeroDivisionError")
    expect(page.get_by_role("link", name="Open the thread")).to_have_attribute("href", f"/?thread={ann.id}")

    own = (folder := app.root / "src/app/desk/[shop]") / "run_test.py"
    before = effects.read_text(), own.read_text()
    button(page, "Save as test").click()
    button(page, "Save").click()
    expect(page.get_by_text("Saved, and it passes")).to_be_visible(timeout=90_000)
    assert (effects.read_text(), own.read_text()) == before
    (saved,) = folder.glob("saved_*_test.py")
    assert ODD in [getattr(node, "value", None) for node in ast.walk(ast.parse(saved.read_text()))]
    button(page, "Close").last.click()
    button(page, "Save as test").click()
    button(page, "Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("exists already")
    assert saved.exists()
    forgive(page, 422)


def test_each_kind_of_run_gives_a_test_that_passes(app, inspector, scripted, talk, effects):
    runs = []
    ann = talk()
    scripted.plays(calls("find", order="A1"), says("One."), says("Two."))
    ann.say("Again", shop="acme")
    runs.append(ann.say("Again"))  # a later turn, with a remembered parameter
    asked = [("refund", {"cents": 900}), ("refund", {"cents": 1}), ("mail", {"text": "Hi"})]
    scripted.plays(Reply(calls=asked), says("Done."), calls("mail", text="Bye"), says("Sent."))
    runs.append(ann.say("Refund"))  # it ends paused
    edited, denied, mail = ann.prompts()
    ann.answer(mail, "always")
    ann.answer(denied, {"decision": "deny", "reason": "Twice."}, "mia")
    ann.answer(edited, {"decision": "once", "input": {"cents": 400}}, "mia")
    runs += [ann.ended(), ann.say("Mail")]  # the grant lets the second through
    scripted.plays(calls("task", subagent="aide", input="Go"), calls("find", order="A"), says("A"), says("B"))
    first = (boss := talk()).say("Go", "/boss#agent")
    boss.answer(boss.prompts()[0], "once")
    until(lambda: (run := boss.latest())["run_id"] != first and run["outcome"])
    runs.append(boss.latest()["run_id"])  # it began and paused inside the subagent
    boss.answer(boss.prompts()[0], "once")
    runs.append(boss.ended())
    scripted.plays(says("Draft."), says("Cat."))
    (writer := talk()).say("Write", "/review#graph")
    writer.answer(writer.prompts()[0], "good")
    runs += [writer.ended(), talk().run("/words#chain", word="hat")]
    runs += [(divider := talk()).run(DIV, unit="m", n=0), divider.run(DIV, n=4)]

    before, files = effects.read_text(), []
    for run in runs:  # as a POST would write them, but with one start of pytest for all
        draft = inspector.http.get(f"/api/runs/{run}/test").json()
        assert not draft.get("lacks_consent", True), draft
        app.write({draft["file"]: draft["source"].encode()})
        files.append(draft["file"])
    assert f"{len(runs)} passed" in app.b4c("test", *files).stdout
    assert effects.read_text() == before
    assert '{"cents": 900}' in (app.root / files[2]).read_text()


def test_real_tools_run_only_when_asked_for(page, inspector, talk, effects):
    run = talk().run(DIV, unit="m", order="A1")
    before = effects.read_text()
    assert inspector.http.post(f"/api/runs/{run}/test").status_code == 422
    page.goto(f"/runs?run={run}")
    button(page, "Save as test").click()
    expect(page.get_by_text("needs the real ones")).to_be_visible()
    expect(button(page, "Save")).to_be_disabled()
    assert effects.read_text() == before
    page.get_by_label("Run the real tools").check()
    button(page, "Save").click()
    expect(page.get_by_text("Saved, and it passes")).to_be_visible(timeout=90_000)
    assert effects.read_text() == before + "find\n"


def test_a_run_that_cannot_be_replayed_says_why_and_leaves_no_file(app, inspector, scripted, talk):
    before = set(app.root.glob("src/**/*_test.py"))
    scripted.plays(fails(400))
    for run, why in [
        (talk().say("Hi", shop="acme"), "last model call has no answer"),
        (talk().run(DIV, unit="m", ask=True), "not among its thread's messages"),
        (talk().run(DIV, unit="m", random=True), "The output differs"),
        ("no-such-run", "cannot be read"),
    ]:
        assert why in inspector.http.post(f"/api/runs/{run}/test", timeout=90).json()["error"]["message"]
    assert set(app.root.glob("src/**/*_test.py")) == before
