"""The app's schedules, stored with the time up to which each one's ticks have been dealt with."""

import json
import time
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NotRequired, TypedDict

import sqlalchemy as sa
from dbos import DBOS
from sqlalchemy.dialects import postgresql, sqlite

from ..spec import AppSpec
from ..support.jsonable import jsonable
from ..support.logs import log
from .database import RunsDatabase, tables
from .timetable import Timetable

_MOST_LOGGED = 20

schedules = sa.Table(
    "schedules",
    tables,
    sa.Column("route_id", sa.Text, primary_key=True),
    sa.Column("entry", sa.Text, nullable=False),  # JSON
    sa.Column("done_until", sa.Double, nullable=False),  # in seconds since the epoch
)


class ScheduleEntry(TypedDict):
    route_id: str
    route: str
    cron: str
    timezone: str
    input: Any
    principal: NotRequired[dict[str, Any]]


def entries(app: AppSpec) -> list[ScheduleEntry]:
    found = []
    for route in app.routes:
        if route.schedule:
            given: Any = route.schedule[0]
            found.append(
                ScheduleEntry(
                    route_id=route.id,
                    route=route.key,
                    cron=given.cron,
                    timezone=given.timezone or "UTC",
                    input=jsonable(given.input),
                )
            )
            if given.principal:
                found[-1]["principal"] = jsonable(given.principal, lenient=True)
    return found


def apply(database: RunsDatabase, wanted: Sequence[ScheduleEntry]) -> None:
    """The replica that started last decides. A new or changed schedule begins now."""
    now = time.time()
    released = DBOS.list_schedules()  # where an earlier release kept them
    insert = postgresql.insert if database.settings else sqlite.insert

    def write(db: sa.Connection) -> list[tuple[ScheduleEntry, float]]:
        before = read(db)
        db.execute(schedules.delete().where(schedules.c.route_id.not_in([e["route_id"] for e in wanted])))
        for entry in wanted:
            fired = next((each["last_fired_at"] for each in released if each["context"] == entry), None)
            since = datetime.fromisoformat(fired).timestamp() if fired else now
            values = {"entry": _text(entry), "done_until": since}
            db.execute(
                insert(schedules)
                .values(route_id=entry["route_id"], **values)
                .on_conflict_do_update(
                    index_elements=["route_id"], set_=values, where=schedules.c.entry != _text(entry)
                )
            )
        return before

    for entry, done_until in database.transact(write):
        if entry not in wanted:
            log_missed(entry, done_until, now, "It has changed or been removed since.")
    for each in released:
        DBOS.delete_schedule(each["schedule_name"])


def read(db: sa.Connection) -> list[tuple[ScheduleEntry, float]]:
    """Each with the time up to which its ticks have been dealt with."""
    return [(json.loads(row.entry), row.done_until) for row in db.execute(schedules.select())]


def advance(db: sa.Connection, entry: ScheduleEntry, done_until: float, to: float) -> bool:
    """False if another replica was first, or a deploy has changed the schedule."""
    unchanged = schedules.update().where(
        schedules.c.entry == _text(entry), schedules.c.done_until == done_until
    )
    return bool(db.execute(unchanged.values(done_until=to)).rowcount)


def log_missed(entry: ScheduleEntry, start: float, end: float, outcome: str) -> None:
    timetable = Timetable(entry["cron"], entry["timezone"])
    if missed := [*islice(timetable.between(start, end), _MOST_LOGGED)]:
        times = ", ".join(str(timetable.local(due)) for due in missed)
        if last := timetable.latest(missed[-1], end):
            times += f" and all up to {timetable.local(last)}"
        log.warning("The schedule of %s missed its ticks at %s. %s", entry["route_id"], times, outcome)


def _text(entry: ScheduleEntry) -> str:
    return json.dumps(entry, sort_keys=True)
