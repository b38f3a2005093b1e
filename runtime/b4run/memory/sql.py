"""The SQL that SQLite and Postgres share, over the columns of `Row`. Values are always bound, to `?`."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from ..api.memory_browse import BrowseQuery, validate_browse_query
from ..api.memory_store import MemoryStats
from .checking import is_key
from .conditions import Condition, Order, browsed
from .cursors import last_key, sort_order

STATS_COLUMNS = "status, kind, namespace, source_type"

_PATTERNS = {"contains": "%{}%", "starts_with": "{}%", "ends_with": "%{}"}


class Where(NamedTuple):
    text: str = "1 = 1"
    values: tuple[Any, ...] = ()

    def also(self, text: str, *values: Any) -> Self:
        return type(self)(f"{self.text} AND {text}", (*self.values, *values))

    def namespace(self, namespace: str) -> Self:
        return self.meeting([Condition("namespace", "=", namespace)])

    def prefix(self, prefix: str) -> Self:
        return self.meeting([Condition("namespace", "starts_with", prefix)])

    def meeting(self, conditions: Iterable[Condition]) -> Self:
        where = self
        for column, test, value, negated in conditions:
            text, values = _written(column, test, value)
            where = where.also(f"NOT ({text})" if negated else text, *values)
        return where


_NOTHING = Where("1 = 0")


class BrowsePlan(NamedTuple):
    matching: Where  # what `total` counts
    page: Where
    order: str


def order_by(order: Order) -> str:
    return ", ".join(f"{column} {direction}" for column, direction in order)


def browse_plan(query: BrowseQuery) -> BrowsePlan:
    """Raises `BrowseQueryError`."""
    validate_browse_query(query)
    where, order = Where().meeting(browsed(query)), sort_order(query)
    page = where if query.cursor is None else _after(where, order, last_key(query, query.cursor))
    return BrowsePlan(where, page, order_by(order))


def to_stats(groups: Iterable[Sequence[Any]]) -> MemoryStats:
    """From `SELECT {STATS_COLUMNS}, count(*) ... GROUP BY {STATS_COLUMNS}`."""
    counters: list[Counter[str]] = [Counter() for _ in range(4)]
    for *names, count in groups:
        for counter, name in zip(counters, names, strict=True):
            counter[name] += count
    return MemoryStats(counters[0].total(), *(dict(sorted(counter.items())) for counter in counters))


def _written(column: str, test: str, value: Any) -> Where:
    if test == "in":
        distinct = tuple(sorted(set(value)))
        return Where(f"{column} IN ({', '.join('?' * len(distinct))})", distinct) if distinct else _NOTHING
    if isinstance(value, str) and not is_key(value):
        return _NOTHING
    if test == "null_or_after":
        return Where(f"({column} IS NULL OR {column} > ?)", (value,))
    if (column, test) == ("namespace", "starts_with"):
        return _under(value)
    if test in _PATTERNS:
        return Where(
            f"{column} LIKE ? ESCAPE '!'", (_PATTERNS[test].format(re.sub("[!%_]", r"!\g<0>", value)),)
        )
    return Where(f"{column} {test} ?", (value,))


def _under(prefix: str) -> Where:
    """A range, which an index serves and in which no character is special."""
    where = Where("namespace >= ?", (prefix,)) if prefix else Where()
    if stem := prefix.rstrip(chr(sys.maxunicode)):
        following = "\ue000" if stem[-1] == "\ud7ff" else chr(ord(stem[-1]) + 1)
        return where.also("namespace < ?", stem[:-1] + following)
    return where


def _after(where: Where, order: Order, key: Sequence[Any]) -> Where:
    test, values = "id > ?", [key[-1]]
    for (column, direction), value in reversed(list(zip(order, key, strict=True))[:-1]):
        beyond = ">" if direction == "asc" else "<"
        test = f"{column} {beyond}= ? AND ({column} {beyond} ? OR ({test}))"
        values = [value, value, *values]
    return where.also(test, *values)
