"""The LangGraph store in SQLite."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any, TypeVar

from langgraph.config import get_config
from langgraph.store.base import Op, PutOp, Result

from ..items import ON_CONFLICT, Row, TableItems
from .database import Database

T = TypeVar("T")


class SqliteItems(TableItems):
    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        results = await self._batch(ops)
        if any(isinstance(op, PutOp) for op in ops) and not _is_in_run():  # a run syncs once, at its end
            await self._database.sync()
        return results

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        steps = _BlockingItems(self._database)._batch(ops)
        try:
            while True:
                steps.send(None)
        except StopIteration as end:
            results: list[Result] = end.value
            return results

    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]:
        await asyncio.sleep(0)  # other runs go on between the pages of a long search
        query = re.sub(r"%\((\w+)\)s", r":\1", query.format(store_items="store_items"))
        return await self._run(lambda db: db.execute(query, values).fetchall())

    async def _write(self, rows: Sequence[Row], deleted: Sequence[bytes]) -> None:
        def write(db: Connection) -> None:
            db.executemany(f"INSERT INTO store_items VALUES (?, ?, ?, ?, ?, ?, ?) {ON_CONFLICT}", rows)
            db.executemany("DELETE FROM store_items WHERE digest = ?", zip(deleted))

        await self._run(write, write=True)

    async def _run(self, work: Callable[[Connection], T], *, write: bool = False) -> T:
        return await self._database.run(work, write=write)


class _BlockingItems(SqliteItems):
    """For sync callers. Its coroutines block where the others would await, so they need no event loop."""

    async def _run(self, work: Callable[[Connection], T], *, write: bool = False) -> T:
        with self._database.transaction(write=write) as db:
            return work(db)


def _is_in_run() -> bool:
    try:
        return bool(get_config())
    except RuntimeError:
        return False
