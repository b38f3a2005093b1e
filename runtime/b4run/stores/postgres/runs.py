"""The runs in Postgres. A record, its sums and its thread are written by one statement."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from ...api.store import Store, Thread
from ..runs.records import RunRecord
from ..runs.sql import (
    ADD_TO_SUMS,
    DELIVERY_COLUMNS,
    IF_ABSENT,
    RUN_COLUMNS,
    RUN_VALUES,
    SUM_COLUMNS,
    UNLESS_ENDED,
    UPDATE_CLAIMED,
    SqlRuns,
    sum_rows,
)
from .database import SLOW_SECONDS, PostgresDatabase

SaveThread = Callable[[Thread, Thread | None, RunRecord], Awaitable[bool]]

_SUM_TYPES = ("text",) * 5 + ("bigint", "bigint", "bigint", "bigint", "float8", "bigint")
_SUM_ARRAYS = ", ".join(
    f"%(sum_{name})s::{type}[]" for name, type in zip(SUM_COLUMNS, _SUM_TYPES, strict=True)
)
_ADD = f"""
    summed AS (
        INSERT INTO {{run_sums}} AS stored SELECT sums.* FROM unnest({_SUM_ARRAYS}) AS sums, written
        {ADD_TO_SUMS}
    )
"""
_EVENT_TYPES = dict.fromkeys(("id", "run_id", "receiver", "host", "url", "body"), "text") | {
    "created": "float8"
}
_EVENT_ARRAYS = ", ".join(f"%(event_{name})s::{type}[]" for name, type in _EVENT_TYPES.items())
_ANNOUNCE = f"""
    announced AS (
        INSERT INTO {{deliveries}} ({DELIVERY_COLUMNS}) SELECT events.*, events.created
        FROM unnest({_EVENT_ARRAYS}) AS events ({", ".join(_EVENT_TYPES)}), written ON CONFLICT DO NOTHING
    )
"""


def _writing(change: str, record: RunRecord) -> str:
    """Common table expressions. Its values have a prefix, because a thread's statement has the same names."""
    written = f"written AS ({change.replace('%(', '%(run_')} RETURNING true)"
    if record.deliveries:
        written = f"{written}, {_ANNOUNCE}"
    return f"{written}, {_ADD}" if record.has_ended else written


def _put(source: str = "", conflict: str = UNLESS_ENDED) -> str:
    return f"INSERT INTO {{runs}} AS stored ({RUN_COLUMNS}) SELECT {RUN_VALUES} {source} {conflict}"


def run_values(record: RunRecord) -> dict[str, Any]:
    sums = zip(SUM_COLUMNS, zip(*sum_rows(record), strict=True), strict=False)
    values = {f"run_{name}": each for name, each in record.row().items()}
    if record.deliveries:
        values |= {f"event_{name}": [vars(each)[name] for each in record.deliveries] for name in _EVENT_TYPES}
    return values | {f"sum_{name}": list(column) for name, column in sums}


def with_run(save_thread: str, record: RunRecord) -> str:
    """The statement that saves a thread, made to put the record too if it does."""
    return f"WITH saved AS ({save_thread}), {_writing(_put('FROM saved'), record)} SELECT true FROM saved"


class PostgresRuns(SqlRuns):
    def __init__(self, database: PostgresDatabase, save_thread: SaveThread) -> None:
        self._database = database
        self._save_thread = save_thread

    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]:
        return await self._database.rows(query, values, seconds=SLOW_SECONDS)

    async def _change(self, statement: str, values: Mapping[str, Any]) -> bool:
        return bool(await self._database.rows(f"{statement} RETURNING true", values))

    async def put(self, record: RunRecord) -> bool:
        return await self._write(_put(), self.announced(record))

    async def add(self, record: RunRecord) -> bool:
        return await self._write(_put(conflict=IF_ABSENT), record)

    async def update(self, record: RunRecord) -> bool:
        return await self._write(UPDATE_CLAIMED, self.announced(record))

    async def save_with_thread(
        self, store: Store, thread: Thread, replacing: Thread | None, record: RunRecord
    ) -> bool:
        return await self._save_thread(thread, replacing, self.announced(record))

    async def _write(self, change: str, record: RunRecord) -> bool:
        statement = f"WITH {_writing(change, record)} SELECT true FROM written"
        return bool(await self._database.rows(statement, run_values(record)))
