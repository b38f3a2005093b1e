"""Limits what a client can make the server hold, and for how long, before the app sees its request.

uvicorn's httptools protocol has no such limits. The server calls `tick` each second, so a request sets no
timer, and time for which the event loop was blocked does not count against the client.
"""

from typing import Literal

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ...errors import RequestError
from ..responses import refusal_response

MAX_HEAD_BYTES = 64 * 1024
MAX_HEADERS = 200
MAX_PIPELINED = 1000
WAIT_SECONDS = 30  # for all of the headers, and for more of the body
MIN_BODY_BYTES_PER_SECOND = 500
_LINGER_SECONDS = 2


class LimitedConnection(HttpToolsProtocol):
    _awaited: Literal["request", "headers", "body"] = "request"
    _waited = 0.0  # seconds
    _unparsed = 0  # bytes since the parser last finished the headers, a part of the body or a request
    _header_count = 0
    _refusal: RequestError | None = None
    url = b""

    def data_received(self, data: bytes) -> None:
        if self._refusal:
            return
        if self._awaited == "request":
            self._awaited, self._waited = "headers", 0
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEAD_BYTES and not self._refusal:
            self._refuse(self._too_large())

    def on_headers_complete(self) -> None:
        self._check_headers()
        if len(self.pipeline) >= MAX_PIPELINED:
            self._refusal = RequestError(429, "too_many_requests", "Too many requests are pipelined.")
            raise self._refusal
        super().on_headers_complete()
        self._awaited, self._waited, self._unparsed = "body", 0, 0
        self._header_count = len(self.headers)

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        if self._waited and not self.cycle.response_complete:  # a body that nobody reads earns no time
            self._waited = max(0, self._waited - len(body) / MIN_BODY_BYTES_PER_SECOND)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if len(self.headers) != self._header_count:  # uvicorn adds trailers to the headers
            self._check_headers()
        self._awaited, self._waited, self._unparsed = "request", 0, 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        """uvicorn calls this when a parser callback raises, which is the only way to stop the parser."""
        if self._refusal:
            self._refuse(self._refusal)
        else:
            super().send_400_response(msg)

    def tick(self) -> None:
        if self._refusal or self._is_servers_turn():
            return
        self._waited += 1
        if self._awaited == "request":
            # uvicorn's own timer does not run before the first request, or after an unread body.
            if self._waited > self.timeout_keep_alive and not self.timeout_keep_alive_task:
                self.transport.close()
        elif self._waited > WAIT_SECONDS:
            message = f"The request's {self._awaited} did not arrive in time."
            self._refuse(RequestError(408, "request_timeout", message))

    def _is_servers_turn(self) -> bool:
        if not self.cycle or self.cycle.response_complete:
            return False
        if self._awaited != "body":
            return True
        return bool(self.flow.read_paused or self.pipeline or self.cycle.waiting_for_100_continue)

    def _check_headers(self) -> None:
        size = len(self.url)
        for name, value in self.headers:
            size += len(name) + len(value)
        if size > MAX_HEAD_BYTES or len(self.headers) > MAX_HEADERS:
            self._refusal = self._too_large()
            raise self._refusal

    def _too_large(self) -> RequestError:
        if len(self.url) > MAX_HEAD_BYTES:
            return RequestError(414, "url_too_long", f"The URL is longer than {MAX_HEAD_BYTES} bytes.")
        limits = f"{MAX_HEADERS} headers, of {MAX_HEAD_BYTES} bytes in all with its URL"
        return RequestError(431, "headers_too_large", f"A request can have at most {limits}.")

    def _refuse(self, error: RequestError) -> None:
        self._refusal = error
        cycle = self.cycle
        if self.transport.is_closing():
            return
        if self._awaited == "body":
            can_answer = not (cycle.response_started or self.pipeline)
        else:
            can_answer = not cycle or cycle.response_complete
        if not can_answer:  # the refusal would be taken for another response, or for a part of one
            self.transport.abort()
            return
        if cycle and not cycle.response_complete:
            cycle.disconnected, cycle.waiting_for_100_continue = True, False
            cycle.message_event.set()
        response = refusal_response(error, {"connection": "close"})
        headers = b"".join(b"%b: %b\r\n" % header for header in response.raw_headers)
        self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[error.status], headers, bytes(response.body)))
        # Closing with input unread would reset the connection, and the client might not see the answer.
        self.transport.write_eof()
        self.flow.resume_reading()
        self.loop.call_later(_LINGER_SECONDS, self.transport.abort)
