import asyncio

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from b4run.memory import BrowseQuery, MemoryRecord
from b4run.memory.embedding import Embedder
from b4run.memory.writes import NoSuchMemory, NotACandidate, approve, propose, reject, write
from b4run.permissions import Gate, Policy
from b4run.permissions.gate import Denied
from b4run.stores.memories.sqlite import SqliteMemories


def fact(id, value, kind="semantic"):
    data = {"subject": "ann", "predicate": "city", "value": value}
    return MemoryRecord(id=id, namespace="route=/a", content=value, data=data, kind=kind)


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
    class Stuck(DeterministicFakeEmbedding):
        async def aembed_query(self, text):
            await asyncio.Event().wait()

    settings = {"vector": {"embedder": Stuck(size=4)}}
    assert asyncio.run(Embedder(settings, 0.01).query("Oslo")) is None
    assert "keywords only" in caplog.text
    assert asyncio.run(Embedder(settings).document("Oslo")).model == "Stuck:4"
