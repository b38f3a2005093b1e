"""The inspector of an app with `auth`: whom it acts as, and the cards of prompts for an approver."""

import httpx
import pytest

from tests.support.apps import App
from tests.support.dev import Inspector
from tests.support.model import Reply, calls, says
from tests.testing.desk import DESK

expect = pytest.importorskip("playwright.sync_api").expect
WHO = {"route": "/who#workflow", "input": {}}


@pytest.fixture(scope="module")
def inspector(tmp_path_factory, scripted):
    desk = App(tmp_path_factory.mktemp("desk"), DESK)
    with Inspector(desk, "--as", "ann", env=scripted.env) as inspector:
        assert inspector.http.get("/api/app").json()["running"], inspector.log
        yield inspector


@pytest.fixture(scope="module")
def operator(scripted, inspector, tmp_path_factory):
    """Of a copy of the app, on the same data."""
    env = {**scripted.env, "B4_DATA_DIR": str(inspector.data)}
    with Inspector(App(tmp_path_factory.mktemp("copy"), DESK), env=env) as inspector:
        assert inspector.http.get("/api/app").json()["running"], inspector.log
        yield inspector


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def ask(page, text):
    page.get_by_label("Message").fill(text)
    button(page, "Send").click()


def test_only_the_inspectors_own_requests_are_signed_in(inspector, operator):
    assert inspector.http.post("/api/server/threads/t/runs/wait", json=WHO).json() == {"id": "ann"}
    assert operator.http.get("/api/server/threads/t").status_code == 200
    server = inspector.http.get("/api/app").json()["server"]
    for headers in ({}, {"x-b4c-acting-as": 'wrong {"id": "ann"}'}):
        assert httpx.get(f"{server}/threads/t", headers=headers, trust_env=False).status_code == 401


def test_the_requester_waits_and_the_operator_edits(page, scripted, operator):
    scripted.plays(Reply(calls=[("refund", {"cents": 500}), ("note", {})]), says("Done."))
    page.goto("/?route=/desk")
    expect(page.locator("#caller")).to_have_text("Acting as ann")
    ask(page, "Refund")
    refund = page.locator(".prompt", has_text="refund")
    expect(refund).to_contain_text("with the role manager")
    expect(button(refund, "Once")).to_have_count(0)
    page.get_by_text("Give a reason").click()
    page.get_by_label("Reason").fill("Not now.")
    button(page, "Refuse with this reason").click()
    expect(page.locator("#status")).to_have_text("Waiting for an approver")

    other = page.context.new_page()
    other.goto(f"{operator.url}/?{page.url.partition('?')[2]}")
    expect(other.locator("#caller")).to_have_text("Acting as the operator")
    other.get_by_text("Edit the arguments").click()
    expect(button(other, "Always")).to_have_count(0)
    other.get_by_label("Arguments, as JSON").fill('{"cents": "x"}')
    button(other, "Run as edited").click()
    expect(other.get_by_role("alert")).to_contain_text("cents")
    other.get_by_label("Arguments, as JSON").fill('{"cents": 300}')
    button(other, "Run as edited").click()
    expect(other.locator(".prose")).to_have_text("Done.")
    expect(page.locator(".prose")).to_have_text("Done.", timeout=15_000)
    told = str(scripted.requests[-1])
    assert "300 to ann" in told and "Not now." in told


def test_the_requester_withdraws(page, scripted):
    scripted.plays(calls("refund", cents=500), says("Fine."))
    page.goto("/?route=/desk")
    ask(page, "Refund")
    button(page, "Withdraw the request").click()
    expect(page.locator(".prompt")).to_have_count(0)
    ask(page, "Never mind")
    expect(page.locator(".prose")).to_have_text("Fine.")
