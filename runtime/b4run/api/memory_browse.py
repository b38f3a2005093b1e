"""Listing records across namespaces, for people rather than for a model.

A query may come from a request, so every part of it is validated.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, NamedTuple, get_args

from .memory_records import Kind, MemoryRecord, SourceType, Status

BROWSE_MAX_LIMIT = 1000
MAX_TEXT = 4096
SORT_FIELDS = ("updated_at", "created_at", "confidence", "namespace", "kind", "status")
OPERATORS = {
    "status": ("in", "not_in"),
    "kind": ("in", "not_in"),
    "content": ("contains", "not_contains", "equals", "not_equals", "starts_with", "ends_with"),
    "namespace": ("equals", "starts_with"),
    "confidence": ("eq", "neq", "gt", "gte", "lt", "lte", "between"),
    "updated_at": ("on_day", "before_day", "after_day", "between_days"),
}
_CHOICES = {"status": get_args(Status), "kind": get_args(Kind), "source_type": get_args(SourceType)}


@dataclass(frozen=True, kw_only=True)
class BrowseQuery:
    """Which records `MemoryStore.browse` lists. All of the conditions must hold.

    Attributes:
        namespace_prefix: Literal and case-sensitive. End it with `|` to match a whole value.
        namespace: Exactly this namespace.
        status: One or several. An empty list matches nothing.
        kind: One or several, as for `status`.
        source_type: What wrote the record.
        since: The earliest event time.
        until: The event time must be before it.
        now: Leaves out what has expired by then.
        filters: `{"field", "op", "value"}` entries, at most one for a field. `status` and `kind` take `in`
            and `not_in`. `content` takes `contains`, `not_contains`, `equals`, `not_equals`, `starts_with`
            and `ends_with`, in any letter case. `namespace` takes `equals` and `starts_with`. `confidence`
            takes `eq`, `neq`, `gt`, `gte`, `lt`, `lte` and `between`. `updated_at` takes `on_day`,
            `before_day`, `after_day` and `between_days`, with UTC days such as `2026-01-31`. A range is a
            pair, and includes both ends.
        order_by: `{"field", "dir"}` entries, `asc` or `desc`, of `updated_at`, `created_at`, `confidence`,
            `namespace`, `kind` and `status`. The default is `updated_at` descending, and `id` breaks ties.
        limit: From 1 to `BROWSE_MAX_LIMIT`.
        offset: Where the page starts, if there is no cursor.
        cursor: A page's `continuation`. It is refused if the filters, the order or `now` have changed. It
            is not signed, and grants nothing.
    """

    namespace_prefix: str = ""
    namespace: str | None = None
    status: Status | Sequence[Status] | None = None
    kind: Kind | Sequence[Kind] | None = None
    source_type: SourceType | None = None
    since: datetime | None = None
    until: datetime | None = None
    now: datetime | None = None
    filters: Sequence[Mapping[str, Any]] = ()
    order_by: Sequence[Mapping[str, str]] = ()
    limit: int = 50
    offset: int = 0
    cursor: str | None = None


class BrowsePage(NamedTuple):
    """One page of records.

    Attributes:
        total: How many match in all.
        continuation: The next page's cursor. Every full page has one, so the last page may be empty.
    """

    records: Sequence[MemoryRecord]
    total: int
    continuation: str | None


class BrowseQueryError(ValueError):
    """The caller's mistake, not the store's: answer it with a 400."""


def validate_browse_query(query: BrowseQuery, max_limit: int = BROWSE_MAX_LIMIT) -> None:
    """Raises `BrowseQueryError` if the query is malformed, or its `limit` is over `max_limit`."""
    for name, least, most in (("limit", 1, max_limit), ("offset", 0, 2**53)):
        value = getattr(query, name)
        _need(type(value) is int and least <= value <= most, name, f"a whole number from {least} to {most}")
    _text("namespace_prefix", query.namespace_prefix)
    if query.namespace is not None:
        _text("namespace", query.namespace)
    if query.cursor is not None:
        _need(isinstance(query.cursor, str), "cursor", "the `continuation` of a page")
        _need(query.offset == 0, "offset", "0 when there is a cursor")
    for name, allowed in _CHOICES.items():
        if (given := getattr(query, name)) is not None:
            for value in members(given):
                _one_of(name, value, allowed)
    for name in ("since", "until", "now"):
        _need(isinstance(getattr(query, name), datetime | None), name, "a datetime")
    for entry in _entries("order_by", query.order_by, SORT_FIELDS, {"field", "dir"}):
        _one_of("order_by.dir", entry["dir"], ("asc", "desc"))
    for entry in _entries("filters", query.filters, tuple(OPERATORS), {"field", "op", "value"}):
        _one_of(f"filters.{entry['field']}.op", entry["op"], OPERATORS[entry["field"]])
        _operand(entry["field"], entry["op"], entry["value"])


def members(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | set | frozenset) else [given]


def _entries(name: str, entries: Any, fields: tuple[str, ...], keys: set[str]) -> list[Mapping[str, Any]]:
    _need(
        isinstance(entries, list | tuple) and len(entries) <= len(fields), name, "a list, one entry a field"
    )
    for entry in entries:
        shaped = isinstance(entry, Mapping) and set(entry) == keys
        _need(shaped, name, f"a list of objects with just the keys {', '.join(sorted(keys))}")
        _one_of(f"{name}.field", entry["field"], fields)
    _need(len({entry["field"] for entry in entries}) == len(entries), name, "a list, one entry a field")
    return list(entries)


def _operand(field: str, op: str, value: Any) -> None:
    name = f"filters.{field}.value"
    if field in _CHOICES:
        _need(isinstance(value, list | tuple) and len(value) > 0, name, "a list that is not empty")
        for each in value:
            _one_of(name, each, _CHOICES[field])
    elif field in ("content", "namespace"):
        _text(name, value)
    else:
        ranged = op.startswith("between")
        _need(not ranged or (isinstance(value, list | tuple) and len(value) == 2), name, "a pair")
        bounds = value if ranged else [value]
        for bound in bounds:
            if field == "confidence":
                _need(type(bound) in (int, float) and abs(bound) < math.ldexp(1, 53), name, "a number")
            else:
                _need(_is_day(bound), name, "a day such as 2026-01-31")
        _need(bounds[0] <= bounds[-1], name, "a pair with the lower bound first")


def _is_day(value: Any) -> bool:
    try:
        return bool(date.fromisoformat(value).isoformat() == value)
    except (TypeError, ValueError):
        return False


def _text(name: str, value: Any) -> None:
    _need(isinstance(value, str) and len(value) <= MAX_TEXT, name, f"text of at most {MAX_TEXT} characters")


def _one_of(name: str, value: Any, allowed: tuple[str, ...]) -> None:
    _need(value in allowed, name, f"one of {', '.join(allowed)}")


def _need(holds: bool, name: str, what: str) -> None:
    if not holds:
        raise BrowseQueryError(f"`{name}` must be {what}")
