"""`daily_cost_usd`: what each owner's runs of one UTC day may cost."""

import asyncio
import contextlib
import contextvars
import math
import threading
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable

from ...errors import LimitReached, StoreError
from ...stores.runs import RunRecord, RunTable
from ...support.times import timestamp
from ..run import Run

_DAY_SECONDS = 86_400
_REFRESH_SECONDS = 1.0  # for what other replicas spend
_USUAL_CALL_USD = 0.01  # a guess, until this process has seen a call
_WAIT_SECONDS = 10  # for runs in flight to end, when they may use all that is left
_POLL_SECONDS = 0.05
_MOST_WAITING = 100


class Account:
    """One owner's day, as this process knows it. Model calls use it from any thread."""

    def __init__(self, budget: "DailyBudget", owner: str, day: str) -> None:
        self._budget, self._owner, self._day = budget, owner, day
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._spent = 0.0
        self._read_at = -math.inf
        self._reading: asyncio.Task[None] | None = None
        self.runs: set[Run] = set()
        self.waiting = 0
        self.used_up = f"The daily budget of ${budget.limit:g} is used up (`daily_cost_usd`)."

    @property
    def left(self) -> float:
        return round(self._budget.limit - self._spent, 12)

    def charge(self, usd: float) -> None:
        """Also has the stored sum read again, if it is old."""
        with self._lock:
            self._spent += usd
        if usd:
            self._budget.note_call(usd)
        self._loop.call_soon_threadsafe(self._refresh_soon, context=contextvars.Context())

    async def refresh(self) -> None:
        stored = await (await self._budget.table()).spent_on(self._day, self._owner)
        with self._lock:  # the store lacks the latest calls of this process, and this lacks other replicas'
            self._spent = max(self._spent, stored)
        self._read_at = time.monotonic()

    async def refresh_if_old(self) -> None:
        if time.monotonic() - self._read_at > _REFRESH_SECONDS:
            await self.refresh()

    def _refresh_soon(self) -> None:
        async def read() -> None:
            with contextlib.suppress(StoreError):  # the run's own writes report a failing store
                await self.refresh_if_old()

        if self.runs and (self._reading is None or self._reading.done()):
            self._reading = asyncio.create_task(read())


class DailyBudget:
    def __init__(self, limit: float, table: Callable[[], Awaitable[RunTable]]) -> None:
        self.limit, self.table = limit, table
        self._accounts = weakref.WeakValueDictionary[tuple[str, str], Account]()
        self._reserved: dict[Run, Account] = {}
        self._usual_call: float | None = None

    def note_call(self, usd: float) -> None:
        """Keeps a moving average of what a model call costs."""
        self._usual_call = usd if self._usual_call is None else 0.9 * self._usual_call + 0.1 * usd

    async def check(self, owner: str) -> Account:
        account = self._account(owner, timestamp())
        await account.refresh()
        _require_funds(account)
        return account

    @contextlib.asynccontextmanager
    async def reserving(self, account: Account, run: Run) -> AsyncIterator[None]:
        """A call's cost is known only afterwards, so each run in flight holds back that of a usual one.

        Without this, every request of a burst would find the budget unspent.
        """
        deadline = time.monotonic() + _WAIT_SECONDS
        account.waiting += 1
        try:
            while True:
                await account.refresh_if_old()
                _require_funds(account)
                if len(account.runs) * (self._usual_call or _USUAL_CALL_USD) < account.left:
                    break
                if account.waiting > _MOST_WAITING or time.monotonic() > deadline:
                    message = "Runs in flight may use the rest of the daily budget (`daily_cost_usd`)."
                    raise LimitReached(429, "budget_exceeded", message, _WAIT_SECONDS)
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            account.waiting -= 1
        account.runs.add(run)
        self._reserved[run] = account
        try:
            yield
        except BaseException:
            self._release(run)
            raise

    @contextlib.asynccontextmanager
    async def spending(self, run: Run, record: RunRecord) -> AsyncIterator[Account]:
        """A run spends from the day on which it was made, as in the sums."""
        account = self._account(record.owner_key, record.created_at)
        self._release(run)
        account.runs.add(run)
        try:
            await account.refresh_if_old()  # for a run that was accepted earlier
            yield account
        finally:
            account.runs.discard(run)

    def _release(self, run: Run) -> None:
        if account := self._reserved.pop(run, None):
            account.runs.discard(run)

    def _account(self, owner: str, moment: str) -> Account:
        return self._accounts.setdefault((owner, moment[:10]), Account(self, owner, moment[:10]))


def _require_funds(account: Account) -> None:
    if account.left <= 0:
        seconds = math.ceil(_DAY_SECONDS - time.time() % _DAY_SECONDS)
        raise LimitReached(429, "budget_exceeded", f"{account.used_up} It renews at 00:00 UTC.", seconds)
