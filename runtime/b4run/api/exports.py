"""What a toolset's file and a route's `schedule.py` export: `McpServer` and `Schedule`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .auth import Principal


@dataclass(frozen=True, kw_only=True, eq=False)
class McpServer:
    """An MCP server's tools. Export one as `toolset` from `toolsets/<name>.py`.

    Give either `command` or `url`. Routes that use the same object share one connection.

    Attributes:
        command: A program that speaks MCP on stdio. It starts in the server's working folder, and again if it
            has ended between calls. The `edge` target cannot run one.
        args: The program's arguments.
        env: The program's variables. It also gets `HOME`, `LOGNAME`, `PATH`, `SHELL`, `TERM` and `USER`, and
            no others.
        url: A streamable HTTP endpoint. If it has forgotten the session, a call is sent again in a new one.
        headers: A dict, or a sync or async function that returns one for each call, and so can renew a token.
            The function may take the call's `ToolContext`, which is None outside a run.
    """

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
