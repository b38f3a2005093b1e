"""A busy thread is leased to one run, until a time on the database's clock. A lapsed lease is never renewed.

The revision of the busy record names the lease. Every write of the run checks it, so no clock of a
replica decides who may write.
"""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from typing import Any

from ...errors import StoreError
from ..base import Thread
from .database import Database
from .text import escaped

LIVE = "lease_until > clock_timestamp()"
EXPIRY = "clock_timestamp() + %(seconds)s * interval '1 second'"

_THESE = f"thread_id = ANY(%(threads)s) AND revision = ANY(%(revisions)s) AND {LIVE}"
# A row that someone holds locked is passed over, so that it cannot cost the other runs their leases.
_UNLOCKED = f"SELECT thread_id FROM {{threads}} WHERE {_THESE} FOR NO KEY UPDATE SKIP LOCKED"
_RENEW = f"UPDATE {{threads}} SET lease_until = {EXPIRY} WHERE thread_id IN ({_UNLOCKED}) RETURNING revision"
_RUNNING = f"SELECT revision FROM {{threads}} WHERE {_THESE} AND NOT cancel_requested"
_RENEWALS = 8  # in the length of a lease


@dataclass(eq=False)
class Lease:
    thread_id: str
    revision: str
    ends: float  # monotonic, and no later than the database has it
    # No one else can change the thread meanwhile, so what was read or written need not be asked for again.
    digests: set[bytes] = field(default_factory=set)
    channels: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # a namespace's last checkpoint


# A run inherits this from the task that claimed its thread. A straggler of an earlier run in the same
# process therefore still has the earlier lease, and is refused.
current: ContextVar[Lease | None] = ContextVar("lease", default=None)


def lease_on(thread_id: str) -> Lease | None:
    lease = current.get()
    return lease if lease and lease.thread_id == thread_id else None


def lease_end() -> float:
    """A run waits for the database for as long as its lease lasts."""
    lease = current.get()
    return lease.ends if lease else 0


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._seconds = database.settings.lease_seconds
        self._held: dict[str, Lease] = {}  # by revision
        self._abandoned: dict[str, Lease] = {}
        self._keeper: asyncio.Task[None] | None = None

    def hold(self, thread: Thread, since: float) -> None:
        lease = self._held[thread.revision] = Lease(thread.thread_id, thread.revision, since + self._seconds)
        current.set(lease)
        self._keep()

    def drop(self, thread: Thread) -> None:
        if (lease := self._held.pop(thread.revision, None)) and current.get() is lease:
            current.set(None)

    def abandon(self, thread: Thread) -> None:
        """For a thread that a failed write may have left busy. It is freed once the database answers."""
        self._abandoned[thread.revision] = Lease(thread.thread_id, thread.revision, 0)
        self._keep()

    def is_abandoned(self, thread: Thread) -> bool:
        return thread.revision in self._abandoned

    async def to_stop(self) -> Sequence[str]:
        """The threads whose runs were cancelled from elsewhere, or have lost their lease."""
        leases = [*self._held.values()]
        if not leases:
            return ()
        try:
            running = {revision for (revision,) in await self._database.rows(_RUNNING, _naming(leases))}
        except StoreError:
            running = {lease.revision for lease in leases if lease.ends > time.monotonic()}
        newest = {lease.thread_id: lease for lease in self._held.values()}.values()
        stopped = {lease.revision for lease in leases} - running
        return [lease.thread_id for lease in newest if lease.revision in stopped]

    async def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper], timeout=1)
        if leases := [*self._held.values(), *self._abandoned.values()]:
            with contextlib.suppress(StoreError):  # they lapse by themselves
                await self._extend(leases, 0)

    def _keep(self) -> None:
        if not self._keeper or self._keeper.done():
            self._keeper = asyncio.create_task(self._renew(), context=Context())

    async def _renew(self) -> None:
        pause = self._seconds / _RENEWALS
        while self._held or self._abandoned:
            await asyncio.sleep(pause)
            pause = self._seconds / _RENEWALS
            try:
                if (leases := [*self._held.values()]) and not await self._extend(leases, self._seconds):
                    pause = min(pause, 0.25)
                if leases := [*self._abandoned.values()]:
                    await self._extend(leases, 0)
                    for lease in leases:
                        del self._abandoned[lease.revision]
            except StoreError:
                pause = min(pause, 0.25)

    async def _extend(self, leases: Sequence[Lease], seconds: float) -> bool:
        """Whether it reached them all."""
        since = time.monotonic()
        rows = await self._database.rows(_RENEW, {**_naming(leases), "seconds": seconds})
        renewed = {revision for (revision,) in rows}
        for lease in leases:
            if lease.revision in renewed:
                lease.ends = since + seconds
        return len(renewed) == len(leases)


def _naming(leases: Sequence[Lease]) -> dict[str, Any]:
    return {
        "threads": [escaped(lease.thread_id) for lease in leases],
        "revisions": [lease.revision for lease in leases],
    }
