"""SQLite stores while others hold their databases, or the disk refuses writes."""

import asyncio
import sqlite3
import threading
from contextlib import closing, contextmanager

import psycopg
import pytest
from langgraph.checkpoint.base import empty_checkpoint

from b4run import Config
from b4run.background.database import RunsDatabase
from b4run.errors import StoreError
from b4run.memory.conformance.samples import record
from b4run.stores import Thread
from b4run.stores.memories.sqlite import SqliteMemories
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.sqlite import SqliteStore, database
from tests.support.postgres import drop_connections, sql
from tests.support.server import until

pytestmark = pytest.mark.anyio

SECRET = "swordfish"
CONFIG = {"configurable": {"thread_id": "t", "checkpoint_ns": "", "checkpoint_id": "1"}}


@pytest.fixture
async def store(tmp_path):
    opened = SqliteStore(tmp_path)
    yield opened
    await opened.close()


@contextmanager
def holding(path, begin="BEGIN"):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(begin)
        db.execute("SELECT count(*) FROM sqlite_master").fetchone()
        yield db


def has_secret(folder):
    return any(
        SECRET.encode() in path.read_bytes() for path in folder.glob("*.sqlite*") if "shm" not in path.name
    )


async def test_writes_wait_for_another_writer_and_reads_go_on(store, tmp_path):
    memories, old = SqliteMemories(tmp_path / "memory.sqlite"), Thread("old")
    await store.save(old, None)
    with (
        holding(tmp_path / "b4.sqlite", "BEGIN IMMEDIATE"),
        holding(tmp_path / "memory.sqlite", "BEGIN IMMEDIATE"),
    ):
        writes = [
            asyncio.ensure_future(each)
            for each in (
                store.save(Thread("t"), None),
                store.request_cancel(old),
                store.delete(old),
                store.grants.add("bash", "ls"),
                store.items.aput(("a",), "async", {}),
                asyncio.to_thread(store.items.put, ("a",), "sync", {}),
                store.checkpointer.aput(CONFIG, empty_checkpoint(), {}, {}),
                store.checkpointer.aput_writes(CONFIG, [("a", 1)], "task"),
                memories.put(record("a", "tea")),
            )
        ]
        await asyncio.sleep(0.05)
        assert (await store.get("old"), await memories.get("a")) == (old, None)
        await store.ping()
        await memories.check_writable()
        assert not any(each.done() for each in writes)
    await asyncio.gather(*writes)
    assert [each.thread_id for each in await store.search({}, None, 9, None)] == ["t"]
    assert {each.key for each in await store.items.asearch(("a",))} == {"async", "sync"}
    assert await memories.get("a")
    await memories.close()


async def test_a_run_reads_as_busy_until_its_end_is_written_or_fails(store, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.2)
    running = Thread("t", status="busy")
    await store.save(running, None)
    with holding(tmp_path / "b4.sqlite", "BEGIN IMMEDIATE"):
        ending = asyncio.create_task(store.save(running.changed(status="idle"), running))
        await asyncio.sleep(0)
        assert (await store.get("t")).status == "busy"
        with pytest.raises(StoreError, match="locked"):
            await ending
    assert (await store.get("t")).status == "interrupted"


async def test_a_worker_thread_that_has_the_connection_does_not_stop_the_loop(store):
    entered, leave = threading.Event(), threading.Event()

    def hold():
        with store._database.transaction():
            entered.set()
            return leave.wait(10)

    holder = asyncio.create_task(asyncio.to_thread(hold))
    await asyncio.to_thread(entered.wait)
    begun, queued = (asyncio.create_task(store.save(Thread(id, status="busy"), None)) for id in "ab")
    await asyncio.sleep(0.2)
    begun.cancel()
    queued.cancel()
    await asyncio.wait([queued])
    assert not begun.done()  # or its write could land after its caller had moved on
    leave.set()
    assert await holder
    await asyncio.wait([begun])
    assert begun.cancelled()
    assert ((await store.get("a")).status, await store.get("b")) == ("interrupted", None)


async def test_deleted_bytes_go_once_the_readers_have(store, tmp_path):
    memories, runs = SqliteMemories(tmp_path / "memory.sqlite"), RunsDatabase(None, tmp_path)
    thread, memory = Thread("t", metadata={"note": SECRET}), record("a", SECRET)
    await store.save(thread, None)
    await memories.put(memory)
    await runs.run(lambda db: db.exec_driver_sql(f"CREATE TABLE notes AS SELECT '{SECRET}' AS a").close())
    with (
        holding(tmp_path / "b4.sqlite"),
        holding(tmp_path / "memory.sqlite"),
        holding(tmp_path / "background.sqlite"),
    ):
        assert await store.delete(thread)
        assert await memories.erase(memory.namespace) == 1
        await runs.run(lambda db: db.exec_driver_sql("DELETE FROM notes").close())
        await runs.flush_log()
        assert all(SECRET.encode() in log.read_bytes() for log in tmp_path.glob("*-wal"))
    until(lambda: not has_secret(tmp_path), 10)
    await memories.close()
    runs.engine.dispose()


async def test_the_next_process_erases_what_the_last_could_not(store, tmp_path):
    thread = Thread("t", metadata={"note": SECRET})
    await store.save(thread, None)
    with holding(tmp_path / "b4.sqlite") as reader:
        await store.delete(thread)
        await store.close()
        reader.rollback()
        assert has_secret(tmp_path)
        again = SqliteStore(tmp_path)
        until(lambda: not has_secret(tmp_path), 10)
        await again.close()


async def test_the_log_stays_short(store, tmp_path):
    for number in range(40):
        await store.items.aput(("a",), str(number), {"text": "x" * 500_000})
    assert (tmp_path / "b4.sqlite-wal").stat().st_size < 5 * 2**20


async def test_probes_take_no_more_room_even_beside_a_reader(store, tmp_path):
    with holding(tmp_path / "b4.sqlite"):
        sizes = set()
        for _ in range(20):
            await store.ping()
            sizes.add(sum(path.stat().st_size for path in tmp_path.glob("b4.sqlite*")))
    assert len(sizes) == 1


async def test_a_read_only_postgres_fails_the_probe_until_it_takes_writes(url):
    name = sql(url, "SELECT current_database()")[0][0]
    store = await PostgresStore.open(Settings.of(url, Config()))
    try:
        sql(url, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        drop_connections(url)
        assert await store.get("t") is None
        with pytest.raises(StoreError, match="read-only"):
            await store.ping()
        with psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=off") as db:
            db.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        await store.ping()
        assert await store.save(Thread("t"), None)
    finally:
        await store.close()


async def test_writes_share_a_sync_but_never_one_that_began_before_them(store, monkeypatch):
    syncs, begun, finish = [], threading.Event(), threading.Event()

    def slow_sync(path):
        syncs.append(path)
        begun.set()
        assert finish.wait(10)

    monkeypatch.setattr(database, "sync_log", slow_sync)
    first = asyncio.create_task(store.save(Thread("first"), None))
    await asyncio.to_thread(begun.wait)
    rest = [asyncio.create_task(store.save(Thread(str(number)), None)) for number in range(20)]
    await asyncio.sleep(0)
    rest.pop().cancel()
    assert not any(each.done() for each in (first, *rest))
    finish.set()
    assert all(await asyncio.gather(first, *rest))
    assert len(syncs) == 2
