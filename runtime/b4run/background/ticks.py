"""Turns the schedules' ticks into runs on new threads.

Every replica does so. The ids of a tick's thread and run follow from the tick, so a repeat adds nothing.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from ..api.auth import Principal
from ..errors import RequestError, StoreError, describe
from ..runs import Caller, Runner
from ..runs.owners import new_owner
from ..stores import Thread
from ..support.logs import log
from . import schedules
from .database import RunsDatabase
from .records import id_from
from .schedules import ScheduleEntry
from .timetable import Timetable

_POLL_SECONDS = 1.0  # for schedules that another replica deploys, and for a clock that is set
_LATE_SECONDS = 3  # a tick that is no later than this has only met a busy server


class Ticks:
    def __init__(
        self, runner: Runner, database: RunsDatabase, submit: Callable[..., Awaitable[object]]
    ) -> None:
        self._runner, self._database, self._submit = runner, database, submit

    async def keep_firing(self) -> None:
        while not self._runner.draining:
            wake_at = [time.time() + _POLL_SECONDS]
            try:
                for entry, done_until in await self._database.run(schedules.read):
                    if entry["route"] in self._runner.programs:  # in a rolling deploy, only some have it
                        wake_at.append(await self._catch_up(entry, done_until))
            except StoreError:
                pass  # the store reports an outage, and the ticks stay due
            except Exception as error:
                log.error("Cannot fire the schedules: %s", describe(error))
            await asyncio.sleep(min(min(wake_at) - time.time(), _POLL_SECONDS))

    async def fire(self, entry: ScheduleEntry, due: float) -> bool:
        """False if the tick is still to be fired, since the server is stopping or the database is away."""
        thread_id = id_from(f"{entry['route_id']} {due}")
        while not self._runner.draining:
            try:
                caller = Caller(Principal(**entry["principal"]) if "principal" in entry else None)
                owner = new_owner(self._runner.app, caller.principal)
                made = await self._runner.find(thread_id)
                thread = made or Thread(thread_id, {"schedule": entry["route_id"]}, owner=owner).indexed()
                await self._submit(
                    thread, entry["route"], entry["input"], caller, not made, idempotency_key="tick"
                )
            except StoreError:
                break
            except Exception as error:
                # Another replica has just made the thread, or this one is stopping.
                if isinstance(error, RequestError) and error.reason in ("run_in_flight", "shutting_down"):
                    continue
                when = Timetable(entry["cron"], entry["timezone"]).local(due)
                why = error if isinstance(error, RequestError) else describe(error)
                log.error("The schedule of %s skipped its tick at %s: %s", entry["route_id"], when, why)
            return True
        return False

    async def _catch_up(self, entry: ScheduleEntry, done_until: float) -> float:
        """Fires the tick that is due, or the latest of those that were missed. Gives when to look again."""
        timetable, now = Timetable(entry["cron"], entry["timezone"]), time.time()
        if (due := next(timetable.after(done_until))) > now:
            return due
        if now - due > _LATE_SECONDS:
            due = timetable.latest(done_until, now) or due
        if not await self.fire(entry, due):
            return now + _POLL_SECONDS
        if await self._database.run(lambda db: schedules.advance(db, entry, done_until, due)):
            schedules.log_missed(entry, done_until, due - 1, f"The one at {timetable.local(due)} runs.")
        return next(timetable.after(due))
