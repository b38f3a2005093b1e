"""A LangGraph store on one table. SQLite and Postgres hold the same rows, and only fetch and write them."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Self, TypeVar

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
from .item_matching import Keywords, has_fields
from .item_rows import (
    PAST,
    ItemRow,
    Namespace,
    check_labels,
    check_page,
    decoded,
    digest_of,
    encoded,
    packed,
    paths_of,
    ttl_of,
    unpacked,
)
from .serializer import Serializer

if TYPE_CHECKING:
    from .item_index import ItemIndex
    from .item_index.vectors import ItemVectors

T = TypeVar("T")

_LONGEST_NAMESPACE = 2000  # bytes. An entry of a Postgres index is limited to some 2,700.
_PAGE = 500
_MOST = 2**63 - 1
_EPOCH = datetime.fromtimestamp(0, UTC)

_LIVE = "(expires IS NULL OR expires > %(now)s)"
# Newest first, as in LangGraph's own databases: a search with a small limit must see the latest items.
_SEARCH = f"""
    SELECT {{columns}} FROM {{{{store_items}}}}
    WHERE (namespace, updated, digest) < (%(namespace)s, %(updated)s, %(digest)s) AND namespace >= %(end)s
        AND {_LIVE} AND {{also}}
    ORDER BY namespace DESC, updated DESC, digest DESC LIMIT %(limit)s OFFSET %(offset)s
"""
# One step on the index for each namespace, however many items it has.
_NEXT = f"""
    SELECT namespace FROM {{store_items}}
    WHERE namespace > AFTER AND namespace < %(end)s AND {_LIVE} ORDER BY 1 LIMIT 1
"""
_NAMESPACES = f"""
    WITH RECURSIVE walk (name) AS (
        SELECT ({_NEXT.replace("AFTER", "%(after)s")})
        UNION ALL SELECT ({_NEXT.replace("AFTER", "name")}) FROM walk WHERE name IS NOT NULL
    )
    SELECT name FROM walk WHERE name IS NOT NULL LIMIT {_PAGE}
"""
# The test is made twice, since a write may renew an item while this waits for it.
_SWEEP = f"""
    DELETE FROM {{store_items}} WHERE expires <= %(now)s
    AND digest IN (SELECT digest FROM {{store_items}} WHERE expires <= %(now)s LIMIT {_PAGE})
"""
ON_CONFLICT = """
    ON CONFLICT (digest) DO UPDATE SET
        created = CASE WHEN stored.expires <= excluded.updated / 1000000
            THEN excluded.created ELSE stored.created END,
        updated = excluded.updated, type = excluded.type, data = excluded.data,
        ttl = excluded.ttl, expires = excluded.expires, paths = excluded.paths, embedder = excluded.embedder
"""


_COLUMNS = ", ".join(ItemRow._fields)


class TableItems(BaseStore):
    supports_ttl = True
    index: "ItemIndex | None" = None
    blocks_loop = False  # its caller is async code that called a sync method

    def __init__(self) -> None:
        self._serde = Serializer()

    def like(self, other: "TableItems") -> Self:
        self.ttl_config, self.index = other.ttl_config, other.index
        return self

    @abstractmethod
    def vectors(self) -> "ItemVectors": ...

    @abstractmethod
    async def _change(self, statement: str, values: Mapping[str, Any]) -> None: ...

    @abstractmethod
    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]: ...

    @abstractmethod
    async def _write(self, rows: Sequence[ItemRow], deleted: Sequence[bytes]) -> None:
        """All or nothing."""

    async def wait(self, future: Future[T], seconds: float) -> T:
        return await asyncio.wait_for(asyncio.wrap_future(future), seconds)

    async def sweep(self) -> None:
        """Deletes the expired items, which reads already skip."""
        now = {"now": _now()}
        while await self._rows("SELECT 1 FROM {store_items} WHERE expires <= %(now)s LIMIT 1", now):
            await self._change(_SWEEP, now)

    async def _batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's stores, the reads come before the writes, and an item's last write wins."""
        results: list[Result] = []
        changes: dict[bytes, ItemRow | None] = {}
        for op in ops:
            check_labels(op)
            if isinstance(op, GetOp):
                rows = await self._renewed(op, await self.fetch([digest_of(op)]))
                results.append(Item(**self._fields(rows[0])) if rows else None)
            elif isinstance(op, SearchOp):
                found = await self._search(op)
                await self._renewed(op, [row for row, _ in found])
                results.append([SearchItem(**self._fields(row), score=score) for row, score in found])
            elif isinstance(op, ListNamespacesOp):
                results.append(await self._namespaces(op))
            elif isinstance(op, PutOp):
                changes[digest_of(op)] = self._row(op)
                results.append(None)
            else:
                raise ValueError(f"Unknown operation type: {type(op)}")
        if changes:
            now = next_serial(len(changes))
            kept = [
                row._replace(created=now + index, updated=now + index)
                for index, row in enumerate(filter(None, changes.values()))
            ]
            await self._write(kept, [digest for digest, row in changes.items() if not row])
            if self.index:
                await self.index.embed_items(self, kept)
        return results

    def _row(self, op: PutOp) -> ItemRow | None:
        if op.value is None:
            return None
        # LangGraph's types ask for a dict, but its older stores take any value, so graphs keep bare text.
        value = dict(op.value) if isinstance(op.value, Mapping) else op.value
        namespace = packed(op.namespace)
        if not 0 < len(namespace) <= _LONGEST_NAMESPACE:
            raise InvalidNamespaceError(f"A namespace must have 1 to {_LONGEST_NAMESPACE:,} bytes.")
        ttl = ttl_of(op)
        return ItemRow(
            digest_of(op), namespace, encoded(op.key), 0, 0, *self._serde.dumps_typed(value),
            ttl, None if ttl is None else _now() + ttl, paths_of(op),
        )  # fmt: skip

    def value(self, row: ItemRow) -> dict[str, Any]:
        value: dict[str, Any] = self._serde.loads_typed((row.type, row.data))
        return value

    def _fields(self, row: ItemRow) -> dict[str, Any]:
        return {
            "namespace": unpacked(row.namespace),
            "key": decoded(row.key),
            "value": self.value(row),
            "created_at": _EPOCH + timedelta(microseconds=row.created // 1000),
            "updated_at": _EPOCH + timedelta(microseconds=row.updated // 1000),
        }

    async def fetch(self, digests: Sequence[bytes]) -> list[ItemRow]:
        """Those that exist and have not expired, in the order given."""
        found: dict[bytes, ItemRow] = {}
        for start in range(0, len(digests), _PAGE):
            among, values = _among(digests[start : start + _PAGE])
            query = f"SELECT {_COLUMNS} FROM {{store_items}} WHERE {among} AND {_LIVE}"
            found.update((row[0], ItemRow(*row)) for row in await self._rows(query, values))
        return [found[digest] for digest in digests if digest in found]

    async def scan(
        self, op: SearchOp, *, size: int = _PAGE, skip: int = 0, unless_embedder: str = ""
    ) -> AsyncGenerator[ItemRow, None]:
        """The items under the search's prefix that pass its filter."""
        prefix, matches = packed(op.namespace_prefix), has_fields(op.filter or {})
        # Two ranges, unlike `<>`, can be read from an index.
        also = "(embedder < %(embedder)s OR embedder > %(embedder)s)" if unless_embedder else "true"
        query = _SEARCH.format(columns=_COLUMNS, also=also)
        values = {"namespace": prefix + PAST, "updated": 0, "digest": b"", "end": prefix, "now": _now()}
        values |= {"embedder": unless_embedder, "limit": size, "offset": min(skip, _MOST)}
        while True:
            rows = [ItemRow(*row) for row in await self._rows(query, values)]
            for row in rows:
                if not op.filter or matches(self.value(row)):
                    yield row
            if len(rows) < size:
                return
            values |= {"namespace": row.namespace, "updated": row.updated, "digest": row.digest, "offset": 0}

    async def by_keywords(self, op: SearchOp, unless_embedder: str = "") -> dict[bytes, float]:
        keywords = Keywords[bytes](op.query or "")
        async for row in self.scan(op, unless_embedder=unless_embedder):
            if row.paths != "false":
                keywords.add(row.digest, self.value(row))
        return keywords.scores()

    async def _search(self, op: SearchOp) -> list[tuple[ItemRow, float | None]]:
        """As in LangGraph's `InMemoryStore`, the items that have no score come after those that have."""
        check_page(op)
        has_fields(op.filter or {})  # a bad filter is refused before anything is embedded
        if not op.limit:
            return []
        scores: dict[bytes, float] = {}
        if op.query and op.query.strip():
            scores = await (self.index.scores(self, op) if self.index else self.by_keywords(op))
        best = sorted(scores, key=lambda digest: -scores[digest])[op.offset : op.offset + op.limit]
        found = [(row, scores.get(row.digest)) for row in await self.fetch(best)]
        if len(found) < op.limit:
            skip = max(op.offset - len(scores), 0)
            if op.filter or scores:
                rest = self.scan(op)
            else:
                rest, skip = self.scan(op, size=min(op.limit, _PAGE), skip=skip), 0
            async with aclosing(rest):
                async for row in rest:
                    if row.digest not in scores and (skip := skip - 1) < 0:
                        found.append((row, None))
                        if len(found) == op.limit:
                            break
        return found

    async def _renewed(self, op: GetOp | SearchOp, rows: list[ItemRow]) -> list[ItemRow]:
        digests = [row.digest for row in rows if op.refresh_ttl and row.ttl is not None]
        for start in range(0, len(digests), _PAGE):
            among, values = _among(digests[start : start + _PAGE])
            await self._change(f"UPDATE {{store_items}} SET expires = %(now)s + ttl WHERE {among}", values)
        return rows

    async def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        check_page(op)
        conditions = op.match_conditions or ()
        path = next((each.path for each in conditions if each.match_type == "prefix"), ())
        prefix = packed(takewhile(lambda label: label != "*", path))
        after = prefix[:-1]
        found: dict[Namespace, None] = {}
        while len(found) < op.offset + op.limit:
            rows = await self._rows(_NAMESPACES, {"after": after, "end": prefix + PAST, "now": _now()})
            for (after,) in rows:
                namespace = unpacked(after)
                if all(_fits(namespace, each) for each in conditions):
                    found[namespace[: op.max_depth]] = None
            if len(rows) < _PAGE:
                break
        return list(found)[op.offset : op.offset + op.limit]


def _now() -> int:
    return round(time.time() * 1000)


def _among(digests: Sequence[bytes]) -> tuple[str, dict[str, Any]]:
    values = {f"d{index}": digest for index, digest in enumerate(digests)}
    return f"digest IN ({', '.join(f'%({name})s' for name in values)})", {**values, "now": _now()}


def _fits(namespace: Namespace, condition: MatchCondition) -> bool:
    spare = len(namespace) - len(condition.path)
    labels = namespace[spare:] if condition.match_type == "suffix" else namespace
    return spare >= 0 and all(
        wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=False)
    )
