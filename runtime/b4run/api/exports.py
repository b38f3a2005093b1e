"""What a toolset's file and a route's `schedule.py` export: `McpServer` and `Schedule`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .auth import Principal


@dataclass(frozen=True, kw_only=True, eq=False)
class McpServer:
    """Export one as `toolset` from `toolsets/<name>.py`, with either `command` or `url`."""

    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] | None = field(default=None, repr=False)
    url: str | None = None
    headers: Mapping[str, str] | Callable[..., Mapping[str, str] | Awaitable[Mapping[str, str]]] | None = (
        field(default=None, repr=False)
    )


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
