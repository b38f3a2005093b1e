import asyncio
from dataclasses import dataclass, replace
from datetime import date, timedelta

import pytest
from pydantic import TypeAdapter

from b4c.testing.units.embedder import FakeEmbedder
from b4run.capabilities.memory.collection import as_data
from b4run.memory import BrowseQuery, MemoryQuery, MemoryRecord
from b4run.memory.embedding import Embedder
from b4run.memory.writes import NoSuchMemory, NotACandidate, approve, propose, reject, write
from b4run.permissions import Gate, Policy
from b4run.permissions.gate import Denied
from b4run.stores.memories.sqlite import SqliteMemories


def fact(id, value, kind="semantic"):
    data = {"subject": "ann", "predicate": "city", "value": value}
    return MemoryRecord(id=id, namespace="route=/a", content=str(value), data=data, kind=kind)


def with_store(test):
    async def run():
        store = SqliteMemories(":memory:")
        try:
            await test(store)
        finally:
            await store.close()

    asyncio.run(run())


async def contents(store, status="active"):
    return sorted(each.content for each in (await store.browse(BrowseQuery(status=status))).records)


@pytest.mark.parametrize(("kind", "active"), [("semantic", 1), ("procedural", 1), ("episodic", 8)])
def test_writers_at_once_leave_one_record_of_an_identity(kind, active):
    async def test(store):
        await asyncio.gather(*(write(store, fact(f"m{n}", f"city {n}", kind)) for n in range(8)))
        assert (len(await contents(store)), (await store.stats()).total) == (active, 8)

    with_store(test)


def test_a_replayed_write_does_not_undo_a_later_one():
    async def test(store):
        for id, city in (("a", "Oslo"), ("b", "Rome"), ("a", "Oslo")):
            await write(store, fact(id, city))
        assert await contents(store) == ["Rome"]
        assert (await write(store, fact("c", "Oslo"))).record.supersedes == ("b",)

    with_store(test)


def test_review():
    async def test(store):
        actions = []
        for city in ("Oslo", "Oslo", "Rome", "Oslo"):
            for id in ("a", "b"):
                candidate = await propose(store, fact(id, city))
            assert await contents(store, "candidate") == [city]
            actions.append((await approve(store, candidate.id)).action)
        assert actions == ["activated", "deduped", "superseded", "superseded"]
        for action in (approve, reject):
            with pytest.raises(NotACandidate):
                await action(store, candidate.id)
            with pytest.raises(NoSuchMemory):
                await action(store, "unknown")
        await reject(store, (await propose(store, fact("c", "Bern"))).id)
        assert (await contents(store), await contents(store, "candidate")) == (["Oslo"], [])

    with_store(test)


def test_with_nobody_to_ask_only_a_deny_rule_stops_a_replacement():
    gate = Gate(Policy({"mode": "non-interactive", "deny": {"memory": ["route=/a|"]}}), None, None)
    asyncio.run(gate.memory("route=/ab", "route=/ab", {}))
    for namespace in ("route=/a", "route=/a|user=ann"):
        with pytest.raises(Denied):
            asyncio.run(gate.memory(namespace, "route=/a", {}))


def test_an_embedder_that_hangs_is_logged_and_left(caplog):
    class Stuck(FakeEmbedder):
        async def aembed_query(self, text):
            await asyncio.Event().wait()

    settings = {"vector": {"embedder": Stuck(4)}}
    assert asyncio.run(Embedder(settings, 0.01).query("Oslo")) is None
    assert "keywords only" in caplog.text
    assert asyncio.run(Embedder(settings).document("Oslo")).model == "Stuck:4"


def test_a_fact_that_is_proposed_again_is_the_latest_in_the_queue():
    async def test(store):
        for n, city in enumerate(("Oslo", "Rome", "Oslo")):
            record = replace(fact(f"m{n}", city), content=f"{city} {n}")
            await propose(store, replace(record, updated_at=record.updated_at + timedelta(seconds=n)))
        assert [each.content for each in (await store.browse(BrowseQuery())).records] == ["Oslo 0", "Rome 1"]

    with_store(test)


def test_data_is_compared_as_json():
    async def test(store):
        written = [await write(store, fact(f"m{n}", value)) for n, value in enumerate((1, 1.0, True))]
        assert [each.action for each in written] == ["activated", "deduped", "superseded"]

    with_store(test)


def test_sets_are_stored_in_one_order_and_lists_in_their_own():
    @dataclass
    class Tastes:
        likes: list[dict[date, set[str]]]
        ranked: list[str]

    stored = as_data(TypeAdapter(Tastes), Tastes([{date(2026, 1, 2): set("hgfedcba")}], ["b", "a"]))
    assert stored == {"likes": [{"2026-01-02": list("abcdefgh")}], "ranked": ["b", "a"]}


def test_a_word_of_one_kanji_is_found_whatever_particle_follows():
    async def test(store):
        for n, content in enumerate(("猫を飼っている", "京都に住む")):
            await store.put(fact(f"m{n}", content))
        for query, ids in (("猫の名前", ["m0"]), ("東京", []), ("住んでいた", ["m1"])):
            found = await store.search(MemoryQuery(namespace="route=/a", query=query))
            assert [each.id for each in found] == ids

    with_store(test)
