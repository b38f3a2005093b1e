"""`python server.py`: the app on uvicorn."""

import argparse
import asyncio
import errno
import gc
import os
import signal
import socket
import sys
import time
from types import FrameType

import uvicorn
import uvloop
from starlette.applications import Starlette

from ...contract.addresses import is_loopback
from ...errors import B4Error, StoreError, describe
from ...runs import Runner
from ...support.logs import log, logs_json
from ...support.shutdown import cleanup_seconds, end_tasks, finishes, start_watchdog
from ...support.workers import adopt_loop
from ..access.local_only import REMEDY
from .connections import LimitedConnection

_BACKLOG = 2048
_FLUSH_SECONDS = 5  # after the drain, for cancelled runs to stop and the last responses to be sent
_CLOSE_SECONDS = 2
_TICKS_PER_SECOND = 10  # uvicorn's
_KEEP_ALIVE_SECONDS = 75  # past the usual 60 of a load balancer, which would otherwise meet closed sockets


def serve(app: Starlette) -> None:
    """Serves what `create_app` returned until SIGTERM or SIGINT.

    If it cannot start, it exits with 1 when the app is at fault, and otherwise with 2.
    """
    parser = argparse.ArgumentParser(description="Serve the app over HTTP.")
    parser.add_argument(
        "--host", default=os.environ.get("HOST") or "127.0.0.1", help="default: HOST, or 127.0.0.1"
    )
    parser.add_argument("--port", default=os.environ.get("PORT") or "8000", help="default: PORT, or 8000")
    arguments = parser.parse_args()
    host, port = arguments.host, arguments.port
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
        parser.error(f"the port (--port or PORT) must be a number from 0 to 65535, not {port!r}")
    try:
        listener = _listen(host, int(port))
    except (OSError, UnicodeError) as error:
        in_use = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        why = "it is already in use. Choose another with --port or PORT" if in_use else error
        parser.exit(2, f"Cannot listen on {host} port {port}: {why}.\n")
    if app.state.is_local and not is_loopback(listener.getsockname()[0]):
        listener.close()
        parser.exit(2, f"The server has no gate, so it will not listen on {host}. {REMEDY}\n")
    serve_on(listener, app, announce=True)


def serve_on(listener: socket.socket, app: Starlette, announce: bool = False) -> None:
    # A turn makes thousands of short-lived objects. By default the collector would run every 700.
    # LangGraph's loop is a cycle that holds its run, and under load it reaches the oldest generation.
    # That one is small, since start-up's objects are frozen, so it need not wait for a hundred collections.
    gc.set_threshold(20_000, 1, 1)
    with listener:
        if status := uvloop.run(_run(listener, app, announce)):
            sys.exit(status)


async def _run(listener: socket.socket, app: Starlette, announce: bool) -> int:
    status = 0
    try:
        await _Server(app).run_on(listener, announce)
    except B4Error as error:
        print(describe(error), file=sys.stderr)
        status = 2 if isinstance(error, StoreError) else 1
    await end_tasks(status)
    return status


def _listen(host: str, port: int) -> socket.socket:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    both = family == socket.AF_INET6 and host == "::" and socket.has_dualstack_ipv6()
    return socket.create_server(address[:2], family=family, backlog=_BACKLOG, dualstack_ipv6=both)


class _Server(uvicorn.Server):
    def __init__(self, app: Starlette) -> None:
        self._state = app.state
        self._runner: Runner = app.state.runner
        self._drain_seconds: float = app.state.drain_seconds
        self._cleanup_seconds = cleanup_seconds()
        config = uvicorn.Config(
            app,
            http=LimitedConnection,
            ws="auto" if app.state.has_api else "none",  # the library is slow to import
            lifespan="on",
            log_config=None if logs_json() else uvicorn.config.LOGGING_CONFIG,
            log_level="warning",
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=int(self._drain_seconds) + _FLUSH_SECONDS,
        )
        super().__init__(config)

    async def run_on(self, listener: socket.socket, announce: bool) -> None:
        adopt_loop()
        try:  # here, because uvicorn would show a lifespan's failure as a traceback
            await self._runner.store()
            await self._state.start()
        except BaseException:
            await self._state.stop()
            raise
        # uvicorn passes the signal on to these after it has shut down, and an orderly stop is a success.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        if announce:
            host, port = listener.getsockname()[:2]
            log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        await self.serve([listener])

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SECOND == 0:
            for connection in list(self.server_state.connections):
                if isinstance(connection, LimitedConnection):  # and not a WebSocket
                    connection.tick()
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self.should_exit:
            start_watchdog(self._drain_seconds + self._cleanup_seconds)
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn waits for open responses first, and those wait for their runs, so the drain starts now.
        drain = asyncio.create_task(self._runner.drain(self._drain_seconds))
        stop = asyncio.create_task(super().shutdown(sockets))
        deadline = time.monotonic() + self._drain_seconds + _FLUSH_SECONDS
        while not (stop.done() or self.force_exit) and time.monotonic() < deadline:  # Ctrl-C again forces it
            if drain.done() and not (self.server_state.connections or self.server_state.tasks):
                break
            await asyncio.wait([stop], timeout=0.1)
        drain.cancel()
        await self._runner.drain(0)
        if not await finishes(self._close_app(stop), self._cleanup_seconds):
            log.error("The app did not close within %g seconds (B4_CLEANUP_SECONDS).", self._cleanup_seconds)
            if not await finishes(self._runner.close(), _CLOSE_SECONDS):
                await finishes(self._runner.close_stores(), _CLOSE_SECONDS)

    async def _close_app(self, stop: asyncio.Task[None]) -> None:
        await stop
        if self.force_exit:
            await self.lifespan.shutdown()
