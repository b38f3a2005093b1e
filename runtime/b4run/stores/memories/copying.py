"""Copies `memory.sqlite` into Postgres, as part of `b4c data copy`."""

import sqlite3
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path

from psycopg.errors import UniqueViolation

from ...errors import StoreError
from ...memory import Embedding
from ...memory.rows import Row
from ..postgres.database import Database
from ..postgres.pool import Connection
from ..sqlite import database as sqlite
from .postgres_tables import COLUMNS, fitted, memory_database
from .postgres_vectors import Stored, Vectors, stored
from .sqlite_schema import MIGRATIONS

_ROWS = (
    f"SELECT {', '.join(f'memories.{name}' for name in Row._fields)}, model, vector"
    " FROM memories LEFT JOIN embeddings ON id = memory_id"
)


@asynccontextmanager
async def memory_copier(
    path: Path, threads: Database
) -> AsyncIterator[Callable[[Connection], Awaitable[int]]]:
    """Makes the table and its indexes, and gives a function that copies within the caller's transaction."""
    target = memory_database(threads)
    with closing(sqlite.Database(path, MIGRATIONS)) as file, file.transaction() as source:
        await target.rows("SELECT true")
        vectors = Vectors(target)
        for sample in source.execute("SELECT model, vector FROM embeddings GROUP BY model").fetchall():
            if vector := _vector(*sample):
                await vectors.prepare(vector.space)
        yield lambda db: _copy(source, db, target.tables["memories"])


async def _copy(source: sqlite3.Connection, db: Connection, table: str) -> int:
    count = 0
    try:
        async with db.cursor().copy(f"COPY {table} ({', '.join(COLUMNS)}) FROM STDIN") as copy:
            for *row, model, vector in source.execute(_ROWS):
                await copy.write_row((*fitted(Row(*row)), *(_vector(model, vector) or (None, None))))
                count += 1
    except UniqueViolation:
        raise StoreError("Postgres already has some of these memories. Nothing was copied.") from None
    return count


def _vector(key: str | None, packed: bytes) -> Stored | None:
    if key is None:
        return None
    dimensions, _, model = key.partition(" ")
    return stored(Embedding(model, struct.unpack(f"<{dimensions}f", packed)))
