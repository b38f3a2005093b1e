"""The app's schedules, as DBOS keeps them."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

from croniter import croniter
from dbos import DBOS

from ..jsonable import jsonable
from ..spec import AppSpec

_LATE_SECONDS = 3  # about what it takes another replica to begin firing


class Entry(TypedDict):
    route_id: str
    route: str
    cron: str
    timezone: str
    input: Any


def entries(app: AppSpec) -> list[Entry]:
    found = []
    for route in app.routes:
        if route.schedule:
            given: Any = route.schedule[0]
            found.append(
                Entry(
                    route_id=route.id,
                    route=route.key,
                    cron=given.cron,
                    timezone=given.timezone or "UTC",
                    input=jsonable(given.input),
                )
            )
    return found


def apply(wanted: Sequence[Entry], tick: Callable[..., None]) -> None:
    """The replica that started last decides."""
    names = {each["route_id"] for each in wanted}
    for stored in DBOS.list_schedules():
        if stored["schedule_name"] not in names:
            DBOS.delete_schedule(stored["schedule_name"])
    DBOS.apply_schedules(
        [
            {
                "schedule_name": each["route_id"],
                "workflow_fn": tick,
                "schedule": each["cron"],
                "cron_timezone": each["timezone"],
                "context": each,
            }
            for each in wanted
        ]
    )


def is_wanted(entry: Entry, due: datetime, tick_id: str) -> bool:
    """Not if the tick's schedule has changed, or it was missed and so was the next."""
    stored = DBOS.get_schedule(entry["route_id"])
    if not stored or stored["context"] != entry:
        return False
    status = DBOS.get_workflow_status(tick_id)
    fired = ((status and status.created_at) or 0) / 1000
    ticks = croniter(entry["cron"], due.astimezone(ZoneInfo(entry["timezone"])), second_at_beginning=True)
    return bool(fired - due.timestamp() < _LATE_SECONDS or ticks.get_next(float) > fired)
