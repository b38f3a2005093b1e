"""A LangGraph store on one table. SQLite and Postgres hold the same rows, and only fetch and write them.

A namespace is its labels as bytes, each ended by NUL, which no label can hold. So a prefix is a range of
the index, and no character in a label has any meaning.
"""

import hashlib
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any, NamedTuple

from langgraph.store.base import (
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from ..api.store import next_serial
from .serializer import Serializer

Namespace = tuple[str, ...]

_LONGEST_NAMESPACE = 2000  # bytes. An entry of a Postgres index is limited to some 2,700.
_PAGE = 500
_MOST = 2**63 - 1
_PAST = b"\xff"  # sorts after any UTF-8
_EPOCH = datetime.fromtimestamp(0, UTC)

_GET = "SELECT * FROM {store_items} WHERE digest = %(digest)s"
# Newest first, as in LangGraph's own databases: a search with a small limit must see the latest items.
_SEARCH = """
    SELECT * FROM {store_items}
    WHERE (namespace, updated, digest) < (%(namespace)s, %(updated)s, %(digest)s) AND namespace >= %(end)s
    ORDER BY namespace DESC, updated DESC, digest DESC LIMIT %(limit)s OFFSET %(offset)s
"""
# One step on the index for each namespace, however many items it has.
_NEXT = "SELECT namespace FROM {store_items} WHERE namespace > %s AND namespace < %%(end)s ORDER BY 1 LIMIT 1"
_NAMESPACES = f"""
    WITH RECURSIVE walk (name) AS (
        SELECT ({_NEXT % "%(after)s"}) UNION ALL SELECT ({_NEXT % "name"}) FROM walk WHERE name IS NOT NULL
    )
    SELECT name FROM walk WHERE name IS NOT NULL LIMIT {_PAGE}
"""
ON_CONFLICT = """
    ON CONFLICT (digest) DO UPDATE SET updated = excluded.updated, type = excluded.type, data = excluded.data
"""
_Test = Callable[[Any], bool]

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def _has_fields(wanted: Mapping[str, Any]) -> _Test:
    """A missing field counts as None. Raises `ValueError` for an unknown operator."""
    tests = {name: _test(each) for name, each in wanted.items()}
    return lambda value: (
        isinstance(value, dict) and all(test(value.get(name)) for name, test in tests.items())
    )


def _test(wanted: Any) -> _Test:
    if isinstance(wanted, dict):
        if not any(str(name).startswith("$") for name in wanted):
            return _has_fields(wanted)
        bounds = [_comparison(name, operand) for name, operand in wanted.items()]
        return lambda value: all(test(value) for test in bounds)
    if isinstance(wanted, list | tuple):
        tests = [_test(each) for each in wanted]
        return lambda value: (
            isinstance(value, list | tuple)
            and len(value) == len(tests)
            and all(map(operator.call, tests, value))
        )
    return _comparison("$eq", wanted)


def _comparison(name: str, operand: Any) -> _Test:
    if name in _EQUALITIES:
        return lambda value: bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERINGS:
        raise ValueError(f"Unsupported operator: {name}. Use one of {', '.join(_EQUALITIES | _ORDERINGS)}.")

    def ordered(value: Any) -> bool:
        try:
            pair = float(value), float(operand)
        except (TypeError, ValueError, OverflowError):  # dates, for example
            pair = value, operand
        try:
            return bool(_ORDERINGS[name](*pair))
        except TypeError:
            return False

    return ordered


class ItemRow(NamedTuple):
    digest: bytes  # of the namespace and the key, which may be too long for an index
    namespace: bytes
    key: bytes
    created: int  # nanoseconds
    updated: int
    type: str
    data: bytes


class TableItems(BaseStore):
    def __init__(self) -> None:
        self._serde = Serializer()

    @abstractmethod
    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]: ...

    @abstractmethod
    async def _write(self, rows: Sequence[ItemRow], deleted: Sequence[bytes]) -> None:
        """All or nothing."""

    async def _batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's stores, the reads come before the writes, and an item's last write wins."""
        results: list[Result] = []
        changes: dict[bytes, ItemRow | None] = {}
        for op in ops:
            _check_labels(op)
            if isinstance(op, GetOp):
                rows = await self._rows(_GET, {"digest": _digest(op)})
                results.append(Item(**self._fields(ItemRow(*rows[0]))) if rows else None)
            elif isinstance(op, SearchOp):
                results.append(await self._search(op))
            elif isinstance(op, ListNamespacesOp):
                results.append(await self._namespaces(op))
            elif isinstance(op, PutOp):
                changes[_digest(op)] = self._row(op)
                results.append(None)
            else:
                raise ValueError(f"Unknown operation type: {type(op)}")
        if changes:
            now = next_serial(len(changes))
            kept = [row for row in changes.values() if row]
            await self._write(
                [row._replace(created=now + index, updated=now + index) for index, row in enumerate(kept)],
                [digest for digest, row in changes.items() if not row],
            )
        return results

    def _row(self, op: PutOp) -> ItemRow | None:
        if op.value is None:
            return None
        if not isinstance(op.value, Mapping):
            raise TypeError(f"An item's value must be a dict, not a {type(op.value).__name__}.")
        namespace = _packed(op.namespace)
        if not 0 < len(namespace) <= _LONGEST_NAMESPACE:
            raise InvalidNamespaceError(f"A namespace must have 1 to {_LONGEST_NAMESPACE:,} bytes.")
        return ItemRow(
            _digest(op), namespace, _encoded(op.key), 0, 0, *self._serde.dumps_typed(dict(op.value))
        )

    def _fields(self, row: ItemRow) -> dict[str, Any]:
        return {
            "namespace": _unpacked(row.namespace),
            "key": _decoded(row.key),
            "value": self._serde.loads_typed((row.type, row.data)),
            "created_at": _EPOCH + timedelta(microseconds=row.created // 1000),
            "updated_at": _EPOCH + timedelta(microseconds=row.updated // 1000),
        }

    async def _search(self, op: SearchOp) -> list[SearchItem]:
        _check_page(op)
        prefix = _packed(op.namespace_prefix)
        start = {"namespace": prefix + _PAST, "updated": 0, "digest": b"", "end": prefix}
        if not op.filter:
            page = {"limit": min(op.limit, _MOST), "offset": min(op.offset, _MOST)}
            return [
                SearchItem(**self._fields(ItemRow(*row))) for row in await self._rows(_SEARCH, start | page)
            ]
        matches = _has_fields(op.filter)
        found: list[SearchItem] = []
        while len(found) < op.offset + op.limit:
            rows = [
                ItemRow(*row) for row in await self._rows(_SEARCH, {**start, "limit": _PAGE, "offset": 0})
            ]
            found += (SearchItem(**each) for each in map(self._fields, rows) if matches(each["value"]))
            if len(rows) < _PAGE:
                break
            start |= {"namespace": rows[-1].namespace, "updated": rows[-1].updated, "digest": rows[-1].digest}
        return found[op.offset : op.offset + op.limit]

    async def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        _check_page(op)
        conditions = op.match_conditions or ()
        path = next((each.path for each in conditions if each.match_type == "prefix"), ())
        prefix = _packed(takewhile(lambda label: label != "*", path))
        after = prefix[:-1]
        found: dict[Namespace, None] = {}
        while len(found) < op.offset + op.limit:
            rows = await self._rows(_NAMESPACES, {"after": after, "end": prefix + _PAST})
            for (after,) in rows:
                namespace = _unpacked(after)
                if all(_fits(namespace, each) for each in conditions):
                    found[namespace[: op.max_depth]] = None
            if len(rows) < _PAGE:
                break
        return list(found)[op.offset : op.offset + op.limit]


def _fits(namespace: Namespace, condition: MatchCondition) -> bool:
    spare = len(namespace) - len(condition.path)
    labels = namespace[spare:] if condition.match_type == "suffix" else namespace
    return spare >= 0 and all(
        wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=False)
    )


def _check_page(op: SearchOp | ListNamespacesOp) -> None:
    if op.limit < 0 or op.offset < 0:
        raise ValueError("`limit` and `offset` must be 0 or more.")


def _check_labels(op: Op) -> None:
    """`BaseStore` checks only the namespace of a `put`, and nothing that is given straight to `batch`."""
    if isinstance(op, ListNamespacesOp):
        labels = [label for each in op.match_conditions or () for label in each.path]
    else:
        labels = [*(op.namespace_prefix if isinstance(op, SearchOp) else op.namespace)]
    for label in labels:
        if not (isinstance(label, str) and label) or "." in label or "\0" in label:
            raise InvalidNamespaceError(
                f"Invalid namespace label {label!r}. Labels must be strings that are not empty, "
                "and cannot contain periods ('.') or NUL bytes."
            )


def _digest(op: GetOp | PutOp) -> bytes:
    return hashlib.sha256(_packed(op.namespace) + _PAST + _encoded(op.key)).digest()


def _packed(labels: Iterable[str]) -> bytes:
    return _encoded("".join(f"{label}\0" for label in labels))


def _unpacked(namespace: bytes) -> Namespace:
    return tuple(_decoded(namespace).split("\0")[:-1])


def _encoded(text: str) -> bytes:
    return str(text).encode(errors="surrogatepass")


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
