"""The app's HTTP interface, gates included, with no socket."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import httpx

from .models import Fixtures, Models, as_fixtures
from .models.misses import raise_misses
from .results import Event

if TYPE_CHECKING:
    from .app import LoadedApp


def read_events(response: httpx.Response) -> list[Event]:
    """The server-sent events of a run. Those of AG-UI, which have no name, are called `message`."""
    __tracebackhide__ = True
    response.read()
    if not response.headers.get("content-type", "").startswith("text/event-stream"):
        raise AssertionError(f"The response is no event stream: {response.status_code} {response.text}")
    events = []
    for frame in response.text.split("\n\n"):
        fields = dict(line.split(": ", 1) for line in frame.split("\n") if ": " in line)
        if "data" in fields:
            events.append(Event(fields.get("event", "message"), json.loads(fields["data"])))
    return events


def key_header() -> dict[str, str]:
    key = os.environ.get("B4_API_KEY", "").strip()
    return {"authorization": f"Bearer {key}"} if key else {}


class ProtocolClient(httpx.Client):
    """A response arrives whole, when its stream has ended. `B4_API_KEY` is sent, if it is set."""

    def __init__(self, app: "LoadedApp", fixtures: Fixtures = None) -> None:
        self.app, self.models = app, Models()
        self.add_fixtures(fixtures)
        transport = _Transport(app, self.models)
        super().__init__(
            base_url="http://localhost", transport=transport, headers=key_header(), trust_env=False
        )

    def add_fixtures(self, fixtures: Fixtures) -> None:
        self.models.add(as_fixtures(fixtures, Path(self.app.root)))


class _Transport(httpx.BaseTransport):
    def __init__(self, app: "LoadedApp", models: Models) -> None:
        self._app, self._models = app, models
        self._asgi = httpx.ASGITransport(app.asgi(), raise_app_exceptions=False)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        __tracebackhide__ = True
        request.read()
        earlier = len(self._models.misses)
        response = self._app.call(self._send(request))
        raise_misses(self._models, earlier)
        return response

    async def _send(self, request: httpx.Request) -> httpx.Response:
        with self._models.active():
            response = await self._asgi.handle_async_request(request)
        body = b"".join([piece async for piece in response.aiter_raw()])
        return httpx.Response(response.status_code, headers=response.headers, stream=httpx.ByteStream(body))
