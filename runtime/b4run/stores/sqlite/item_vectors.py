"""The vectors of store items in SQLite. A search compares all of those under its prefix."""

import asyncio
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from ..item_index.vectors import Vector, best_of_each, cosine, space_of
from ..item_rows import ItemRow

_PAGE = 256
_MARK = "UPDATE store_items SET embedder = ? WHERE digest = ? AND updated = ?"
_READ = f"""
    SELECT namespace, digest, position, embedding FROM store_vectors
    WHERE space = ? AND (namespace, digest, position) > (?, ?, ?) AND namespace < ?
    ORDER BY namespace, digest, position LIMIT {_PAGE}
"""


class SqliteVectors:
    def __init__(self, run: Callable[..., Awaitable[Any]]) -> None:
        self._run = run

    async def save(self, embedder: str, vectors: Mapping[ItemRow, Sequence[Vector]]) -> None:
        def write(db: Connection) -> None:
            for row, of_item in vectors.items():
                # A trigger deletes the vectors that it had.
                if db.execute(_MARK, (embedder, row.digest, row.updated)).rowcount:
                    for position, each in enumerate(of_item):
                        packed = struct.pack(f"<{len(each)}f", *each)
                        values = row.digest, position, row.namespace, space_of(embedder, each), packed
                        db.execute("INSERT INTO store_vectors VALUES (?, ?, ?, ?, ?)", values)

        await self._run(write, write=True)

    async def nearest(
        self, embedder: str, to: Vector, namespaces: tuple[bytes, bytes], count: int
    ) -> tuple[dict[bytes, float], bool]:
        return await best_of_each(self._compared(space_of(embedder, to), to, *namespaces)), True

    async def _compared(
        self, space: str, to: Vector, start: bytes, end: bytes
    ) -> AsyncIterator[tuple[bytes, float]]:
        unpack = struct.Struct(f"<{len(to)}f").unpack
        after = start, b"", 0

        def read(db: Connection) -> list[Any]:
            return db.execute(_READ, (space, *after, end)).fetchall()

        while rows := await self._run(read):
            for _, digest, _, packed in rows:
                yield digest, cosine(to, unpack(packed))
            after = rows[-1][:3]
            await asyncio.sleep(0)  # other runs go on between the pages
