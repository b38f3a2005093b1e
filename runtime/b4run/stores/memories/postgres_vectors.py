"""Nearest neighbours in Postgres.

A vector is kept as `real[]`, which needs no extension and has no fixed length. Each space (a model and its
number of dimensions) gets a partial HNSW index on a cast of that column.
"""

import hashlib
import time
from array import array
from typing import Any, NamedTuple

from psycopg import Error, OperationalError, sql

from ...api.memory_records import Embedding
from ...memory.checking import as_column, unit_vector
from ...memory.sql import Where
from ...support.logs import log
from ..postgres.database import SLOW_SECONDS, PostgresDatabase
from ..postgres.migrations import altering
from ..postgres.pool import Connection
from .postgres_tables import fetch

EXACT_UP_TO = 1000  # vectors that pass a query's filters. So few are compared one by one.
_VECTOR, _HALFVEC, _UNINDEXED = 2000, 4000, 16000  # pgvector's limits, in dimensions
_LOOK_AGAIN_SECONDS = 60.0
_INSTALLED = """
    SELECT extnamespace::regnamespace::text, string_to_array(extversion, '.')::int[]
    FROM pg_extension WHERE extname = 'vector'
"""


class Stored(NamedTuple):
    space: str  # safe to write into a statement, as a partial index needs
    vector: list[float]


def stored(embedding: Embedding | None) -> Stored | None:
    """Of length 1, so that half precision holds it. None if it points nowhere."""
    if embedding is None or (unit := unit_vector(embedding)) is None:
        return None
    model = hashlib.sha256(as_column(embedding.model).encode()).hexdigest()[:12]
    return Stored(f"{model}_{len(unit)}", array("f", unit).tolist())


class _Space(NamedTuple):
    distance: str  # SQL, from a vector that is bound to `?`
    can_resume: bool  # an index scan goes on until enough rows pass the filters


class Vectors:
    def __init__(self, database: PostgresDatabase, table: str = "memories") -> None:
        self._database = database
        self._table = database.tables[table]
        self._without = "Recall uses keywords only" if table == "memories" else "Store searches are slower"
        self._spaces: dict[str, _Space] = {}
        self._refused: dict[str, float] = {}  # until when

    async def prepare(self, space: str) -> _Space | None:
        """Makes the extension and the index if they are missing. None if this space cannot be searched."""
        if space not in self._spaces and time.monotonic() >= self._refused.get(space, 0):
            # No time limit: the index may have many rows to take in.
            found = await self._database.run(lambda db: self._prepare(db, space), seconds=None)
            if isinstance(found, _Space):
                self._spaces[space] = found
            else:
                if space not in self._refused:
                    log.warning("%s, because %s.", self._without, found)
                self._refused[space] = time.monotonic() + _LOOK_AGAIN_SECONDS
        return self._spaces.get(space)

    async def nearest(self, to: Stored, columns: str, where: Where, count: int) -> list[Any]:
        """Rows, nearest first, each with its cosine distance last."""
        if not (space := await self.prepare(to.space)):
            return []
        eligible = f"FROM {self._table} WHERE {where.text} AND space = '{to.space}'"
        indexed = f"SELECT {columns}, {space.distance} AS distance {eligible} ORDER BY distance LIMIT {count}"
        exact = indexed.replace(" AS distance", " + 0 AS distance")  # no index gives this order

        async def find(db: Connection) -> list[Any]:
            if await fetch(db, f"SELECT true {eligible} OFFSET {EXACT_UP_TO} LIMIT 1", *where.values):
                async with db.transaction():
                    await db.execute(f"SET LOCAL hnsw.ef_search = {min(max(2 * count, 100), 1000)}")
                    if space.can_resume:
                        await db.execute("SET LOCAL hnsw.iterative_scan = strict_order")
                    near = await fetch(db, indexed, to.vector, *where.values)
                if len(near) == count:  # or else other namespaces' rows used up the scan
                    return near
            return await fetch(db, exact, to.vector, *where.values)

        return await self._database.run(find, seconds=SLOW_SECONDS)

    async def _prepare(self, db: Connection, space: str) -> _Space | str:
        """Text says why not."""
        dimensions = int(space.partition("_")[2])
        if dimensions > _UNINDEXED:
            return f"the embedder gives {dimensions:,} dimensions, and pgvector takes up to {_UNINDEXED:,}"
        if not await (await db.execute(_INSTALLED)).fetchone() and (
            why := await _alter(db, "CREATE EXTENSION IF NOT EXISTS vector")
        ):
            return (
                f"Postgres has no pgvector ({why}). Have an administrator run `CREATE EXTENSION vector`. "
                "Vectors are stored meanwhile"
            )
        ((schema, version),) = await (await db.execute(_INSTALLED)).fetchall()
        kind = "halfvec" if _VECTOR < dimensions <= _HALFVEC and version >= [0, 7] else "vector"
        cast = f"::{schema}.{kind}({dimensions})"
        settings, name = self._database.settings, f"hnsw_{space}"
        if (await db.execute("SELECT WHERE to_regclass(%s) IS NULL", (settings.table(name),))).rowcount:
            index = (
                f"CREATE INDEX IF NOT EXISTS {sql.Identifier(settings.table_prefix + name).as_string()} "
                f"ON {self._table} "
                f"USING hnsw ((embedding{cast}) {schema}.{kind}_cosine_ops) WHERE space = '{space}'"
            )
            if why := await _alter(db, index):
                log.warning("A search compares every vector of a namespace, for want of an index: %s.", why)
        distance = f"(embedding{cast} OPERATOR({schema}.<=>) ?::real[]{cast})"
        return _Space(distance, can_resume=version >= [0, 8])


async def _alter(db: Connection, statement: str) -> str | None:
    """Why the server refused, if it did."""
    try:
        async with altering(db):
            await db.execute(statement)
    except Error as error:
        if isinstance(error, OperationalError) and (error.sqlstate or "")[:2] not in ("54", "58"):
            raise  # an outage, not a limit or a missing file
        return str(error).splitlines()[0]
    return None
