"""`McpServer`: the declaration of a toolset that an MCP server provides."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field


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
