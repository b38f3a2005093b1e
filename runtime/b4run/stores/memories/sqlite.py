"""Memories in a SQLite file of their own. Work runs in a thread, because a scan can be long."""

import asyncio
import heapq
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection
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
)
from ...memory.checking import check_cap, check_change, is_key, milliseconds, unit_vector
from ...memory.conditions import listing_order, searched
from ...memory.cursors import continuation
from ...memory.ranking import Candidate, Ranking
from ...memory.rows import from_body, to_row
from ...memory.searching import Search, is_ranked
from ...memory.sql import STATS_COLUMNS, Where, browse_plan, order_by, to_stats
from ..sqlite.database import SqliteDatabase
from . import sqlite_rows as rows
from .sqlite_rows import WITH_TERMS, model_key, vector_format
from .sqlite_schema import MIGRATIONS

T = TypeVar("T")
_CANDIDATE = "id, updated_at, confidence, memories.terms"
_VECTORS_A_READ = 512
_LARGEST_LIMIT = 2**63 - 1


def _search(database: SqliteDatabase, query: MemoryQuery, ranking: Ranking) -> Sequence[MemoryRecord]:
    """Searching `memory.sqlite`."""
    if query.limit < 1 or not is_key(query.namespace):
        return []
    where = Where().meeting(searched(query))
    if not is_ranked(query):
        with database.transaction() as connection:
            order = order_by(listing_order(query))
            listing = f"SELECT body FROM memories WHERE {where.text} ORDER BY {order} LIMIT ?"
            rows = connection.execute(listing, (*where.values, min(query.limit, _LARGEST_LIMIT)))
            return [from_body(body) for (body,) in rows]

    ranked = Search(query, ranking)
    scanned = _similarities(database, query.namespace, query.embedding, where) if query.embedding else ()
    closest = heapq.nlargest(max(ranking.vector_k, query.limit), scanned)
    with database.transaction() as connection:
        newest = f"SELECT {_CANDIDATE} FROM {WITH_TERMS} AND {where.text} ORDER BY lookup.rowid DESC LIMIT ?"
        while probes := ranked.probes():
            for probe in probes:
                values = (" ".join(probe), *where.values, min(ranked.pool, _LARGEST_LIMIT))
                ranked.add(probe, [Candidate(*row) for row in connection.execute(newest, values)])
        # A record may have changed or gone since the scan saw it.
        again = f"SELECT {_CANDIDATE} FROM memories WHERE serial = ? AND {where.text}"
        nearest = [
            (Candidate(*row), similarity)
            for similarity, serial in closest
            for row in connection.execute(again, (serial, *where.values))
        ]
        return [
            from_body(body)
            for id in ranked.best(nearest)
            for (body,) in connection.execute("SELECT body FROM memories WHERE id = ?", (id,))
        ]


def _similarities(
    database: SqliteDatabase, namespace: str, embedding: Embedding, where: Where
) -> Iterator[tuple[float, int]]:
    """Reads a batch at a time, so that other calls get the connection in between."""
    target = unit_vector(embedding)
    unpack = vector_format(embedding).unpack
    batch = f"""
        SELECT embeddings.rowid, serial, vector FROM embeddings
        CROSS JOIN (SELECT serial, id FROM memories WHERE {where.text}) ON id = memory_id
        WHERE namespace = ? AND model = ? AND embeddings.rowid > ?
        ORDER BY embeddings.rowid LIMIT {_VECTORS_A_READ}"""
    after = 0
    while target:
        with database.transaction() as connection:
            rows = connection.execute(
                batch, (*where.values, namespace, model_key(embedding), after)
            ).fetchall()
        for _, serial, vector in rows:
            # For unit vectors this is the cosine, and `dist` runs in C.
            yield 1 - math.dist(target, unpack(vector)) ** 2 / 2, serial
        if len(rows) < _VECTORS_A_READ:
            return
        after = rows[-1][0]


class SqliteMemories:
    """A `MemoryStore`. `path` may be ":memory:", and `settings` is `Config.memory`."""

    def __init__(self, path: Path | str, settings: Mapping[str, Any] | None = None) -> None:
        self._database = SqliteDatabase(Path(path), MIGRATIONS)
        self._ranking = Ranking.of(settings)

    async def put(self, record: MemoryRecord, embedding: Embedding | None = None) -> None:
        await self._run(lambda connection: rows.write(connection, to_row(record), embedding), write=True)

    async def get(self, id: str) -> MemoryRecord | None:
        body = await self._run(lambda connection: rows.body_of(connection, id))
        return from_body(body) if body else None

    async def delete(self, id: str) -> bool:
        where = Where().also("id = ?", id)
        return is_key(id) and bool(await self._delete(lambda connection: _delete(connection, where)))

    async def search(self, query: MemoryQuery) -> Sequence[MemoryRecord]:
        return await asyncio.to_thread(_search, self._database, query, self._ranking)

    async def matching(self, namespace: str, values: Mapping[str, Any]) -> Sequence[MemoryRecord]:
        return await self._run(lambda connection: rows.matching(connection, namespace, values))

    async def commit(self, change: Change) -> bool:
        check_change(change)

        def apply(connection: Connection) -> bool:
            added = [to_row(record) for record in change.put]
            if not rows.still_holds(connection, change):
                return False
            for id in filter(is_key, change.delete):
                _delete(connection, Where().namespace(change.namespace).also("id = ?", id))
            for row in added:
                rows.write(connection, row, change.embeddings.get(row.id))
            return True

        return await (self._delete(apply) if change.delete else self._run(apply, write=True))

    async def browse(self, query: BrowseQuery) -> BrowsePage:
        matching, page, order = browse_plan(query)

        def read(connection: Connection) -> BrowsePage:
            counted = connection.execute(
                f"SELECT count(*) FROM memories WHERE {matching.text}", matching.values
            )
            (total,) = counted.fetchone()
            found = connection.execute(
                f"SELECT body FROM memories WHERE {page.text} ORDER BY {order} LIMIT ? OFFSET ?",
                (*page.values, query.limit, query.offset),
            )
            records = [from_body(body) for (body,) in found]
            return BrowsePage(records, total, continuation(query, records))

        return await self._run(read)

    async def stats(self, namespace_prefix: str = "") -> MemoryStats:
        where = Where().prefix(namespace_prefix)
        groups = f"SELECT {STATS_COLUMNS}, count(*) FROM memories WHERE {where.text} GROUP BY {STATS_COLUMNS}"
        return await self._run(lambda connection: to_stats(connection.execute(groups, where.values)))

    async def prune(self, now: datetime, namespace_prefix: str = "", cap: int | None = None) -> Pruned:
        check_cap(cap)
        within = Where().prefix(namespace_prefix)
        expired = Where().also(
            f"serial IN (SELECT serial FROM memories INDEXED BY memories_expiring"
            f" WHERE expires_at <= ? AND {within.text})",
            milliseconds(now),
            *within.values,
        )
        over_cap = Where().also(
            f"""serial IN (SELECT serial FROM (
                SELECT serial, row_number() OVER (PARTITION BY namespace ORDER BY event_at DESC, id) AS place
                FROM memories INDEXED BY episodes WHERE kind = 'episodic' AND {within.text}
            ) WHERE place > ?)""",
            *within.values,
            cap,
        )

        def apply(connection: Connection) -> Pruned:
            return Pruned(_delete(connection, expired), 0 if cap is None else _delete(connection, over_cap))

        pruned = await self._database.run(apply, write=True, slow=True)
        if any(pruned):
            await self._database.flush_log()
        return pruned

    async def erase(self, namespace: str) -> int:
        def apply(connection: Connection) -> int:
            if count := _delete(connection, Where().namespace(namespace)):
                # FTS5 only marks an entry as deleted, until it merges.
                connection.execute("INSERT INTO lookup (lookup) VALUES ('optimize')")
            return count

        return await self._delete(apply)

    async def check_writable(self) -> None:
        await self._database.check_writable()

    async def close(self) -> None:
        await self._database.aclose()

    async def _run(self, work: Callable[[Connection], T], *, write: bool = False) -> T:
        result = await self._database.run(work, write=write, slow=True)
        if write:
            await self._database.sync()
        return result

    async def _delete(self, work: Callable[[Connection], T]) -> T:
        if deleted := await self._database.run(work, write=True, slow=True):
            await self._database.flush_log()
        return deleted


def _delete(connection: Connection, where: Where) -> int:
    return connection.execute(f"DELETE FROM memories WHERE {where.text}", where.values).rowcount
