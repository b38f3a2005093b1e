"""The ports of `b4c dev` and `b4c inspect`, and the signals that close them."""

import asyncio
import os
import signal
import socket

from b4c.errors import EnvironmentFault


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
