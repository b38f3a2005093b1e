"""The SQLite store of memories, and the choice of a store."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from b4run import Config
from b4run.api.store import Thread
from b4run.capabilities.memory.episodes import delete_episodes
from b4run.errors import StoreError
from b4run.memory import Embedding, MemoryQuery, Source
from b4run.memory.conformance import CHECKS
from b4run.memory.conformance.samples import HERE, fill, found, record
from b4run.memory.terms import term
from b4run.stores.memories import close_memories, open_memories
from b4run.stores.memories.sqlite import SqliteMemories

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    for name in ("B4_STORE", "B4_DATABASE_URL", "DATABASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))


@pytest.fixture
async def store():
    memories = await open_memories(Config(), None)
    yield memories
    await close_memories(memories)


@pytest.mark.parametrize("check", CHECKS)
async def test_conformance(check, store):
    await check(store)


async def test_conformance_fails_a_store_that_ignores_the_namespace(store, monkeypatch):
    search = store.search
    monkeypatch.setattr(store, "search", lambda q: search(MemoryQuery(**vars(q) | {"namespace": HERE})))
    [check] = [check for check in CHECKS if "before_the_limit" in check.__name__]
    with pytest.raises(AssertionError, match="other"):
        await check(store)


async def test_a_second_connection_sees_the_records(store):
    await store.put(record("a", "tea"))
    other = await open_memories(Config(), None)
    assert await found(other, "tea") == ["a"]
    await close_memories(other)


async def test_deleting_a_threads_episodes_reads_no_other_threads(store, monkeypatch):
    threads = {"a": 'é"%_', "b": "other"}
    episodes = [
        record(id, "run ok", kind="episodic", source=Source("run", id), data={"threadId": thread})
        for id, thread in threads.items()
    ]
    await fill(store, *episodes)
    browse, read = store.browse, []

    async def watched(query):
        page = await browse(query)
        read.extend(each.id for each in page.records)
        return page

    monkeypatch.setattr(store, "browse", watched)
    moment = episodes[0].created_at.isoformat()
    await delete_episodes(store, Thread(threads["a"], created_at=moment, updated_at=moment))
    assert (read, await store.get("a"), (await store.get("b")).id) == (["a"], None, "b")


async def test_deleted_text_leaves_the_files(store, tmp_path):
    def on_disk():
        return b"".join(path.read_bytes() for path in tmp_path.iterdir())

    await fill(store, record("a", "quokka"), record("b", "wombat"), record("c", "numbat", namespace="user=c"))
    digest = term(HERE, "word", "wombat")[4:].encode()
    assert b"quokka" in on_disk()
    assert digest in on_disk()
    await store.delete("a")
    assert b"quokka" not in on_disk()
    await store.erase(HERE)
    assert b"wombat" not in on_disk()
    assert digest not in on_disk()
    assert b"numbat" in on_disk()


async def test_the_settings_change_the_ranking():
    records = [record("exact", "green tea", 60), record("new", "tea")]
    for weights, first in (({"recency": 0}, "exact"), ({"recency": 5}, "new")):
        store = SqliteMemories(":memory:", {"recall": {"weights": weights}})
        await fill(store, *records)
        assert await found(store, "green tea", limit=1) == [first]
        await store.close()


async def test_the_nearest_vector_is_found_among_many_newer_ones(store):
    await asyncio.gather(*(store.put(record(f"n{n}"), Embedding("m", [1, 1 + n / 99])) for n in range(520)))
    await store.put(record("old", days=900), Embedding("m", [1, 0]))
    await store.put(record("wider"), Embedding("m", [1, 0, 0]))
    await store.put(record("zero"), Embedding("m", [0, 0]))
    ids = await found(store, "nothing shared", embedding=Embedding("m", [3, 0]))
    assert ids == [*(f"n{n}" for n in range(7)), "old"]


async def test_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "memory.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="a newer b4c"):
        await open_memories(Config(), None)


async def test_with_no_disk_a_database_is_needed():
    with pytest.raises(StoreError, match="B4_DATABASE_URL"):
        await open_memories(Config(), None, has_disk=False)


@pytest.mark.parametrize("has_disk", [True, False])
async def test_a_trial_store_writes_no_file(monkeypatch, tmp_path, has_disk):
    monkeypatch.setenv("B4_STORE", "memory")
    store = await open_memories(Config(), None, has_disk)
    await store.put(record("a"))
    assert await found(store, "note") == ["a"]
    assert not list(tmp_path.iterdir())
    await close_memories(store)


async def test_an_app_may_bring_its_own_store(store):
    async def make():
        return store

    for own in (store, lambda: store, make):
        assert await open_memories(Config(memory={"store": own}), None) is store
    with pytest.raises(StoreError, match="lacks put, get"):
        await open_memories(Config(memory={"store": object}), None)
