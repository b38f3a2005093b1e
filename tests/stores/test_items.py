"""The LangGraph store of each of b4c's stores, against LangGraph's own `InMemoryStore`."""

import asyncio
import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import pytest
from langgraph.store.base import (
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    MatchCondition,
    PutOp,
    SearchOp,
)
from langgraph.store.memory import InMemoryStore

from b4run import Config
from b4run.commands.data_copy import copy_store
from b4run.errors import B4Error, StoreError
from b4run.stores import Thread, open_store
from b4run.stores.conformance.samples import ODD
from b4run.stores.in_memory import EphemeralStore
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.postgres import migrations as postgres_migrations
from b4run.stores.postgres.database import PostgresDatabase as PostgresDatabase
from b4run.stores.sqlite import SqliteStore
from b4run.stores.sqlite import migrations as sqlite_migrations
from b4run.stores.sqlite.database import SqliteDatabase as SqliteDatabase

from .test_conformance import connect, pooled_url, store  # noqa: F401

pytestmark = pytest.mark.anyio

LABELS = ["ann", "anna", "Ann", "a%", "a_n", "ann\x01", "é😀", "\\"]
KEYS = ["k", "K", "", ODD, "long" * 2000]
FILTERS = [
    None,
    None,
    {"n": 1},
    {"n": {"$gte": 1, "$lt": "3"}},
    {"n": {"$ne": 2}, "tag": "x"},
    {"tag": None},
    {"tag": {"$eq": ["x", 1]}},
    {"tag": ("x", {"$ne": 0})},
    {"tag": {"a.b": True}},
    {"tag": ODD},
]
ALL = 10**30


@pytest.fixture
def items(store):  # noqa: F811
    return store.items


@pytest.fixture
def table(items):
    if isinstance(items, InMemoryStore):
        pytest.skip("the memory store is LangGraph's own")
    return items


def operation(rng):
    def path(shortest, extra=()):
        return tuple(rng.choices([*LABELS[: rng.choice([2, 8])], *extra], k=rng.randint(shortest, 3)))

    tag = rng.choice(["x", None, ["x", 1], {"a.b": True, "c": 1}, ODD])
    conditions = [
        MatchCondition(kind, path(1, "**")[:2]) for kind in ("prefix", "suffix") if rng.random() < 0.5
    ]
    return rng.choice(
        [
            *[PutOp(path(1), rng.choice(KEYS), {"n": rng.choice([0, 1, 1.0, 2, 2.5, 3]), "tag": tag})] * 3,
            PutOp(path(1), rng.choice(KEYS), None),
            GetOp(path(1), rng.choice(KEYS)),
            SearchOp(
                path(0)[:2], rng.choice(FILTERS), rng.choice([0, 3, ALL]), rng.choice([0, 2]), "a query"
            ),
            ListNamespacesOp(
                tuple(conditions), rng.choice([None, 1, 2]), rng.choice([4, ALL]), rng.randint(0, 1)
            ),
        ]
    )


def plain(result):
    if isinstance(result, list):
        return [plain(each) for each in result]
    if hasattr(result, "value"):
        return type(result), result.namespace, result.key, result.value, getattr(result, "score", None)
    return result


def in_order(reference):
    """A copy without the empty namespaces that it goes on listing, and with the newest items first."""
    copy = InMemoryStore()
    found = reference.search((), limit=ALL)
    found.sort(key=lambda item: (item.namespace, item.updated_at), reverse=True)
    copy.batch([PutOp(item.namespace, item.key, item.value) for item in found])
    return copy


async def test_random_batches_agree_with_langgraph(table):
    rng, reference = random.Random(6), InMemoryStore()
    for turn in range(250):
        ops = [operation(rng) for _ in range(rng.randint(1, 5))]
        expected = [in_order(reference).batch([op])[0] for op in ops]
        for op in ops:  # one by one, so that each write has a time of its own
            reference.batch([op])
        found = await table.abatch(iter(ops)) if turn % 2 else await asyncio.to_thread(table.batch, ops)
        assert plain(found) == plain(expected), ops
    assert len(reference.search((), limit=ALL)) > 100


async def test_it_works_from_any_thread_or_loop(items):
    await items.aput(("a",), "async", {})
    items.put(("a",), "sync on the loop", {})
    await asyncio.to_thread(items.put, ("a",), "sync", {})
    await asyncio.to_thread(asyncio.run, items.aput(("a",), "another loop", {}))
    assert {item.key for item in items.search(("a",))} == {
        "async",
        "sync on the loop",
        "sync",
        "another loop",
    }
    await asyncio.gather(*(asyncio.to_thread(items.put, ("b",), "one", {"n": n}) for n in range(20)))
    assert len(await items.asearch(("b",))) == 1


async def test_searches_go_past_a_page(table):
    await table.abatch([PutOp(("all", f"{n % 600:03}"), str(n), {"n": n}) for n in range(1200)])
    found = await table.asearch(("all",), filter={"n": {"$gte": 600}}, offset=590, limit=20)
    assert [item.value["n"] for item in found] == list(range(609, 599, -1))
    assert await table.alist_namespaces(offset=499, limit=2) == [("all", "499"), ("all", "500")]
    assert await table.alist_namespaces(suffix=("599",)) == [("all", "599")]


async def test_values_come_back_as_they_were_and_an_update_comes_first(table):
    value = {"day": date(2030, 1, 2), "pair": (1, 2), "big": 2**70, "text": ODD}
    before = datetime.now(UTC)
    for key in "ab":
        await table.aput(("n\ud800",), key, {"day": "unknown"})
    await table.aput(("n\ud800",), "a", value)
    first, second = await table.asearch(("n\ud800",))
    assert first.value == value
    assert before <= first.created_at <= second.created_at <= first.updated_at
    assert [item.key for item in await table.asearch((), filter={"day": {"$gt": date(2030, 1, 1)}})] == ["a"]
    assert await table.asearch((), filter={"missing": {"$gt": 0}}) == []


async def test_a_value_need_not_be_a_dict(table):
    values = {"text": "Prefers email", "empty": "", "list": ["a", 1], "zero": 0, "dict": {"n": 1}}
    await table.abatch([PutOp(("a",), key, value) for key, value in values.items()])
    assert {key: (await table.aget(("a",), key)).value for key in values} == values
    assert [item.key for item in await table.asearch((), filter={"n": 1})] == ["dict"]
    assert (await table.asearch((), query="email"))[0].key == "text"


@pytest.mark.parametrize(
    "bad, error, words",
    [
        (PutOp(("x" * 2000,), "k", {}), InvalidNamespaceError, "2,000 bytes"),
        (PutOp(("a\0b",), "k", {}), InvalidNamespaceError, "NUL"),
        (PutOp(("a",), "k", {"lock": object()}), TypeError, "cannot be stored"),
        (SearchOp((), {"n": {"$in": [1]}}), ValueError, "Unsupported operator"),
        (SearchOp((), limit=-1), ValueError, "0 or more"),
    ],
)
async def test_a_batch_with_a_bad_operation_writes_nothing(tmp_path, bad, error, words):
    opened = SqliteStore(tmp_path)
    with pytest.raises(error, match=words):
        opened.items.batch([PutOp(("a",), "good", {}), bad])
    assert opened.items.search(()) == []
    await opened.close()


async def test_older_databases_gain_the_table_and_the_copy_carries_its_items(tmp_path, url):
    SqliteDatabase(tmp_path / "b4.sqlite", sqlite_migrations.MIGRATIONS[:3]).close()
    with closing(sqlite3.connect(tmp_path / "b4.sqlite")) as db, db:
        db.execute("INSERT INTO grants VALUES ('bash', 'ls')")
    settings = Settings(url, schema="mine", table_prefix="app_")
    older = PostgresDatabase(settings, postgres_migrations.MIGRATIONS[:1])
    await older.rows("INSERT INTO {grants} VALUES ('', 'bash', 'pwd')")
    await older.close()
    replicas = await asyncio.gather(*(PostgresStore.open(settings) for _ in range(3)))

    source = SqliteStore(tmp_path)
    source.items.batch([PutOp((label,), key, {"text": ODD}) for label in LABELS for key in KEYS])
    expected = source.items.search((), limit=ALL)
    await source.close()
    assert (await copy_store(tmp_path, settings))["store_items"] == len(expected) == 40
    with pytest.raises(StoreError, match="already has some of these store items"):
        await copy_store(tmp_path, settings)
    for replica in replicas:
        assert await replica.items.asearch((), limit=ALL) == expected
        assert await replica.grants.patterns("bash") == ["ls", "pwd"]
        await replica.close()


async def test_an_apps_store_needs_items_only_to_use_them(monkeypatch):
    monkeypatch.delenv("B4_STORE", raising=False)
    own = EphemeralStore()
    assert await open_store(Config(store=lambda: own)) is own
    del own.items
    opened = await open_store(Config(store=lambda: own))
    assert await opened.save(Thread("t"), None) and await own.get("t")
    with pytest.raises(B4Error, match="has no `items`"):
        await opened.items.aget(("a",), "k")
