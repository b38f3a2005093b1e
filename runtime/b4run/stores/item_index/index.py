"""Embeds store items, and scores them against a query.

An item is stored before it is embedded, so a model that fails loses nothing. Items with no vectors yet, such
as those from before the index, are embedded by the searches that reach them, and till then found by keywords.
"""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from typing import Any

from langgraph.store.base import SearchOp, get_text_at_path

from ...api.config import StoreIndex
from ...errors import describe
from ...support.logs import log
from ..item_matching import has_fields
from ..item_rows import ItemRow, bounds
from ..items import TableItems
from .embedder import Embedder
from .vectors import Vector, cosine

TIMEOUT_SECONDS = 30.0
BACKLOG_PER_SEARCH = 500  # items
_BATCH = 100  # items in one call of the model
_RETRY_SECONDS = 60.0
_MOST_FAILURES = 3  # in one search
_MOST_VECTORS = 2**31


class ItemIndex:
    def __init__(self, settings: StoreIndex) -> None:
        self._embedder = Embedder(settings)
        self._fields = settings.get("fields") or ["$"]
        self._refused: dict[bytes, float] = {}  # items that the model failed on, and until when they rest
        self._known: dict[str, Vector | None] = {}  # for `compare`

    async def embed_items(self, table: TableItems, rows: Sequence[ItemRow]) -> bool:
        """False if the model failed, which is logged."""
        for start in range(0, len(rows), _BATCH):
            texts = {row: self._texts(table.value(row), row.paths) for row in rows[start : start + _BATCH]}
            distinct = list(dict.fromkeys(text for each in texts.values() for text in each))
            if (found := await self._embed(table, distinct, is_query=False)) is None:
                return False
            known = dict(zip(distinct, found, strict=True))
            vectors = {row: list(filter(None, map(known.get, each))) for row, each in texts.items()}
            await table.vectors().save(self._embedder.id, vectors)
        return True

    async def scores(self, table: TableItems, op: SearchOp) -> dict[bytes, float]:
        """Of the items that pass the filter: all that have a score, or the best up to the page's end."""
        (query,) = await self._embed(table, [op.query or ""], is_query=True) or [None]
        if query is None:
            return await table.by_keywords(op)
        scores = await table.by_keywords(op, self._embedder.id) if await self._catch_up(table, op) else {}
        wanted, matches = op.offset + op.limit, has_fields(op.filter or {})
        count, step = 4 * wanted, min(max(wanted, 20), 500)
        while True:
            near, is_all = await table.vectors().nearest(
                self._embedder.id, query, bounds(op), min(count, _MOST_VECTORS)
            )
            ranked = sorted(near, key=lambda digest: (-near[digest], digest))
            passed: dict[bytes, float] = {}
            for start in range(0, len(ranked), step):
                for row in await table.fetch(ranked[start : start + step]):
                    if row.embedder == self._embedder.id and (not op.filter or matches(table.value(row))):
                        passed[row.digest] = near[row.digest]
                if len(passed) >= wanted:
                    return scores | passed
            if is_all:
                return scores | passed
            count *= 8

    def compare(self, query: str, items: Sequence[tuple[Mapping[str, Any], str]]) -> dict[int, float]:
        """Scores by position, for a store in memory. Each item is its value and its paths."""
        texts = [self._texts(*item) for item in items]
        new = list({text for each in texts for text in each} - self._known.keys())
        try:
            (to,) = self._embedder.submit([query], is_query=True, blocks_loop=True).result(TIMEOUT_SECONDS)
            if new:
                found = self._embedder.submit(new, blocks_loop=True).result(TIMEOUT_SECONDS)
                self._known.update(zip(new, found, strict=True))
        except Exception as error:
            _report(error, is_query=True)
            return {}
        vectors = (list(filter(None, map(self._known.get, each))) for each in texts)
        return {at: max(cosine(to, one) for one in each) for at, each in enumerate(vectors) if to and each}

    async def _catch_up(self, table: TableItems, op: SearchOp) -> bool:
        """Embeds what the search reaches and has no vectors. True if some may be left."""
        now = time.monotonic()
        self._refused = {digest: until for digest, until in self._refused.items() if until > now}
        rows: list[ItemRow] = []
        is_behind = False
        async with aclosing(table.scan(op, unless_embedder=self._embedder.id)) as backlog:
            async for row in backlog:
                if row.digest in self._refused:
                    is_behind = True
                elif len(rows) == BACKLOG_PER_SEARCH:
                    is_behind = True
                    break
                else:
                    rows.append(row)
        failures = 0
        for start in range(0, len(rows), _BATCH):
            if await self.embed_items(table, batch := rows[start : start + _BATCH]):
                continue
            for row in batch:  # one text that the model refuses must not hold the others back
                if len(batch) == 1 or not await self.embed_items(table, [row]):
                    self._refused[row.digest] = now + _RETRY_SECONDS
                    if (failures := failures + 1) == _MOST_FAILURES:
                        return True
        return is_behind or failures > 0

    async def _embed(
        self, table: TableItems, texts: list[str], *, is_query: bool
    ) -> list[Vector | None] | None:
        if not texts:
            return []
        try:
            vectors = self._embedder.submit(texts, is_query=is_query, blocks_loop=table.blocks_loop)
            return await table.wait(vectors, TIMEOUT_SECONDS)
        except Exception as error:
            _report(error, is_query=is_query)
            return None

    def _texts(self, value: Mapping[str, Any], paths: str) -> list[str]:
        chosen = self._fields if paths == "null" else json.loads(paths) or ()
        plain = json.loads(json.dumps(value, default=str, skipkeys=True))  # it may hold dates or models
        return [text for path in chosen for text in get_text_at_path(plain, path) if text.strip()]


def _report(error: Exception, *, is_query: bool) -> None:
    result = "this search uses keywords" if is_query else "items are found by keywords until it works"
    log.warning("The model of `graph_store` failed, so %s: %s", result, describe(error))
