"""The ports of `b4c dev` and `b4c inspect`: opening them, and relaying their connections to the server."""

import asyncio
import contextlib
import json
import os
import signal
import socket
from collections.abc import Awaitable, Callable

from b4c.errors import EnvironmentFault

_CHUNK = 1 << 16
_IDLE_SECONDS = 75  # as in the server, which limits the request itself
_LINGER_SECONDS = 2
_MESSAGE = "The app cannot be served. `b4c dev` has printed why, and tries again when you save."
_BODY = json.dumps({"error": {"kind": "execution_error", "message": _MESSAGE}}).encode()
_UNAVAILABLE = (
    b"HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%s" % (len(_BODY), _BODY)
)


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise EnvironmentFault(
            f"cannot listen on port {port}: {reason}. Choose another with --port."
        ) from None


def address(listener: socket.socket) -> str:
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def relay(
    server_port: Callable[[], Awaitable[int | None]],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    """Passes one client's connection on to the server, byte for byte."""
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
        # A browser connects ahead of need, so the server is chosen only when a request begins.
        if not (start := await asyncio.wait_for(reader.read(_CHUNK), _IDLE_SECONDS)):
            return
        port = await server_port()
        if port is None or not await _exchange(port, start, reader, writer):
            writer.write(_UNAVAILABLE)
        writer.write_eof()
        async with asyncio.timeout(_LINGER_SECONDS):
            while await reader.read(_CHUNK):  # closing with a request unread would reset the connection
                pass


async def _exchange(
    port: int, start: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> bool:
    """False if the server died before it answered."""
    try:
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    requests.write(start)
    sending = asyncio.create_task(_copy(reader, requests))
    sending.add_done_callback(lambda _: requests.close())  # the client has gone
    answered = await _copy(answers, writer)
    sending.cancel()
    await asyncio.wait([sending])
    return answered


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> bool:
    copied = False
    with contextlib.suppress(OSError):
        while chunk := await source.read(_CHUNK):
            sink.write(chunk)
            copied = True
            await sink.drain()
    return copied
