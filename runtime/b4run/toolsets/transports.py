"""The two ways to an MCP server."""

import asyncio
import inspect
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from ..api.context import ToolContext
from ..api.exports import McpServer
from ..errors import B4Error
from ..support.workers import call

CONNECT_SECONDS = 30
CALL_SECONDS = 600

_LARGEST_EVENT = 32 * 2**20  # the SDK's own limit is less than a screenshot
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")


@dataclass
class Exchange:
    """What goes with one task's HTTP requests. The SDK sends each in the context of the task that asked."""

    headers: Mapping[str, str] | None = None  # None outside a tool call
    status: int = 0  # of the last answer to a POST
    had_session: bool = False


exchange: ContextVar[Exchange] = ContextVar("exchange")


async def headers_for(server: McpServer, context: ToolContext | None) -> dict[str, str]:
    given: object = server.headers or {}
    if callable(given):
        parameters = inspect.signature(given).parameters.values()
        named = [
            each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        wants = any(each.default is each.empty or each.default is None for each in named[:1])
        given = await call(given, *([context] if wants else []))
    return checked_headers(given)


def checked_headers(headers: object) -> dict[str, str]:
    """Checked here, because the HTTP library's error would quote the value."""
    if not isinstance(headers, Mapping):
        raise B4Error(f"`headers` gave a {type(headers).__name__}, not a dict")
    for name, value in headers.items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise B4Error("a key of `headers` is not a valid name for a header")
        if not (isinstance(value, str) and _HEADER_VALUE.fullmatch(value.strip())):
            raise B4Error(f"the header `{name}` must be one line of ASCII text")
    return {name: value.strip() for name, value in headers.items()}


@asynccontextmanager
async def over_http(server: McpServer) -> AsyncIterator[Any]:
    async def sending(request: httpx2.Request) -> None:
        headers = exchange.get(Exchange()).headers
        request.headers.update(await headers_for(server, None) if headers is None else headers)

    async def answered(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            current = exchange.get(Exchange())
            current.status = response.status_code
            current.had_session = MCP_SESSION_ID in response.request.headers

    client = await asyncio.to_thread(  # it loads certificates
        httpx2.AsyncClient,
        timeout=httpx2.Timeout(CALL_SECONDS, connect=CONNECT_SECONDS),
        event_hooks={"request": [sending], "response": [answered]},
    )
    transport = streamable_http_client(
        server.url or "",
        http_client=client,
        max_sse_event_size=_LARGEST_EVENT,
        keep_open_on_network_error=True,  # or one broken request would end the calls of other runs
    )
    async with client, transport as streams:
        yield streams


@asynccontextmanager
async def over_stdio(server: McpServer, on_exit: Callable[[], None]) -> AsyncIterator[Any]:
    """The SDK gives the process `env` and a few harmless variables, but does not tell when it ends."""
    parameters = StdioServerParameters(
        command=server.command or "", args=list(server.args), env=dict(server.env or {})
    )
    forward, messages = anyio.create_memory_object_stream[Any]()

    async def watch(output: Any) -> None:
        with forward, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in output:
                await forward.send(message)
        on_exit()

    async with stdio_client(parameters) as (output, input), messages, anyio.create_task_group() as tasks:
        tasks.start_soon(watch, output)
        yield messages, input
        tasks.cancel_scope.cancel()
