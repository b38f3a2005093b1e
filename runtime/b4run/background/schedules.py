"""The app's schedules, as DBOS keeps them."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NotRequired, TypedDict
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
    principal: NotRequired[dict[str, Any]]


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
            if given.principal:
                found[-1]["principal"] = jsonable(given.principal, lenient=True)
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


def is_current(entry: Entry) -> bool:
    """Not if a deploy has changed or removed the schedule."""
    stored = DBOS.get_schedule(entry["route_id"])
    return bool(stored and stored["context"] == entry)


def is_missed(entry: Entry, due: datetime, fired_ms: int | None) -> bool:
    """Whether the tick was fired late, with the next one due as well."""
    fired = (fired_ms or 0) / 1000
    ticks = croniter(entry["cron"], due.astimezone(ZoneInfo(entry["timezone"])), second_at_beginning=True)
    return bool(fired - due.timestamp() >= _LATE_SECONDS and ticks.get_next(float) <= fired)
