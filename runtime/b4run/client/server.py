"""Where a client's requests go, and what each one carries."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx

from .answers import ClientError, broken_stream
from .calls import Request

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Destination:
    def __init__(
        self, url: str, api_key: str | None, headers: Mapping[str, str] | None, timeout_seconds: float | None
    ) -> None:
        self._url = _base_url(url)
        self._timeout_seconds = timeout_seconds
        self._headers = {b"content-type": b"application/json"}
        key = {"authorization": f"Bearer {api_key.strip()}"} if api_key and api_key.strip() else {}
        for name, value in (*key.items(), *(headers or {}).items()):
            self._headers |= _header(name, value)

    def arguments(self, request: Request) -> dict[str, Any]:
        """For httpx's `request` and `stream`."""
        content: str | bytes | None = None
        headers = self._headers
        if request.body is not None:
            content = json.dumps(request.body, allow_nan=False, default=_plain)
        elif request.file:
            content, headers = request.file[0], headers | _header("content-type", request.file[1])
        key = request.idempotency_key
        read_seconds = None if request.lasts_a_run else self._timeout_seconds
        return {
            "method": request.method,
            "url": str(self._url).rstrip("/") + request.path,
            "content": content,
            "headers": headers | ({} if key is None else _header("idempotency-key", key)),
            "timeout": httpx.Timeout(self._timeout_seconds, read=read_seconds),
            "follow_redirects": False,  # one must not carry the headers elsewhere
        }

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            where = self._url.copy_with(userinfo=b"")
            message = f"Got no answer from a server at {where}: {str(error) or type(error).__name__}"
            raise ClientError(message, reason="no_answer") from error


@contextmanager
def reading_events() -> Iterator[None]:
    """Wraps the reading of a stream that has begun."""
    try:
        yield
    except httpx.RequestError as error:
        raise broken_stream() from error


def _header(name: str, value: str) -> dict[bytes, bytes]:
    # Checked here because httpx's own complaint would quote the value, which may be a secret.
    if not _HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
        raise ValueError("a header needs a plain name, and a value of one line")
    return {name.lower().encode(): os.fsencode(value.strip())}


def _base_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise ValueError(f"the URL is not valid: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("the URL must start with http:// or https://, and then name a host")
    if "?" in str(url) or "#" in str(url) or not 0 <= (url.port or 0) < 2**16:
        raise ValueError("the URL can have a port up to 65535 and a path, but no query or fragment")
    return url


def _plain(value: object) -> Any:
    if isinstance(value, Mapping):  # such as a route's read-only `ctx.middleware`
        return dict(value)
    if dump := getattr(value, "model_dump", None):  # a pydantic model, or a LangChain message
        return dump(mode="json", by_alias=True)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")
