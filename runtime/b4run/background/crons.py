"""The crons that clients have made, and the loop by which every replica fires those that are due.

A replica claims a tick for a while. If it dies, another fires the tick again, which adds nothing: the ids
of a tick's thread and run follow from the tick.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa
from croniter import CroniterBadDateError

from ..api.store import new_revision
from ..errors import RequestError, StoreError, describe
from ..runs import BackgroundRun, Runner
from ..runs.approvals import awaits_approval
from ..support.logs import log
from .database import tables
from .records import runs
from .timetable import Timetable

_POLL_SECONDS = 0.5
_CLAIM_SECONDS = 30
_AT_ONCE = 20

crons = sa.Table(
    "crons",
    tables,
    sa.Column("cron_id", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False, index=True),
    sa.Column("assistant_id", sa.Text, nullable=False, index=True),
    sa.Column("thread_key", sa.Text, index=True),
    sa.Column("revision", sa.Text, nullable=False),
    sa.Column("record", sa.Text, nullable=False),  # JSON
    sa.Column("due", sa.Double, index=True),  # in seconds since the epoch; null while it is off or has ended
    sa.Column("claimed_until", sa.Double, nullable=False, default=0),
    sa.Column("last_run_id", sa.Text),
)
temporary_threads = sa.Table(  # to delete once their runs have ended
    "cron_threads",
    tables,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("thread_id", sa.Text, nullable=False),
)


@dataclass(frozen=True, kw_only=True)
class Cron:
    cron_id: str
    assistant_id: str
    thread_id: str | None
    thread_key: str | None
    payload: dict[str, Any]  # the client's body: when it is due, and the run to start
    metadata: dict[str, Any]
    created_at: str
    updated_at: str
    owner: str
    maker: dict[str, Any]  # whom its runs are made as
    due: float | None = None
    revision: str = field(default_factory=new_revision)

    @property
    def deletes_threads(self) -> bool:
        return not self.thread_id and self.payload.get("on_run_completed") != "keep"

    @property
    def ends_at(self) -> float:
        end = self.payload.get("end_time")
        return datetime.fromisoformat(end).timestamp() if end else float("inf")

    def next_tick(self, after: float) -> float | None:
        """Whether or not it is enabled."""
        timetable = Timetable(self.payload["schedule"], self.payload.get("timezone") or "UTC")
        try:
            due = next(timetable.after(after))
        except CroniterBadDateError:
            return None
        return due if due <= self.ends_at else None


class Crons:
    """`fire` starts a tick's run through the gates. Only a server sets it."""

    def __init__(
        self, runner: Runner, ask: Callable[[Callable[[sa.Connection], Any]], Awaitable[Any]]
    ) -> None:
        self._runner, self._ask = runner, ask
        self.fire: Callable[[Cron], Awaitable[BackgroundRun | None]] | None = None

    async def find(self, containing: str = "", **columns: str) -> Sequence[Cron]:
        """`containing` is text that a cron's JSON must have."""
        query = crons.select().filter_by(**columns)
        if containing:
            query = query.where(crons.c.record.contains(containing, autoescape=True))
        rows = await self._ask(lambda db: db.execute(query).all())
        return [_cron(row) for row in rows]

    async def add(self, cron: Cron, most: int) -> bool:
        """False if its owner has `most` already."""

        def write(db: sa.Connection) -> bool:
            owned = sa.select(sa.func.count()).select_from(crons).filter_by(owner=cron.owner)
            if has_room := (db.scalar(owned) or 0) < most:
                db.execute(crons.insert().values(**_columns(cron), due=_first_due(cron)))
            return has_room

        return bool(await self._ask(write))

    async def change(self, cron: Cron, replacing: Cron) -> bool:
        """False if what is stored is not `replacing`. A change of its times counts from now."""
        values = _columns(cron)
        times = ("schedule", "timezone", "end_time", "enabled")
        if any(cron.payload.get(name) != replacing.payload.get(name) for name in times):
            values["due"] = _first_due(cron)
        stored = crons.update().filter_by(cron_id=cron.cron_id, revision=replacing.revision)
        return bool(await self._ask(lambda db: db.execute(stored.values(**values)).rowcount))

    async def remove(self, **columns: str) -> bool:
        return bool(await self._ask(lambda db: db.execute(crons.delete().filter_by(**columns)).rowcount))

    async def keep_firing(self) -> None:
        while not self._runner.draining:
            claimed = []
            try:
                if self.fire:
                    await self._delete_temporary_threads()
                    claimed = await self._ask(_claim)
            except (StoreError, RequestError):
                pass  # the store reports an outage, and the ticks stay due
            except Exception as error:
                log.error("Cannot read the crons: %s", describe(error))
            await asyncio.gather(*(self._tick(*each) for each in claimed), return_exceptions=True)
            if len(claimed) < _AT_ONCE:
                await asyncio.sleep(_POLL_SECONDS)

    async def _tick(self, cron: Cron, is_behind: bool) -> None:
        """It fires once for all missed ticks. If it raises, the tick is due again when its claim ends."""
        assert self.fire
        run = None
        try:
            if is_behind:
                log.warning("Cron %s skipped a tick, since its last run has not begun.", cron.cron_id)
            elif time.time() < cron.ends_at + 2 * _CLAIM_SECONDS:
                async with asyncio.timeout(_CLAIM_SECONDS):  # a gate that hangs must not stop the other crons
                    run = await self.fire(cron)
        except StoreError:
            raise
        except Exception as error:
            if self._runner.draining:
                raise
            why = error if isinstance(error, RequestError) else describe(error)
            log.error("Cron %s skipped a tick: %s", cron.cron_id, why)

        def advance(db: sa.Connection) -> None:
            this = crons.update().filter_by(cron_id=cron.cron_id)
            db.execute(this.values(claimed_until=0, **({"last_run_id": run.run_id} if run else {})))
            db.execute(this.filter_by(due=cron.due).values(due=cron.next_tick(time.time())))
            if run and cron.deletes_threads:  # only now, since the thread is what tells a repeat of the tick
                db.execute(temporary_threads.delete().filter_by(run_id=run.run_id))
                db.execute(temporary_threads.insert().values(run_id=run.run_id, thread_id=run.thread_id))

        await self._ask(advance)

    async def _delete_temporary_threads(self) -> None:
        is_open = sa.exists().where(
            runs.c.run_id == temporary_threads.c.run_id, runs.c.status.in_(("pending", "running"))
        )
        for run_id, thread_id in await self._ask(
            lambda db: db.execute(temporary_threads.select().where(~is_open)).all()
        ):
            thread = await self._runner.find(thread_id)
            try:
                if thread and not awaits_approval(thread):  # an approver must still find it
                    await self._runner.delete(thread)
            except RequestError:  # it is in use, so the next round tries again
                continue
            await self._ask(partial(_forget_temporary_thread, run_id))


def _forget_temporary_thread(run_id: str, db: sa.Connection) -> None:
    db.execute(temporary_threads.delete().filter_by(run_id=run_id))


def _claim(db: sa.Connection) -> list[tuple[Cron, bool]]:
    """The crons that are due, each with whether its last run still waits in the queue."""
    now, claimed = time.time(), []
    is_due = sa.and_(crons.c.due <= now, crons.c.claimed_until < now)
    ids = db.scalars(sa.select(crons.c.cron_id).where(is_due).order_by(crons.c.due).limit(_AT_ONCE)).all()
    for id in sorted(ids):  # in one order, so that two replicas cannot deadlock
        claim = crons.update().where(crons.c.cron_id == id, is_due).values(claimed_until=now + _CLAIM_SECONDS)
        if row := db.execute(claim.returning(crons)).first():
            status = db.scalar(sa.select(runs.c.status).where(runs.c.run_id == (row.last_run_id or "")))
            claimed.append((_cron(row), status == "pending"))
    return claimed


def _first_due(cron: Cron) -> float | None:
    return None if cron.payload.get("enabled") is False else cron.next_tick(time.time())


def _columns(cron: Cron) -> dict[str, Any]:
    names = ("cron_id", "owner", "assistant_id", "thread_key", "revision")
    return {name: getattr(cron, name) for name in names} | {"record": json.dumps(vars(cron))}


def _cron(row: sa.Row[Any]) -> Cron:
    return replace(Cron(**json.loads(row.record)), due=row.due)
