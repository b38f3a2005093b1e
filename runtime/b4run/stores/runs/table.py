"""The statements over the runs and their sums that SQLite and Postgres share.

A run's usage is added to the sums by the write that ends its record, and so exactly once.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from typing import Any

from ...api.store import Store, Thread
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

# Each sum is kept for its owner, and again for all owners, so that the operator's totals read few rows.
# That second copy is spread over several rows, or every run's end would wait for the lock on one.
_EVERYONE = tuple("01234567")
_WHOLE_RUN = ""  # in the place of a model's name
_PAGE = 1000
_THREADS_AT_ONCE = 200
_EXACT_WITHIN = timedelta(hours=25)  # so that a client's "24 hours ago" is within it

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


class RunTable(ABC):
    @abstractmethod
    async def _rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]:
        """`query` names tables as `{runs}` and values as `%(name)s`."""

    @abstractmethod
    async def _change(self, statement: str, values: Mapping[str, Any]) -> bool:
        """Whether the statement wrote a row."""

    @abstractmethod
    async def put(self, record: RunRecord) -> bool:
        """Adds the record, or replaces one that has not ended. False if it had ended."""

    @abstractmethod
    async def add(self, record: RunRecord) -> bool:
        """False if the run has a record already."""

    @abstractmethod
    async def update(self, record: RunRecord) -> bool:
        """Replaces the record only if it is still running, under the same claim."""

    async def save_with_thread(
        self, store: Store, thread: Thread, replacing: Thread | None, record: RunRecord
    ) -> bool:
        """`store.save`, and then `put`. The built-in stores do both in one transaction."""
        if thread.status != "busy":  # first, or a reader would take the run for one that crashed
            await self.update(record)
        is_saved = await store.save(thread, replacing)
        if is_saved and thread.status == "busy":
            await self.put(record)
        return is_saved

    async def delete(self, run_id: str) -> None:
        """Only a run that has ended, or has used nothing: the sums keep what it used."""
        await self._change("DELETE FROM {runs} WHERE run_id = %(id)s", {"id": run_id})

    async def erase(self, thread: Thread) -> None:  # noqa: B027
        """Called once a thread is deleted. A table in the thread's own database has lost its runs by then."""

    async def close(self) -> None:  # noqa: B027
        """For a table that does not share its connection with the threads."""

    async def get(self, run_id: str) -> RunRecord | None:
        """With its detail."""
        if not (run_id.isascii() and run_id.isprintable()):  # a client's text, which no column need take
            return None
        rows = await self._rows(
            f"SELECT detail, {READ_COLUMNS} FROM {{runs}} WHERE run_id = %(id)s", {"id": run_id}
        )
        return next((RunRecord.from_row(row, detail) for detail, *row in rows), None)

    async def search(
        self, query: RunQuery, limit: int, offset: int = 0, with_detail: bool = False
    ) -> list[RunRecord]:
        """Newest first."""
        given = {
            ("thread", "="): query.thread and thread_digest(query.thread),
            ("owner", "="): None if query.owner_key is None else digest(query.owner_key),
            ("route", "="): None if query.route is None else digest(query.route),
            ("status", "="): query.status,
            ("serial", ">="): query.since and _serial_at(query.since),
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
        """Of each thread's last run that has begun, by the thread's id."""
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

    async def usage(
        self, by: UsageKey, since: datetime | None, owner_key: str | None
    ) -> dict[str | None, Sums]:
        """The sums of ended runs, for each key. With no `owner_key`, those of everyone.

        The sums are of whole UTC days. Leaving out the start of one means reading its runs, so that is done
        only for a `since` within the last day, and for the runs whose threads are still there.
        """
        now, since = datetime.now(UTC), since and since.astimezone(UTC)
        if since and since > now:
            return {}
        found: dict[str | None, Sums] = {}
        if since and now - since <= _EXACT_WITHIN:
            async for record in self._earlier_that_day(since, owner_key):
                for key, usage in _shares(record, by).items():
                    share = Sums(-1, -int(record.status == "error"), Usage._make(-each for each in usage))
                    found[key] = found.get(key, Sums()).plus(share)
        for key, runs, failed, *sums in await self._sums(
            by, since.date().isoformat() if since else "", owner_key
        ):
            usage = Usage(int(sums[0]), int(sums[1]), sums[2], int(sums[3]))
            name = key if by == "day" else json.loads(key)
            found[name] = found.get(name, Sums()).plus(Sums(int(runs), int(failed), usage))
        return {key: each for key, each in found.items() if each.runs > 0}

    async def _earlier_that_day(self, moment: datetime, owner_key: str | None) -> AsyncIterator[RunRecord]:
        midnight = datetime.combine(moment.date(), time(), UTC)
        query = RunQuery(owner_key=owner_key, since=midnight, before=_serial_at(moment))
        while page := await self.search(query, _PAGE):
            for record in page:
                if record.has_ended and record.created_at[:10] == moment.date().isoformat():
                    yield record
            query = replace(query, before=page[-1].serial)

    async def spent_on(self, day: str, owner_key: str) -> float:
        """The known cost of the owner's runs of that UTC day, with what running ones have stored so far."""
        midnight = datetime.fromisoformat(day).replace(tzinfo=UTC)
        span = {"first": _serial_at(midnight), "last": _serial_at(midnight + timedelta(days=1)) - 1}
        [(ended, running)] = await self._rows(
            "SELECT (SELECT sum(known_cost_usd) FROM {run_sums} WHERE owner = %(owner)s AND day = %(day)s"
            " AND model = ''), (SELECT sum(cost) FROM {runs} WHERE owner = %(owner)s AND status = 'running'"
            " AND serial BETWEEN %(first)s AND %(last)s)",
            {"owner": digest(owner_key), "day": day, **span},
        )
        return float(ended or 0) + float(running or 0)

    async def read_starts(self, owner_key: str) -> str:
        """The owner's recent starts, as the rate limit wrote them. Deleting a thread leaves them."""
        query = "SELECT starts FROM {run_starts} WHERE owner = %(owner)s"
        rows = await self._rows(query, {"owner": digest(owner_key)})
        return rows[0][0] if rows else "[]"

    async def replace_starts(self, owner_key: str, old: str, new: str) -> bool:
        """False if another process has changed them since `old` was read."""
        return await self._change(
            "INSERT INTO {run_starts} AS stored VALUES (%(owner)s, %(new)s)"
            " ON CONFLICT (owner) DO UPDATE SET starts = %(new)s WHERE stored.starts = %(old)s",
            {"owner": digest(owner_key), "old": old, "new": new},
        )

    async def _sums(self, by: UsageKey, first_day: str, owner_key: str | None) -> Sequence[Any]:
        everyone = ", ".join(f"'{each}'" for each in _EVERYONE)
        if owner_key is not None:
            whose = "owner = %(owner)s"
        else:
            whose = f"owner {'NOT IN' if by == 'owner' else 'IN'} ({everyone})"
        key = "owner_name" if by == "owner" else by
        sums = ", ".join(f"sum({name})" for name in SUM_COLUMNS[5:])
        return await self._rows(
            f"SELECT {key}, {sums} FROM {{run_sums}} WHERE {whose} AND day >= %(day)s"
            f" AND model {'<>' if by == 'model' else '='} '' GROUP BY {key}",
            {"owner": digest(owner_key), "day": first_day},
        )


def _shares(record: RunRecord, by: UsageKey) -> Mapping[Any, Usage]:
    if by == "model":
        return record.models
    keys = {"route": record.route, "owner": record.owner_name, "day": record.created_at[:10]}
    return {keys[by]: record.usage}


def _serial_at(moment: datetime) -> int:
    """Kept within what a 64-bit column can be compared with."""
    return max(0, min(round(moment.timestamp() * 10**6) * 1000, 2**63 - 1))
