"""Listing records across namespaces, for people rather than for a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from .records import Kind, MemoryRecord, SourceType, Status


@dataclass(frozen=True, kw_only=True)
class BrowseQuery:
    namespace_prefix: str = ""
    namespace: str | None = None
    status: Status | Sequence[Status] | None = None
    kind: Kind | Sequence[Kind] | None = None
    source_type: SourceType | None = None
    since: datetime | None = None
    until: datetime | None = None
    now: datetime | None = None  # leaves out what has expired by then
    filters: Sequence[Mapping[str, Any]] = ()  # {"field": "content", "op": "contains", "value": "Oslo"}
    order_by: Sequence[Mapping[str, str]] = ()  # {"field": "updated_at", "dir": "desc"}
    limit: int = 50
    offset: int = 0
    cursor: str | None = None


class BrowsePage(NamedTuple):
    records: Sequence[MemoryRecord]
    total: int
    continuation: str | None
