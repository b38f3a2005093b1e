"""The LangGraph store in SQLite."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any, TypeVar

from langgraph.config import get_config
from langgraph.store.base import Op, PutOp, Result

from ..item_rows import ItemRow
from ..items import ON_CONFLICT, TableItems
from .database import SqliteDatabase

if TYPE_CHECKING:
    from ..item_index.vectors import ItemVectors

T = TypeVar("T")

_WRITE = f"INSERT INTO store_items AS stored VALUES ({', '.join('?' * len(ItemRow._fields))}) {ON_CONFLICT}"


class SqliteItems(TableItems):
    def __init__(self, database: SqliteDatabase) -> None:
        super().__init__()
        self._database = database

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        results = await self._batch(ops)
        if any(isinstance(op, PutOp) for op in ops) and not _is_in_run():  # a run syncs once, at its end
            await self._database.sync()
        return results

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        blocking = _BlockingItems(self._database).like(self)
        blocking.blocks_loop = asyncio._get_running_loop() is not None
        steps = blocking._batch(ops)
        try:
            while True:
                steps.send(None)
        except StopIteration as end:
            results: list[Result] = end.value
            return results

    def vectors(self) -> "ItemVectors":
        from .item_vectors import SqliteVectors

        return SqliteVectors(self._run)

    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]:
        await asyncio.sleep(0)  # other runs go on between the pages of a long search
        return await self._run(lambda db: db.execute(_for_sqlite(query), values).fetchall())

    async def _change(self, statement: str, values: Mapping[str, Any]) -> None:
        await self._run(lambda db: db.execute(_for_sqlite(statement), values).rowcount, write=True)

    async def _write(self, rows: Sequence[ItemRow], deleted: Sequence[bytes]) -> None:
        def write(db: Connection) -> None:
            db.executemany(_WRITE, rows)
            db.executemany("DELETE FROM store_items WHERE digest = ?", zip(deleted))

        await self._run(write, write=True)

    async def _run(self, work: Callable[[Connection], T], *, write: bool = False) -> T:
        return await self._database.run(work, write=write)


class _BlockingItems(SqliteItems):
    """For sync callers. Its coroutines block where the others would await, so they need no event loop."""

    async def wait(self, future: Future[T], seconds: float) -> T:
        return future.result(seconds)

    async def _run(self, work: Callable[[Connection], T], *, write: bool = False) -> T:
        with self._database.transaction(write=write) as db:
            return work(db)


def _is_in_run() -> bool:
    try:
        return bool(get_config())
    except RuntimeError:
        return False


def _for_sqlite(statement: str) -> str:
    return re.sub(r"%\((\w+)\)s", r":\1", statement.format(store_items="store_items"))
