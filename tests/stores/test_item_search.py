"""A store search's `query`, with and without an index, and the `ttl` of items, on each store."""

import asyncio
import time
from datetime import date

import pytest
from langchain_core.embeddings import Embeddings
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

from b4run import Config
from b4run.commands.backup import back_up
from b4run.commands.data_copy import copy_store
from b4run.errors import StoreError
from b4run.stores import open_store
from b4run.stores.in_memory import EphemeralStore
from b4run.stores.item_index import index as item_index
from b4run.stores.item_settings import configure
from b4run.stores.items import TableItems
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.sqlite import SqliteStore
from tests.support.postgres import Postgres

pytestmark = pytest.mark.anyio

TOPICS = [("peanut", "food"), ("film", "cinema"), ("rain", "weather")]
TABLES = ["sqlite", "postgres", "pgvector"]
in_tables = pytest.mark.parametrize("items", TABLES, indirect=True)


def embed(texts):
    if any("poison" in text for text in texts):
        raise ValueError("too long")
    return [[0.01 + sum(map(text.count, words)) for words in TOPICS] for text in texts]


async def embed_later(texts):
    await asyncio.sleep(0)
    return embed(texts)


class Topics(Embeddings):
    def __init__(self):
        self.seen, self.is_down = [], False

    def embed_documents(self, texts):
        self.seen += texts
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        if self.is_down:
            raise ConnectionError("down")
        return embed([text])[0]


def indexed(items, model=embed, **more):
    configure(items, {"index": {"dims": 3, "embed": model, **more}})


async def keys(items, query=None, prefix=("a",), **options):
    return [item.key for item in await items.asearch(prefix, query=query, **options)]


async def count(items, table):
    return (await items._rows(f"SELECT count(*) FROM {table}", {}))[0][0]


@pytest.fixture(scope="module")
def pgvector():
    with Postgres(pgvector=True) as running:
        yield running


@pytest.fixture(params=["memory", *TABLES])
async def items(request, tmp_path):
    if request.param in ("memory", "sqlite"):
        store = EphemeralStore() if request.param == "memory" else SqliteStore(tmp_path)
    else:
        store = await PostgresStore.open(Settings(request.getfixturevalue(request.param).new_database()))
    yield store.items
    await store.close()


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the store's clock by some minutes."""
    ahead = [0]

    class Clock:
        time = monotonic = staticmethod(lambda: time.time() + 60 * sum(ahead))

    for module in ("items", "in_memory_items", "item_index.index"):
        monkeypatch.setattr(f"b4run.stores.{module}.time", Clock)
    return ahead.append


async def test_with_no_index_rare_words_rank_first_and_the_rest_follow(items):
    await items.aput(("a",), "allergy", {"notes": [{"text": "No PEANUTS, café"}], "n": 1})
    await items.aput(("a",), "hidden", {"text": "peanuts"}, index=False)
    await items.aput(("b",), "other's", {"text": "peanuts"})
    await items.aput(("a", "deep"), "tokyo", {"text": "東京に住む"})
    await items.abatch([PutOp(("a",), f"film{n}", {"text": "the film", "n": n}) for n in range(12)])
    found = await items.asearch(("a",), query="the peanuts", limit=20)
    assert found[0].key == "allergy" and found[0].score > found[1].score > 0
    assert {item.key for item in found if item.score is None} == {"hidden", "tokyo"}
    pages = [await keys(items, "the peanuts", limit=2, offset=at) for at in range(0, 16, 2)]
    assert [key for page in pages for key in page] == [item.key for item in found]
    assert await keys(items, "cafe", limit=1) == ["allergy"]
    assert await keys(items, "東京", limit=1) == ["tokyo"]
    assert await keys(items, "film", filter={"n": 1}) == ["film1", "allergy"]


@pytest.mark.parametrize("model", [embed, embed_later, Topics()], ids=["sync", "async", "Embeddings"])
async def test_an_index_ranks_as_langgraphs_store_does_for_any_caller(items, model):
    fields = ["text", "notes[*]"]
    reference = InMemoryStore(index={"dims": 3, "embed": embed, "fields": fields})
    indexed(items, model, fields=fields)
    for store in (items, reference):
        await store.aput(("a",), "nut", {"text": "peanut", "n": 1})
        store.put(("a",), "two", {"notes": ["rain", "film film peanut"], "n": 2})
        await asyncio.to_thread(store.put, ("a",), "own", {"t": "peanut rain", "text": "food"}, ["t"])
        await store.aput(("a",), "off", {"text": "peanut", "n": 2}, index=False)
        await store.aput(("b",), "other's", {"text": "peanut"})
    for options in ({}, {"limit": 1, "offset": 1}, {"filter": {"n": 2}}):
        expected = reference.search(("a",), query="food", **options)
        for found in (
            await items.asearch(("a",), query="food", **options),
            items.search(("a",), query="food", **options),
            await asyncio.to_thread(items.search, ("a",), query="food", **options),
        ):
            assert [item.key for item in found] == [item.key for item in expected]
            assert [each.score for each in found] == pytest.approx(
                [each.score for each in expected], abs=1e-5
            )
    await items.aput(("a",), "nut", {"text": "film", "day": date(2030, 1, 2)})
    assert await keys(items, "food", limit=1) == ["own"]


@in_tables
async def test_items_from_before_the_index_are_found_and_embedded_once(items, monkeypatch):
    monkeypatch.setattr(item_index, "BACKLOG_PER_SEARCH", 3)
    await items.aput(("a",), "nut", {"text": "peanut"})
    await items.aput(("a",), "secret", {"text": "private"}, index=False)
    await items.abatch([PutOp(("a",), f"film{n}", {"text": f"film {n}"}) for n in range(4)])
    indexed(items, model := Topics())
    assert await keys(items, "peanut", limit=1) == ["nut"]  # by its word
    for _ in range(2):
        assert await keys(items, "food", limit=1) == ["nut"]
    assert len(model.seen) == 5 and "private" not in str(model.seen)
    indexed(items, model, fields=["text"])
    for _ in range(2):
        await keys(items, "food")
    assert "peanut" in model.seen


@in_tables
async def test_a_model_that_fails_loses_nothing(items, caplog):
    indexed(items, model := Topics())
    model.is_down = True
    for key, text in (("nut", "peanut"), ("bad", "poison"), ("film", "film")):
        await items.aput(("a",), key, {"text": text})
    assert await keys(items, "peanut", limit=1) == ["nut"]
    assert "this search uses keywords" in caplog.text
    model.is_down = False
    assert await keys(items, "food") == ["nut", "film", "bad"]
    model.seen.clear()
    await keys(items, "food")
    assert model.seen == []


@in_tables
async def test_a_filter_reaches_past_the_nearest_thousand(items):
    indexed(items, lambda texts: [[1, int(text) / 500, 0] for text in texts], fields=["n"])
    await items.abatch([PutOp(("a",), str(n), {"n": n}) for n in range(1200)])
    assert await keys(items, "600", limit=1) == ["600"]
    assert await keys(items, "0", filter={"n": {"$gt": 1197}}) == ["1198", "1199"]


async def test_items_expire_unless_they_are_read(items, skip_ahead):
    configure(items, {"ttl": {"default_seconds": 600}})
    for key in ("got", "searched", "peeked"):
        await items.aput(("a", key), key, {})
    await items.aput(("a",), "brief", {}, ttl=1)
    await items.aput(("a",), "kept", {}, ttl=1)
    await items.aput(("a",), "kept", {}, ttl=None)
    skip_ahead(6)
    assert await items.aget(("a",), "brief") is None
    assert items.get(("a", "got"), "got") and await keys(items, prefix=("a", "searched"))
    assert await items.aget(("a", "peeked"), "peeked", refresh_ttl=False)
    skip_ahead(6)
    configure(items, {"ttl": {"refresh_on_read": False}})
    assert sorted(await keys(items, "any")) == ["got", "kept", "searched"]
    skip_ahead(6)
    assert await keys(items) == ["kept"]
    if isinstance(items, TableItems):
        assert await items.alist_namespaces() == [("a",)]
        await items.sweep()
        assert await count(items, "{store_items}") == 1


@pytest.mark.parametrize("items", ["memory", "sqlite"], indirect=True)
@pytest.mark.parametrize("bad", [{"ttl": -1}, {"ttl": float("nan")}, {"ttl": "1"}, {"index": "text"}])
async def test_bad_options_are_named(items, bad):
    with pytest.raises(ValueError, match=f"`{next(iter(bad))}` must be"):
        await items.aput(("a",), "k", {}, **bad)


async def test_a_backup_and_its_copy_carry_vectors_and_expiry(tmp_path, pgvector, skip_ahead):
    source = SqliteStore(tmp_path / "data")
    indexed(source.items, Topics())
    for key in ("peanut", "film", "film", "rain"):
        await source.items.aput(("a",), key, {"text": key}, ttl=1)
    await source.items.adelete(("a",), "rain")
    assert await count(source.items, "store_vectors") == 2
    back_up(tmp_path / "data", tmp_path / "backup")
    await source.close()
    await copy_store(tmp_path / "backup", settings := Settings(pgvector.new_database()))
    target = await PostgresStore.open(settings)
    indexed(target.items, model := Topics())
    assert (await keys(target.items, "food"), model.seen) == (["peanut", "film"], [])
    assert await count(target.items, "pg_indexes WHERE indexdef LIKE '%%USING hnsw%%'") == 1
    skip_ahead(2)
    await target.items.sweep()
    assert await count(target.items, "{store_vectors}") == 0
    await target.close()


async def test_settings_that_cannot_apply_are_refused(monkeypatch):
    monkeypatch.delenv("B4_STORE", raising=False)
    own = EphemeralStore()
    with pytest.raises(StoreError, match="provider's package"):
        await open_store(Config(store=lambda: own, graph_store={"index": {"dims": 3, "embed": "cohere:x"}}))
    own.items = InMemoryStore()
    with pytest.raises(StoreError, match="does not apply"):
        await open_store(Config(store=lambda: own, graph_store={"ttl": {"default_seconds": 1}}))
