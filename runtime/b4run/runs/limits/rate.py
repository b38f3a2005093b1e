"""`runs_per_minute`: a sliding window for each owner, in one row that all replicas share."""

import asyncio
import contextlib
import json
import math
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable

from ...errors import LimitReached, StoreError
from ...stores.runs import RunTable

_WINDOW_SECONDS = 60

# For each second in which runs started, the time of its last start and their number. Oldest first.
Starts = list[tuple[float, int]]


class RateLimit:
    def __init__(self, limit: int, table: Callable[[], Awaitable[RunTable]]) -> None:
        self._limit, self._table = limit, table
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    async def check(self, owner: str, runs: int = 1) -> None:
        self._require_room(_recent(await (await self._table()).read_starts(owner)), runs)

    @contextlib.asynccontextmanager
    async def counting(self, owner: str) -> AsyncIterator[None]:
        """Counts one start, and takes it back if the block raises."""
        second = 0

        def add(starts: Starts) -> Starts:
            nonlocal second
            self._require_room(starts, 1)
            last, count = starts[-1] if starts else (0.0, 0)
            now = max(time.time(), last)  # another replica's clock may be ahead
            second = int(now)
            return [*starts[:-1], (now, count + 1)] if int(last) == second else [*starts, (now, 1)]

        def take_back(starts: Starts) -> Starts:
            fewer = ((at, count - (int(at) == second)) for at, count in starts)
            return [(at, count) for at, count in fewer if count]

        await self.check(owner)  # outside the lock, so that a flood of refusals forms no queue
        await self._update(owner, add)
        try:
            yield
        except Exception:
            with contextlib.suppress(StoreError):
                await self._update(owner, take_back)
            raise

    async def _update(self, owner: str, change: Callable[[Starts], Starts]) -> None:
        table = await self._table()
        async with self._locks.setdefault(owner, asyncio.Lock()):  # so only replicas compete for the row
            while True:
                stored = await table.read_starts(owner)
                if await table.replace_starts(owner, stored, json.dumps(change(_recent(stored)))):
                    return

    def _require_room(self, starts: Starts, runs: int) -> None:
        excess, free_at = sum(count for _, count in starts) + runs - self._limit, time.time()
        if excess <= 0:
            return
        for at, count in starts:
            if excess > 0:
                excess, free_at = excess - count, at + _WINDOW_SECONDS
        seconds = max(math.ceil(free_at - time.time()), 1)
        advice = "Send fewer at once." if runs > self._limit else f"Try again in {seconds} s."
        message = f"Too many runs: the limit is {self._limit} a minute (`runs_per_minute`). {advice}"
        raise LimitReached(429, "rate_limited", message, seconds)


def _recent(stored: str) -> Starts:
    oldest = time.time() - _WINDOW_SECONDS
    return [(at, count) for at, count in json.loads(stored) if at > oldest]
