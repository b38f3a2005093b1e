"""`recall` for the memory page. It ranks within one namespace, so several are searched one by one."""

import time
from dataclasses import replace
from typing import Any, cast

from b4run.memory import BrowseQuery, BrowseQueryError, Embedding, MemoryQuery, MemoryRecord, MemoryStore
from b4run.memory.browse import MAX_TEXT
from b4run.memory.embedding import Embedder
from b4run.memory.records import Kind, Status
from b4run.memory.terms import query_words, words

MAX_NAMESPACES = 20
_WORDS = 4


class Searcher:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._last: tuple[str, Embedding | None] = ("", None)
        self._known: list[str] = []
        self._known_at = 0.0

    async def search(self, store: MemoryStore, text: str, filters: BrowseQuery) -> dict[str, Any]:
        if not 0 < len(text := text.strip()) <= MAX_TEXT:
            raise BrowseQueryError(f"A search must have from 1 to {MAX_TEXT} characters.")
        filters = replace(filters, status=filters.status or "active")
        every = [filters.namespace] if filters.namespace else await self._namespaces(store)
        searched = every if len(every) <= MAX_NAMESPACES else await _likeliest(store, text, filters)
        embedding = await self._embedded(text)
        groups = []
        for namespace in searched:
            query = MemoryQuery(
                namespace=namespace,
                query=text,
                status=cast("Status", filters.status),
                kind=cast("Kind | None", filters.kind),
                since=filters.since,
                limit=100 if filters.source_type else 50,  # recall has no filter for the source
                embedding=embedding,
            )
            found = [
                each for each in await store.search(query) if filters.source_type in (None, each.source.type)
            ]
            if found := found[: 50 if len(searched) <= 4 else 8]:
                groups.append(found)
        asked = set(query_words(text))
        groups.sort(key=lambda found: -len(asked & _words(found[0])))  # ranks hold within a namespace only
        return {
            "groups": [
                {"namespace": found[0].namespace, "records": [each.to_json() for each in found]}
                for found in groups
            ],
            "searched": len(searched),
            "namespaces": len(every),
            "ranking": "hybrid" if embedding else "degraded" if self._embedder.model_id else "keyword",
        }

    async def _namespaces(self, store: MemoryStore) -> list[str]:
        """Listing them reads every record. When there are many only their number is used, which may lag."""
        if len(self._known) <= MAX_NAMESPACES or time.monotonic() - self._known_at > 30:
            self._known, self._known_at = list((await store.stats()).by_namespace), time.monotonic()
        return self._known

    async def _embedded(self, text: str) -> Embedding | None:
        """The page repeats a search as records change, and each call to an embedder is paid for."""
        last, embedding = self._last
        if last != text or embedding is None:
            embedding = await self._embedder.query(text)
            self._last = (text, embedding)
        return embedding


async def _likeliest(store: MemoryStore, text: str, filters: BrowseQuery) -> list[str]:
    """The namespaces that last used the words, those with the most and the rarest first."""
    weights: dict[str, float] = {}
    found: list[MemoryRecord] = []
    for word in sorted(query_words(text), key=len, reverse=True)[:_WORDS]:
        having = {"field": "content", "op": "contains", "value": word[:MAX_TEXT]}
        page = await store.browse(replace(filters, filters=[having], limit=200))
        weights[word] = 1 / (page.total or 1)
        found += page.records
    # `contains` also finds a word inside a longer one, which recall does not.
    found.sort(key=lambda record: -sum(weights.get(word, 0) for word in _words(record)))
    return list(dict.fromkeys(each.namespace for each in found))[:MAX_NAMESPACES]


def _words(record: MemoryRecord) -> set[str]:
    return set(words(record.content[:MAX_TEXT], indexing=True))
