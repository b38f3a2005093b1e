"""The response: one run's events, for as long as its client stays."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from ag_ui.core import BaseEvent
from ag_ui.encoder import EventEncoder
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from ...errors import B4Error
from ...runs import Run
from ...runs.run import DeltaEvent, Result
from ..responses import STREAM_HEADERS, run_header
from .outbound import AguiTranslator

_ENCODER = EventEncoder()


def whole_stream(events: Iterable[BaseEvent]) -> Response:
    return Response(_encoded(events), headers=STREAM_HEADERS, media_type="text/event-stream")


class RunStream(StreamingResponse):
    """An AG-UI client cannot reattach, so the run is cancelled if the response ends before it does."""

    def __init__(
        self,
        run: Run,
        translator: AguiTranslator,
        opening: Sequence[BaseEvent],
        state_after: Callable[[Result], Awaitable[Mapping[str, Any] | None]],
        heartbeat_seconds: float,
    ) -> None:
        self._run, self._viewer, self._translator = run, run.watch(), translator
        self._opening, self._state_after = opening, state_after
        self._run_ended = False
        headers = STREAM_HEADERS | run_header(run.id)
        super().__init__(self._frames(heartbeat_seconds), headers=headers, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # On some servers Starlette notices a disconnect only at the next write, which may be long in coming.
        sending = asyncio.create_task(self.stream_response(send))
        leaving = asyncio.create_task(self.listen_for_disconnect(receive))
        try:
            await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                with contextlib.suppress(OSError):  # how those servers report it
                    sending.result()
        finally:
            sending.cancel()
            leaving.cancel()
            self._viewer.close()
            if not self._run_ended:
                self._run.cancel()

    async def _frames(self, heartbeat_seconds: float) -> AsyncIterator[bytes]:
        translator = self._translator
        yield _encoded(self._opening)
        last_write = time.monotonic()
        while (events := await self._viewer.take(heartbeat_seconds)) is not None:
            batch: list[BaseEvent] = []
            for event in events:
                if event.name == "done":
                    self._run_ended = True
                    result = await self._run.result()
                    batch += translator.finish(result, await self._state_after(result))
                elif event.name == "detached":
                    self._run.cancel()
                    error = B4Error("The client fell too far behind, so the run was cancelled.")
                    batch += translator.finish(Result(error=error))
                else:
                    message_id = event.message_id if isinstance(event, DeltaEvent) else None
                    batch += translator.translate(event.name, json.loads(event.json), message_id)
            # A child's tokens translate to nothing, so a busy run can be a silent stream.
            if batch or not events or 0 < heartbeat_seconds < time.monotonic() - last_write:
                yield _encoded(batch) or b": ping\n\n"
                last_write = time.monotonic()


def _encoded(events: Iterable[BaseEvent]) -> bytes:
    return "".join(map(_ENCODER.encode, events)).encode()
