"""`python -m b4c.dev.host BUNDLE LISTENER REPORTS`: the child, which serves the emitted `server.py`.

Each line of its input is a plan of libraries to import as a spare, until an empty one says to load the app.
"""

import asyncio
import importlib
import json
import os
import queue
import re
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .imports import Phase
from .private import SECRET_VARIABLE, ActingAs, PrivateApi
from .spare import Refusal, Spare

_MOST_CHARACTERS = 4000
_DISCARD_SECONDS = 5


class OneRequest:
    """Closes each connection after one request, so that the next goes to the newest server."""

    def __init__(self, app: ASGIApp, after: Callable[[], None]) -> None:
        self._app, self._after = app, after

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_unread, is_refused = True, False

        async def read() -> Message:
            nonlocal is_unread
            message = await receive()
            is_unread = message.get("more_body", False)
            return message

        async def send_and_close(message: Message) -> None:
            nonlocal is_refused
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["connection"] = "close"
                is_refused = message["status"] >= 400
            elif is_refused and is_unread and not message.get("more_body"):
                # Closing during an upload resets the connection, and the client would lose the refusal.
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DISCARD_SECONDS):
                        while is_unread:
                            await read()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, read, send_and_close)
        self._after()


def leave_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def read_orders(orders: queue.SimpleQueue[bytes]) -> None:
    """Not through `sys.stdin`, because a thread that waits there holds its lock when the process ends."""
    rest = b""
    while chunk := os.read(0, 1 << 16):
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            orders.put(line)
    leave_with_parent()


class Reports:
    """Lines of JSON for the supervisor, in a file that has no name."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._sent: dict[str, object] = {}
        os.set_inheritable(descriptor, False)

    def send(self, kind: str, value: object) -> None:
        if self._sent.get(kind) != value:
            self._sent[kind] = value
            os.write(self._descriptor, json.dumps({kind: value}).encode() + b"\n")

    def refuse(self, refusal: Refusal) -> NoReturn:
        self.send("refusal", refusal)
        os._exit(1)  # neither a library nor the app may catch it


@contextmanager
def explaining_failure(reports: Reports) -> Iterator[None]:
    """Writes why the start failed, for the inspector to show."""
    try:
        yield
    except (Exception, SystemExit) as error:
        from b4run.errors import describe, redact
        from b4run.support.logs import format_traceback

        is_worded = isinstance(error, SystemExit) and isinstance(error.code, str)
        reason = redact(str(error)) if is_worded else describe(error)
        frames = format_traceback(error.__context__ or error).splitlines()
        # The app's own files are the only ones that a traceback names by a relative path.
        places = [line for line in frames if re.match(r'  File "[^/<]', line)]
        text = "\n".join([reason[:_MOST_CHARACTERS], *places[-1:]])
        reports.send("failure", text.encode("utf-8", "replace").decode())
        raise


def main() -> None:
    bundle, listener = sys.argv[1], socket.socket(fileno=int(sys.argv[2]))
    listener.set_inheritable(False)
    reports, orders = Reports(int(sys.argv[3])), queue.SimpleQueue[bytes]()
    threading.Thread(target=read_orders, args=[orders], daemon=True).start()
    secret = os.environ.pop(SECRET_VARIABLE)  # what the app starts does not inherit it
    os.environ["B4_WEBHOOKS"] = os.environ.get("B4_WEBHOOKS") or "local"  # never production's, unasked
    sys.path.insert(0, bundle)  # before any import of b4run, so that it is the bundle's copy
    spare = Spare(bundle, reports.refuse)
    while plan := orders.get():
        spare.warm([Phase(*each) for each in json.loads(plan)])
    with explaining_failure(reports), spare.loading() as recorder:
        app = importlib.import_module("server").app
    start: Callable[[], Awaitable[None]] = app.state.start

    async def start_or_explain() -> None:
        with explaining_failure(reports):
            await start()

    app.state.start = start_or_explain

    from b4run.http.access.local_only import LocalOnly
    from b4run.http.hosting.serve import serve_on

    app.add_middleware(ActingAs, secret, app.state.runner.app.config.auth is not None)
    app.add_middleware(PrivateApi, app.state.runner, secret)
    app.add_middleware(
        LocalOnly, app.state.settings.origins, "A development server is for this machine alone."
    )
    app.add_middleware(OneRequest, lambda: reports.send("plan", recorder.loaded()))
    reports.send("plan", recorder.loaded())
    serve_on(listener, app)


if __name__ == "__main__":
    main()
