"""Stores a thread's values by content, so that a growing list is stored once, not once per checkpoint.

A list is a chain of items, each named by a digest of itself and of all the items before it. Lists that
start alike share those rows, whichever reducer built them. The digests are of the stored bytes, so an
item that was changed in place is noticed.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol

from ...contract.codes import Code
from ...errors import StoreError

Reference = Sequence[Any]  # ("list", digest), ("item", digest), or a small value's own (type, data)

_INLINE_BYTES = 96
_CHAIN = """
    WITH RECURSIVE chain (depth, previous, type, data) AS (
        SELECT 0, previous, type, data FROM items WHERE thread_id = :thread AND digest = :digest
        UNION ALL
        SELECT depth + 1, items.previous, items.type, items.data
        FROM chain JOIN items ON items.thread_id = :thread AND items.digest = chain.previous
    )
    SELECT previous, type, data FROM chain ORDER BY depth DESC
"""


class Values:
    """One thread's values, inside a transaction."""

    def __init__(self, db: sqlite3.Connection, serde: SerializerProtocol, thread_id: str) -> None:
        self._db = db
        self._serde = serde
        self._thread_id = thread_id

    def put(self, value: Any) -> Reference:
        if type(value) is list and value:
            return "list", self._put_chain(map(self._serde.dumps_typed, value))
        kind, data = self._serde.dumps_typed(value)
        return (
            (kind, bytes(data)) if len(data) <= _INLINE_BYTES else ("item", self._put_chain([(kind, data)]))
        )

    def get(self, reference: Reference) -> Any:
        kind, data = reference
        if kind not in ("list", "item"):
            return self._serde.loads_typed((kind, data))
        rows = self._db.execute(_CHAIN, {"thread": self._thread_id, "digest": data}).fetchall()
        if not rows or rows[0][0] is not None:
            raise StoreError("the database is damaged: a part of this thread is missing.", Code.DATA_FORMAT)
        items = [self._serde.loads_typed(row[1:]) for row in rows]
        return items if kind == "list" else items[0]

    def _put_chain(self, items: Iterable[tuple[str, bytes]]) -> bytes:
        rows = []
        digest = b""
        for kind, data in items:
            previous, digest = (
                digest,
                hashlib.sha256(b"%b%b\0%b" % (digest, kind.encode(), data)).digest()[:16],
            )
            rows.append((self._thread_id, digest, previous or None, kind, data))
        for row in reversed(rows):
            if not self._db.execute("INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?, ?)", row).rowcount:
                break  # it was there, and so is all that comes before it
        return digest
