"""The LangGraph store in SQLite."""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langgraph.store.base import Op, Result

from ..items import ON_CONFLICT, Row, TableItems
from .database import Database


class SqliteItems(TableItems):
    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._batch(ops)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        steps = self._batch(ops)  # it never waits for anything, so it needs no event loop
        try:
            while True:
                steps.send(None)
        except StopIteration as end:
            results: list[Result] = end.value
            return results

    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]:
        await asyncio.sleep(0)  # other runs go on between the pages of a long search
        query = re.sub(r"%\((\w+)\)s", r":\1", query.format(store_items="store_items"))
        with self._database.transaction() as db:
            return db.execute(query, values).fetchall()

    async def _write(self, rows: Sequence[Row], deleted: Sequence[bytes]) -> None:
        with self._database.transaction(write=True) as db:
            db.executemany(f"INSERT INTO store_items VALUES (?, ?, ?, ?, ?, ?, ?) {ON_CONFLICT}", rows)
            db.executemany("DELETE FROM store_items WHERE digest = ?", zip(deleted))
