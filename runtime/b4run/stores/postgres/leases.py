"""A busy thread is leased to one run, until a time on the database's clock.

Nobody can renew a lease while the database is away, so one that has lapsed still holds. Whoever finds it
gives its holder a moment to renew it, and then revokes it. A revoked lease is never renewed.

The revision of the busy record names the lease. Every write of the run checks it, so no clock of a
replica decides who may write.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Sequence
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from typing import Any

from ...api.store import Thread
from ...errors import StoreError
from .database import SLOW_SECONDS, PostgresDatabase
from .text import escaped

LIVE = "lease_until IS NOT NULL"
LAPSED = "lease_until <= clock_timestamp()"
EXPIRY = "clock_timestamp() + %(seconds)s * interval '1 second'"

_THESE = f"thread_id = ANY(%(threads)s) AND revision = ANY(%(revisions)s) AND {LIVE}"
# A row that someone holds locked is passed over, so that it cannot cost the other runs their leases.
_UNLOCKED = f"SELECT thread_id FROM {{threads}} WHERE {_THESE} FOR NO KEY UPDATE SKIP LOCKED"
_RENEW = f"UPDATE {{threads}} SET lease_until = {EXPIRY} WHERE thread_id IN ({_UNLOCKED}) RETURNING revision"
_RELEASE = f"UPDATE {{threads}} SET lease_until = NULL WHERE thread_id IN ({_UNLOCKED})"
# The test of the status lets these two use the index of busy threads, however many others are paused.
_FIND_LAPSED = f"SELECT thread_id, clock_timestamp() FROM {{threads}} WHERE status = 'busy' AND {LAPSED}"
_REVOKE = """
    UPDATE {threads} SET lease_until = NULL WHERE thread_id IN (
        SELECT thread_id FROM {threads} WHERE status = 'busy' AND lease_until <= %(found_at)s
        FOR NO KEY UPDATE SKIP LOCKED
    )
"""
_STILL_LAPSED = (
    "SELECT true FROM {threads} WHERE thread_id = ANY(%(threads)s) AND lease_until <= %(found_at)s LIMIT 1"
)
_RUNNING = f"SELECT revision FROM {{threads}} WHERE {_THESE} AND NOT cancel_requested"
_RENEWALS = 8  # in the length of a lease
_RETRY_SECONDS = 0.25
_GRACE_SECONDS = 3  # for a live holder to connect again after an outage
_OUTAGE_SECONDS = 300  # how long a run waits for the database


@dataclass(eq=False)
class Lease:
    thread_id: str
    revision: str
    ends: float  # monotonic: when the run stops waiting for a database that is away
    lapses: float = 0  # monotonic: from then on, another replica may have taken the thread over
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
    """Until when the current run waits for the database."""
    lease = current.get()
    return lease.ends if lease else 0


class Leases:
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database
        self._seconds = database.settings.lease_seconds
        self._patience = max(self._seconds, _OUTAGE_SECONDS)
        self._held: dict[str, Lease] = {}  # by revision
        self._abandoned: dict[str, Lease] = {}
        self._keeper: asyncio.Task[None] | None = None

    def hold(self, thread: Thread, since: float) -> None:
        lease = self._held[thread.revision] = Lease(thread.thread_id, thread.revision, since + self._patience)
        lease.lapses = since + self._seconds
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

    async def wait_until_renewed(self) -> None:
        """Holds the current run back while its lease may have lapsed. `to_stop` ends one that has lost it."""
        lease = current.get()
        while lease and lease.revision in self._held and time.monotonic() >= lease.lapses:
            await asyncio.sleep(_RETRY_SECONDS)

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

    async def revoke_lapsed(self) -> None:
        """Revokes the lapsed leases that are not renewed within a moment, and waits for that."""
        if not (rows := await self._database.rows(_FIND_LAPSED, seconds=SLOW_SECONDS)):
            return
        lapsed = {"threads": [thread_id for thread_id, _ in rows], "found_at": rows[-1][1]}
        # It counts answers and not seconds, so that another outage does not use up the holders' time.
        for _ in range(math.ceil(min(self._seconds, _GRACE_SECONDS) / _RETRY_SECONDS)):
            await asyncio.sleep(_RETRY_SECONDS)
            if not await self._database.rows(_STILL_LAPSED, lapsed):
                return
        await self._database.rows(_REVOKE, lapsed, seconds=SLOW_SECONDS)

    async def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper], timeout=1)
        if leases := [*self._held.values(), *self._abandoned.values()]:
            for lease in leases:
                lease.ends = 0
            with contextlib.suppress(StoreError):  # they lapse by themselves
                await self._database.rows(_RELEASE, _naming(leases))

    def _keep(self) -> None:
        if not self._keeper or self._keeper.done():
            self._keeper = asyncio.create_task(self._renew(), context=Context())

    async def _renew(self) -> None:
        pause = self._seconds / _RENEWALS
        while self._held or self._abandoned:
            await asyncio.sleep(pause)
            pause = self._seconds / _RENEWALS
            try:
                if (leases := [*self._held.values()]) and not await self._extend(leases):
                    pause = min(pause, _RETRY_SECONDS)
                if leases := [*self._abandoned.values()]:
                    await self._database.rows(_RELEASE, _naming(leases))
                    for lease in leases:
                        del self._abandoned[lease.revision]
            except StoreError:
                pause = min(pause, _RETRY_SECONDS)

    async def _extend(self, leases: Sequence[Lease]) -> bool:
        """Whether it reached them all."""
        since = time.monotonic()
        rows = await self._database.rows(_RENEW, {**_naming(leases), "seconds": self._seconds})
        renewed = {revision for (revision,) in rows}
        for lease in leases:
            if lease.revision in renewed:
                lease.ends, lease.lapses = since + self._patience, since + self._seconds
        return len(renewed) == len(leases)


def _naming(leases: Sequence[Lease]) -> dict[str, Any]:
    return {
        "threads": [escaped(lease.thread_id) for lease in leases],
        "revisions": [lease.revision for lease in leases],
    }
