"""What `b4c data copy` runs: it copies a data folder from SQLite into Postgres, row for row."""

from collections.abc import Iterable, Sequence
from typing import Any

from psycopg.errors import UniqueViolation

from ...errors import StoreError
from ...stores.postgres.pool import Connection


async def fill(
    db: Connection, table: str, rows: Iterable[Sequence[Any]], what: str, columns: Sequence[str] = ()
) -> int:
    """Counts the rows. With no `columns`, a row has all of the table's."""
    count = 0
    listed = f"({', '.join(columns)})" if columns else ""
    try:
        async with db.cursor().copy(f"COPY {table} {listed} FROM STDIN") as copy:
            for row in rows:
                await copy.write_row(row)
                count += 1
    except UniqueViolation:
        raise StoreError(f"Postgres already has some of these {what}. Nothing was copied.") from None
    return count
