"""Memories in a real Postgres with pgvector, and in LangGraph's store."""

import asyncio
import random
import uuid
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from langgraph.store.memory import InMemoryStore

from b4run.commands.data_copy import copy_store
from b4run.errors import StoreError
from b4run.memory import BrowseQuery, Change, Embedding, Match, MemoryQuery, MemoryRecord
from b4run.memory.conformance import CHECKS
from b4run.stores.memories import postgres_vectors
from b4run.stores.memories.platform import PlatformMemories
from b4run.stores.memories.postgres import PostgresMemories
from b4run.stores.memories.sqlite import SqliteMemories
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.sqlite import SqliteStore
from tests.support.postgres import Postgres, sql

pytestmark = pytest.mark.anyio

OLD = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def postgres():
    with Postgres(pgvector=True) as running:
        yield running


@pytest.fixture(scope="module")
def shared_url(postgres):
    return postgres.new_database()


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def connect(url, settings=None, **options):
            store = PostgresMemories(PostgresStore(Settings(url, **options)), settings, owned=True)
            stack.push_async_callback(store.close)
            return store

        yield connect


@pytest.fixture
def empty(shared_url, connect):
    """A store in a schema of its own, which is cheaper than a database."""
    return lambda settings=None: connect(shared_url, settings, schema=uuid.uuid4().hex)


def record(id, content="text", namespace="n", **fields):
    return MemoryRecord(id=id, namespace=namespace, content=content, **fields)


def pointing(axis, dimensions=3, model="m"):
    return Embedding(model, [float(each == axis) for each in range(dimensions)])


async def found(store, query="unrelated", namespace="n", **fields):
    return [each.id for each in await store.search(MemoryQuery(namespace=namespace, query=query, **fields))]


def hnsw_indexes(url):
    return [row[0] for row in sql(url, "SELECT indexdef FROM pg_indexes WHERE indexdef ~ 'USING hnsw'")]


@pytest.mark.parametrize("check", CHECKS)
async def test_postgres_conforms(check, empty):
    await check(await empty())


@pytest.mark.parametrize("check", CHECKS)
async def test_the_platform_store_conforms(check):
    await check(PlatformMemories(InMemoryStore(), None))


async def test_copying_carries_memories_with_their_vectors(url, connect, tmp_path):
    threads, memories = SqliteStore(tmp_path), SqliteMemories(tmp_path / "memory.sqlite")
    await threads.grants.add("key", "pattern")
    kept = record("a", "Zürich \\ \0\ttab", created_at=OLD, updated_at=OLD, tags=("t",))
    await memories.put(kept, pointing(0, model="a model"))
    await memories.put(record("b"))
    await memories.close()
    await threads.close()
    assert (await copy_store(tmp_path, Settings(url)))["memories"] == 2
    assert len(hnsw_indexes(url)) == 1
    store = await connect(url)
    assert await store.get("a") == kept
    assert await found(store, "ZÜRICH") == await found(store, embedding=pointing(0, model="a model")) == ["a"]
    await store.delete("a")
    sql(url, "DELETE FROM b4_grants")
    with pytest.raises(StoreError, match="already has some of these memories"):
        await copy_store(tmp_path, Settings(url))
    assert await store.get("a") is None
    assert sql(url, "SELECT key FROM b4_grants") == []


async def test_only_an_app_with_memory_gets_its_tables(url):
    threads = await PostgresStore.open(Settings(url, schema="My-shop", table_prefix="x_"))
    tables = "SELECT schemaname, tablename FROM pg_tables WHERE tablename ~ 'memor' ORDER BY 2"
    assert sql(url, tables) == []
    store = PostgresMemories(threads, None)
    await store.put(record("a"))
    assert sql(url, tables) == [("My-shop", "x_memories"), ("My-shop", "x_memory_format")]
    assert sql(url, "SELECT 1 FROM pg_extension WHERE extname = 'vector'") == []
    await store.close()
    await threads.ping()
    assert sql(url, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'b4run'") == [(1,)]
    await threads.close()


async def test_one_of_many_replicas_wins_behind_pgbouncer(postgres, url, connect):
    with postgres.behind_pgbouncer(url) as pooled:
        replicas = [await connect(pooled) for _ in range(5)]
        changes = [
            Change(
                namespace="n",
                put=[record(f"r{each}", data={"subject": "city"})],
                embeddings={f"r{each}": pointing(0)},
                match=Match({"subject": "city"}, []),
            )
            for each in range(5)
        ]
        won = await asyncio.gather(*(store.commit(one) for store, one in zip(replicas, changes, strict=True)))
        assert won.count(True) == 1
        assert await found(replicas[0], embedding=pointing(0)) == [f"r{won.index(True)}"]
    assert len(hnsw_indexes(url)) == 1


@pytest.mark.parametrize("arrived", [True, False])
async def test_a_commit_that_gets_no_answer_applies_once(empty, monkeypatch, arrived):
    store = await empty()
    await store.put(record("old"))
    leave = psycopg.AsyncTransaction.__aexit__

    async def unanswered(transaction, *error):
        monkeypatch.undo()
        lost = psycopg.OperationalError("lost")
        await leave(transaction, *(error if arrived else (type(lost), lost, None)))
        raise lost

    change = Change(namespace="n", put=[record("new")], absent=["new"], delete=["old"])
    monkeypatch.setattr(psycopg.AsyncTransaction, "__aexit__", unanswered)
    assert await store.commit(change)
    assert [each.id for each in (await store.browse(BrowseQuery())).records] == ["new"]


async def test_each_model_and_size_has_its_own_index(url, connect, monkeypatch):
    monkeypatch.setattr(postgres_vectors, "EXACT_UP_TO", 0)
    sql(url, "CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions")
    store = await connect(url)
    spaces = [(3, "m"), (3, "other"), (2000, "m"), (2001, "m"), (4000, "m"), (4001, "m")]
    for space in spaces:
        await store.put(record(f"near{space}"), pointing(0, *space))
        await store.put(record(f"far{space}"), pointing(1, *space))
    for space in spaces:
        assert await found(store, embedding=pointing(0, *space)) == [f"near{space}"]
    indexes = hnsw_indexes(url)
    assert (len(indexes), sum("halfvec_cosine_ops" in each for each in indexes)) == (5, 2)


async def test_other_namespaces_do_not_starve_the_index(url, connect, monkeypatch):
    monkeypatch.setattr(postgres_vectors, "EXACT_UP_TO", 0)
    name, spread = url.rpartition("/")[2], random.Random(0).random
    for setting in ("enable_sort = off", "hnsw.max_scan_tuples = 1", "hnsw.scan_mem_multiplier = 1"):
        sql(url, f"ALTER DATABASE {name} SET {setting}")
    store = await connect(url, {"vector": {"vector_k": 2}})
    crowd = {f"c{each}": Embedding("m", [1, spread() / 9, spread() / 9]) for each in range(300)}
    await store.commit(
        Change(namespace="big", put=[record(id, namespace="big") for id in crowd], embeddings=crowd)
    )
    for id, away in (("near", 2), ("further", 3), ("furthest", 4)):
        await store.put(record(id, updated_at=OLD), Embedding("m", [1, away, 0]))
    assert await found(store, embedding=pointing(0), limit=2) == ["near", "further"]
    assert len(await found(store, namespace="big", embedding=pointing(0), limit=2)) == 2
    plan = []
    fetch = postgres_vectors.fetch

    async def explaining(db, statement, *values):
        plan.extend(await fetch(db, f"EXPLAIN {statement}", *values))
        return await fetch(db, statement, *values)

    monkeypatch.setattr(postgres_vectors, "fetch", explaining)
    await found(store, namespace="big", embedding=pointing(0), limit=2)
    assert "Index Scan using b4_hnsw_" in str(plan)


async def test_without_pgvector_recall_uses_keywords_and_vectors_wait(url, connect, caplog):
    sql(url, "CREATE ROLE plain LOGIN; GRANT ALL ON SCHEMA public TO plain")
    plain = url.replace("postgres@", "plain@")
    store = await connect(plain)
    await store.put(record("a", "lives in Oslo"), pointing(0))
    assert await found(store, "oslo", embedding=pointing(0)) == ["a"]
    assert await found(store, embedding=pointing(0)) == []
    assert caplog.text.count("CREATE EXTENSION vector") == 1
    sql(url, "CREATE EXTENSION vector")
    assert await found(await connect(plain), embedding=pointing(0)) == ["a"]
    assert len(hnsw_indexes(url)) == 1


async def test_a_common_word_gives_its_newest_records_however_old(empty):
    store = await empty({"recall": {"candidate_pool": 2}})
    words = ["parcel"] * 6 + ["noise"] * 30
    records = [record(f"r{at}", word, updated_at=OLD + timedelta(at)) for at, word in enumerate(words)]
    await store.commit(Change(namespace="n", put=records))
    assert await found(store, "parcel", limit=2, now=OLD + timedelta(40)) == ["r5", "r4"]
    assert await found(store, "noise", limit=2, now=OLD + timedelta(40)) == ["r35", "r34"]


async def test_more_words_than_a_tsvector_holds(empty):
    store = await empty()
    long = record("a", " ".join(f"w{each}" for each in range(62_000)), data={"subject": "s"})
    await store.put(long)
    assert [each.id for each in await store.matching("n", {"subject": "s"})] == ["a"]
    assert await found(store, "w61999") == ["a"]
