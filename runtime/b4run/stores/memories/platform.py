"""Memories in the store of LangGraph's own server, which has neither a full-text index nor transactions.

A query reads its whole namespace. Writers take turns within a process, but nothing makes a writer in another
process wait.
"""

import asyncio
import operator
import threading
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

from langgraph.store.base import BaseStore, PutOp

from ...errors import StoreError, describe
from ...memory import (
    BrowsePage,
    BrowseQuery,
    Change,
    Embedding,
    MemoryQuery,
    MemoryRecord,
    MemoryStats,
    Pruned,
    sql,
    validate_browse_query,
)
from ...memory.checking import as_column, check_cap, check_change, unit_vector
from ...memory.conditions import (
    LATEST_EVENT,
    NEWEST,
    Condition,
    Order,
    browsed,
    listing_order,
    meets,
    reconciled,
    searched,
    unexpired,
)
from ...memory.cursors import continuation, last_key, sort_order
from ...memory.ranking import Candidate, Ranking
from ...memory.rows import MemoryRow, from_body, to_body, to_row
from ...memory.searching import Search, is_ranked
from ...memory.terms import has_values
from ..platform import every_item

_TURN = threading.Lock()  # the server may give each run an event loop of its own
_RECORDS = ("b4", "memories")  # and then a digest, since a label cannot hold every character
_PLACES = ("b4", "memory_places")  # the namespace of each id


class _Entry(NamedTuple):
    row: MemoryRow
    model: str | None
    vector: Sequence[float] | None


class _Entries:
    def __init__(self, store: BaseStore) -> None:
        self._store = store

    async def get(self, id: str) -> _Entry | None:
        with _faults():
            place = await self._store.aget(_PLACES, _digest(id))
            item = place and await self._store.aget(_folder(place.value["namespace"]), _digest(id))
            return _read(item.value) if item else None

    async def within(self, namespace: str | None = None) -> list[_Entry]:
        folder = _RECORDS if namespace is None else _folder(namespace)
        with _faults():
            # By key, since a write between two pages can show an item twice.
            return list(
                {item.key: _read(item.value) for item in await every_item(self._store, folder)}.values()
            )

    async def remove(self, entries: Sequence[_Entry]) -> int:
        await self.apply([op for entry in entries for op in _removing(entry)])
        return len(entries)

    async def apply(self, writes: Iterable[PutOp]) -> None:
        if last := {(op.namespace, op.key): op for op in writes}:
            with _faults():
                await self._store.abatch(list(last.values()))


def _storing(row: MemoryRow, embedding: Embedding | None, old: _Entry | None) -> list[PutOp]:
    value: dict[str, Any] = {**row._asdict(), "model": None, "vector": None}
    if embedding and (unit := unit_vector(embedding)):
        value |= {"model": as_column(embedding.model), "vector": list(unit)}
    elif old and old.row.content_digest == row.content_digest:
        value |= {"model": old.model, "vector": old.vector}
    return [
        *(_removing(old) if old else ()),  # it may have been in another namespace
        PutOp(_PLACES, _digest(row.id), {"namespace": row.namespace}, index=False),
        PutOp(_folder(row.namespace), _digest(row.id), value, index=False),
    ]


def _removing(entry: _Entry) -> list[PutOp]:
    return [PutOp(folder, _digest(entry.row.id), None) for folder in (_folder(entry.row.namespace), _PLACES)]


def _read(value: Mapping[str, Any]) -> _Entry:
    return _Entry(MemoryRow(*(value[name] for name in MemoryRow._fields)), value["model"], value["vector"])


def _folder(namespace: str) -> tuple[str, ...]:
    return (*_RECORDS, _digest(namespace))


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StoreError(f"LangGraph's store failed: {describe(error)}") from error


class PlatformMemories:
    def __init__(self, store: BaseStore, settings: Mapping[str, Any] | None = None) -> None:
        self._entries = _Entries(store)
        self._ranking = Ranking.of(settings)

    async def put(self, record: MemoryRecord, embedding: Embedding | None = None) -> None:
        row = to_row(record)
        async with _turn():
            await self._entries.apply(_storing(row, embedding, await self._entries.get(row.id)))

    async def get(self, id: str) -> MemoryRecord | None:
        entry = await self._entries.get(id)
        return from_body(entry.row.body) if entry else None

    async def delete(self, id: str) -> bool:
        async with _turn():
            entry = await self._entries.get(id)
            return bool(await self._entries.remove([entry] if entry else []))

    async def search(self, query: MemoryQuery) -> Sequence[MemoryRecord]:
        entries = await self._meeting(query.namespace, searched(query))
        if is_ranked(query):
            return await asyncio.to_thread(self._ranked, query, _ordered(entries))
        listed = _ordered(entries, listing_order(query))
        return [from_body(entry.row.body) for entry in listed[: max(query.limit, 0)]]

    async def matching(self, namespace: str, values: Mapping[str, Any]) -> Sequence[MemoryRecord]:
        entries = _ordered(await self._meeting(namespace, reconciled(namespace)))
        records = (from_body(entry.row.body) for entry in entries)
        return [record for record in records if has_values(record, values)]

    async def commit(self, change: Change) -> bool:
        check_change(change)
        rows = [to_row(record) for record in change.put]
        ids = {*change.absent, *change.delete, *(each.id for each in (*change.unchanged, *change.put))}
        async with _turn():
            found = await asyncio.gather(*map(self._entries.get, ids))
            old = {entry.row.id: entry for entry in found if entry}
            own = {id: entry for id, entry in old.items() if entry.row.namespace == change.namespace}
            if (
                any(id in old for id in change.absent)
                or any(
                    each.id not in old or old[each.id].row.body != to_body(each) for each in change.unchanged
                )
                or any(row.id in old and row.id not in own for row in rows)
            ):
                return False
            if change.match:
                matches = await self.matching(change.namespace, change.match.values)
                if {record.id for record in matches} != set(change.match.ids):
                    return False
            writes = [op for id in change.delete if id in own for op in _removing(own[id])]
            for row in rows:
                writes += _storing(row, change.embeddings.get(row.id), own.get(row.id))
            await self._entries.apply(writes)
        return True

    async def browse(self, query: BrowseQuery) -> BrowsePage:
        validate_browse_query(query)
        order = sort_order(query)
        key = None if query.cursor is None else last_key(query, query.cursor)
        matching = await self._meeting(query.namespace, browsed(query))
        rest = _ordered((each for each in matching if key is None or _is_after(each.row, order, key)), order)
        records = [from_body(entry.row.body) for entry in rest[query.offset : query.offset + query.limit]]
        return BrowsePage(records, len(matching), continuation(query, records))

    async def stats(self, namespace_prefix: str = "") -> MemoryStats:
        entries = await self._under(namespace_prefix)
        columns = sql.STATS_COLUMNS.split(", ")
        return sql.to_stats([*(getattr(entry.row, name) for name in columns), 1] for entry in entries)

    async def prune(self, now: datetime, namespace_prefix: str = "", cap: int | None = None) -> Pruned:
        check_cap(cap)
        expired, over = [], []
        episodes: Counter[str] = Counter()
        async with _turn():
            for entry in _ordered(await self._under(namespace_prefix), LATEST_EVENT):
                if not meets(entry.row, [unexpired(now)]):
                    expired.append(entry)
                elif entry.row.kind == "episodic" and cap is not None:
                    episodes[entry.row.namespace] += 1
                    if episodes[entry.row.namespace] > cap:
                        over.append(entry)
            return Pruned(await self._entries.remove(expired), await self._entries.remove(over))

    async def erase(self, namespace: str) -> int:
        async with _turn():
            return await self._entries.remove(await self._entries.within(namespace))

    async def _under(self, prefix: str) -> list[_Entry]:
        return await self._meeting(None, [Condition("namespace", "starts_with", prefix)])

    async def _meeting(self, namespace: str | None, conditions: Sequence[Condition]) -> list[_Entry]:
        return [entry for entry in await self._entries.within(namespace) if meets(entry.row, conditions)]

    def _ranked(self, query: MemoryQuery, newest_first: Sequence[_Entry]) -> list[MemoryRecord]:
        rows = {entry.row.id: entry.row for entry in newest_first}
        candidates = [Candidate(id, row.updated_at, row.confidence, row.terms) for id, row in rows.items()]
        search = Search(query, self._ranking)
        while probes := search.probes():
            for probe in probes:
                having = [each for each in candidates if all(term in each.terms for term in probe)]
                search.add(probe, having[: search.pool])
        near = []
        if query.embedding and (unit := unit_vector(query.embedding)):
            model = as_column(query.embedding.model)
            for candidate, entry in zip(candidates, newest_first, strict=True):
                if entry.model == model and entry.vector and len(entry.vector) == len(unit):
                    near.append((candidate, sum(map(operator.mul, unit, entry.vector))))
        near.sort(key=lambda pair: -pair[1])
        return [
            from_body(rows[id].body) for id in search.best(near[: max(self._ranking.vector_k, query.limit)])
        ]


@asynccontextmanager
async def _turn() -> AsyncIterator[None]:
    while not _TURN.acquire(blocking=False):
        await asyncio.sleep(0.005)
    try:
        yield
    finally:
        _TURN.release()


def _ordered(entries: Iterable[_Entry], order: Order = NEWEST) -> list[_Entry]:
    result = list(entries)
    for column, direction in reversed(order):
        result.sort(key=operator.attrgetter(f"row.{column}"), reverse=direction == "desc")
    return result


def _is_after(row: MemoryRow, order: Order, key: Sequence[Any]) -> bool:
    for (column, direction), last in zip(order, key, strict=True):
        if (value := getattr(row, column)) != last:
            return bool(value > last) == (direction == "asc")
    return False
