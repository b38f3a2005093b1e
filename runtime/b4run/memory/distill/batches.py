"""A pass is a plan of batches. Each is one model call and one transaction."""

import hashlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from ...api.memory_records import now
from ...api.memory_store import walk
from .. import BrowseQuery, Change, Embedding, MemoryRecord, MemoryStore

Ask = Callable[[str, str], Awaitable[str]]  # instructions and records -> the model's reply
Embed = Callable[[Sequence[MemoryRecord]], Awaitable[Mapping[str, Embedding]]]


class Version(NamedTuple):
    """A record as it was planned. A plan holds no text, so it stays small."""

    time: datetime  # what its pass orders records by
    id: str


@dataclass(frozen=True, kw_only=True)
class Batch:
    namespace: str
    label: str
    sources: Sequence[Version]

    async def run(self, store: MemoryStore, ask: Ask, embed: Embed) -> Sequence[MemoryRecord] | None:
        """The records that it derived. None if another writer came first, and nothing was written."""
        found = [await store.get(source.id) for source in self.sources]
        sources = [each for each in found if each and each.status == "active"]
        if len(sources) < len(found) or not await self.is_due(store):
            return None
        change = await self.derive(sources, ask, now())
        derived = [each for each in change.put if each.status != "superseded"]
        # With its sources among the conditions, a record that is erased meanwhile cannot live on in another.
        change = replace(change, unchanged=[*change.unchanged, *sources], embeddings=await embed(derived))
        return derived if await store.commit(change) else None

    async def is_due(self, store: MemoryStore) -> bool:
        """Only saves a model call: the transaction decides."""
        return True

    async def derive(self, sources: Sequence[MemoryRecord], ask: Ask, now: datetime) -> Change:
        raise NotImplementedError


@dataclass
class DistillPlan:
    """The oldest batches, up to `limit`."""

    limit: int
    batches: list[Batch] = field(default_factory=list)
    waiting: int = 0  # the records that are due, and that no batch holds

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self.batches.sort(key=lambda each: each.sources[0])
        if len(self.batches) > self.limit:
            self.waiting += len(self.batches.pop().sources)


class Oldest:
    """Counts records that come in any order, and keeps only the oldest."""

    def __init__(self, limit: int) -> None:
        self.count = 0
        self._limit = limit
        self._kept: list[Version] = []

    def add(self, version: Version) -> None:
        self.count += 1
        self._kept.append(version)
        if len(self._kept) > 2 * self._limit:
            self._kept = self.kept()

    def kept(self) -> list[Version]:
        return sorted(self._kept)[: self._limit]


def walk_by_namespace(store: MemoryStore, query: BrowseQuery) -> AsyncIterator[MemoryRecord]:
    return walk(store, replace(query, order_by=[{"field": "namespace", "dir": "asc"}]))


def derived_id(kind: str, *parts: object) -> str:
    return f"memory_{kind}_{hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]}"
