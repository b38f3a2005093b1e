"""How a record becomes active: by itself, or in place of the one that is about the same thing."""

import asyncio
import hashlib
import json
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from ..api.memory_records import Embedding, MemoryRecord, now
from ..api.memory_store import Change, Match, MemoryStore
from ..contract.memory import DEFAULT_IDENTITY, RECONCILED_KINDS
from ..errors import B4Error, StoreError
from .terms import same_data

_ATTEMPTS = 30

Confirm = Callable[[Sequence[MemoryRecord]], Awaitable[None]]


class NoSuchMemory(B4Error):
    """No record has this id."""

    def __init__(self, id: str) -> None:
        super().__init__(f"There is no memory with the id {id[:100]!r}.")


class NotACandidate(B4Error):
    """The record is active or superseded, so it cannot be reviewed."""

    def __init__(self, record: MemoryRecord) -> None:
        super().__init__(f"The memory {record.id!r} is {record.status}, not a candidate.")


class Written(NamedTuple):
    """What happened when a record became active.

    Attributes:
        record: The active record. For `deduped`, it is the one that was there already.
        action: `activated` if no record had its identity, `deduped` if one had the same `data`, and
            `superseded` if it replaced one.
        superseded: The records that it replaced.
    """

    record: MemoryRecord
    action: Literal["activated", "superseded", "deduped"]
    superseded: Sequence[MemoryRecord] = ()

    def to_json(self) -> dict[str, Any]:
        superseded = [each.to_json() for each in self.superseded]
        return {"record": self.record.to_json(), "action": self.action, "superseded": superseded}


def memory_id(*parts: object) -> str:
    """The same for the same JSON values."""
    return "memory_" + hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


async def write(
    store: MemoryStore,
    record: MemoryRecord,
    embedding: Embedding | None = None,
    confirm: Confirm | None = None,
) -> Written:
    """Writing an id again changes nothing. `confirm` gets what would be superseded, and raises to refuse."""
    async for _ in _attempts():
        if stored := await store.get(record.id):
            return Written(stored, "deduped")
        match, rivals = await _rivals(store, record)
        written = _reconciled(record, rivals)
        if written.action == "deduped":
            fresh = {name: getattr(record, name) for name in ("content", "tags", "confidence", "expires_at")}
            written = written._replace(record=replace(written.record, **fresh))
        if confirm and written.superseded:
            await confirm(written.superseded)
        change = Change(
            namespace=record.namespace,
            put=[written.record, *written.superseded],
            embeddings={written.record.id: embedding} if embedding else {},
            unchanged=rivals,
            absent=[record.id],
            match=match,
        )
        if await store.commit(change):
            return written
    raise _contended()


async def propose(
    store: MemoryStore, record: MemoryRecord, embedding: Embedding | None = None
) -> MemoryRecord:
    """Stores a candidate. A fact that is proposed again is in the queue once, as the latest."""
    is_fact = record.kind in RECONCILED_KINDS
    id = memory_id(record.namespace, record.kind, record.data) if is_fact else record.id
    async for _ in _attempts():
        while (stored := await store.get(id)) and is_fact and stored.status != "candidate":
            id = memory_id(id)
        if stored and not is_fact:
            return stored
        if stored:
            # Only its time moves: what a reviewer may have read is never rewritten under its id.
            candidate = replace(stored, updated_at=max(stored.updated_at, record.updated_at))
            change = Change(namespace=record.namespace, put=[candidate], unchanged=[stored])
        else:
            candidate = replace(record, id=id, status="candidate")
            embeddings = {id: embedding} if embedding else {}
            change = Change(namespace=record.namespace, put=[candidate], embeddings=embeddings, absent=[id])
        if await store.commit(change):
            return candidate
    raise _contended()


async def approve(store: MemoryStore, id: str) -> Written:
    """Makes a candidate active, and supersedes what it contradicts. A duplicate is deleted instead.

    It raises `NoSuchMemory` or `NotACandidate`.
    """
    async for _ in _attempts():
        candidate = await _candidate(store, id)
        match, rivals = await _rivals(store, candidate)
        written = _reconciled(candidate, rivals)
        change = Change(
            namespace=candidate.namespace,
            put=[written.record, *written.superseded],
            delete=[id] if written.action == "deduped" else [],
            unchanged=[candidate, *rivals],
            match=match,
        )
        if await store.commit(change):
            return written
    raise _contended()


async def preview(store: MemoryStore, record: MemoryRecord) -> Written:
    """What approving the record would do now. Writes nothing."""
    _, rivals = await _rivals(store, record)
    return _reconciled(record, rivals)


async def reject(store: MemoryStore, id: str) -> MemoryRecord:
    """Deletes a candidate. Raises `NoSuchMemory` or `NotACandidate`."""
    async for _ in _attempts():
        candidate = await _candidate(store, id)
        if await store.commit(Change(namespace=candidate.namespace, delete=[id], unchanged=[candidate])):
            return candidate
    raise _contended()


async def _candidate(store: MemoryStore, id: str) -> MemoryRecord:
    if not id.isprintable() or (record := await store.get(id)) is None:
        raise NoSuchMemory(id)
    if record.status != "candidate":
        raise NotACandidate(record)
    return record


async def _rivals(store: MemoryStore, record: MemoryRecord) -> tuple[Match | None, list[MemoryRecord]]:
    """The active records about the same thing. One that does not say what it is about has none."""
    names = record.identity or DEFAULT_IDENTITY
    if record.kind not in RECONCILED_KINDS or not (record.identity or record.data.keys() & names):
        return None, []
    values = {name: record.data.get(name) for name in names}
    found = await store.matching(record.namespace, values)
    rivals = sorted((each for each in found if each.kind == record.kind), key=lambda each: each.id)
    return Match(values, [each.id for each in found]), rivals


def _reconciled(record: MemoryRecord, rivals: Sequence[MemoryRecord]) -> Written:
    time = now()
    live = (each for each in rivals if not each.expires_at or each.expires_at > time)
    same = next((each for each in live if same_data(each, record)), None)
    old = [replace(each, status="superseded", updated_at=time) for each in rivals if each is not same]
    kept = same or record
    supersedes = (*kept.supersedes, *(each.id for each in old))
    active = replace(kept, status="active", updated_at=time, supersedes=supersedes)
    return Written(active, "deduped" if same else "superseded" if old else "activated", old)


async def _attempts() -> AsyncIterator[None]:
    """A commit fails only because another went through, so a short, uneven wait lets each have its turn."""
    for attempt in range(_ATTEMPTS):
        await asyncio.sleep(random.uniform(0, 0.01 * attempt))
        yield


def _contended() -> StoreError:
    return StoreError("The memory was not written, because other writers kept changing it. Try again.")
