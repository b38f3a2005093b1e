"""What `memory.sql` says, for rows that no database holds. The conformance suite keeps the two in step."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from ...memory import BrowseQuery, MemoryQuery
from ...memory.browse_rules import members
from ...memory.checking import as_column, milliseconds
from ...memory.rows import Row
from ...memory.terms import term
from ...memory.words import folded
from .platform_entries import Entry

Order = Sequence[tuple[str, str]]

NEWEST: Order = [("updated_at", "desc"), ("id", "asc")]
LATEST_EVENT: Order = [("event_at", "desc"), ("id", "asc")]

_DAY = 86_400_000
_TESTS: Mapping[str, Callable[[Any, Any], bool]] = {
    **dict.fromkeys(("equals", "eq", "on_day"), operator.eq),
    **dict.fromkeys(("lt", "before_day"), operator.lt),
    **dict.fromkeys(("gt", "after_day"), operator.gt),
    **dict.fromkeys(("between", "between_days"), lambda value, ends: ends[0] <= value <= ends[1]),
    "neq": operator.ne,
    "lte": operator.le,
    "gte": operator.ge,
    "in": lambda value, choices: value in choices,
    "contains": operator.contains,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}


def is_searched(row: Row, query: MemoryQuery) -> bool:
    return (
        row.status == query.status
        and (not query.kind or row.kind == query.kind)
        and all(term("", "tag", tag) in row.tags for tag in query.tags)
        and _is_during(row, query)
    )


def is_browsed(row: Row, query: BrowseQuery) -> bool:
    asked = ((getattr(row, name), getattr(query, name)) for name in ("status", "kind", "source_type"))
    return (
        row.namespace.startswith(query.namespace_prefix)
        and all(given is None or value in members(given) for value, given in asked)
        and all(_passes(row, **entry) for entry in query.filters)
        and _is_during(row, query)
    )


def ordered(entries: Iterable[Entry], order: Order = NEWEST) -> list[Entry]:
    result = list(entries)
    for column, direction in reversed(order):
        result.sort(key=operator.attrgetter(f"row.{column}"), reverse=direction == "desc")
    return result


def is_after(row: Row, order: Order, key: Sequence[Any]) -> bool:
    for (column, direction), last in zip(order, key, strict=True):
        if (value := getattr(row, column)) != last:
            return bool(value > last) == (direction == "asc")
    return False


def has_expired(row: Row, now: datetime) -> bool:
    return row.expires_at is not None and row.expires_at <= milliseconds(now)


def _is_during(row: Row, query: MemoryQuery | BrowseQuery) -> bool:
    return not (
        (query.since and row.event_at < milliseconds(query.since))
        or (query.until and row.event_at >= milliseconds(query.until))
        or (query.now and has_expired(row, query.now))
    )


def _passes(row: Row, field: str, op: str, value: Any) -> bool:
    own: Any
    if field == "content":
        own, value = row.folded, folded(as_column(value))
    elif field == "updated_at":
        days = [milliseconds(datetime.fromisoformat(day)) // _DAY for day in members(value)]
        own, value = row.updated_at // _DAY, days if op == "between_days" else days[0]
    else:
        own = getattr(row, field)
    return _TESTS[op.removeprefix("not_")](own, value) != op.startswith("not_")
