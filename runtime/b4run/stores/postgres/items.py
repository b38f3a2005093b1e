"""The LangGraph store in Postgres."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langgraph.store.base import Op, Result

from ...support.workers import start_loop_thread
from ..item_rows import ItemRow
from ..items import ON_CONFLICT, TableItems
from .database import SLOW_SECONDS, PostgresDatabase
from .leases import lease_end

if TYPE_CHECKING:
    from ..item_index.vectors import ItemVectors

_WRITE = f"""
    WITH deleted AS (DELETE FROM {{store_items}} WHERE digest = ANY(%(deleted)b::bytea[])),
    outdated AS (DELETE FROM {{store_vectors}} WHERE digest = ANY(%(digest)b::bytea[]))
    INSERT INTO {{store_items}} AS stored SELECT * FROM unnest(
        %(digest)b::bytea[], %(namespace)b::bytea[], %(key)b::bytea[], %(created)s::bigint[],
        %(updated)s::bigint[], %(type)s::text[], %(data)b::bytea[], %(ttl)s::bigint[],
        %(expires)s::bigint[], %(paths)s::text[], %(embedder)s::text[]
    ) ORDER BY 1 {ON_CONFLICT}
"""


class PostgresItems(TableItems):
    """Its connections belong to one event loop, which does the work for callers on any other thread."""

    def __init__(self, database: PostgresDatabase, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._database = database
        self._loop = loop
        self._spare: PostgresItems | None = None
        self._vectors: ItemVectors | None = None

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        if asyncio.get_running_loop() is self._loop:
            return await self._batch(ops)
        return await asyncio.wrap_future(self._submit(ops))

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        if asyncio._get_running_loop() is not self._loop:
            return self._submit(ops).result()
        # Async code called a sync method. Its loop cannot work while it waits, so another one must.
        if self._spare is None:
            loop = start_loop_thread("b4run-items")
            self._spare = PostgresItems(PostgresDatabase(replace(self._database.settings, pool_size=1)), loop)
            self._spare.blocks_loop = True
        return self._spare.like(self).batch(ops)

    def vectors(self) -> "ItemVectors":
        from .item_vectors import PostgresVectors

        self._vectors = self._vectors or PostgresVectors(self._database)
        return self._vectors

    async def close(self) -> None:
        spare, self._spare = self._spare, None
        if spare:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(spare._database.close(), spare._loop))
            spare._loop.call_soon_threadsafe(spare._loop.stop)

    def _submit(self, ops: Iterable[Op]) -> Future[list[Result]]:
        return asyncio.run_coroutine_threadsafe(self._batch(list(ops)), self._loop)

    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]:
        return await self._database.rows(query, values, until=lease_end, seconds=SLOW_SECONDS)

    async def _change(self, statement: str, values: Mapping[str, Any]) -> None:
        await self._rows(statement, values)

    async def _write(self, rows: Sequence[ItemRow], deleted: Sequence[bytes]) -> None:
        columns = {name: [getattr(row, name) for row in rows] for name in ItemRow._fields}
        await self._rows(_WRITE, {**columns, "deleted": deleted})
