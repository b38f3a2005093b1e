"""An httpx transport that calls the app's ASGI interface as the current caller, and streams the answer."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

import httpx

from ..errors import B4Error
from ..support.logs import log

if TYPE_CHECKING:
    from ..routes.acting import Acting

_T = TypeVar("_T")
ORIGIN = "http://localhost"
_UNREAD_PARTS = 64  # of a response, after which the server waits for its reader
# These describe one request, and not its caller.
_NOT_INHERITED = (b"accept", b"content-", b"idempotency-key", b"last-event-id", b"origin", b"transfer-")
_calls: set[asyncio.Task[None]] = set()  # a loop keeps only weak references


def _current_acting() -> "Acting":
    from ..http.access.acting import current_acting

    if (acting := current_acting()) is None:
        raise B4Error(
            "A call in process must come from a run, a request, or the lifespan of src/api.py, so that "
            "it has a caller. Start a thread with `asyncio.to_thread`, which passes the caller on."
        )
    return acting


class InProcessTransport(httpx.AsyncBaseTransport, httpx.BaseTransport):
    """It holds no caller, so one client can serve every run. It works on any event loop or thread."""

    def __init__(self, find_acting: Callable[[], "Acting"] = _current_acting) -> None:
        self._find_acting = find_acting

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return await self._exchange(self._find_acting(), request)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        acting = self._find_acting()
        response = _wait_for(self._exchange(acting, request), acting.loop)
        response.stream = _BlockingStream(cast(_Exchange, response.stream), acting.loop)
        return response

    async def _exchange(self, acting: "Acting", request: httpx.Request) -> httpx.Response:
        exchange = _Exchange(acting, _scope(acting, request), await request.aread())
        try:
            start = await exchange.next_message()
        except BaseException:
            await exchange.aclose()
            raise
        return httpx.Response(start["status"], headers=start.get("headers", ()), stream=exchange)


def _scope(acting: "Acting", request: httpx.Request) -> dict[str, Any]:
    from ..http.access.acting import caller_scope

    own = [(name.lower(), value) for name, value in request.headers.raw]
    taken = {name for name, _ in own}
    inherited = [  # by which the app's middleware knows the caller
        (name, value)
        for name, value in acting.headers or ()
        if name not in taken and not name.startswith(_NOT_INHERITED)
    ]
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": request.url.scheme,
        "path": request.url.path,
        "raw_path": request.url.raw_path.partition(b"?")[0],
        "query_string": request.url.query,
        "root_path": "",
        "headers": own + inherited,
        "server": (request.url.host, 80),
        "client": None,
        **caller_scope(acting),
    }


class _Exchange(httpx.AsyncByteStream):
    """One request. The app answers on its own loop. Closing the response is a disconnect."""

    def __init__(self, acting: "Acting", scope: dict[str, Any], body: bytes) -> None:
        self._acting, self._scope = acting, scope
        self._body: bytes | None = body
        self._reader = asyncio.get_running_loop()
        self._messages: asyncio.Queue[Any] = asyncio.Queue()  # the reader's loop uses this,
        self._room, self._closed = asyncio.Semaphore(_UNREAD_PARTS), asyncio.Event()  # and the app's these
        # A new context, or a run that the request starts would take the calling node for its parent.
        acting.loop.call_soon_threadsafe(self._start, context=contextvars.Context())

    async def next_message(self) -> Any:
        message = await self._messages.get()
        if isinstance(message, Exception):
            raise message
        self._acting.loop.call_soon_threadsafe(self._room.release)
        return message

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            message = await self.next_message()
            yield message.get("body", b"")
            if not message.get("more_body"):
                return

    async def aclose(self) -> None:
        self.close()

    def close(self) -> None:
        with suppress(RuntimeError):  # the app's loop has ended
            self._acting.loop.call_soon_threadsafe(self._disconnect)

    def _start(self) -> None:
        _calls.add(task := asyncio.create_task(self._serve()))
        task.add_done_callback(_calls.discard)

    def _disconnect(self) -> None:
        self._closed.set()
        self._room.release()

    async def _serve(self) -> None:
        from ..http import create_app

        runner, ending = self._acting.runner, httpx.ReadError("The server ended its answer early.")
        try:
            app = runner.asgi or create_app(runner.app, runner=runner)  # `b4c run` has made none
            await app(self._scope, self._receive, self._send)
        except Exception as error:
            log.exception("A call in process failed.")
            ending.__cause__ = error
        finally:
            self._deliver(ending)  # a reader of a whole answer never gets this far

    async def _receive(self) -> dict[str, Any]:
        if (body := self._body) is not None:
            self._body = None
            return {"type": "http.request", "body": body}
        await self._closed.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Any) -> None:
        if not self._closed.is_set():
            await self._room.acquire()
            self._deliver(message)

    def _deliver(self, message: Any) -> None:
        try:
            self._reader.call_soon_threadsafe(self._messages.put_nowait, message)
        except RuntimeError:  # the reader's loop has ended
            self._disconnect()


class _BlockingStream(httpx.SyncByteStream):
    """An exchange on the app's loop, for a reader on another thread."""

    def __init__(self, exchange: _Exchange, loop: asyncio.AbstractEventLoop) -> None:
        self._exchange, self._loop = exchange, loop

    def __iter__(self) -> Iterator[bytes]:
        while True:
            message = _wait_for(self._exchange.next_message(), self._loop)
            yield message.get("body", b"")
            if not message.get("more_body"):
                return

    def close(self) -> None:
        self._exchange.close()


def _wait_for(work: Coroutine[Any, Any, _T], loop: asyncio.AbstractEventLoop) -> _T:
    try:
        is_on_loop = asyncio.get_running_loop() is loop
    except RuntimeError:
        is_on_loop = False
    if is_on_loop:
        work.close()
        raise B4Error(
            "`Client()` would block the event loop that has to answer it. "
            "In an `async def`, use `AsyncClient()`."
        )
    return asyncio.run_coroutine_threadsafe(work, loop).result()
