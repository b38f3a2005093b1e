"""Searching `memory.sqlite`."""

import heapq
import math
from collections.abc import Iterator, Sequence

from ...memory import Embedding, MemoryQuery, MemoryRecord
from ...memory.checking import is_key, unit_vector
from ...memory.conditions import listing_order, searched
from ...memory.ranking import Candidate, Ranking
from ...memory.rows import from_body
from ...memory.searching import Search, is_ranked
from ...memory.sql import Where, order_by
from ..sqlite.database import Database
from .sqlite_rows import WITH_TERMS, model_key, vector_format

_CANDIDATE = "id, updated_at, confidence, memories.terms"
_VECTORS_A_READ = 512
_LARGEST_LIMIT = 2**63 - 1


def search(database: Database, query: MemoryQuery, ranking: Ranking) -> Sequence[MemoryRecord]:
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
    database: Database, namespace: str, embedding: Embedding, where: Where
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
