"""What every table of runs provides.

A run's usage is added to the sums by the write that ends its record, and so exactly once.
The same write stores its webhook events.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from typing import TYPE_CHECKING, Any

from ...api.store import Store, Thread
from ...errors import StoreError
from ...support.logs import log
from .records import Delivery, RunQuery, RunRecord, RunStatus, Sums, Usage, UsageKey

if TYPE_CHECKING:
    from .outbox import Outbox

Announce = Callable[[RunRecord], Sequence[Delivery]]

_PAGE = 1000
_EXACT_WITHIN = timedelta(hours=25)  # so that a client's "24 hours ago" is within it


class RunTable(ABC):
    announce: Announce | None = None  # gives the webhook events of a record that has ended

    def announced(self, record: RunRecord) -> RunRecord:
        if not (self.announce and record.has_ended):
            return record
        return replace(record, deliveries=self.announce(record))

    @abstractmethod
    def outbox(self) -> "Outbox":
        """Only the bundle of an app with webhooks has it."""

    @abstractmethod
    async def put(self, record: RunRecord) -> bool:
        """Adds the record, or replaces one that has not ended. False if it had ended."""

    @abstractmethod
    async def add(self, record: RunRecord) -> bool:
        """False if the run has a record already. It stores no webhook event, since the run may be old."""

    @abstractmethod
    async def update(self, record: RunRecord) -> bool:
        """Replaces the record only if it is still running, under the same claim."""

    async def save_with_thread(
        self, store: Store, thread: Thread, replacing: Thread | None, record: RunRecord
    ) -> bool:
        """`store.save`, and then `put`. The built-in stores do both in one transaction.

        Here the record can fail alone. That must not raise, or the thread would stay busy with no run.
        """
        is_recorded = False
        if thread.status != "busy":  # first, or a reader would take the run for one that crashed
            with contextlib.suppress(StoreError):
                is_recorded = await self.update(record)
        is_saved = await store.save(thread, replacing)
        if is_saved and not is_recorded:
            try:
                await self.put(record)
            except StoreError as error:
                log.error("Cannot record run %s: %s", record.run_id, error)
        return is_saved

    @abstractmethod
    async def delete(self, run_id: str) -> None:
        """Only a run that has ended, or has used nothing: the sums keep what it used."""

    async def erase(self, thread: Thread) -> None:  # noqa: B027
        """Called once a thread is deleted. A table in the thread's own database has lost its runs by then."""

    async def close(self) -> None:  # noqa: B027
        """For a table that does not share its connection with the threads."""

    @abstractmethod
    async def get(self, run_id: str) -> RunRecord | None:
        """With its detail."""

    @abstractmethod
    async def search(
        self, query: RunQuery, limit: int, offset: int = 0, with_detail: bool = False
    ) -> list[RunRecord]:
        """Newest first."""

    @abstractmethod
    async def last_statuses(self, threads: Sequence[Thread]) -> dict[str, RunStatus]:
        """Of each thread's last run that has begun, by the thread's id."""

    @abstractmethod
    async def spent_on(self, day: str, owner_key: str) -> float:
        """The known cost of the owner's runs of that UTC day, with what unfinished ones have stored."""

    @abstractmethod
    async def read_starts(self, owner_key: str) -> str:
        """The owner's recent starts, as the rate limit wrote them. Deleting a thread leaves them."""

    @abstractmethod
    async def replace_starts(self, owner_key: str, old: str, new: str) -> bool:
        """False if another process has changed them since `old` was read."""

    @abstractmethod
    async def _sums(
        self, by: UsageKey, first_day: str, owner_key: str | None
    ) -> Iterable[tuple[str | None, Sums]]:
        """Of whole days. A key may come more than once."""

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
                for key, usage in shares(record, by).items():
                    share = Sums(-1, -int(record.status == "error"), Usage._make(-each for each in usage))
                    found[key] = found.get(key, Sums()).plus(share)
        for key, sums in await self._sums(by, since.date().isoformat() if since else "", owner_key):
            found[key] = found.get(key, Sums()).plus(sums)
        return {key: each for key, each in found.items() if each.runs > 0}

    async def _earlier_that_day(self, moment: datetime, owner_key: str | None) -> AsyncIterator[RunRecord]:
        midnight = datetime.combine(moment.date(), time(), UTC)
        query = RunQuery(owner_key=owner_key, since=midnight, before=serial_at(moment))
        while page := await self.search(query, _PAGE):
            for record in page:
                if record.has_ended and record.created_at[:10] == moment.date().isoformat():
                    yield record
            query = replace(query, before=page[-1].serial)


def shares(record: RunRecord, by: UsageKey) -> Mapping[Any, Usage]:
    """What the run used, under each key that it counts for."""
    if by == "model":
        return record.models
    keys = {"route": record.route, "owner": record.owner_name, "day": record.created_at[:10]}
    return {keys[by]: record.usage}


def serial_at(moment: datetime) -> int:
    """Kept within what a 64-bit column can be compared with."""
    return max(0, min(round(moment.timestamp() * 10**6) * 1000, 2**63 - 1))
