"""Reads what a server answered. There is no I/O here, so both clients share it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, cast

import httpx

from .shapes import Event, Health, Interrupt, MemoryRecord


class ClientError(Exception):
    """A call that was refused, failed or got no whole answer.

    Attributes:
        status: The HTTP status of an error response.
        kind: `request_error` or `execution_error`, if a b4c server worded the error.
        code: The fault's `B4_E` code, if it has one.
        reason: The server's `details.code`, such as `run_in_flight`, or one of these: `execution_error` (the
            run or the store failed), `no_answer` (the connection failed or timed out), `stream_broken` (the
            stream ended before `done`), `detached` (the server dropped this viewer), `invalid_response` (no
            b4c server gives such an answer), `no_app` (a client with no URL is outside an app) and
            `own_thread` (a run called its own thread). It is None for an error from a proxy or your own gate.
        details: The `details` of the server's error.
        body: The response's JSON or text.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        kind: str | None = None,
        code: str | None = None,
        reason: str | None = None,
        details: Mapping[str, Any] | None = None,
        body: Any = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind
        self.code = code
        self.reason = reason
        self.details = details or {}
        self.body = body


def json_of(response: httpx.Response) -> Any:
    if not response.is_success:
        raise error_of(response)
    try:
        return response.json()
    except ValueError:
        raise error_of(response) from None


def nothing(response: httpx.Response) -> None:
    if response.status_code != 204:
        raise error_of(response)


def candidates_of(response: httpx.Response) -> list[MemoryRecord]:
    match json_of(response):
        case {"candidates": list(candidates)}:
            return candidates
    raise error_of(response)


def files_of(response: httpx.Response) -> list[Any]:
    match json_of(response):
        case {"files": list(files)}:
            return files
    raise error_of(response)


def content_of(response: httpx.Response) -> bytes:
    """A proxy's own page, such as one for signing in, is no attachment."""
    if response.status_code != 200 or "content-disposition" not in response.headers:
        raise error_of(response)
    return response.content


def acknowledged(response: httpx.Response) -> None:
    json_of(response)


def interrupts_of(response: httpx.Response) -> list[Interrupt]:
    match json_of(response):
        case {"interrupts": list(interrupts)}:
            return interrupts
    raise error_of(response)


def approvals_of(response: httpx.Response) -> list[Any]:
    match json_of(response):
        case {"approvals": list(approvals)}:
            return approvals
    raise error_of(response)


def runs_of(response: httpx.Response) -> Any:
    match page := json_of(response):
        case {"runs": list()}:
            return page
    raise error_of(response)


def usage_of(response: httpx.Response) -> list[Any]:
    match json_of(response):
        case {"usage": list(rows)}:
            return rows
    raise error_of(response)


def health_of(response: httpx.Response) -> Health:
    match response.status_code, body := _body(response):
        case (200, {"status": "ready"}) | (503, {"status": "not_ready"}):
            return cast(Health, body)
    raise error_of(response)


def output_of(response: httpx.Response) -> Any:
    """The output at the end of a whole stream, or the error that `runs/wait` would have given."""
    if not is_stream(response):
        raise error_of(response)
    reader = EventReader()
    events = list(reader.feed(response.content))
    if not reader.done:
        raise broken_stream()
    match events[-1]["data"]:
        case {"outcome": "failed", "output": {"error": str(message)}}:
            raise ClientError(message, kind="execution_error", reason="execution_error")
        case {"outcome": "cancelled"}:
            raise ClientError("The run was cancelled.", kind="request_error", reason="run_cancelled")
        case {"output": output}:
            return output
    raise error_of(response)


def is_stream(response: httpx.Response) -> bool:
    media_type: str = response.headers.get("content-type", "").partition(";")[0]
    return response.is_success and media_type.strip().lower() == "text/event-stream"


def error_of(response: httpx.Response) -> ClientError:
    status, body = response.status_code, _body(response)
    if response.is_success:
        message = "The answer is not one that a b4c server gives. Check the URL."
        return ClientError(message, status=status, reason="invalid_response", body=body)
    match body:
        case {"error": {"message": str(message)}}:
            fields: dict[str, Any] = response.json()["error"]
            details = fields["details"] if isinstance(fields.get("details"), dict) else {}
            kind, code = fields.get("kind"), fields.get("code")
            reason = details.get("code", kind)
            return ClientError(
                message, status=status, kind=kind, code=code, reason=reason, details=details, body=body
            )
        case {"error": str(message)}:  # the usual words of an app's own gate
            return ClientError(message, status=status, body=body)
    message = response.reason_phrase or f"Status {status}"
    if location := response.headers.get("location"):
        message += f", to {location}. Redirects are not followed."
    return ClientError(message, status=status, body=body)


def broken_stream() -> ClientError:
    return ClientError("The stream ended before the run did.", reason="stream_broken")


def _detached(data: object) -> ClientError:
    details = data if isinstance(data, dict) else {}
    message = f"The server detached this viewer ({details.get('reason', 'no reason given')})."
    return ClientError(message, reason="detached", details=details)


def _body(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return response.text


class EventReader:
    """Splits server-sent events as bytes: as text, U+2028 and the like would end a line too."""

    def __init__(self) -> None:
        self.done = False
        self._line = bytearray()
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """The events that this chunk completes, up to `done`. It raises after `detached`."""
        for line in self._lines(chunk):
            field, _, value = line.partition(b":")
            if field == b"event":
                self._name = value
            elif field == b"data":
                self._data.append(value)
            elif not line and (event := self._take()):
                self.done = event["event"] == "done"
                yield event
                if self.done:
                    return
                if event["event"] == "detached":
                    raise _detached(event["data"])

    def _lines(self, chunk: bytes) -> Iterator[bytes]:
        for piece in chunk.splitlines(keepends=True):
            ends_a_crlf = self._after_cr and piece == b"\n"  # which two chunks shared
            self._after_cr = piece.endswith(b"\r")
            self._line += piece.rstrip(b"\r\n")
            if piece.endswith((b"\r", b"\n")) and not ends_a_crlf:
                yield bytes(self._line)
                self._line.clear()

    def _take(self) -> Event | None:
        name, data = self._name.strip() or b"message", self._data
        self._name, self._data = b"", []
        if not data:
            return None
        try:
            return cast(Event, {"event": name.decode(), "data": json.loads(b"\n".join(data))})
        except ValueError:
            raise ClientError("An event's data is not JSON.", reason="invalid_response") from None
