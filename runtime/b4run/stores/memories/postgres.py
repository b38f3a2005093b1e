"""Memories in Postgres, shared by replicas. No state is kept in a session, so PgBouncer works."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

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
)
from ...memory.checking import check_cap, check_change, is_key, milliseconds
from ...memory.conditions import listing_order, reconciled, searched
from ...memory.cursors import continuation
from ...memory.ranking import Candidate, Ranking
from ...memory.rows import MemoryRow, from_body, to_body, to_row
from ...memory.searching import Probe, Search, is_ranked
from ...memory.sql import Where
from ...memory.terms import has_values, term, value_terms
from ..postgres import PostgresStore
from ..postgres.database import SLOW_SECONDS
from ..postgres.pool import Connection
from .postgres_tables import COLUMNS, fetch, fitted, memory_database
from .postgres_vectors import Vectors, stored

_Result = TypeVar("_Result")

_MOST_ROWS = 2**31  # keeps a `LIMIT` within a bigint
_SWEEP_SECONDS = 300.0  # for a statement about every record
_KEEPS_VECTOR = "excluded.space IS NULL AND old.content_digest = excluded.content_digest"
_UPSERT = f"VALUES ({', '.join('?' * len(COLUMNS))}) ON CONFLICT (id) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}"
    if name in MemoryRow._fields
    else f"{name} = CASE WHEN {_KEEPS_VECTOR} THEN old.{name} ELSE excluded.{name} END"
    for name in COLUMNS[1:]
)
_CANDIDATE = "id, updated_at, confidence, terms::text"

_FILTERED = "id, updated_at, confidence, terms, namespace, status, kind, tags, event_at, expires_at"
_NEWEST = "ORDER BY updated_at DESC, id"
_WINDOW = 8  # pools


async def _look_up_terms(
    db: Connection, table: str, probes: Sequence[Probe], where: Where, pool: int
) -> dict[Probe, list[Candidate]]:
    """The newest records that have given terms.

    The planner cannot tell a rare term from a common one, and a wrong guess reads a whole namespace. So it
    gets no choice: a common term is found among the newest records, and any other through the index, which
    `OFFSET 0` fences.
    """
    recent = (
        f"WITH recent AS MATERIALIZED (SELECT id, updated_at, confidence, terms FROM {table} "
        f"WHERE {where.text} {_NEWEST} LIMIT {_WINDOW * pool}) "
        + _for_each("recent WHERE terms @@ probe", pool)
    )
    async with db.transaction():
        await db.execute("SET LOCAL enable_sort = off")  # even before the table has statistics
        found = _by_probe(probes, await fetch(db, recent, *where.values, _queries(probes)))
    if rarer := [probe for probe in probes if len(found[probe]) < pool]:
        hits = f"(SELECT {_FILTERED} FROM {table} WHERE terms @@ probe OFFSET 0) AS hits"
        indexed = _for_each(f"{hits} WHERE {where.text} {_NEWEST}", pool)
        found |= _by_probe(rarer, await fetch(db, indexed, _queries(rarer), *where.values))
    return found


def _for_each(source: str, pool: int) -> str:
    return (
        f"SELECT place, {_CANDIDATE} FROM unnest(?::tsquery[]) WITH ORDINALITY AS probes (probe, place), "
        f"LATERAL (SELECT * FROM {source} LIMIT {pool}) AS found"
    )


def _queries(probes: Sequence[Probe]) -> list[str]:
    return [" & ".join(probe) for probe in probes]


def _by_probe(probes: Sequence[Probe], rows: Sequence[Any]) -> dict[Probe, list[Candidate]]:
    found: dict[Probe, list[Candidate]] = {probe: [] for probe in probes}
    for place, *candidate in rows:
        found[probes[place - 1]].append(Candidate(*candidate))
    return found


class _Stale(Exception):
    """Rolls a change back."""


class PostgresMemories:
    """It uses the store's connections, and makes its tables when it is first used."""

    def __init__(self, store: PostgresStore, settings: Mapping[str, Any] | None, owned: bool = False) -> None:
        self._owned = store if owned else None
        self._database = memory_database(store.database)
        self._table = self._database.tables["memories"]
        self._ranking = Ranking.of(settings)
        self._vectors = Vectors(self._database)

    async def put(self, record: MemoryRecord, embedding: Embedding | None = None) -> None:
        values = await self._values(record, embedding)
        statement = f"INSERT INTO {self._table} AS old {_UPSERT}"
        await self._write(record.namespace, lambda db: fetch(db, statement, *values))

    async def get(self, id: str) -> MemoryRecord | None:
        return next(iter(await self._records("id = ?", id)), None) if is_key(id) else None

    async def delete(self, id: str) -> bool:
        where = sql.Where().also("id = ?", id)
        return is_key(id) and bool(await self._write(id, lambda db: self._delete(db, where)))

    async def search(self, query: MemoryQuery) -> Sequence[MemoryRecord]:
        where = sql.Where().meeting(searched(query))
        if query.limit < 1:
            return []
        query = replace(query, limit=min(query.limit, _MOST_ROWS))
        if not is_ranked(query):
            listing = f"{where.text} ORDER BY {sql.order_by(listing_order(query))} LIMIT ?"
            return await self._records(listing, *where.values, query.limit)
        search = Search(query, self._ranking)

        async def find(db: Connection) -> None:
            while probes := search.probes():
                for probe, found in (
                    await _look_up_terms(db, self._table, probes, where, search.pool)
                ).items():
                    search.add(probe, found)

        await self._database.run(find, seconds=SLOW_SECONDS)
        near = []
        if vector := stored(query.embedding):
            count = max(self._ranking.vector_k, query.limit)
            near = await self._vectors.nearest(vector, _CANDIDATE, where, count)
        ids = search.best((Candidate(*row[:-1]), 1 - row[-1]) for row in near)
        # Filtered again, since a record may have changed meanwhile. The fence keeps it on the primary key.
        chosen = f"(SELECT * FROM {self._table} WHERE id = ANY(?) OFFSET 0) AS chosen WHERE {where.text}"
        bodies = dict(await self._rows(f"SELECT id, body FROM {chosen}", ids, *where.values) if ids else ())
        return [from_body(bodies[id]) for id in ids if id in bodies]

    async def matching(self, namespace: str, values: Mapping[str, Any]) -> Sequence[MemoryRecord]:
        return await self._database.run(
            lambda db: self._matching(db, namespace, values), seconds=SLOW_SECONDS
        )

    async def commit(self, change: Change) -> bool:
        check_change(change)
        rows = [await self._values(record, change.embeddings.get(record.id)) for record in change.put]
        expected = {(record.id, to_body(record)) for record in change.unchanged}
        ids = [id for id in (*change.absent, *(id for id, _ in expected)) if is_key(id)]
        deleted = [id for id in change.delete if is_key(id)]
        insert = f"INSERT INTO {self._table} AS old {_UPSERT} WHERE old.namespace = excluded.namespace"

        async def apply(db: Connection) -> None:
            read = f"SELECT id, body FROM {self._table} WHERE id = ANY(?) ORDER BY id FOR UPDATE"
            if set(await fetch(db, read, ids)) != expected or any(id in change.absent for id, _ in expected):
                raise _Stale
            if change.match:
                found = await self._matching(db, change.namespace, change.match.values)
                if {record.id for record in found} != set(change.match.ids):
                    raise _Stale
            if deleted:
                await self._delete(db, sql.Where().namespace(change.namespace).also("id = ANY(?)", deleted))
            for row in rows:
                if not await fetch(db, f"{insert} RETURNING true", *row):
                    raise _Stale

        try:
            await self._write(change.namespace, apply)
        except _Stale:
            return False
        return True

    async def browse(self, query: BrowseQuery) -> BrowsePage:
        matching, page, order = sql.browse_plan(query)
        # One statement, so one snapshot.
        statement = (
            f"SELECT (SELECT count(*) FROM {self._table} WHERE {matching.text}), "
            f"ARRAY(SELECT body FROM {self._table} WHERE {page.text} ORDER BY {order} LIMIT ? OFFSET ?)"
        )
        ((total, bodies),) = await self._rows(
            statement, *matching.values, *page.values, query.limit, query.offset
        )
        records = [from_body(body) for body in bodies]
        return BrowsePage(records, total, continuation(query, records))

    async def stats(self, namespace_prefix: str = "") -> MemoryStats:
        where, columns = sql.Where().prefix(namespace_prefix), sql.STATS_COLUMNS
        statement = f"SELECT {columns}, count(*) FROM {self._table} WHERE {where.text} GROUP BY {columns}"
        return sql.to_stats(await self._rows(statement, *where.values))

    async def prune(self, now: datetime, namespace_prefix: str = "", cap: int | None = None) -> Pruned:
        check_cap(cap)
        within = sql.Where().prefix(namespace_prefix)
        place = "row_number() OVER (PARTITION BY namespace ORDER BY event_at DESC, id) AS place"
        episodes = f"SELECT id, {place} FROM {self._table} WHERE {within.text} AND kind = 'episodic'"
        over = f"id IN (SELECT id FROM ({episodes}) AS episodes WHERE place > ?)"

        async def sweep(db: Connection) -> Pruned:
            expired = await self._delete(db, within.also("expires_at <= ?", milliseconds(now)))
            if cap is None:
                return Pruned(expired, 0)
            return Pruned(expired, await self._delete(db, sql.Where().also(over, *within.values, cap)))

        return await self._write(namespace_prefix, sweep, _SWEEP_SECONDS)

    async def erase(self, namespace: str) -> int:
        where = sql.Where().namespace(namespace)
        return await self._write(namespace, lambda db: self._delete(db, where), _SWEEP_SECONDS)

    async def close(self) -> None:
        if self._owned:
            await self._owned.close()

    async def _write(
        self, lock: str, work: Callable[[Connection], Awaitable[_Result]], seconds: float = SLOW_SECONDS
    ) -> _Result:
        """One transaction at a time for each lock, on any replica. A retry never applies it twice."""
        sent: list[tuple[int, _Result]] = []  # those whose COMMIT may have arrived

        async def attempt(db: Connection) -> _Result:
            async with db.transaction():
                await db.execute(
                    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
                    "SET LOCAL idle_in_transaction_session_timeout = '10s'"  # a frozen replica lets go
                )
                take = "SELECT txid_current() FROM pg_advisory_xact_lock(?::bit(64)::bigint)"
                ((number,),) = await fetch(db, take, "x" + term(self._table, "lock", lock)[1:])
                for earlier, result in sent:  # it held the lock, so it has ended
                    if await fetch(db, "SELECT true WHERE txid_status(?) = 'committed'", earlier):
                        return result
                result = await work(db)
                sent.append((number, result))
            return result

        return await self._database.run(attempt, seconds=seconds)

    async def _values(self, record: MemoryRecord, embedding: Embedding | None) -> tuple[Any, ...]:
        row = fitted(to_row(record))
        if vector := stored(embedding):
            await self._vectors.prepare(vector.space)
        return (*row, *(vector or (None, None)))

    async def _matching(
        self, db: Connection, namespace: str, values: Mapping[str, Any]
    ) -> list[MemoryRecord]:
        where = sql.Where().meeting(reconciled(namespace))
        source, bound = self._table, where.values
        if terms := value_terms(namespace, values):
            source = f"(SELECT * FROM {source} WHERE terms @@ ?::tsquery OFFSET 0) AS hits"
            bound = (" & ".join(terms), *bound)
        statement = f"SELECT body FROM {source} WHERE {where.text} ORDER BY updated_at DESC, id"
        records = (from_body(body) for (body,) in await fetch(db, statement, *bound))
        return [record for record in records if has_values(record, values)]

    async def _delete(self, db: Connection, where: sql.Where) -> int:
        gone = f"DELETE FROM {self._table} WHERE {where.text} RETURNING true"
        return int((await fetch(db, f"WITH gone AS ({gone}) SELECT count(*) FROM gone", *where.values))[0][0])

    async def _records(self, where: str, *values: Any) -> list[MemoryRecord]:
        rows = await self._rows(f"SELECT body FROM {self._table} WHERE {where}", *values)
        return [from_body(body) for (body,) in rows]

    async def _rows(self, statement: str, *values: Any) -> list[Any]:
        return await self._database.run(lambda db: fetch(db, statement, *values), seconds=SLOW_SECONDS)
