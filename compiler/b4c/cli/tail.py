"""`b4c threads tail`: reads a thread's stream from a server."""

import http.client
import json
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator
from typing import Any

import click

from b4c.errors import EnvironmentFault

from .terminal import complain, printable
from .transcript import Transcript

_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*:([^\r\n\0]*)", re.ASCII)


def follow(url: str, thread: str, headers: Iterable[str], as_json: bool) -> None:
    transcript = Transcript()
    problem = "the stream ended before the run did"
    with _open(url, thread, _headers(headers)) as response:
        for name, data in _events(response):
            if as_json:
                click.echo(json.dumps({"event": name, "data": data}))
            else:
                transcript.show(name, data)
            if name == "done":
                return
            if name == "detached":
                problem = f"the server detached this viewer ({printable(str(data.get('reason')))})"
                break
    transcript.end_line()
    complain(f"{problem}. Run the command again to catch up.")
    raise click.exceptions.Exit(1)


def _headers(given: Iterable[str]) -> dict[str, str]:
    headers = {"accept": "text/event-stream"}
    if key := os.environ.get("B4_API_KEY", "").strip():
        given = (f"authorization: Bearer {key}", *given)
    for text in given:
        if not (match := _HEADER.fullmatch(text)):  # not quoted, as it may hold a secret
            raise EnvironmentFault("a header must be one line of the form 'name: value'")
        headers[match[1].lower()] = match[2].strip()
    return headers


def _open(url: str, thread: str, headers: dict[str, str]) -> http.client.HTTPResponse:
    if not url.lower().startswith(("http://", "https://")):
        raise EnvironmentFault(f"--url must start with http:// or https://, but is {url!r}")
    try:
        path = f"/threads/{urllib.parse.quote(thread, safe='')}/runs/stream"
        request = urllib.request.Request(url.rstrip("/") + path)
        for name, value in headers.items():
            request.add_unredirected_header(name, value)  # a redirect must not carry a key elsewhere
        response: http.client.HTTPResponse = urllib.request.urlopen(request)
    except urllib.error.HTTPError as refusal:
        raise EnvironmentFault(f"{url} answered {refusal.code}: {_reason(refusal)}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise EnvironmentFault(
            f"no answer from a server at {url}: {getattr(error, 'reason', error)}"
        ) from None
    if response.headers.get_content_type() != "text/event-stream":
        response.close()
        raise EnvironmentFault(f"{url} answered {response.status}, and not as a b4c server does")
    return response


def _reason(refusal: urllib.error.HTTPError) -> str:
    try:
        error = json.load(refusal)["error"]
        return printable(str(error["message"] if isinstance(error, dict) else error))
    except (ValueError, KeyError, TypeError, OSError, http.client.HTTPException):
        return printable(refusal.reason)


def _events(lines: Iterable[bytes]) -> Iterator[tuple[str, Any]]:
    """Stops early if the connection breaks, even in the middle of an event."""
    name, data = "message", list[str]()
    try:
        for line in lines:
            field, colon, value = line.decode().rstrip("\r\n").partition(":")
            if field == "event":
                name = value.strip()
            elif field == "data":
                data.append(value)
            elif not (field or colon):
                if data:
                    yield name, json.loads("\n".join(data))
                name, data = "message", []
    except (OSError, ValueError, http.client.HTTPException):
        return
