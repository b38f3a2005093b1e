"""The memory page's search, over many namespaces and with an embedder."""

import asyncio

from b4c.dev.memory_listings import Searcher
from b4run.memory import BrowseQuery, Embedding, MemoryRecord
from b4run.memory.embedding import Embedder
from b4run.stores.memories.sqlite import SqliteMemories


def searched(records, text, settings=None, times=1):
    async def search():
        store, searcher = SqliteMemories(":memory:", settings), Searcher(Embedder(settings))
        for record, embedding in records:
            await store.put(record, embedding)
        results = [await searcher.page(store, text, BrowseQuery(), "") for _ in range(times)]
        await store.close()
        return results[-1]

    return asyncio.run(search())


def test_the_namespace_with_the_most_words_comes_first():
    records = [
        (MemoryRecord(id=str(n), namespace=f"user={n}", content=f"Customer ticket{n}"), None)
        for n in range(150)
    ]
    result = searched(records, "ticket1 of a customer")
    assert result["records"][0]["namespace"] == "user=1"
    assert (result["total"], result["ranking"]) == (150, "keyword")


def test_a_search_is_hybrid_and_its_refresh_does_not_embed_again():
    asked = []

    class Embeddings:
        async def aembed_query(self, text):
            asked.append(text)
            return [1.0, 0.0]

    records = [
        (MemoryRecord(id=id, namespace="user=ada", content=id), Embedding("m", vector))
        for id, vector in (("espresso", [1.0, 0.1]), ("bicycle", [0.0, 1.0]))
    ]
    result = searched(records, "coffee", {"vector": {"embedder": Embeddings(), "model_id": "m"}}, times=2)
    assert [each["id"] for each in result["records"]] == ["espresso"]
    assert (result["ranking"], asked) == ("hybrid", ["coffee"])
