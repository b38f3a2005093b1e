"""The memory page's search and timeline. No store can list in their orders, so those are worked out here."""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar, cast

from b4run.api.memory_browse import MAX_TEXT
from b4run.api.memory_records import Kind, Status
from b4run.api.memory_store import walk
from b4run.memory import BrowseQuery, BrowseQueryError, Embedding, MemoryQuery, MemoryRecord, MemoryStore
from b4run.memory.checking import milliseconds
from b4run.memory.embedding import Embedder
from b4run.memory.terms import record_terms, term
from b4run.support.words import query_words

PAGE = 50
_FEWEST_LEADING = 8  # as many as `recall` gives
_SEARCHES_AT_ONCE = 4
_KEEP_SECONDS = 60

T = TypeVar("T")


class _LastListing(Generic[T]):
    """Turning a page or refreshing it reuses the last listing, unless a record in it may have changed."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._key: object = None
        self._entries: list[T] = []
        self._expires = 0.0

    async def get(
        self, store: MemoryStore, filters: BrowseQuery, asked: object, make: Callable[[], Awaitable[list[T]]]
    ) -> list[T]:
        async with self._lock:
            latest = await store.browse(replace(filters, limit=1))
            # The times move with every request. A record that they take out changes the total.
            key = asked, replace(filters, now=None, since=None), latest.total, latest.records
            if key != self._key or time.monotonic() > self._expires:
                self._entries = await make()
                self._key, self._expires = key, time.monotonic() + _KEEP_SECONDS
            return self._entries


class Timeline:
    """By when each thing happened. A summary is written long after the week that it belongs to."""

    def __init__(self) -> None:
        self._last = _LastListing[tuple[int, str]]()

    async def page(self, store: MemoryStore, filters: BrowseQuery, cursor: str) -> dict[str, Any]:
        async def list_places() -> list[tuple[int, str]]:
            return sorted([(-milliseconds(each.event_time), each.id) async for each in walk(store, filters)])

        places = await self._last.get(store, filters, None, list_places)
        moment, _, id = cursor.partition(" ")
        start = bisect_right(places, (_cursor_number(moment), id)) if cursor else 0
        shown = places[start : start + PAGE]
        return {
            "records": [each.to_json() for each in await _read(store, (id for _, id in shown))],
            "total": len(places),
            "next": f"{shown[-1][0]} {shown[-1][1]}" if start + PAGE < len(places) else None,
        }


class _Hit(NamedTuple):
    id: str
    rank: int  # in its namespace, from 1


class Searcher:
    """`recall` for the memory page. It ranks within one namespace, so each is searched by itself."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._last_embedded: tuple[str, Embedding | None] = ("", None)
        self._last = _LastListing[_Hit]()

    async def page(self, store: MemoryStore, text: str, filters: BrowseQuery, cursor: str) -> dict[str, Any]:
        if not 0 < len(text := text.strip()) <= MAX_TEXT:
            raise BrowseQueryError(f"A search must have from 1 to {MAX_TEXT} characters.")
        start = max(_cursor_number(cursor or "0"), 0)
        filters = replace(filters, status=filters.status or "active")
        embedding = await self._embed(text)
        hits = await self._last.get(
            store, filters, (text, embedding), lambda: _search(store, text, embedding, filters)
        )
        ranks = dict(hits[start : start + PAGE])
        return {
            "records": [each.to_json() | {"rank": ranks[each.id]} for each in await _read(store, ranks)],
            "total": len(hits),
            "next": str(start + PAGE) if start + PAGE < len(hits) else None,
            "ranking": "hybrid" if embedding else "degraded" if self._embedder.model_id else "keyword",
        }

    async def _embed(self, text: str) -> Embedding | None:
        """The page repeats a search as records change, and each call to an embedder is paid for."""
        last, embedding = self._last_embedded
        if last != text or embedding is None:
            embedding = await self._embedder.query(text)
            self._last_embedded = (text, embedding)
        return embedding


async def _search(
    store: MemoryStore, text: str, embedding: Embedding | None, filters: BrowseQuery
) -> list[_Hit]:
    """The best few of every namespace come first, so that a large one does not hide the others."""
    sizes = (await store.stats(filters.namespace or "")).by_namespace
    namespaces = sorted(each for each in sizes if filters.namespace in (None, each))
    by_meaning = max(PAGE // max(len(namespaces), 1), _FEWEST_LEADING)
    words, waiting = query_words(text), iter(namespaces)
    found: list[tuple[int, str, list[str]]] = []

    async def search_some() -> None:
        for namespace in waiting:
            query = MemoryQuery(
                namespace=namespace,
                query=text,
                status=cast("Status", filters.status),
                kind=cast("Kind | None", filters.kind),
                since=filters.since,
                limit=sizes[namespace],
                embedding=embedding,
            )
            if records := await _recall_all(store, query, filters.source_type, by_meaning):
                held = {term(namespace, "word", word) for word in words} & {*record_terms(records[0])}
                found.append((-len(held), namespace, [each.id for each in records]))

    await asyncio.gather(*(search_some() for _ in range(_SEARCHES_AT_ONCE)))
    # Ranks cannot be compared between namespaces, so those whose best record has the most words lead.
    groups = [[_Hit(id, rank) for rank, id in enumerate(ids, 1)] for _, _, ids in sorted(found)]
    leading = max(PAGE // max(len(groups), 1), _FEWEST_LEADING)
    parts = [each[:leading] for each in groups] + [each[leading:] for each in groups]
    return [hit for part in parts for hit in part]


async def _recall_all(
    store: MemoryStore, query: MemoryQuery, source: str | None, by_meaning: int
) -> Sequence[MemoryRecord]:
    """Every record with one of the words. Nearly all are somewhat alike in meaning, so few of those count."""

    async def recall(query: MemoryQuery) -> list[MemoryRecord]:
        return [each for each in await store.search(query) if source in (None, each.source.type)]

    by_words = await recall(replace(query, embedding=None))
    if query.embedding is None:
        return by_words
    best = await recall(query if source else replace(query, limit=by_meaning))
    return list({each.id: each for each in (*best[:by_meaning], *by_words)}.values())


async def _read(store: MemoryStore, ids: Iterable[str]) -> list[MemoryRecord]:
    return [record for id in ids if (record := await store.get(id))]


def _cursor_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise BrowseQueryError("`cursor` is not the `next` of a page") from None
