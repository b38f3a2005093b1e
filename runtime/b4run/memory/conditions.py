"""Which rows a query means, for every store. `sql` writes these conditions out, and `meets` tests them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from ..api.memory_browse import BrowseQuery, members
from ..api.memory_store import MemoryQuery
from ..contract.memory import RECONCILED_KINDS
from ..support.words import folded
from .checking import as_column, as_stored, milliseconds
from .rows import MemoryRow
from .terms import term

Order = Sequence[tuple[str, str]]  # columns and directions

NEWEST: Order = [("updated_at", "desc"), ("id", "asc")]
LATEST_EVENT: Order = [("event_at", "desc"), ("id", "asc")]

_DAY = 86_400_000
_SIGNS = {"equals": "=", "eq": "=", "neq": "=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_TESTS: Mapping[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "null_or_after": lambda own, time: own is None or own > time,
    "in": lambda own, choices: own in choices,
    "contains": operator.contains,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}


class Condition(NamedTuple):
    column: str  # of `Row`
    test: str  # a key of `_TESTS`
    value: Any
    negated: bool = False


@dataclass(frozen=True, kw_only=True)
class ThreadQuery(BrowseQuery):
    """Lets b4c's stores skip records that do not name the thread. An app's own store may list them all."""

    thread_id: str


def meets(row: MemoryRow, conditions: Iterable[Condition]) -> bool:
    return all(
        _TESTS[test](getattr(row, name), value) != negated for name, test, value, negated in conditions
    )


def searched(query: MemoryQuery) -> list[Condition]:
    return [
        Condition("namespace", "=", query.namespace),
        Condition("status", "=", query.status),
        *_during(query),
        *([Condition("kind", "=", query.kind)] if query.kind else []),
        *(Condition("tags", "contains", term("", "tag", tag)) for tag in dict.fromkeys(query.tags)),
    ]


def listing_order(query: MemoryQuery) -> Order:
    """For a search with no text."""
    return LATEST_EVENT if query.since or query.until else NEWEST


def browsed(query: BrowseQuery) -> list[Condition]:
    """For a query that has been validated."""
    found = [Condition("namespace", "starts_with", query.namespace_prefix), *_during(query)]
    if query.namespace is not None:
        found.append(Condition("namespace", "=", query.namespace))
    for column in ("status", "kind", "source_type"):
        if (given := getattr(query, column)) is not None:
            found.append(Condition(column, "in", members(given)))
    for entry in query.filters:
        found += _filter(**entry)
    if isinstance(query, ThreadQuery):
        found.append(Condition("body", "contains", as_stored(query.thread_id)))
    return found


def reconciled(namespace: str) -> list[Condition]:
    """The records among which `MemoryStore.matching` looks."""
    return [
        Condition("namespace", "=", namespace),
        Condition("status", "=", "active"),
        Condition("kind", "in", RECONCILED_KINDS),
    ]


def unexpired(now: datetime) -> Condition:
    return Condition("expires_at", "null_or_after", milliseconds(now))


def _during(query: MemoryQuery | BrowseQuery) -> Iterator[Condition]:
    if query.since:
        yield Condition("event_at", ">=", milliseconds(query.since))
    if query.until:
        yield Condition("event_at", "<", milliseconds(query.until))
    if query.now:
        yield unexpired(query.now)


def _filter(field: str, op: str, value: Any) -> list[Condition]:
    if field == "updated_at":
        days = [milliseconds(datetime.fromisoformat(day)) for day in members(value)]
        if op == "before_day":
            return [Condition(field, "<", days[0])]
        if op == "after_day":
            return [Condition(field, ">=", days[0] + _DAY)]
        return [Condition(field, ">=", days[0]), Condition(field, "<", days[-1] + _DAY)]
    if op == "between":
        return [Condition(field, ">=", float(value[0])), Condition(field, "<=", float(value[1]))]
    if field == "confidence":
        value = float(value)
    elif field == "content":
        field, value = "folded", folded(as_column(value))
    test = op.removeprefix("not_")
    return [Condition(field, _SIGNS.get(test, test), value, negated=op == "neq" or test != op)]
