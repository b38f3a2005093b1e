"""`Config(limits=...)`. Only `concurrent_runs` is the runner's own, since every app has it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from ...errors import RunError, StoreError
from ...stores import Thread
from ...stores.runs import RunRecord
from ..owners import runs_owner_key
from ..resources import AppResources
from ..run import Result, Run
from .budget import DailyBudget
from .costs import CostGuard, require_prices
from .rate import RateLimit


class RunLimits:
    def __init__(self, resources: AppResources) -> None:
        """Raises `B4Error` if there is a cost limit, and a model that the app declares has no price."""
        self._settings = settings = resources.app.config.limits or {}
        self._prices = resources.prices
        per_minute, per_day = settings.get("runs_per_minute"), settings.get("daily_cost_usd")
        self._rate = RateLimit(per_minute, resources.run_table) if per_minute else None
        self._budget = DailyBudget(per_day, resources.run_table) if per_day else None
        self._limits_cost = bool(per_day or settings.get("run_cost_usd"))
        if self._limits_cost:
            require_prices(resources.app, self._prices)

    async def check(self, thread: Thread, runs: int = 1) -> None:
        """Refuses if the thread's owner may not start that many runs now, and uses up nothing."""
        owner = runs_owner_key(thread)
        if self._budget:
            await self._budget.check(owner)
        if self._rate:
            await self._rate.check(owner, runs)

    @contextlib.asynccontextmanager
    async def accepting(self, thread: Thread, run: Run | None = None) -> AsyncIterator[None]:
        """Wraps the write that accepts a run, which counts unless that raises. `run` is one to start now."""
        owner = runs_owner_key(thread)
        async with contextlib.AsyncExitStack() as stack:
            account = self._budget and await self._budget.check(owner)  # first: its wait is the longer one
            if self._rate:
                await stack.enter_async_context(self._rate.counting(owner))
            if self._budget and account and run:
                await stack.enter_async_context(self._budget.reserving(account, run))
            yield

    async def perform(self, run: Run, record: RunRecord, work: Coroutine[Any, Any, Result]) -> Result:
        """One try of a run, within its limits. `record` has what the earlier tries used."""
        async with contextlib.AsyncExitStack() as stack:
            if seconds := self._settings.get("run_seconds"):
                error = RunError(f"The run was stopped at its time limit of {seconds:g} s (`run_seconds`).")
                left = seconds - (record.duration_ms or 0) / 1000
                stack.callback(asyncio.get_running_loop().call_later(left, run.fail, error).cancel)
            account = None
            if self._budget:
                try:
                    account = await stack.enter_async_context(self._budget.spending(run, record))
                except StoreError as outage:
                    work.close()
                    return Result(error=outage)
            if self._limits_cost:
                guard = CostGuard(run, record, self._prices, self._settings.get("run_cost_usd"), account)
                stack.enter_context(guard.watching())
            return await run.perform(work)
