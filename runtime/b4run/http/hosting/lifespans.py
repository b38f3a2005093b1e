"""Starts and stops an ASGI app where no server sends it lifespan events."""

import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...errors import B4Error, describe
from ...support.logs import log
from ..access.middleware import IN_PROCESS
from ..access.sign_in import own_path
from ..responses import failure, json_response

_RAISE_SECONDS = 1
_NOT_READY = {"status": "not_ready", "checks": {"lifespan": {"status": "failed"}}}


class _NotLifespan(Exception):
    """The app took the scope for a request's."""


class Lifespan:
    """Plays the server's part of the protocol. Start and stop share one task, as anyio's task groups need."""

    def __init__(self, app: ASGIApp) -> None:
        self.state: dict[str, Any] = {}
        self._app = app
        self._asked: asyncio.Queue[Message] = asyncio.Queue()
        self._answers: asyncio.Queue[Message] = asyncio.Queue()
        self._error: BaseException | None = None
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Raises what the app's start-up raised. An app that does not know the protocol passes."""
        # It outlives the request that may have set it off, so it takes none of that one's variables.
        self._task = asyncio.create_task(self._run(), context=contextvars.Context())
        try:
            await self._ask("lifespan.startup")
        except asyncio.CancelledError:
            self._task.cancel()
            raise

    async def stop(self) -> None:
        if self._task:
            await self._ask("lifespan.shutdown")

    async def _ask(self, event: str) -> None:
        self._asked.put_nowait({"type": event})
        answer = await self._answers.get()
        if answer["type"].endswith(".failed"):
            # Starlette raises straight after it says so, and the exception tells more than the text.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._answers.get(), _RAISE_SECONDS)
            raise self._error or B4Error(answer.get("message") or f"It sent `{answer['type']}`.")
        if answer["type"] == "ended":
            self._task = None
            if self._error and self._asked.empty() and not isinstance(self._error, _NotLifespan):
                # To ASGI this too means "not supported", but it had read the event.
                log.warning(
                    "An ASGI app raised at `%s`, and did not report a failure.", event, exc_info=self._error
                )

    async def _run(self) -> None:
        async def send(message: Message) -> None:
            if not message["type"].startswith("lifespan."):
                raise _NotLifespan
            self._answers.put_nowait(message)

        scope = {"type": "lifespan", "asgi": {"version": "3.0", "spec_version": "2.0"}, "state": self.state}
        try:
            await self._app(scope, self._asked.get, send)
        except Exception as error:
            self._error = error
        except SystemExit as error:
            self._error = RuntimeError(f"the lifespan raised {error!r}")
        finally:
            self._answers.put_nowait({"type": "ended"})


class Started:
    """Starts the app before its first request, for hosts that send no lifespan events.

    A run would open it anyway, but the gates and `api.py` come earlier, and may need what a lifespan sets up.
    """

    def __init__(
        self, app: ASGIApp, start: Callable[[], Awaitable[None]], hides_errors: bool = False
    ) -> None:
        self._app = app
        self._start = start
        self._hides_errors = hides_errors

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        # A call in process may come from a lifespan, which would wait for itself.
        if (
            scope["type"] != "lifespan"
            and IN_PROCESS not in scope
            and (path := own_path(scope)) != "/healthz"
        ):
            try:
                await self._start()
            except B4Error as error:
                log.error("%s", describe(error))
                if scope["type"] == "websocket":
                    app = WebSocketClose()
                elif path == "/readyz":  # anyone may call a probe, so there the reason is only logged
                    app = json_response(_NOT_READY, 503)
                else:  # nor has a caller of an app with owners passed its gates yet
                    hidden = B4Error("The app failed to start. The server's log says why.", error.code)
                    app = failure(hidden if self._hides_errors else error)
        await app(scope, receive, send)
