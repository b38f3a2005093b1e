"""The SQL that SQLite and Postgres share, over the columns of `Row`. Values are always bound, to `?`."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Self

from .browse import BrowseQuery
from .browse_rules import members, validate_browse_query
from .checking import as_column, is_key, milliseconds
from .cursors import last_key, sort_order
from .store import MemoryQuery, MemoryStats
from .terms import term
from .words import folded

STATS_COLUMNS = "status, kind, namespace, source_type"

_DAY = 86_400_000
_COMPARISONS = {"eq": "=", "neq": "<>", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_PATTERNS = {"contains": "%{}%", "equals": "{}", "starts_with": "{}%", "ends_with": "%{}"}


class Where(NamedTuple):
    text: str = "1 = 1"
    values: tuple[Any, ...] = ()

    def also(self, text: str, *values: Any) -> Self:
        return type(self)(f"{self.text} AND {text}", (*self.values, *values))

    def namespace(self, namespace: str) -> Self:
        return self.also("namespace = ?", namespace) if is_key(namespace) else self.also("1 = 0")

    def prefix(self, prefix: str) -> Self:
        """A range, which an index serves and in which no character is special."""
        if not is_key(prefix):
            return self.also("1 = 0")
        where = self.also("namespace >= ?", prefix) if prefix else self
        if stem := prefix.rstrip(chr(sys.maxunicode)):
            following = "\ue000" if stem[-1] == "\ud7ff" else chr(ord(stem[-1]) + 1)
            return where.also("namespace < ?", stem[:-1] + following)
        return where

    def among(self, column: str, values: Iterable[str], *, negated: bool = False) -> Self:
        distinct = sorted(set(values))
        test = f"{column} IN ({', '.join('?' * len(distinct))})" if distinct else "1 = 0"
        return self.also(f"NOT ({test})" if negated else test, *distinct)

    def during(self, query: MemoryQuery | BrowseQuery) -> Self:
        where = self
        for test, time in (
            ("event_at >= ?", query.since),
            ("event_at < ?", query.until),
            ("(expires_at IS NULL OR expires_at > ?)", query.now),
        ):
            if time is not None:
                where = where.also(test, milliseconds(time))
        return where


class BrowsePlan(NamedTuple):
    matching: Where  # what `total` counts
    page: Where
    order: str


def search_filter(query: MemoryQuery) -> Where:
    where = Where().namespace(query.namespace).also("status = ?", as_column(query.status)).during(query)
    if query.kind:
        where = where.also("kind = ?", as_column(query.kind))
    for tag in dict.fromkeys(query.tags):
        where = where.also("tags LIKE ?", f"%{term('', 'tag', tag)}%")
    return where


def listing_order(query: MemoryQuery) -> str:
    """For a search with no text."""
    return "event_at DESC, id" if query.since or query.until else "updated_at DESC, id"


def browse_plan(query: BrowseQuery) -> BrowsePlan:
    """Raises `BrowseQueryError`."""
    validate_browse_query(query)
    where = Where().prefix(query.namespace_prefix).during(query)
    if query.namespace is not None:
        where = where.namespace(query.namespace)
    for column in ("status", "kind", "source_type"):
        if (given := getattr(query, column)) is not None:
            where = where.among(column, members(given))
    for entry in query.filters:
        where = _filtered(where, entry["field"], entry["op"], entry["value"])
    order = sort_order(query)
    page = where if query.cursor is None else _after(where, order, last_key(query, query.cursor))
    return BrowsePlan(where, page, ", ".join(f"{column} {direction}" for column, direction in order))


def to_stats(groups: Iterable[Sequence[Any]]) -> MemoryStats:
    """From `SELECT {STATS_COLUMNS}, count(*) ... GROUP BY {STATS_COLUMNS}`."""
    counters: list[Counter[str]] = [Counter() for _ in range(4)]
    for *names, count in groups:
        for counter, name in zip(counters, names, strict=True):
            counter[name] += count
    return MemoryStats(counters[0].total(), *(dict(sorted(counter.items())) for counter in counters))


def _filtered(where: Where, field: str, op: str, value: Any) -> Where:
    match field:
        case "status" | "kind":
            return where.among(field, value, negated=op == "not_in")
        case "namespace":
            return where.namespace(value) if op == "equals" else where.prefix(value)
        case "content":
            literal = re.sub("[!%_]", r"!\g<0>", folded(as_column(value)))
            like = "NOT LIKE" if op.startswith("not_") else "LIKE"
            return where.also(
                f"folded {like} ? ESCAPE '!'", _PATTERNS[op.removeprefix("not_")].format(literal)
            )
        case "confidence" if op == "between":
            return where.also("confidence BETWEEN ? AND ?", *map(float, value))
        case "confidence":
            return where.also(f"confidence {_COMPARISONS[op]} ?", float(value))
    days = [milliseconds(datetime.fromisoformat(day)) for day in members(value)]
    if op == "before_day":
        return where.also("updated_at < ?", days[0])
    if op == "after_day":
        return where.also("updated_at >= ?", days[0] + _DAY)
    return where.also("updated_at >= ? AND updated_at < ?", days[0], days[-1] + _DAY)


def _after(where: Where, order: Sequence[tuple[str, str]], key: Sequence[Any]) -> Where:
    test, values = "id > ?", [key[-1]]
    for (column, direction), value in reversed(list(zip(order, key, strict=True))[:-1]):
        beyond = ">" if direction == "asc" else "<"
        test = f"{column} {beyond}= ? AND ({column} {beyond} ? OR ({test}))"
        values = [value, value, *values]
    return where.also(test, *values)
