"""What every store of memories provides."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from .memory_browse import BrowsePage, BrowseQuery
from .memory_records import Embedding, Kind, MemoryRecord, Status, now

_PAGE = 500


@dataclass(frozen=True, kw_only=True)
class MemoryQuery:
    namespace: str
    query: str | None = None  # text, never search syntax
    kind: Kind | None = None
    tags: Sequence[str] = ()  # a record must have all of them
    status: Status = "active"
    limit: int = 8
    now: datetime = field(default_factory=now)
    since: datetime | None = None
    until: datetime | None = None
    embedding: Embedding | None = None  # of `query`; makes the search hybrid


class Match(NamedTuple):
    """What `matching` was asked, and the ids that it found."""

    values: Mapping[str, Any]
    ids: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Change:
    """Writes to one namespace, with what their author had read."""

    namespace: str
    put: Sequence[MemoryRecord] = ()
    embeddings: Mapping[str, Embedding] = field(default_factory=dict)  # by the ids in `put`
    delete: Sequence[str] = ()
    unchanged: Sequence[MemoryRecord] = ()  # each must still be stored just so
    absent: Sequence[str] = ()  # no record may have these ids
    match: Match | None = None  # `matching` must still find just these


class Pruned(NamedTuple):
    deleted_expired: int
    deleted_over_cap: int


class MemoryStats(NamedTuple):
    total: int
    by_status: Mapping[str, int]
    by_kind: Mapping[str, int]
    by_namespace: Mapping[str, int]
    by_source_type: Mapping[str, int]


class MemoryStore(Protocol):
    """Any method may raise `StoreError`."""

    async def put(self, record: MemoryRecord, embedding: Embedding | None = None) -> None:
        """Adds or replaces. With no embedding, the stored one stays as long as the content does."""

    async def get(self, id: str) -> MemoryRecord | None: ...

    async def delete(self, id: str) -> bool: ...

    async def search(self, query: MemoryQuery) -> Sequence[MemoryRecord]:
        """Best first. Every filter applies before the limit."""

    async def matching(self, namespace: str, values: Mapping[str, Any]) -> Sequence[MemoryRecord]:
        """The active facts and procedures whose `data` has these values. A missing field counts as None."""

    async def commit(self, change: Change) -> bool:
        """Makes all of the writes or, if what their author read has changed, none. False for none."""

    async def browse(self, query: BrowseQuery) -> BrowsePage: ...

    async def stats(self, namespace_prefix: str = "") -> MemoryStats: ...

    async def prune(self, now: datetime, namespace_prefix: str = "", cap: int | None = None) -> Pruned:
        """Deletes what has expired, and then each namespace's oldest episodes beyond the cap."""

    async def erase(self, namespace: str) -> int:
        """Deletes every record of exactly this namespace, and counts them."""


async def walk(store: MemoryStore, query: BrowseQuery) -> AsyncIterator[MemoryRecord]:
    """Every record that matches, with one page in memory at a time."""
    query = replace(query, limit=_PAGE)
    while True:
        page = await store.browse(query)
        for record in page.records:
            yield record
        if not page.continuation:
            return
        query = replace(query, cursor=page.continuation)
