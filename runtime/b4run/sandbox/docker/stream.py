"""One command, over the connection that `POST /exec/{id}/start` hands over."""

import asyncio
import socket
import ssl
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..shell import Capture, supervised

# The client loses output that arrives with the response's headers, so nothing runs until a line is sent.
_GATE = 'read -r _ && exec "$@"'
_HEADER = struct.Struct(">BxxxL")  # the stream, and the size of what follows
_STDOUT = 1
_STOP_SECONDS = 5
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def command(argv: Sequence[str], stdin: bytes, timeout_seconds: float) -> list[str]:
    """Supervised, because the engine has no call that ends an exec."""
    program = supervised(argv, stdin_bytes=len(stdin), timeout_seconds=timeout_seconds)
    return ["/bin/sh", "-c", _GATE, "sh", *program]


class Stream:
    def __init__(self, connection: Any, stdin: bytes, max_bytes: int) -> None:
        self._connection = connection
        # The client gives the socket itself under TLS, and otherwise a read-only file around it.
        self._socket: socket.socket = getattr(connection, "_sock", connection)
        self._unsent = bytearray(b"\n" + stdin)
        self._unread = bytearray()
        self.output = Capture(max_bytes)

    async def finish(self, timeout_seconds: float) -> bool:
        """False if even the supervisor overran. Then, or if this is cancelled, it is told to stop."""
        ended = False
        self._socket.setblocking(False)
        try:
            ended = await self._exchange(timeout_seconds + _STOP_SECONDS)
            return ended
        finally:
            try:
                if not ended:
                    self._unsent += b"\n"
                    await self._exchange(_STOP_SECONDS)
            finally:
                close(self._connection)

    async def _exchange(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._send_and_receive():
                    await self._ready()
                return True
        return False

    def _send_and_receive(self) -> bool:
        try:
            if self._unsent:
                del self._unsent[: self._socket.send(self._unsent[:65536])]
        except _NOT_READY:
            pass
        except (ConnectionError, ssl.SSLEOFError):  # it ended without reading all of its input
            self._unsent.clear()
        try:
            data = self._socket.recv(2**18)  # more than a TLS record, so none stays buffered
        except _NOT_READY:
            return True
        except ConnectionError:
            return False
        self._keep(data)
        return bool(data)

    async def _ready(self) -> None:
        loop, ready, descriptor = asyncio.get_running_loop(), asyncio.Event(), self._socket.fileno()
        loop.add_reader(descriptor, ready.set)
        if self._unsent:
            loop.add_writer(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(descriptor)
            loop.remove_writer(descriptor)

    def _keep(self, data: bytes) -> None:
        self._unread += data
        while len(self._unread) >= _HEADER.size:
            stream, size = _HEADER.unpack_from(self._unread)
            end = _HEADER.size + size
            if len(self._unread) < end:
                return
            kept = self.output.stdout if stream == _STDOUT else self.output.stderr
            kept.add(bytes(self._unread[_HEADER.size : end]))
            del self._unread[:end]


def close(connection: Any) -> None:
    """Through the response, which owns the socket and a place in the client's pool."""
    connection._response.close()
