"""The runs of a process that has no database for them. They end with it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ...api.store import Thread
from .records import RunQuery, RunRecord, RunStatus, Sums, UsageKey, thread_digest
from .table import RunTable, serial_at, shares

if TYPE_CHECKING:
    from .outbox import EphemeralDeliveries, Outbox

_KEYS: Sequence[UsageKey] = ("route", "owner", "model", "day")


class EphemeralRuns(RunTable):
    def __init__(self) -> None:
        self._records: dict[str, RunRecord] = {}
        self._by_thread: dict[str, set[str]] = defaultdict(set)
        self._unfinished: set[str] = set()
        # By owner and day, and then by what they are grouped by and its value.
        self._totals: dict[tuple[str, str], dict[tuple[UsageKey, str | None], Sums]] = defaultdict(dict)
        self._starts: dict[str, str] = {}

    @cached_property
    def _deliveries(self) -> "EphemeralDeliveries":
        from .outbox import EphemeralDeliveries

        return EphemeralDeliveries()

    def outbox(self) -> "Outbox":
        from .outbox import Outbox

        return Outbox(self._deliveries.rows, self._deliveries.change)

    async def close(self) -> None:
        if deliveries := vars(self).pop("_deliveries", None):
            deliveries.close()

    async def put(self, record: RunRecord) -> bool:
        stored = self._records.get(record.run_id)
        return not (stored and stored.has_ended) and self._write(self.announced(record), stored)

    async def add(self, record: RunRecord) -> bool:
        return record.run_id not in self._records and self._write(record, None)

    async def update(self, record: RunRecord) -> bool:
        stored = self._records.get(record.run_id)
        is_claimed = stored is not None and (stored.status, stored.claim) == ("running", record.claim)
        return is_claimed and self._write(self.announced(record), stored)

    async def delete(self, run_id: str) -> None:
        if record := self._records.pop(run_id, None):
            self._by_thread[record.thread].discard(run_id)
            self._unfinished.discard(run_id)

    async def erase(self, thread: Thread) -> None:
        for run_id in self._by_thread.pop(thread_digest(thread), ()):
            del self._records[run_id]
            self._unfinished.discard(run_id)

    async def get(self, run_id: str) -> RunRecord | None:
        return self._records.get(run_id)

    async def search(
        self, query: RunQuery, limit: int, offset: int = 0, with_detail: bool = False
    ) -> list[RunRecord]:
        ids: Iterable[str] = self._unfinished if query.status == "running" else self._records
        if query.thread:
            ids = self._by_thread.get(thread_digest(query.thread), ())
        first = serial_at(query.since) if query.since else 0
        found = [
            each
            for each in map(self._records.__getitem__, ids)
            if query.owner_key in (None, each.owner_key)
            and query.route in (None, each.route)
            and query.status in (None, each.status)
            and first <= each.serial
            and (query.before is None or each.serial < query.before)
        ]
        page = sorted(found, key=lambda each: -each.serial)[offset:][:limit]
        return page if with_detail else [replace(each, detail=None) for each in page]

    async def last_statuses(self, threads: Sequence[Thread]) -> dict[str, RunStatus]:
        found: dict[str, RunStatus] = {}
        for thread in threads:
            records = (self._records[id] for id in self._by_thread.get(thread_digest(thread), ()))
            if begun := [each for each in records if each.status != "pending"]:
                found[thread.thread_id] = max(begun, key=lambda each: each.serial).status
        return found

    async def spent_on(self, day: str, owner_key: str) -> float:
        ended = self._totals.get((owner_key, day), {}).get(("day", day), Sums())
        so_far = sum(
            each.usage.known_cost_usd
            for each in map(self._records.__getitem__, self._unfinished)
            if (each.owner_key, each.created_at[:10]) == (owner_key, day)
        )
        return ended.usage.known_cost_usd + so_far

    async def read_starts(self, owner_key: str) -> str:
        return self._starts.get(owner_key, "[]")

    async def replace_starts(self, owner_key: str, old: str, new: str) -> bool:
        if is_unchanged := self._starts.get(owner_key, old) == old:
            self._starts[owner_key] = new
        return is_unchanged

    async def _sums(
        self, by: UsageKey, first_day: str, owner_key: str | None
    ) -> list[tuple[str | None, Sums]]:
        return [
            (key, sums)
            for (owner, day), totals in self._totals.items()
            if owner_key in (None, owner) and day >= first_day
            for (grouping, key), sums in totals.items()
            if grouping == by
        ]

    def _write(self, record: RunRecord, stored: RunRecord | None) -> bool:
        # Through JSON, as in a database, so that the run cannot change what is stored.
        earlier = stored.detail if stored else None
        detail = earlier if record.detail is None else json.loads(json.dumps(record.detail))
        self._records[record.run_id] = replace(record, detail=detail, output=None, deliveries=())
        if record.deliveries:
            self._deliveries.add(record.deliveries)
        self._by_thread[record.thread].add(record.run_id)
        (self._unfinished.discard if record.has_ended else self._unfinished.add)(record.run_id)
        if record.has_ended:
            totals = self._totals[record.owner_key, record.created_at[:10]]
            for by in _KEYS:
                for key, usage in shares(record, by).items():
                    share = Sums(1, int(record.status == "error"), usage)
                    totals[by, key] = totals.get((by, key), Sums()).plus(share)
        return True
