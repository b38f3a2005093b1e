"""Reading and writing memories, inside a transaction."""

import struct
from collections.abc import Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from ...memory import Change, Embedding, MemoryRecord
from ...memory.checking import as_column, is_key, unit_vector
from ...memory.conditions import reconciled
from ...memory.rows import MemoryRow, from_body, to_body
from ...memory.sql import Where
from ...memory.terms import has_values, value_terms

# CROSS JOIN makes the planner start from the full-text index.
WITH_TERMS = "lookup CROSS JOIN memories ON serial = lookup.rowid WHERE lookup MATCH ?"

_INSERT = (
    f"INSERT INTO memories (serial, {', '.join(MemoryRow._fields)})"
    f" VALUES (?{', ?' * len(MemoryRow._fields)})"
)
_SERIALS_A_MILLISECOND = 2**14


def body_of(connection: Connection, id: str) -> str | None:
    found = is_key(id) and connection.execute("SELECT body FROM memories WHERE id = ?", (id,)).fetchone()
    return found[0] if found else None


def write(connection: Connection, row: MemoryRow, embedding: Embedding | None) -> None:
    if embedding is None:
        stored = connection.execute(
            "SELECT model, vector FROM embeddings JOIN memories ON id = memory_id"
            " WHERE id = ? AND content_digest = ?",
            (row.id, row.content_digest),
        ).fetchone()
    else:
        vector = unit_vector(embedding)
        stored = vector and (model_key(embedding), vector_format(embedding).pack(*vector))
    connection.execute("DELETE FROM memories WHERE id = ?", (row.id,))
    connection.execute(_INSERT, (_serial(connection, row.updated_at), *row))
    if stored:
        connection.execute("INSERT INTO embeddings VALUES (?, ?, ?, ?)", (row.id, row.namespace, *stored))


def model_key(embedding: Embedding) -> str:
    return f"{len(embedding.vector)} {as_column(embedding.model)}"


def vector_format(embedding: Embedding) -> struct.Struct:
    return struct.Struct(f"<{len(embedding.vector)}f")


def matching(connection: Connection, namespace: str, values: Mapping[str, Any]) -> Sequence[MemoryRecord]:
    where = Where().meeting(reconciled(namespace))
    if terms := value_terms(namespace, values):
        found = connection.execute(
            f"SELECT body FROM {WITH_TERMS} AND {where.text} ORDER BY lookup.rowid DESC",
            (" ".join(terms), *where.values),
        )
    else:
        found = connection.execute(
            f"SELECT body FROM memories WHERE {where.text} ORDER BY updated_at DESC", where.values
        )
    return [record for (body,) in found if has_values(record := from_body(body), values)]


def still_holds(connection: Connection, change: Change) -> bool:
    """Whether what the author of a change read is still so."""
    elsewhere = "SELECT 1 FROM memories WHERE id = ? AND namespace <> ?"
    if any(connection.execute(elsewhere, (each.id, each.namespace)).fetchone() for each in change.put):
        return False
    if any(body_of(connection, id) for id in change.absent):
        return False
    if any(body_of(connection, record.id) != to_body(record) for record in change.unchanged):
        return False
    if change.match is None:
        return True
    found = matching(connection, change.namespace, change.match.values)
    return {record.id for record in found} == set(change.match.ids)


def _serial(connection: Connection, updated_at: int) -> int:
    """FTS5 reads in order of rowid alone, so the rowid follows `updated_at`."""
    first = updated_at * _SERIALS_A_MILLISECOND
    while True:
        last = first + _SERIALS_A_MILLISECOND - 1
        highest = "SELECT max(serial) FROM memories WHERE serial BETWEEN ? AND ?"
        taken: int | None = connection.execute(highest, (first, last)).fetchone()[0]
        if taken != last:
            return first if taken is None else taken + 1
        first = last + 1
