"""Deletes expired store items, and threads idle for longer than `thread_ttl_seconds` or their own `ttl`."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from ..api.thread_index import EXPIRES
from ..errors import RequestError, StoreError, describe
from ..stores import Thread
from ..stores.items import TableItems
from ..support.logs import log
from ..support.times import instant
from .histories import keep_latest
from .pauses import is_paused
from .runner import Runner

_PAGE = 200
_SHORTEST_WAIT, _LONGEST_WAIT, _LONGEST_FIRST_WAIT = 0.5, 3600.0, 60.0
_OWN_TTL_WAIT = 300.0
_LONGEST_REST = 0.05
_STOP_SECONDS = 3.0


class Retention:
    """Every replica sweeps. They need no lock, since a store deletes only the revision that was read."""

    def __init__(self, runner: Runner, ttl_seconds: float | None) -> None:
        self._runner = runner
        self._ttl = ttl_seconds
        self._stopping = asyncio.Event()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        period = min(max((self._ttl or math.inf) / 10, _SHORTEST_WAIT), _LONGEST_WAIT)
        items = (self._runner.app.config.graph_store or {}).get("ttl", {})
        sweeps = (
            (self.sweep, period),
            (self.sweep_own, min(period, _OWN_TTL_WAIT)),
            (self.sweep_items, max(items.get("sweep_interval_seconds", _OWN_TTL_WAIT), _SHORTEST_WAIT)),
        )
        tasks = [asyncio.create_task(self._keep_sweeping(*each)) for each in sweeps]
        try:
            yield
        finally:
            self._stopping.set()  # not a cancel, which could part a thread from its sandbox and its runs
            await asyncio.wait(tasks, timeout=_STOP_SECONDS)
            for task in tasks:
                task.cancel()

    async def sweep(self) -> int:
        """One pass for the app's limit. Returns how many threads it deleted."""
        if not self._ttl:
            return 0
        cutoff = max(time.time() - self._ttl, 0)
        moment = instant(datetime.fromtimestamp(cutoff, UTC))
        # A thread that is younger than the limit cannot have expired, so the walk starts past them all.
        after = Thread("", created_at=moment, updated_at=moment, serial=int(cutoff * 1e9))
        return await self._walk({}, after, lambda _: {"seconds": self._ttl, "strategy": "delete"})

    async def sweep_own(self) -> int:
        """One pass over the threads that have a `ttl` of their own, which the index finds."""
        return await self._walk({EXPIRES: True}, None, lambda thread: thread.ttl)

    async def sweep_items(self) -> None:
        if isinstance(items := (await self._runner.store()).items, TableItems):
            await items.sweep()

    async def _walk(
        self, metadata: Mapping[str, Any], after: Thread | None, ttl_of: Callable[[Thread], Mapping[str, Any]]
    ) -> int:
        store = await self._runner.store()
        deleted, began = 0, time.monotonic()
        while page := await store.search(metadata, None, _PAGE, after):
            for thread in page:
                if (ttl := ttl_of(thread)) and _has_expired(thread, time.time() - ttl["seconds"]):
                    deleted += await self._expire(thread, ttl["strategy"])
                    began = await _rest(began)
                if self._stopping.is_set():
                    return deleted
            after, began = page[-1], await _rest(began)
        return deleted

    async def _expire(self, thread: Thread, strategy: str) -> bool:
        try:
            if (background := self._runner.background) and await background.has_pending(thread, delayed=True):
                return False
            if await is_paused(self._runner, thread):
                return False
            if strategy == "keep_latest":
                await keep_latest(await self._runner.store(), thread, ttl={})
                return False
            await self._runner.delete(thread, if_unchanged=True)
        except StoreError:
            raise
        except RequestError:  # it was used meanwhile, or another replica came first
            return False
        except Exception as error:  # one thread must not shield those behind it
            log.warning("The expired thread %s was not deleted: %s", thread.thread_id, describe(error))
            return False
        return True

    async def _keep_sweeping(self, sweep: Callable[[], Awaitable[int | None]], period: float) -> None:
        wait = min(period, _LONGEST_FIRST_WAIT)  # a process may never live for a whole period
        while True:
            with contextlib.suppress(TimeoutError):  # at random, so that replicas take turns
                await asyncio.wait_for(self._stopping.wait(), wait * random.uniform(0.5, 1))
                return
            wait = period
            try:
                if count := await sweep():
                    log.info("Deleted %d expired thread%s.", count, "" if count == 1 else "s")
            except Exception as error:  # an app's own store can raise anything
                log.warning("What has expired is kept until the next sweep: %s", describe(error))


def _has_expired(thread: Thread, cutoff: float) -> bool:
    """One that waits for an answer is not idle."""
    is_idle = thread.status != "busy" and not thread.interrupts
    return is_idle and datetime.fromisoformat(thread.updated_at).timestamp() < cutoff


async def _rest(began: float) -> float:
    """As long as the work took, so that requests get their turn at the store. Returns the time afterwards."""
    await asyncio.sleep(min(time.monotonic() - began, _LONGEST_REST))
    return time.monotonic()
