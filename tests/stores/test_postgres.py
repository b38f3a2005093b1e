"""Leases, migrations and faults, without a server."""

import asyncio
import json
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest

from b4run import Config
from b4run.errors import StoreError
from b4run.runs import Caller, Runner
from b4run.spec import AppSpec, RouteSpec, ToolSpec
from b4run.stores import Thread, open_store
from b4run.stores.conformance.samples import appending, on
from b4run.stores.in_memory import EphemeralStore
from b4run.stores.postgres import PostgresStore, Settings, leases
from b4run.stores.postgres import database as databases
from b4run.stores.postgres.migrations import MIGRATIONS
from b4run.stores.sqlite import SqliteStore
from b4run.stores.sqlite import migrations as sqlite_migrations
from b4run.stores.sqlite.database import SqliteDatabase
from tests.support.postgres import drop_connections, sql

pytestmark = pytest.mark.anyio

REVOKE = "UPDATE b4_threads SET lease_until = NULL"


@pytest.fixture
async def replica(url):
    opened = []

    async def open_one(**options):
        opened.append(store := await PostgresStore.open(Settings(url, **options)))
        return store

    yield open_one
    for store in opened:
        await store.close()


async def claim(store, name="t"):
    thread = Thread(name, status="busy")
    assert await store.save(thread, None)
    return thread


@pytest.mark.parametrize("taken_over", [False, True])
async def test_a_run_that_lost_its_lease_cannot_write(replica, url, taken_over):
    store = await replica()
    mine = await claim(store)
    await appending(store).ainvoke({"rows": []}, on("t"))
    sql(url, REVOKE)
    lapsed = await store.get("t")
    assert (lapsed.status, await store.search({}, "interrupted", 5, None)) == ("interrupted", [lapsed])
    if taken_over:  # by the same process, which is the harder case
        assert await asyncio.create_task(store.save(lapsed.changed(status="busy"), lapsed))
    count = " UNION ALL ".join(
        f"SELECT count(*) FROM b4_{name}" for name in ("items", "writes", "checkpoints")
    )
    before = sql(url, count)
    with pytest.raises(StoreError, match="lost its lease"):
        await appending(store).ainvoke({"rows": ["late"]}, on("t"))
    assert sql(url, count) == before
    assert await store.cancel_requests() == ([] if taken_over else ["t"])
    assert not await store.save(mine.changed(status="idle"), mine)


async def test_a_lapsed_lease_is_kept_by_a_live_holder_and_taken_from_a_dead_one(replica, url):
    one, two = await replica(lease_seconds=2), await replica(lease_seconds=2)
    live = await claim(one, "live")
    await two.save(dead := Thread("dead"), None)
    sql(
        url,
        "UPDATE b4_threads SET status = 'busy', record = %s WHERE thread_id = 'dead'",
        replace(dead, status="busy").to_json(),
    )
    sql(url, "UPDATE b4_threads SET lease_until = now() - interval '1 hour'")
    found = await two.search({}, "interrupted", 5, None)
    assert [(each.thread_id, each.status) for each in found] == [("dead", "interrupted")]
    assert await two.search({}, "busy", 5, None) == [live]
    sql(url, "UPDATE b4_threads SET lease_until = now() WHERE thread_id = 'live'")
    assert (await two.get("live"), await one.cancel_requests()) == (live, [])
    assert await one.save(live.changed(status="idle"), live)


async def test_a_lease_is_renewed_and_carries_a_cancel(replica, url):
    one, two = await replica(lease_seconds=4), await replica()
    thread = await claim(one)
    first = sql(url, "SELECT lease_until FROM b4_threads")
    while sql(url, "SELECT lease_until FROM b4_threads") == first:
        await asyncio.sleep(0.05)
    assert (await two.get("t"), await one.cancel_requests()) == (thread, [])
    await two.request_cancel(thread)
    assert (await one.cancel_requests(), await two.cancel_requests()) == (["t"], ())


async def test_a_locked_thread_does_not_stop_other_renewals(replica, url):
    store = await replica(lease_seconds=4)
    await claim(store, "locked")
    await claim(store, "free")
    expiry = "SELECT lease_until FROM b4_threads WHERE thread_id = 'free'"
    with psycopg.connect(url) as holder:
        holder.execute("SELECT FROM b4_threads WHERE thread_id = 'locked' FOR UPDATE")
        first = sql(url, expiry)
        async with asyncio.timeout(10):
            while sql(url, expiry) == first:
                await asyncio.sleep(0.05)
    assert (await store.get("free")).status == "busy"


@pytest.mark.parametrize("is_revoked", [False, True])
async def test_a_workflow_starts_no_tool_while_its_lease_has_lapsed(url, monkeypatch, is_revoked):
    has_lapsed, is_calling, paid = asyncio.Event(), asyncio.Event(), []

    async def pay():
        paid.append(1)

    async def workflow(state, ctx):
        await has_lapsed.wait()
        is_calling.set()
        await ctx.tools.pay()

    monkeypatch.setenv("B4_DATABASE_URL", url)
    route = RouteSpec(
        id="/w", kind="workflow", source="", entry=workflow, tools=[ToolSpec("pay", pay, "", {})]
    )
    runner = Runner(AppSpec(name="app", routes=[route], config=Config(database={"lease_seconds": 1})))
    try:
        run = await runner.start(Thread("t"), "/w#workflow", {}, Caller(), is_new=True)
        while not sql(url, "SELECT 1 FROM b4_checkpoints OFFSET 1"):
            await asyncio.sleep(0.05)
        with psycopg.connect(url) as holder:  # its lock keeps the renewals away
            holder.execute("SELECT FROM b4_threads FOR UPDATE")
            while not sql(url, f"SELECT 1 FROM b4_threads WHERE {leases.LAPSED}"):
                await asyncio.sleep(0.05)
            has_lapsed.set()
            await is_calling.wait()
            assert not paid
            if is_revoked:
                holder.execute(REVOKE)
        result = await run.result()
        assert (result.outcome == "ok", paid) == ((False, []) if is_revoked else (True, [1]))
    finally:
        await runner.close()


async def test_the_search_for_lapsed_leases_reads_no_paused_thread(replica, url):
    await claim(await replica())
    columns = "b4_threads (thread_id, revision, record, status, serial, labels)"
    paused = "SELECT n, '', '{}', 'interrupted', n, '{}' FROM generate_series(1, 2000) AS n"
    sql(url, f"INSERT INTO {columns} {paused}")
    sql(url, "ANALYZE b4_threads")
    query = leases._FIND_LAPSED.format(threads="b4_threads")
    [([explained],)] = sql(url, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")
    assert explained["Plan"]["Rows Removed by Filter"] == 1  # the running thread


async def test_a_failed_last_save_frees_the_thread(replica, url):
    one, two = await replica(), await replica()
    thread = await claim(one)
    sql(url, "ALTER TABLE b4_threads ADD CHECK (status <> 'idle')")
    with pytest.raises(StoreError, match="cannot be used"):
        await one.save(thread.changed(status="idle"), thread)
    assert (await one.get("t")).status == "interrupted"
    await one.close()
    assert (await two.get("t")).status == "interrupted"


async def test_a_save_can_be_repeated(replica):
    store = await replica()
    first = Thread("t")
    second = first.changed()
    assert [await store.save(*pair) for pair in [(first, None)] * 2 + [(second, first)] * 2] == [True] * 4


async def test_a_delete_that_fails_removes_nothing(replica, url):
    store = await replica()
    await store.save(thread := Thread("t"), None)
    await appending(store).ainvoke({"rows": []}, on("t"))
    sql(url, "CREATE TABLE pin AS SELECT thread_id, digest FROM b4_items")
    sql(url, "ALTER TABLE pin ADD FOREIGN KEY (thread_id, digest) REFERENCES b4_items")
    with pytest.raises(StoreError):
        await store.delete(thread)
    assert await store.get("t") == thread
    assert await store.checkpointer.aget_tuple(on("t"))


async def test_dropped_connections_heal_in_mid_run(replica, url):
    store = await replica()
    await asyncio.gather(*(store.ping() for _ in range(30)))
    await claim(store)
    graph = appending(store, lambda state: {"rows": [drop_connections(url) > 0]})
    await graph.ainvoke({"rows": []}, on("t"), durability="sync")
    assert (await graph.aget_state(on("t"))).values == {"rows": [True]}


async def test_a_statement_with_no_answer_is_given_up(url):
    database = databases.PostgresDatabase(Settings(url))
    with pytest.raises(databases.Unreachable):
        await database.once(lambda db: db.execute("SELECT pg_sleep(600)"), 0.1)
    assert await database.rows("SELECT 1") == [(1,)]
    await database.close()


async def test_a_list_is_stored_once(replica, url):
    store = await replica()
    await claim(store)
    for turn in range(20):
        await appending(store).ainvoke({"rows": [f"{turn}" * 200]}, on("t"))
    assert sql(url, "SELECT count(*) FROM b4_items")[0][0] <= 20 * 5


async def test_replicas_that_start_together_migrate_once(replica, url):
    stores = await asyncio.gather(*(replica(schema="app", table_prefix=prefix) for prefix in "aabbaabb"))
    await stores[0].save(Thread("t"), None)
    assert [bool(await store.get("t")) for store in stores[:3]] == [True, True, False]
    assert sql(url, "SELECT count(*) FROM app.aformat") == [(len(MIGRATIONS),)]


async def test_a_migration_is_whole_and_a_newer_format_is_refused(replica, url):
    broken = databases.PostgresDatabase(Settings(url), [*MIGRATIONS, ["not SQL"]])
    with pytest.raises(StoreError, match="syntax"):
        await broken.rows("SELECT 1")
    await broken.close()
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    assert sql(url, tables) == []
    sql(url, "CREATE TABLE b4_format AS SELECT 999 AS version")
    with pytest.raises(StoreError, match=r"B4_E1115: .*a newer b4c"):
        await replica()
    assert sql(url, tables) == [("b4_format",)]


@pytest.mark.parametrize("password", ["hun ter%zz", "hun@ter", "hun/ter", "hun?ter=/"])
def test_a_bad_url_is_not_quoted(password):
    with pytest.raises(StoreError, match="percent-encoded") as raised:
        Settings(f"postgres://me:{password}@127.0.0.1/app").connection()
    assert "hun" not in str(raised.value)


async def test_an_app_can_bring_its_own_store():
    async def later():
        return EphemeralStore()

    for make in (EphemeralStore, later):
        assert isinstance(await open_store(Config(store=make)), EphemeralStore)
    with pytest.raises(StoreError, match=r"lacks .*search"):
        await open_store(Config(store=object))


async def test_an_older_sqlite_file_becomes_searchable(tmp_path):
    record = {name: value for name, value in vars(Thread("t", {"a": 1})).items() if name != "serial"}
    older = SqliteDatabase(tmp_path / "b4.sqlite", sqlite_migrations.MIGRATIONS[:2])
    with closing(older), older.transaction(write=True) as db:
        db.execute("INSERT INTO threads VALUES ('t', 'r', ?, NULL, 0)", (json.dumps(record),))
    store = SqliteStore(tmp_path)
    assert [each.thread_id for each in await store.search({"a": 1}, "idle", 5, None)] == ["t"]
    for metadata in ({}, {"a": 1}):
        (found,) = await store.search_by_change(metadata, None, 5, None)
        assert await store.search_by_change(metadata, None, 5, found) == []
        before = Thread("", updated_at="2020-01-01T00:00:00.000Z")
        assert await store.search_by_change(metadata, None, 5, before) == []
    await store.close()
