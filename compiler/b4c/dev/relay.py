"""Passes one client's connection on to the server, byte for byte."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable

_CHUNK = 1 << 16
_MESSAGE = "The app cannot be served. `b4c dev` has printed why, and tries again when you save."
_BODY = json.dumps({"error": {"kind": "execution_error", "message": _MESSAGE}}).encode()
_UNAVAILABLE = (
    b"HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%s" % (len(_BODY), _BODY)
)


async def relay(
    server_port: Callable[[], Awaitable[int | None]],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
        # A browser connects ahead of need, so the server is chosen only when a request begins.
        if not (start := await reader.read(_CHUNK)):
            return
        if (port := await server_port()) is None:
            writer.write(_UNAVAILABLE)
            while await reader.read(_CHUNK):  # closing with a request unread would reset the connection
                pass
            return
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(requests):
            requests.write(start)
            sending = asyncio.create_task(_copy(reader, requests))
            await _copy(answers, writer)
            sending.cancel()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while chunk := await source.read(_CHUNK):
            sink.write(chunk)
            await sink.drain()
        sink.write_eof()
