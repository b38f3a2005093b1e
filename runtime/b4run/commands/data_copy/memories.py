"""Copies `memory.sqlite`."""

import sqlite3
import struct

from ...memory import Embedding
from ...memory.rows import Row
from ...stores.memories.postgres_tables import COLUMNS, fitted, memory_database
from ...stores.memories.postgres_vectors import Stored, Vectors, stored
from ...stores.postgres.database import Database
from ...stores.postgres.pool import Connection
from .tables import fill

_ROWS = (
    f"SELECT {', '.join(f'memories.{name}' for name in Row._fields)}, model, vector"
    " FROM memories LEFT JOIN embeddings ON id = memory_id"
)


async def prepare_memories(source: sqlite3.Connection, threads: Database) -> str:
    """Makes the table and its indexes, and gives its name."""
    target = memory_database(threads)
    await target.rows("SELECT true")
    vectors = Vectors(target)
    for sample in source.execute("SELECT model, vector FROM embeddings GROUP BY model").fetchall():
        if vector := _vector(*sample):
            await vectors.prepare(vector.space)
    return target.tables["memories"]


async def copy_memories(source: sqlite3.Connection, table: str, db: Connection) -> int:
    rows = (
        (*fitted(Row(*row)), *(_vector(model, vector) or (None, None)))
        for *row, model, vector in source.execute(_ROWS)
    )
    return await fill(db, table, rows, "memories", COLUMNS)


def _vector(key: str | None, packed: bytes) -> Stored | None:
    if key is None:
        return None
    dimensions, _, model = key.partition(" ")
    return stored(Embedding(model, struct.unpack(f"<{dimensions}f", packed)))
