"""When a cron expression is due in a time zone, also on the nights that the clocks change.

Times are seconds since the epoch, since two local times that are an hour apart can compare as equal.
"""

import bisect
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

from croniter import croniter


class Timetable:
    def __init__(self, cron: str, timezone: str) -> None:
        self._cron, self._zone = cron, ZoneInfo(timezone)
        fields = cron.split()
        hours = croniter(cron, second_at_beginning=True).expanded[1]
        every_few_minutes = len(fields) >= 5 and fields[-5].startswith("*")
        self._is_interval = every_few_minutes or hours == ["*"] or len(hours) == 24

    def after(self, start: float) -> Iterator[float]:
        """An interval keeps its pace. A time of day comes once, even if the clocks repeat or skip it."""
        local = self.local(start)
        ticks = croniter(
            self._cron, local if self._is_interval else local.replace(tzinfo=UTC), second_at_beginning=True
        )
        while True:
            tick = ticks.get_next(datetime)
            due = tick.timestamp() if self._is_interval else self._first_reached(tick)
            if due > start:
                yield (start := due)

    def between(self, start: float, end: float) -> Iterator[float]:
        return takewhile(lambda due: due <= end, self.after(start))

    def latest(self, start: float, end: float) -> float | None:
        """It looks back in doubling steps, since a long outage can hold millions of ticks."""
        reach = 1
        while (due := max(self.between(max(start, end - reach), end), default=None)) is None:
            if end - reach <= start:
                break
            reach *= 2
        return due

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, self._zone)

    def _first_reached(self, reading: datetime) -> float:
        """When the zone's clocks first show this date and time, or jump over it."""
        first, second = (int(reading.replace(tzinfo=self._zone, fold=fold).timestamp()) for fold in (0, 1))
        if first <= second:
            return float(first)
        seconds = range(second, first + 1)
        jump = bisect.bisect_left(seconds, reading, key=lambda each: self.local(each).replace(tzinfo=UTC))
        return float(seconds[jump])
