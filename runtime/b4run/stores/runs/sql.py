"""The statements over the runs and their sums that SQLite and Postgres share."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from ...api.store import Thread
from .records import (
    READ_COLUMNS,
    RunQuery,
    RunRecord,
    RunStatus,
    Sums,
    Usage,
    UsageKey,
    digest,
    thread_digest,
)
from .table import RunTable, serial_at

if TYPE_CHECKING:
    from .outbox import Outbox

# Each sum is kept for its owner, and again for all owners, so that the operator's totals read few rows.
# That second copy is spread over several rows, or every run's end would wait for the lock on one.
_EVERYONE = tuple("01234567")
_WHOLE_RUN = ""  # in the place of a model's name
_THREADS_AT_ONCE = 200

SUM_COLUMNS = ("owner", "day", "route", "model", "owner_name", "runs", "failed", *Usage._fields)
ADD_TO_SUMS = "ON CONFLICT (owner, day, route, model) DO UPDATE SET " + ", ".join(
    f"{name} = stored.{name} + excluded.{name}" for name in SUM_COLUMNS[5:]
)
RUN_COLUMNS = "run_id, serial, thread, owner, route, status, claim, cost, record, detail"
RUN_VALUES = ", ".join(f"%({name})s" for name in RUN_COLUMNS.split(", "))
_CHANGES = (
    "status = %(status)s, cost = %(cost)s, record = %(record)s, detail = coalesce(%(detail)s, stored.detail)"
)
UNLESS_ENDED = f"""
    ON CONFLICT (run_id) DO UPDATE SET claim = %(claim)s, owner = %(owner)s, {_CHANGES}
    WHERE stored.status IN ('pending', 'running')
"""
DELIVERY_COLUMNS = "id, run_id, receiver, host, url, body, created, due"
IF_ABSENT = "ON CONFLICT (run_id) DO NOTHING"
UPDATE_CLAIMED = f"""
    UPDATE {{runs}} AS stored SET {_CHANGES}
    WHERE run_id = %(run_id)s AND claim = %(claim)s AND status = 'running'
"""


def sum_rows(record: RunRecord) -> list[tuple[Any, ...]]:
    """What a record adds to the sums. Sorted, so that two writers lock the rows in the same order."""
    if not record.has_ended:
        return []
    day, route, failed = record.created_at[:10], json.dumps(record.route), int(record.status == "error")
    parts = {_WHOLE_RUN: record.usage} | {json.dumps(name): each for name, each in record.models.items()}
    owners = {
        digest(record.owner_key): json.dumps(record.owner_name),
        _EVERYONE[int(record.thread[0], 16) % len(_EVERYONE)]: "",
    }
    return [
        (
            owner,
            day,
            route,
            model,
            name,
            1,
            failed,
            *usage._replace(known_cost_usd=float(usage.known_cost_usd)),
        )
        for owner, name in sorted(owners.items())
        for model, usage in sorted(parts.items())
    ]


class SqlRuns(RunTable):
    @abstractmethod
    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]:
        """`query` names tables as `{runs}` and values as `%(name)s`."""

    @abstractmethod
    async def _change(self, statement: str, values: Mapping[str, Any]) -> bool:
        """Whether the statement wrote a row."""

    def outbox(self) -> "Outbox":
        from .outbox import Outbox

        return Outbox(self._rows, self._change)

    async def delete(self, run_id: str) -> None:
        await self._change("DELETE FROM {runs} WHERE run_id = %(id)s", {"id": run_id})

    async def get(self, run_id: str) -> RunRecord | None:
        if not (run_id.isascii() and run_id.isprintable()):  # a client's text, which no column need take
            return None
        rows = await self._rows(
            f"SELECT detail, {READ_COLUMNS} FROM {{runs}} WHERE run_id = %(id)s", {"id": run_id}
        )
        return next((RunRecord.from_row(row, detail) for detail, *row in rows), None)

    async def search(
        self, query: RunQuery, limit: int, offset: int = 0, with_detail: bool = False
    ) -> list[RunRecord]:
        given = {
            ("thread", "="): query.thread and thread_digest(query.thread),
            ("owner", "="): None if query.owner_key is None else digest(query.owner_key),
            ("route", "="): None if query.route is None else digest(query.route),
            ("status", "="): query.status,
            ("serial", ">="): query.since and serial_at(query.since),
            ("serial", "<"): query.before,
        }
        tests, values = ["true"], dict[str, Any](limit=limit, offset=offset)
        for (column, operator), value in given.items():
            if value is not None:
                values[name := f"value{len(tests)}"] = value
                tests.append(f"{self._as_tested(column, query)} {operator} %({name})s")
        rows = await self._rows(
            f"SELECT {'detail' if with_detail else 'NULL'}, {READ_COLUMNS} FROM {{runs}}"
            f" WHERE {' AND '.join(tests)} ORDER BY serial DESC LIMIT %(limit)s OFFSET %(offset)s",
            values,
        )
        return [RunRecord.from_row(row, detail) for detail, *row in rows]

    def _as_tested(self, column: str, query: RunQuery) -> str:
        """The column as a search names it, which can steer the database to an index."""
        return column

    async def last_statuses(self, threads: Sequence[Thread]) -> dict[str, RunStatus]:
        found: dict[str, RunStatus] = {}
        for start in range(0, len(threads), _THREADS_AT_ONCE):
            ids = {thread_digest(each): each.thread_id for each in threads[start : start + _THREADS_AT_ONCE]}
            values = {f"thread{number}": each for number, each in enumerate(ids)}
            listed = ", ".join(f"(%({name})s)" for name in values)
            rows = await self._rows(
                "SELECT column1, (SELECT status FROM {runs} WHERE thread = column1 AND status <> 'pending'"
                f" ORDER BY serial DESC LIMIT 1) FROM (VALUES {listed}) AS threads",
                values,
            )
            found |= {ids[thread]: status for thread, status in rows if status}
        return found

    async def spent_on(self, day: str, owner_key: str) -> float:
        midnight = datetime.fromisoformat(day).replace(tzinfo=UTC)
        span = {"first": serial_at(midnight), "last": serial_at(midnight + timedelta(days=1)) - 1}
        [(ended, running)] = await self._rows(
            "SELECT (SELECT sum(known_cost_usd) FROM {run_sums} WHERE owner = %(owner)s AND day = %(day)s"
            " AND model = ''), (SELECT sum(cost) FROM {runs} WHERE owner = %(owner)s"
            " AND status IN ('pending', 'running') AND serial BETWEEN %(first)s AND %(last)s)",
            {"owner": digest(owner_key), "day": day, **span},
        )
        return float(ended or 0) + float(running or 0)

    async def read_starts(self, owner_key: str) -> str:
        query = "SELECT starts FROM {run_starts} WHERE owner = %(owner)s"
        rows = await self._rows(query, {"owner": digest(owner_key)})
        return rows[0][0] if rows else "[]"

    async def replace_starts(self, owner_key: str, old: str, new: str) -> bool:
        return await self._change(
            "INSERT INTO {run_starts} AS stored VALUES (%(owner)s, %(new)s)"
            " ON CONFLICT (owner) DO UPDATE SET starts = %(new)s WHERE stored.starts = %(old)s",
            {"owner": digest(owner_key), "old": old, "new": new},
        )

    async def _sums(
        self, by: UsageKey, first_day: str, owner_key: str | None
    ) -> list[tuple[str | None, Sums]]:
        everyone = ", ".join(f"'{each}'" for each in _EVERYONE)
        if owner_key is not None:
            whose = "owner = %(owner)s"
        else:
            whose = f"owner {'NOT IN' if by == 'owner' else 'IN'} ({everyone})"
        key = "owner_name" if by == "owner" else by
        sums = ", ".join(f"sum({name})" for name in SUM_COLUMNS[5:])
        rows = await self._rows(
            f"SELECT {key}, {sums} FROM {{run_sums}} WHERE {whose} AND day >= %(day)s"
            f" AND model {'<>' if by == 'model' else '='} '' GROUP BY {key}",
            {"owner": digest(owner_key), "day": first_day},
        )
        return [
            (
                name if by == "day" else json.loads(name),
                Sums(int(runs), int(failed), Usage(int(tokens_in), int(tokens_out), cost, int(unpriced))),
            )
            for name, runs, failed, tokens_in, tokens_out, cost, unpriced in rows
        ]
