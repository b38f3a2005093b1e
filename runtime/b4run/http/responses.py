"""JSON, errors and event streams, as the wire spells them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from ..errors import B4Error, LimitReached, RequestError, StoreError, describe
from ..runs import Viewer
from ..support.jsonable import dumps, jsonable
from ..support.logs import log

# Both ask proxies to pass each frame on at once.
STREAM_HEADERS = {"cache-control": "no-cache, no-transform", "x-accel-buffering": "no"}


class GateRefusal(Exception):
    """A refusal in the words of the app's own gate."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        self.status, self.body, self.headers = status, body, headers

    def response(self) -> Response:
        if self.body is None or self.status in (204, 304):
            return Response(status_code=self.status, headers=self.headers)
        return json_response(jsonable(self.body, lenient=True), self.status, self.headers)


def json_response(plain: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    headers = {"cache-control": "no-store", **(headers or {})}
    return Response(dumps(plain), status, headers, "application/json")


def run_header(run_id: str) -> dict[str, str]:
    """For every answer that starts or continues a run, on every wire."""
    return {"x-b4-run-id": run_id}


def event_stream(viewer: Viewer, heartbeat_seconds: float, run_id: str) -> Response:
    return _ViewerStream(viewer, heartbeat_seconds, run_id)


class _ViewerStream(StreamingResponse):
    """A disconnect closes the viewer, which ends the frames, so Starlette's task group is not needed."""

    def __init__(self, viewer: Viewer, heartbeat_seconds: float, run_id: str) -> None:
        self._viewer = viewer
        headers = STREAM_HEADERS | run_header(run_id)
        super().__init__(self._frames(heartbeat_seconds), headers=headers, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        leaving = asyncio.create_task(self.listen_for_disconnect(receive))
        leaving.add_done_callback(lambda _: self._viewer.close())
        try:
            with contextlib.suppress(OSError):  # how some servers report a disconnect
                await self.stream_response(send)
        finally:
            leaving.cancel()
            self._viewer.close()

    async def _frames(self, heartbeat_seconds: float) -> AsyncIterator[bytes]:
        while (events := await self._viewer.take(heartbeat_seconds)) is not None:
            batch = b"".join(b"event: %b\ndata: %b\n\n" % (name.encode(), data) for name, data in events)
            yield batch or b": ping\n\n"


def stream_response(frames: AsyncIterator[bytes], headers: Mapping[str, str] | None = None) -> Response:
    return StreamingResponse(
        frames, headers={**STREAM_HEADERS, **(headers or {})}, media_type="text/event-stream"
    )


def run_cancelled(what: str = "run") -> RequestError:
    return RequestError(409, "run_cancelled", f"The {what} was cancelled.")


def failure(error: BaseException, headers: Mapping[str, str] | None = None) -> Response:
    """The response to a run that failed."""
    fields: dict[str, Any] = {"kind": "execution_error", "message": describe(error)}
    if isinstance(error, B4Error) and error.code:
        fields["code"] = error.code.value
    return json_response({"error": jsonable(fields)}, 503 if isinstance(error, StoreError) else 500, headers)


def refusal_response(error: RequestError, headers: Mapping[str, str] | None = None) -> Response:
    if isinstance(error, LimitReached):
        headers = {**(headers or {}), "retry-after": str(error.retry_after_seconds)}
    details = {"code": error.reason, **error.details}
    fields = {"kind": "request_error", "message": str(error), "details": details}
    return json_response({"error": jsonable(fields)}, error.status, headers)


async def _on_refusal(request: Request, error: RequestError) -> Response:
    return refusal_response(error)


async def _on_answer(request: Request, answer: GateRefusal) -> Response:
    return answer.response()


async def _on_no_endpoint(request: Request, error: HTTPException) -> Response:
    reason = "method_not_allowed" if error.status_code == 405 else "not_found"
    return refusal_response(RequestError(error.status_code, reason, error.detail), error.headers)


async def _on_fault(request: Request, error: B4Error) -> Response:
    log.error("%s", describe(error))
    if isinstance(error, StoreError) and getattr(
        request.app.state, "has_owners", False
    ):  # its text can name hosts
        error = StoreError("The store is unavailable. The server's log has the details.", error.code)
    return failure(error)


async def _on_bug(request: Request, error: Exception) -> Response:
    """Starlette raises it again afterwards, for the server to log."""
    return failure(B4Error("Internal server error."))


ERROR_HANDLERS: Mapping[Any, Any] = {
    RequestError: _on_refusal,
    GateRefusal: _on_answer,
    HTTPException: _on_no_endpoint,
    B4Error: _on_fault,
    Exception: _on_bug,
}
