"""A record as a row of a SQL table. Times are milliseconds since 1970."""

import json
from typing import NamedTuple

from ..api.memory_records import MemoryRecord, Source
from ..support.words import folded
from .checking import as_column, as_stored, check_record, from_milliseconds, milliseconds
from .terms import record_terms, term

_TIMES = ("created_at", "updated_at", "effective_at", "expires_at")
_LISTS = ("tags", "supersedes", "identity")


class MemoryRow(NamedTuple):
    id: str
    namespace: str
    kind: str
    status: str
    source_type: str
    confidence: float
    created_at: int
    updated_at: int
    event_at: int
    expires_at: int | None
    content_digest: str  # an embedding stays as long as this does
    tags: str  # terms, with spaces between
    terms: str
    folded: str  # the content, for filters
    body: str  # the whole record; the other columns only find it


def to_row(record: MemoryRecord) -> MemoryRow:
    body = to_body(record)
    record = from_body(body)  # index what a reader will get
    return MemoryRow(
        record.id,
        record.namespace,
        record.kind,
        record.status,
        record.source.type,
        record.confidence,
        milliseconds(record.created_at),
        milliseconds(record.updated_at),
        milliseconds(record.event_time),
        milliseconds(record.expires_at) if record.expires_at else None,
        term("", "content", record.content),
        " ".join(term("", "tag", tag) for tag in record.tags),
        " ".join(record_terms(record)),
        folded(as_column(record.content)),
        body,
    )


def to_body(record: MemoryRecord) -> str:
    """Equal to the stored body for a record that has not changed since it was read."""
    check_record(record)
    fields = {**vars(record), "data": dict(record.data), "confidence": float(record.confidence)}
    fields |= {name: list(fields[name]) for name in _LISTS}
    fields |= {name: milliseconds(fields[name]) for name in _TIMES if fields[name]}
    return as_stored(fields)


def from_body(body: str) -> MemoryRecord:
    fields = json.loads(body)
    fields |= {name: tuple(fields[name]) for name in _LISTS}
    fields |= {name: from_milliseconds(fields[name]) for name in _TIMES if fields[name] is not None}
    return MemoryRecord(**{**fields, "source": Source(*fields["source"])})
