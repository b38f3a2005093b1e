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
    """A search of one namespace.

    Attributes:
        query: Text, never search syntax. Without it, the newest records come first.
        tags: A record must have all of them.
        now: Leaves out what has expired by then.
        since: The earliest event time.
        until: The event time must be before it.
        embedding: The vector of `query`, which makes the search hybrid.
    """

    namespace: str
    query: str | None = None
    kind: Kind | None = None
    tags: Sequence[str] = ()
    status: Status = "active"
    limit: int = 8
    now: datetime = field(default_factory=now)
    since: datetime | None = None
    until: datetime | None = None
    embedding: Embedding | None = None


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
    """How many records `MemoryStore.prune` deleted, for each reason."""

    deleted_expired: int
    deleted_over_cap: int


class MemoryStats(NamedTuple):
    """The counts that `MemoryStore.stats` returns."""

    total: int
    by_status: Mapping[str, int]
    by_kind: Mapping[str, int]
    by_namespace: Mapping[str, int]
    by_source_type: Mapping[str, int]


class MemoryStore(Protocol):
    """Keeps memories. Any method may raise `StoreError`, and `close()` is optional.

    A store of your own does its own ranking: the `recall` settings do not reach it. `commit` is the only
    write that needs a transaction. `b4run.memory.conformance.CHECKS` tests the contract.
    """

    async def put(self, record: MemoryRecord, embedding: Embedding | None = None) -> None:
        """Adds or replaces. With no embedding, the stored one stays as long as the content does."""

    async def get(self, id: str) -> MemoryRecord | None:
        """The record with this id, in any namespace."""

    async def delete(self, id: str) -> bool:
        """Deletes a record, and returns whether there was one."""

    async def search(self, query: MemoryQuery) -> Sequence[MemoryRecord]:
        """Best first. Every filter applies before the limit."""

    async def matching(self, namespace: str, values: Mapping[str, Any]) -> Sequence[MemoryRecord]:
        """The active facts and procedures whose `data` has these values. A missing field counts as None."""

    async def commit(self, change: Change) -> bool:
        """Makes all of the writes, or none.

        It returns False if what their author read has changed, or one of the ids belongs to another
        namespace.
        """

    async def browse(self, query: BrowseQuery) -> BrowsePage:
        """Lists records across namespaces. It checks no caller."""

    async def stats(self, namespace_prefix: str = "") -> MemoryStats:
        """Counts records by status, kind, namespace and source type."""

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
