"""The table of memories. Only an app that has memory makes it, so it has a version of its own."""

from collections.abc import Sequence
from typing import Any

from ...memory.rows import MemoryRow
from ..postgres.database import PostgresDatabase
from ..postgres.migrations import Migration
from ..postgres.pool import Connection

COLUMNS = (*MemoryRow._fields, "space", "embedding")

_MOST_TERMS = 45_000  # a tsvector holds 1 MB

MIGRATIONS: Sequence[Migration] = [
    [
        """CREATE TABLE {memories} (
            id text COLLATE "C" PRIMARY KEY,
            namespace text COLLATE "C" NOT NULL,
            kind text COLLATE "C" NOT NULL,
            status text COLLATE "C" NOT NULL,
            source_type text COLLATE "C" NOT NULL,
            confidence double precision NOT NULL,
            created_at bigint NOT NULL,
            updated_at bigint NOT NULL,
            event_at bigint NOT NULL,
            expires_at bigint,
            content_digest text NOT NULL,
            tags text NOT NULL,
            terms tsvector NOT NULL,
            folded text COLLATE "C" NOT NULL,
            body text NOT NULL,
            space text,
            embedding real[]
        )""",
        # With `fastupdate`, every search would read a list of recent writes.
        "CREATE INDEX ON {memories} USING gin (terms) WITH (fastupdate = off)",
        "CREATE INDEX ON {memories} (namespace, status, updated_at DESC, id)",
        "CREATE INDEX ON {memories} (namespace, event_at DESC, id) WHERE kind = 'episodic'",
        "CREATE INDEX ON {memories} (updated_at DESC, id)",
        "CREATE INDEX ON {memories} (expires_at) WHERE expires_at IS NOT NULL",
    ],
]


def memory_database(threads: PostgresDatabase) -> PostgresDatabase:
    table = threads.settings.table
    return threads.beside(MIGRATIONS, {"format": table("memory_format"), "memories": table("memories")})


def fitted(row: MemoryRow) -> MemoryRow:
    """The terms that `matching` needs come last, so they stay."""
    return row._replace(terms=" ".join(row.terms.split()[-_MOST_TERMS:]))


async def fetch(db: Connection, statement: str, *values: Any) -> list[Any]:
    """Runs SQL that binds its values to `?`."""
    cursor = await db.execute(statement.replace("?", "%s"), values)
    return await cursor.fetchall() if cursor.rownumber is not None else []
