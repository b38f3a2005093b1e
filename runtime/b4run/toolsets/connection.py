"""An MCP server as a toolset: it connects again whenever it has to."""

import asyncio
import functools
import json
from typing import Any

from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from ..api.context import ToolContext
from ..api.exports import McpServer
from ..contract.codes import Code
from ..errors import B4Error, keep_secret
from ..spec import ToolsetSpec
from ..support.logs import log
from .session import Session, explain
from .sources import RemoteTool, ToolSource
from .transports import Exchange, checked_headers, exchange, headers_for

_CLOSE_SECONDS = 8  # the SDK takes up to 6.5 to end a process that ignores it
_LOST_SESSION = (400, 404)  # the protocol says 404, and many servers say 400


def _read_result(result: types.CallToolResult) -> tuple[Any, Any]:
    """The content, which is a string if it is all text, and an artifact or None. Raises `B4Error`."""
    blocks = [_block(each) for each in result.content]
    text = "\n".join(each["text"] for each in blocks if each["type"] == "text")
    data = result.structured_content
    if result.is_error:
        raise B4Error(text or (json.dumps(data) if data else "the tool failed, and did not say why"))
    if not blocks and data is not None:
        return data, None
    content = blocks if any(each["type"] != "text" for each in blocks) else text
    return content, None if data is None or _repeats(data, text) else {"structured_content": data}


def _repeats(data: Any, text: str) -> bool:
    """Most servers send one value in both forms, and a thread need not store it twice."""
    try:
        return bool(data == {"result": text} or data in (value := json.loads(text), {"result": value}))
    except (ValueError, RecursionError):
        return False


def _block(block: types.ContentBlock) -> dict[str, Any]:
    if isinstance(block, types.TextContent):
        return _text(block.text)
    if isinstance(block, types.ImageContent | types.AudioContent):
        return {"type": block.type, "base64": block.data, "mime_type": block.mime_type}
    if isinstance(block, types.ResourceLink):
        return _text(" ".join(filter(None, (f"[{block.name}]({block.uri})", block.description))))
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return _text(resource.text)
    mime_type = resource.mime_type or "application/octet-stream"
    kind = "file" if mime_type == "application/pdf" else mime_type.partition("/")[0]
    if kind in ("file", "image", "audio"):
        return {"type": kind, "base64": resource.blob, "mime_type": mime_type}
    return _text(f"[{resource.uri} is binary data of the type {mime_type}, and is not shown]")


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


class McpConnection(ToolSource):
    """Its tools are those of the first listing, so that they stay the ones whose names were checked."""

    def __init__(self, server: McpServer, spec: ToolsetSpec) -> None:
        self._server, self._name, self._file = server, spec.name, spec.source
        self._session: Session | None = None
        self._sessions: set[Session] = set()  # with those that are still ending
        self._hangs = False
        if not callable(server.headers):
            try:
                headers = checked_headers(server.headers or {})
            except B4Error as error:
                raise B4Error(f"{spec.source}: {error}.", Code.TOOLSET) from None
            for name, value in headers.items():
                if name.lower().endswith(("authorization", "key", "token", "secret")):
                    keep_secret(value.rpartition(" ")[2])

    async def open(self) -> None:
        await self.retry()

    async def retry(self) -> None:
        session = self._current()
        if not self._hangs:  # one that let a whole attempt time out is tried again without holding runs up
            await session.settled.wait()
        if session.settled.is_set():
            self._note(session)

    async def close(self) -> None:
        self._session = None
        for session in self._sessions:
            session.end()
        if tasks := [session.task for session in self._sessions]:
            for late in (await asyncio.wait(tasks, timeout=_CLOSE_SECONDS))[1]:
                late.cancel()

    def _current(self) -> Session:
        if self._session is None or self._session.retired:
            session = self._session = Session(self._server)
            self._sessions.add(session)
            session.task.add_done_callback(lambda _: self._sessions.discard(session))
        return self._session

    def _note(self, session: Session) -> None:
        self._hangs = session.timed_out
        if session.client is None:
            if session.fault != self.fault:
                message = "%s: the MCP server is unavailable, and is tried again when a run needs it: %s"
                log.warning(message, self._file, session.fault)
            self.fault = session.fault
        elif self.tools is None:
            self.tools = [
                RemoteTool(
                    each.name,
                    each.description or each.title or "",
                    each.input_schema,
                    functools.partial(self._call, each.name),
                )
                for each in session.tools
            ]

    async def _call(
        self, name: str, arguments: dict[str, Any], context: ToolContext, again: bool = True
    ) -> tuple[Any, Any]:
        current = Exchange(await headers_for(self._server, context))
        session = self._current()
        token = exchange.set(current)
        try:
            with session.in_use():
                await session.settled.wait()
                if session.client is None:
                    raise B4Error(f"the MCP server `{self._name}` is unavailable: {session.fault}")
                return _read_result(await session.client.call_tool(name, arguments))
        except MCPError as error:
            closed = isinstance(error, ConnectionClosedError)
            if closed or current.status in _LOST_SESSION:
                session.retire()
            # Only a call that the server turned away is sent again. Any other may have had its effect.
            if not (again and current.had_session and current.status in _LOST_SESSION):
                what = (
                    "was lost, and the call may or may not have run" if closed else "answered with an error"
                )
                raise B4Error(f"the MCP server `{self._name}` {what}: {explain(error, current)}") from None
        finally:
            exchange.reset(token)
        return await self._call(name, arguments, context, again=False)
