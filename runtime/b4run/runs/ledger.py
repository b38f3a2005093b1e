"""Reads the record of runs, and ends the records that a crash left open."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from ..stores import Store, Thread
from ..stores.runs import RunQuery, RunRecord, RunTable, UsageKey
from ..stores.runs.records import Sums
from . import jobs
from .background_run import BackgroundRun, RunQueue
from .live import LiveRuns
from .rollback import roll_back

CRASHED = "The run did not end: its process stopped, or lost its database."
_PAGE = 1000


class Ledger:
    """A process that dies cannot end its own records, so whoever reads one next does that."""

    def __init__(self, store: Store, table: RunTable, live: LiveRuns, queue: RunQueue | None = None) -> None:
        self._store = store
        self.table = table
        self._live = live
        self._queue = queue

    async def get(self, run_id: str, thread: Thread | None = None) -> RunRecord | None:
        """`thread` is the run's, if that is known."""
        record = await self.table.get(run_id)
        if self._queue and (record is None or record.background):
            await self._queue.record_changes(thread)
        elif not (record and await self._close_crashed([record])):
            return record
        return await self.table.get(run_id)

    async def search(
        self, query: RunQuery, limit: int, offset: int = 0, with_detail: bool = False
    ) -> Sequence[RunRecord]:
        await self.close_crashed(query)
        return await self.table.search(query, limit, offset, with_detail)

    async def usage(
        self, by: UsageKey, since: datetime | None, owner_key: str | None
    ) -> dict[str | None, Sums]:
        await self.close_crashed(RunQuery(owner_key=owner_key))
        return await self.table.usage(by, since, owner_key)

    async def queued(self, thread: Thread, records: Sequence[RunRecord]) -> dict[str, BackgroundRun]:
        """What the queue has of these runs, by id."""
        run_ids = [each.run_id for each in records if each.background]
        found = await self._queue.find(thread, run_ids) if self._queue and run_ids else ()
        return {each.run_id: each for each in found}

    async def roll_back(self, thread_id: str, run_id: str) -> None:
        """Takes a cancelled run back, if that can be done, and then deletes its record."""
        if await roll_back(self._store, thread_id, run_id):
            await self.table.delete(run_id)

    async def close_crashed(self, among: RunQuery, is_deleting: bool = False) -> None:
        """With `is_deleting`, also the runs that would have been tried again."""
        if self._queue:
            await self._queue.record_changes(among.thread)
        query = RunQuery(thread=among.thread, owner_key=among.owner_key, status="running")
        while page := await self.table.search(query, _PAGE):
            await self._close_crashed(page, is_deleting)
            if len(page) < _PAGE:
                break
            query = replace(query, before=page[-1].serial)

    async def _close_crashed(self, records: Sequence[RunRecord], is_deleting: bool = False) -> bool:
        here = self._live.claims()
        suspects = [each for each in records if each.status == "running" and each.claim not in here]
        if not is_deleting:  # the queue decides how its runs end
            suspects = [each for each in suspects if not each.background]
        if len(suspects) > 1:  # one search clears those that other replicas are running
            claims = {each.revision for each in await self._store.search({}, "busy", 10 * _PAGE, None)}
            suspects = [each for each in suspects if each.claim not in claims]
        has_closed = False
        for record in suspects:
            thread = await self._store.get(record.thread_id)
            if thread and thread.status == "busy" and thread.revision == record.claim:
                continue
            if thread and jobs.open_run_id(thread) == record.run_id and not is_deleting:
                continue
            crashed = replace(record, status="error", outcome="failed", error=CRASHED, error_is_public=True)
            has_closed |= await self.table.update(crashed)
        return has_closed
