"""Plays the server's part of ASGI's lifespan protocol, for an app that no server will start."""

import asyncio
import contextlib
import contextvars
from typing import Any

from starlette.types import ASGIApp, Message

from ...errors import B4Error
from ...support.logs import log

_RAISE_SECONDS = 1


class _NotLifespan(Exception):
    """The app took the scope for a request's."""


class Lifespan:
    """One start and one stop. Both happen in one task, which anyio's task groups insist on."""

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
