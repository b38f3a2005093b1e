"""The LangGraph store of a trial: LangGraph's own, with expiry and ranked searches added."""

import sys
import threading
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from langgraph.store.base import GetOp, Op, PutOp, Result, SearchItem, SearchOp
from langgraph.store.memory import InMemoryStore

from ..support.workers import call
from .item_matching import Keywords
from .item_rows import Namespace, paths_of, ttl_of

if TYPE_CHECKING:
    from .item_index import ItemIndex

_Key = tuple[Namespace, str]


class MemoryItems(InMemoryStore):
    """With a lock, because sync nodes run in worker threads."""

    supports_ttl = True
    index: "ItemIndex | None" = None

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._lives: dict[_Key, tuple[int, float]] = {}  # each ttl, and when it began, in milliseconds
        self._paths: dict[_Key, str] = {}

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        puts = {(op.namespace, op.key): (ttl_of(op), paths_of(op)) for op in ops if isinstance(op, PutOp)}
        with self._lock:
            now = time.monotonic() * 1000
            for key in [key for key, life in self._lives.items() if sum(life) <= now]:
                super().batch([PutOp(*key, None)])
                del self._lives[key]
            results: list[Any] = super().batch(
                op._replace(limit=sys.maxsize, offset=0) if isinstance(op, SearchOp) and op.query else op
                for op in ops
            )
            for at, op in enumerate(ops):
                if isinstance(op, SearchOp) and op.query:
                    results[at] = self._ranked(op.query, results[at])[op.offset : op.offset + op.limit]
                if isinstance(op, GetOp | SearchOp) and op.refresh_ttl and results[at]:
                    for item in results[at] if isinstance(op, SearchOp) else [results[at]]:
                        if life := self._lives.get((item.namespace, item.key)):
                            self._lives[item.namespace, item.key] = life[0], now
            for key, (ttl, self._paths[key]) in puts.items():
                self._lives.pop(key, None)
                if ttl is not None:
                    self._lives[key] = ttl, now
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        results: list[Result] = await call(self.batch, ops) if self.index else self.batch(ops)
        return results

    def _ranked(self, query: str, items: list[SearchItem]) -> list[SearchItem]:
        values = [(item.value, self._paths.get((item.namespace, item.key), "null")) for item in items]
        if not (self.index and (scores := self.index.compare(query, values))):
            keywords = Keywords[int](query)
            for at, (value, paths) in enumerate(values):
                if paths != "false":
                    keywords.add(at, value)
            scores = keywords.scores()
        for at, score in scores.items():
            items[at].score = score
        return sorted(items, key=lambda item: (item.score is None, -(item.score or 0)))
