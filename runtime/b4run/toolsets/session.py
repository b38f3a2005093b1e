"""One connection to an MCP server, from its handshake to its end.

It has a task of its own: the SDK must be left by the task that entered it, and no run lives that long.
"""

import asyncio
import contextvars
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
from mcp import Client, types

from ..api.exports import McpServer
from ..errors import B4Error, describe
from .transports import CALL_SECONDS, CONNECT_SECONDS, Exchange, exchange, over_http, over_stdio

_MOST_PAGES = 1000


class Session:
    def __init__(self, server: McpServer) -> None:
        self.client: Client | None = None
        self.tools: list[types.Tool] = []
        self.fault = "the connection was closed"
        self.timed_out = False
        self.retired = False  # it takes no more calls
        self.settled = asyncio.Event()  # the handshake is over, for better or worse
        self._calls = 0
        self._idle = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + CONNECT_SECONDS)
        # In an empty context, so that it keeps nothing of the run that happened to start it.
        self.task = asyncio.create_task(self._live(server), context=contextvars.Context())

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if self.retired:
                self.retire()

    def retire(self) -> None:
        """It ends after the calls that are under way."""
        self.retired = True
        if not self._calls:
            self._idle.set()

    def end(self) -> None:
        self.retired = True
        self._idle.set()
        if not self.settled.is_set():
            self._scope.cancel()

    async def _live(self, server: McpServer) -> None:
        exchange.set(current := Exchange())
        transport = over_http(server) if server.url else over_stdio(server, self.retire)
        try:
            with self._scope:
                async with Client(transport, read_timeout_seconds=CALL_SECONDS, cache=None) as client:
                    self.tools = await _every_tool(client)
                    self._scope.deadline = float("inf")
                    self.client = client
                    self.settled.set()
                    await self._idle.wait()
            if self._scope.cancelled_caught and not self._idle.is_set():
                self.fault, self.timed_out = f"it did not answer within {CONNECT_SECONDS} s", True
        except Exception as error:
            self.fault = explain(error, current)
        finally:
            self.retired = True
            self.settled.set()


def explain(error: BaseException, current: Exchange) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return describe(error) + (f" (HTTP {current.status})" if current.status >= 400 else "")


async def _every_tool(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise B4Error(f"its list of tools has more than {_MOST_PAGES} pages")
