"""The vectors of store items in Postgres. pgvector finds the nearest. Without it, they are compared here."""

from array import array
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from ...memory.sql import Where
from ..item_index.vectors import Vector, best_of_each, cosine, space_of
from ..item_rows import ItemRow
from ..memories.postgres_vectors import Stored, Vectors
from .database import SLOW_SECONDS, PostgresDatabase

# An array of arrays must be a rectangle, so each vector comes as text.
_SAVE = """
    WITH marked AS (
        UPDATE {store_items} AS item SET embedder = %(embedder)s
        FROM unnest(%(items)b::bytea[], %(updated)s::bigint[]) AS given (digest, updated)
        WHERE item.digest = given.digest AND item.updated = given.updated AND embedder <> %(embedder)s
        RETURNING item.digest, namespace
    ), outdated AS (DELETE FROM {store_vectors} AS old USING marked WHERE old.digest = marked.digest)
    INSERT INTO {store_vectors} SELECT digest, position, namespace, space, embedding::real[]
    FROM marked JOIN unnest(%(digests)b::bytea[], %(spaces)s::text[], %(vectors)s::text[])
        WITH ORDINALITY AS given (digest, space, embedding, position) USING (digest)
"""
_READ = """
    SELECT namespace, digest, position, embedding FROM {store_vectors}
    WHERE space = %(space)s AND (namespace, digest, position) > (%(namespace)s, %(digest)s, %(position)s)
        AND namespace < %(end)s
    ORDER BY namespace, digest, position LIMIT 256
"""


class PostgresVectors:
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database
        self._pgvector = Vectors(database, "store_vectors")

    async def save(self, embedder: str, vectors: Mapping[ItemRow, Sequence[Vector]]) -> None:
        pairs = [(row, each) for row, of_item in vectors.items() for each in of_item]
        values = {
            "embedder": embedder,
            "items": [row.digest for row in vectors],
            "updated": [row.updated for row in vectors],
            "digests": [row.digest for row, _ in pairs],
            "spaces": [space_of(embedder, each) for _, each in pairs],
            "vectors": [f"{{{','.join(f'{part:.9g}' for part in array('f', each))}}}" for _, each in pairs],
        }
        await self._database.rows(_SAVE, values, seconds=SLOW_SECONDS)

    async def nearest(
        self, embedder: str, to: Vector, namespaces: tuple[bytes, bytes], count: int
    ) -> tuple[dict[bytes, float], bool]:
        space = space_of(embedder, to)
        if not await self._pgvector.prepare(space):
            return await best_of_each(self._compared(space, to, *namespaces)), True
        where = Where("namespace >= ? AND namespace < ?", namespaces)
        rows = await self._pgvector.nearest(Stored(space, array("f", to).tolist()), "digest", where, count)
        return {digest: 1 - distance for digest, distance in reversed(rows)}, len(rows) < count

    async def _compared(
        self, space: str, to: Vector, start: bytes, end: bytes
    ) -> AsyncIterator[tuple[bytes, float]]:
        values: dict[str, Any] = {
            "space": space,
            "namespace": start,
            "digest": b"",
            "position": 0,
            "end": end,
        }
        while rows := await self._database.rows(_READ, values, seconds=SLOW_SECONDS):
            for _, digest, _, vector in rows:
                yield digest, cosine(to, vector)
            values.update(zip(("namespace", "digest", "position"), rows[-1], strict=False))
