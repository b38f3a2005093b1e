"""The memory page in Chromium, on the store that the inspected app uses."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from b4run.api.memory_records import now
from b4run.memory import Change, MemoryRecord, Source
from b4run.stores.memories.sqlite import SqliteMemories

MARKUP = '<img src=x onerror="alert(1)"> **Ada** lives in Oslo'


class Stored:
    """A second connection to the app's store, in a thread, since Playwright has this one's event loop."""

    def __init__(self, inspector, pool):
        self._store, self._pool = SqliteMemories(inspector.data / "memory.sqlite"), pool
        self.namespaces = set()

    def __getattr__(self, name):
        return lambda *given: self._pool.submit(asyncio.run, getattr(self._store, name)(*given)).result()

    def add(self, *records):
        self.namespaces.add(records[0].namespace)
        assert self.commit(Change(namespace=records[0].namespace, put=records))


@pytest.fixture
def stored(inspector):
    with ThreadPoolExecutor(1) as pool:
        stored = Stored(inspector, pool)
        yield stored
        for namespace in stored.namespaces:
            stored.erase(namespace)
        stored.close()


def record(id, content, **more):
    return MemoryRecord(id=id, content=content, namespace="user=ada", **more)


def home(city):
    return {"subject": "ada", "predicate": "lives in", "value": city}


def test_an_approval_shows_what_it_supersedes_and_links_the_two(page, stored):
    stored.add(
        record("old/1?", MARKUP, data=home("Oslo")),
        record("new", "Ada lives in Bergen", data=home("Bergen"), status="candidate"),
    )
    page.goto("/memory?namespace=user%3Dada")
    page.get_by_role("button", name=re.compile(r"^candidate \d")).click()
    expect(page.locator(".record")).to_have_count(1)
    page.locator(".record").click()
    detail = page.locator("#detail")
    expect(detail.locator(".notice")).to_contain_text(f"Approving supersedes 1 active record{MARKUP}")

    detail.get_by_role("button", name="Approve and supersede").click()
    expect(page.locator("#done")).to_have_text("Approved, superseding 1 record")
    assert [stored.get(id).status for id in ("old/1?", "new")] == ["superseded", "active"]
    detail.locator("section", has_text="Supersedes").get_by_role("button").click()
    expect(detail.locator(".whole")).to_have_text(MARKUP)
    expect(detail.locator("section", has_text="Superseded by")).to_contain_text("Ada lives in Bergen")
    assert page.locator("main img").count() == 0


def test_forget_and_reject_ask_first_and_work_from_the_keyboard(page, stored):
    stored.add(record("tea", "Likes tea"), record("jam", "Likes jam", status="candidate"))
    page.goto("/memory?namespace=user%3Dada&status=active")
    expect(page.locator(".record")).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Forget").press("Enter")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert stored.get("tea")

    for id, verb, said in (("tea", "Forget", "Forgotten"), ("jam", "Reject", "Rejected")):
        page.goto(f"/memory?id={id}")
        page.get_by_role("button", name=verb).click()
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.locator("#done")).to_have_text(said)
        expect(page.locator("#detail")).to_be_hidden()
        assert stored.get(id) is None


def test_paging_a_live_refresh_and_a_ranked_search(page, stored):
    start = now() - timedelta(hours=1)
    notes = [record(f"n{n}", f"Invoice note {n}", updated_at=start - timedelta(seconds=n)) for n in range(99)]
    stored.add(*notes, record("rare", "A refund of an invoice", updated_at=start - timedelta(days=9)))
    page.goto("/memory?namespace=user%3Dada")
    rows = page.locator(".record .content")
    expect(rows).to_have_text([each.content for each in notes[:50]])
    page.get_by_role("button", name="Older").click()
    expect(rows).to_have_text([*(each.content for each in notes[50:]), "A refund of an invoice"])
    expect(page.get_by_role("button", name="Older")).to_be_disabled()
    page.get_by_role("button", name="Newer").click()

    held = page.locator("[data-id=n30]")
    held.focus()
    held.evaluate("row => getSelection().selectAllChildren(row.firstChild)")
    top = held.bounding_box()["y"]
    stored.add(record("fresh", "Just written"))
    expect(rows.first).to_have_text("Just written", timeout=15_000)
    expect(held).to_be_focused()
    assert held.bounding_box()["y"] == pytest.approx(top, abs=1)
    assert page.evaluate("getSelection().getRangeAt(0).toString()") == "Invoice note 30"

    page.keyboard.press("/")
    page.keyboard.insert_text("invoice refund")
    expect(rows.first).to_have_text("A refund of an invoice")


def test_the_timeline_has_days_outcomes_durations_and_a_window(page, stored):
    def episode(id, days, **data):
        source = Source("run" if data else "tool", id)
        return record(id, id, kind="episodic", data=data, source=source, created_at=now() - timedelta(days))

    stored.add(
        episode("good", 0, outcome="ok", durationMs=1400),
        episode("failed", 3, outcome="error", durationMs=61_000),
        episode("told", 40),
        record("fact", "Not an episode"),
    )
    page.goto("/memory?namespace=user%3Dada")
    page.get_by_role("button", name="Timeline").click()
    endings = ["okgood1.4 s$", "errorfailed1 min 1 s$", "authoredtold$"]
    expect(page.locator(".record")).to_have_text([re.compile(each) for each in endings])
    expect(page.locator(".group")).to_have_count(3)
    page.get_by_label("Window").select_option(label="Last 7 days")
    expect(page.locator(".record .content")).to_have_text(["good", "failed"])


def test_an_attached_server_has_only_its_review_queue(page, inspector, stored):
    stored.add(record("jam", "Likes jam", status="candidate"), record("tea", "Likes tea"))
    app = inspector.http.get("/api/app").json()
    page.route("**/api/app", lambda route: route.fulfill(json={**app, "attached": True}))
    page.goto("/memory")
    expect(page.get_by_text("Only candidates are reachable")).to_be_visible()
    expect(page.locator("[data-id=tea]")).to_have_count(0)
    page.locator("[data-id=jam]").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#done")).to_have_text("Approved")
    assert stored.get("jam").status == "active"

    page.route("**/api/app", lambda route: route.fulfill(json={**app, "has_memory": False}))
    page.reload()
    expect(page.get_by_text("This app has no long-term memory")).to_be_visible()


def test_an_approval_is_refused_if_it_would_supersede_what_was_not_shown(inspector, stored):
    stored.add(
        record("a", "Oslo", data=home("Oslo")), record("b", "Rome", data=home("Rome"), status="candidate")
    )
    response = inspector.http.post("/api/memory/approve?id=b", headers={"origin": inspector.url.rstrip("/")})
    assert (response.status_code, response.json()["error"]["details"]["code"]) == (409, "memory_changed")
    assert stored.get("a").status == "active"


@pytest.mark.parametrize("query", ["status=new", "cursor=x", "now=today", "hours=99999999999"])
def test_a_bad_query_is_refused_by_name(inspector, query):
    response = inspector.http.get(f"/api/memory/records?{query}")
    assert response.status_code == 400
    assert query.split("=")[0] in response.json()["error"]["message"]
