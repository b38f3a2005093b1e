"""`recall` for the memory page. It ranks within one namespace, so several are searched one by one."""

from dataclasses import replace
from typing import Any, cast

from b4run.memory import BrowseQuery, BrowseQueryError, Embedding, MemoryQuery, MemoryStore
from b4run.memory.browse_rules import MAX_TEXT
from b4run.memory.embedding import Embedder
from b4run.memory.records import Kind, Status
from b4run.memory.words import query_words

MAX_NAMESPACES = 20
_WORDS = 4


class Searcher:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._last: tuple[str, Embedding | None] = ("", None)

    async def search(self, store: MemoryStore, text: str, filters: BrowseQuery) -> dict[str, Any]:
        if not 0 < len(text := text.strip()) <= MAX_TEXT:
            raise BrowseQueryError(f"A search must have from 1 to {MAX_TEXT} characters.")
        filters = replace(filters, status=filters.status or "active")
        every = [filters.namespace] if filters.namespace else list((await store.stats()).by_namespace)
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
                groups.append({"namespace": namespace, "records": [each.to_json() for each in found]})
        return {
            "groups": groups,
            "searched": len(searched),
            "namespaces": len(every),
            "ranking": "hybrid" if embedding else "degraded" if self._embedder.model_id else "keyword",
        }

    async def _embedded(self, text: str) -> Embedding | None:
        """The page repeats a search as records change, and each call to an embedder is paid for."""
        last, embedding = self._last
        if last != text or embedding is None:
            embedding = await self._embedder.query(text)
            self._last = (text, embedding)
        return embedding


async def _likeliest(store: MemoryStore, text: str, filters: BrowseQuery) -> list[str]:
    """The namespaces that last mentioned the words, those of the rarest word first."""
    longest = sorted(query_words(text), key=len, reverse=True)[:_WORDS]
    pages = [
        await store.browse(
            replace(filters, filters=[{"field": "content", "op": "contains", "value": word}], limit=200)
        )
        for word in dict.fromkeys([text, *longest])
    ]
    pages.sort(key=lambda page: page.total)
    return list(dict.fromkeys(each.namespace for page in pages for each in page.records))[:MAX_NAMESPACES]
