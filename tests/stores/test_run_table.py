"""The record of runs and its sums, in each place where they can be kept."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from b4run.api.config import Config
from b4run.errors import StoreError
from b4run.runs.ledger import CRASHED, Ledger
from b4run.runs.live import LiveRuns
from b4run.runs.recorder import new_record
from b4run.stores import Thread, open_run_table, open_store
from b4run.stores.in_memory import EphemeralStore
from b4run.stores.runs import RunQuery, Usage

pytestmark = pytest.mark.anyio

ODD = "a\0\ud800'%(x)s{y}" + "é" * 3000


@pytest.fixture(params=["sqlite", "postgres", "memory", "own"])
async def kept(request, tmp_path, monkeypatch):
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))
    if request.param == "postgres":
        monkeypatch.setenv("B4_DATABASE_URL", request.getfixturevalue("url"))
    config = Config(store=EphemeralStore) if request.param == "own" else Config()
    if request.param != "own":
        monkeypatch.setenv("B4_STORE", request.param)
    store = await open_store(config)
    table = open_run_table(store, config, has_disk=True)
    yield store, table
    await table.close()
    await store.close()


def at(moment):
    time = datetime.fromisoformat(moment)
    return {"created_at": moment, "serial": int(time.timestamp()) * 10**9}


async def begin(kept, id, owner=None, route="/a#agent", **fields):
    store, table = kept
    thread = Thread(f"thread-{id}", status="busy", owner=owner)
    record = new_record(thread, id, route, {}, claim=thread.revision, **fields)
    assert await table.save_with_thread(store, thread, None, record)
    return thread, record


async def run(kept, id, models, status="success", **fields):
    store, table = kept
    thread, record = await begin(kept, id, **fields)
    idle, ended = thread.changed(status="idle"), replace(record, status=status, models=models, duration_ms=0)
    assert await table.save_with_thread(store, idle, thread, ended)
    return idle, ended


async def test_a_record_is_kept_whole_whatever_its_text(kept):
    _, ended = await run(kept, "r", {ODD: Usage(1, 2, 0.5)}, owner=ODD, route=ODD, detail={"output": ODD})
    _, table = kept
    assert await table.get("r") == ended
    assert await table.get(ODD) is None
    assert await table.search(RunQuery(owner_key=ended.owner_key, route=ODD), 5) == [
        replace(ended, detail=None)
    ]
    for by in ("owner", "route", "model"):
        assert await table.usage(by, None, None) == {ODD: (1, 0, Usage(1, 2, 0.5))}


async def test_a_run_that_did_not_get_its_thread_is_not_recorded(kept):
    store, table = kept
    thread, record = await begin(kept, "first")
    rival = Thread(thread.thread_id, status="busy")
    assert not await table.save_with_thread(store, rival, None, replace(record, run_id="second"))
    assert await table.get("second") is None


@pytest.mark.parametrize("kept", ["own"], indirect=True)
@pytest.mark.parametrize("fails_at_end", [False, True])
async def test_a_failing_file_of_runs_does_not_keep_a_thread_busy(kept, monkeypatch, fails_at_end):
    store, table = kept

    async def fail(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(table, "_write", fail)
        thread, record = await begin(kept, "r")
    if fails_at_end:
        monkeypatch.setattr(table, "_write", fail)
    ended = replace(record, status="success", duration_ms=0)
    assert await table.save_with_thread(store, thread.changed(status="idle"), thread, ended)
    assert (await store.get(thread.thread_id)).status == "idle"
    assert await table.get("r") == (None if fails_at_end else ended)


async def test_an_ended_record_is_final_and_is_summed_once(kept):
    _, table = kept
    _, ended = await run(kept, "r", {"m": Usage(1, 2, 0.5)})
    assert not await table.put(ended)
    assert not await table.update(replace(ended, status="running"))
    assert await table.get("r") == ended
    assert await table.usage("route", None, None) == {"/a#agent": (1, 0, Usage(1, 2, 0.5))}


async def test_runs_are_filtered_and_summed(kept):
    _, table = kept
    await run(kept, "1", {"m": Usage(1, 1, 1.0)}, owner="ann", **at("2026-03-01T08:00:00Z"))
    await run(kept, "2", {"m": Usage(2, 2, 2.0)}, "error", owner="bob", **at("2026-03-01T20:00:00Z"))
    both = {"m": Usage(4, 4, 4.0), "new": Usage(8, 8, 0, 1)}
    await run(kept, "3", both, owner="ann", route="/b#agent", **at("2026-03-02T08:00:00Z"))

    async def ids(**query):
        return [each.run_id for each in await table.search(RunQuery(**query), 10)]

    async def costs(by, since=None, owner=None):
        found = await table.usage(by, since, owner)
        return {key: (runs, usage.cost_usd) for key, (runs, _, usage) in found.items()}

    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert await ids() == await ids(since=datetime(1, 1, 2, tzinfo=UTC)) == ["3", "2", "1"]
    assert await ids(since=datetime(9999, 1, 1, tzinfo=UTC)) == []
    assert await ids(owner_key="user:ann") == ["3", "1"]
    assert await ids(status="error") == await ids(route="/a#agent", since=noon) == ["2"]
    assert await costs("day") == {"2026-03-01": (2, 3.0), "2026-03-02": (1, None)}
    assert await costs("model") == {"m": (3, 7.0), "new": (1, None)}
    assert await costs("model", datetime(2026, 3, 2, 12, tzinfo=UTC)) == {"m": (1, 4.0), "new": (1, None)}
    assert await costs("owner", noon) == {"bob": (1, 2.0), "ann": (2, None)}  # long ago, so whole days
    assert await costs("route", owner="user:bob") == {"/a#agent": (1, 2.0)}


async def test_recent_usage_is_exact_and_has_the_runs_of_deleted_threads(kept):
    store, table = kept
    await run(kept, "before", {"old": Usage(1, 1, 0.1), "m": Usage(1, 1, 0.5)}, "error")
    since = datetime.now(UTC)
    thread, _ = await run(kept, "after", {"m": Usage(2, 2, 0.25)})
    assert await store.delete(thread)
    await table.erase(thread)
    assert await table.usage("model", since, None) == {"m": (1, 0, Usage(2, 2, 0.25))}
    assert await table.usage("model", since + timedelta(minutes=5), None) == {}


async def test_what_an_owner_has_spent_includes_runs_in_flight(kept):
    _, table = kept
    _, ended = await run(kept, "1", {"m": Usage(1, 1, 1.0)}, owner="ann")
    _, running = await begin(kept, "2", owner="ann")
    assert await table.update(replace(running, models={"m": Usage(1, 1, 0.5)}))
    assert await table.spent_on(ended.created_at[:10], "user:ann") == 1.5
    assert await table.update(replace(running, status="pending", models={"m": Usage(1, 1, 0.75)}))
    assert await table.spent_on(ended.created_at[:10], "user:ann") == 1.75  # between two tries
    assert await table.spent_on(ended.created_at[:10], "user:bob") == 0


async def test_deleting_a_thread_erases_its_runs_and_keeps_the_sums(kept):
    store, table = kept
    thread, _ = await run(kept, "gone", {"m": Usage(1, 1, 1.0)})
    await run(kept, "stays", {})
    assert await store.delete(thread)
    await table.erase(thread)
    assert [each.run_id for each in await table.search(RunQuery(), 10)] == ["stays"]
    assert await table.usage("route", None, None) == {"/a#agent": (2, 0, Usage(1, 1, 1.0))}


async def test_a_reader_ends_the_runs_that_lost_their_threads_and_no_others(kept):
    store, table = kept
    await begin(kept, "alive")
    for id, job in (("crashed", {}), ("retried", {"run_id": "retried", "before": {"interrupts": ()}})):
        thread, record = await begin(kept, id, detail={"steps": ["one"]})
        await table.update(replace(record, models={"m": Usage(1, 1, 1.0)}))
        assert await store.save(thread.changed(status="interrupted", job=job), thread)
    ledger = Ledger(store, table, LiveRuns())
    found = {each.run_id: each.status for each in await ledger.search(RunQuery(), 10)}
    assert found == {"alive": "running", "crashed": "error", "retried": "running"}
    crashed = await ledger.get("crashed")
    assert (crashed.error, crashed.detail) == (CRASHED, {"steps": ["one"]})
    assert await table.usage("model", None, None) == {"m": (1, 1, Usage(1, 1, 1.0))}
