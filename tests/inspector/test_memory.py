"""The memory page in Chromium, on the store that the inspected app uses."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from b4run.api.memory_records import now
from b4run.memory import Change, MemoryRecord, Source
from b4run.stores.memories.sqlite import SqliteMemories
from tests.support.model import says

MARKUP = '<img src=x onerror="alert(1)"> **Ada** lives in Oslo'


class Stored:
    """A second connection to the app's store, in a thread, since Playwright has this one's event loop."""

    def __init__(self, store):
        self._store, self._pool, self._runner = store, ThreadPoolExecutor(1), asyncio.Runner()
        self.namespaces = set()

    def __getattr__(self, name):
        return lambda *given: self._pool.submit(self._runner.run, getattr(self._store, name)(*given)).result()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for namespace in self.namespaces:
            self.erase(namespace)
        self.close()
        self._pool.submit(self._runner.close).result()
        self._pool.shutdown()

    def add(self, *records):
        self.namespaces.add(records[0].namespace)
        assert self.commit(Change(namespace=records[0].namespace, put=records))


@pytest.fixture
def stored(inspector):
    with Stored(SqliteMemories(inspector.data / "memory.sqlite")) as stored:
        yield stored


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


def test_a_search_covers_every_namespace_and_reaches_every_result(page, stored):
    for number in range(25):
        notes = [record(f"{number}-{n}", f"Invoice {n}") for n in range(120 if number == 0 else 1)]
        stored.add(*(replace(each, namespace=f"user={number}") for each in notes))
    long_ago = now() - timedelta(days=90)
    rare = record("rare", "Invoice for Müller", tags=["vip"], data=home("Tromsø"), source=Source("eval", "x"))
    stored.add(replace(rare, namespace="user=0", created_at=long_ago, updated_at=long_ago))
    rows = page.locator(".record")
    for query in ("q=Müller", "q=muller", "q=vip", "q=Tromsø", "q=invoice&source=eval"):
        page.goto(f"/memory?{query}")
        expect(rows.locator(".content")).to_have_text(["Invoice for Müller"])
        expect(page.locator("#range")).to_have_text("1 result")

    page.goto("/memory?q=invoice")
    seen = set()
    for shown in ("1–50", "51–100", "101–145"):  # noqa: RUF001
        if seen:
            page.get_by_role("button", name="Next").click()
        expect(page.locator("#range")).to_have_text(f"{shown} of 145 results")
        seen.update(rows.evaluate_all("rows => rows.map(row => row.dataset.id)"))
        assert "24-0" in seen  # a large namespace does not push the others off the first page
    assert len(seen) == 145
    expect(page.get_by_role("button", name="Next")).to_be_disabled()


def test_the_timeline_stays_in_order_after_a_consolidation(page, stored, inspector, model):
    monday = (now() - timedelta(days=21 + now().weekday())).replace(hour=12)
    times = [monday + timedelta(minutes=n) for n in range(5)] + [
        now() - timedelta(hours=n) for n in range(55)
    ]
    stored.add(*(record(f"e{n}", f"Run {n}", kind="episodic", created_at=at) for n, at in enumerate(times)))
    model.plays(says('{"summary": "A quiet week"}'))
    inspector.app.b4c("memory", "consolidate", env=inspector.settings)
    page.goto("/memory?view=timeline")
    rows = page.locator(".record")
    expect(rows.locator(".content")).to_have_text([f"Run {n}" for n in range(5, 55)])
    page.get_by_role("button", name="Older").click()
    endings = [*(f"authoredRun {n}$" for n in range(55, 60)), "summaryA quiet week$"]
    endings += [f"Run {n}superseded$" for n in range(4, -1, -1)]
    expect(rows).to_have_text([re.compile(each) for each in endings])


def test_a_candidate_cannot_be_approved_while_another_loads(page, stored):
    stored.add(record("jam", "Likes jam", status="candidate"), record("tea", "Likes tea", status="candidate"))
    page.goto("/memory?id=jam")
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_be_visible()
    held = []
    page.route("**/record?id=tea", lambda route: held.append(route), times=1)
    page.locator("[data-id=tea]").click()
    expect(page.locator("#detail")).to_contain_text("Loading")
    expect(approve).to_have_count(0)
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    approve.click()
    expect(page.locator("#done")).to_have_text("Approved")
    assert [stored.get(id).status for id in ("jam", "tea")] == ["candidate", "active"]


def test_a_review_keeps_its_place_in_the_queue(page, stored):
    times = [now() - timedelta(minutes=n) for n in range(1, 121)]
    stored.add(
        *(
            record(f"c{n}", f"Fact {n}", data={"subject": str(n)}, status="candidate", updated_at=at)
            for n, at in enumerate(times)
        )
    )
    page.goto("/memory?status=candidate")
    page.get_by_role("button", name="Older").click()
    page.locator("[data-id=c80]").click()
    page.get_by_role("button", name="Reject").click()
    page.get_by_role("dialog").get_by_role("button", name="Reject").click()
    expect(page.locator("[data-id=c81]")).to_be_focused()

    page.keyboard.press("Enter")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("button", name="Forget")).to_be_visible()
    page.keyboard.press("j")
    expect(page.locator("[data-id=c82]")).to_be_focused()

    page.reload()
    expect(page.locator("#range")).to_have_text("51–100 of 118")  # noqa: RUF001
    expect(page.locator("[data-id=c82]")).to_be_in_viewport()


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


@pytest.mark.parametrize(
    "query",
    ["status=new", "cursor=x", "cursor=x&q=tea", "cursor=x&view=timeline", "now=today", "hours=99999999999"],
)
def test_a_bad_query_is_refused_by_name(inspector, query):
    response = inspector.http.get(f"/api/memory/records?{query}")
    assert response.status_code == 400
    assert query.split("=")[0] in response.json()["error"]["message"]
