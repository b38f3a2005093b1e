"""`Schedule`: what a route's `schedule.py` exports."""

from dataclasses import dataclass, field
from typing import Any

from .auth import Principal


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Export one as `schedule` from a route's `schedule.py`. Each tick runs the route on a new thread.

    Attributes:
        cron: Five fields (minute, hour, day, month, weekday), or six with the seconds first.
        input: The run's input, as JSON data. It holds the route's parameters too.
        timezone: The IANA name of the zone that `cron` is read in, such as `Europe/Paris`.
        principal: Whom each tick runs as, and whose its thread is.
    """

    cron: str
    input: Any = field(default_factory=dict)
    timezone: str = "UTC"
    principal: Principal | None = None
