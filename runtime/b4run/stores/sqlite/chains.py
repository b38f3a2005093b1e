"""One thread's items in SQLite, inside a transaction."""

import sqlite3
from collections.abc import Sequence

from ..values import Item

_CHAIN = """
    WITH RECURSIVE chain (depth, digest, previous, type, data) AS (
        SELECT 0, digest, previous, type, data FROM items WHERE thread_id = :thread AND digest = :digest
        UNION ALL
        SELECT depth + 1, items.digest, items.previous, items.type, items.data
        FROM chain JOIN items ON items.thread_id = :thread AND items.digest = chain.previous
    )
    SELECT digest, previous, type, data FROM chain ORDER BY depth DESC
"""


class SqliteChains:
    def __init__(self, db: sqlite3.Connection, thread_id: str) -> None:
        self._db = db
        self._thread_id = thread_id

    def has(self, digest: bytes) -> bool:
        query = "SELECT 1 FROM items WHERE thread_id = ? AND digest = ?"
        return self._db.execute(query, (self._thread_id, digest)).fetchone() is not None

    def add(self, item: Item) -> None:
        self._db.execute("INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?, ?)", (self._thread_id, *item))

    def ending_at(self, digest: bytes) -> Sequence[Item]:
        return [*map(Item._make, self._db.execute(_CHAIN, {"thread": self._thread_id, "digest": digest}))]
