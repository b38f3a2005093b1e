"""The app's HTTP interface, gates included, with no socket."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import httpx
from starlette.types import Receive, Scope, Send

from b4run.http.access.sign_in import CALLER
from b4run.runs import Caller

from .models import Fixtures, Models, as_fixtures
from .models.session import raise_misses
from .principals import Who, as_principal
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
    """An httpx client that calls the app in this process, through its gates.

    It shares threads and memories with `AgentHarness`. A response arrives whole, when its stream has ended,
    and an answer to `/b4/approvals` returns when the run has ended or paused again. `B4_API_KEY` is sent if
    it is set; to test without it, delete `headers["authorization"]`.
    """

    def __init__(self, app: "LoadedApp", fixtures: Fixtures = None, *, principal: Who = None) -> None:
        self.app, self.models = app, Models()
        self.principal = as_principal(principal)
        self.add_fixtures(fixtures)
        transport = _Transport(self)
        super().__init__(
            base_url="http://localhost", transport=transport, headers=key_header(), trust_env=False
        )

    def acting_as(self, principal: Who) -> "ProtocolClient":
        """A client with the same fixtures that is signed in already. The other gates still judge it."""
        client = ProtocolClient(self.app, principal=principal)
        client.models = self.models
        return client

    def add_fixtures(self, fixtures: Fixtures) -> None:
        """Adds answers for the model: a script, a list of fixtures, or a path from the app's root."""
        self.models.add(as_fixtures(fixtures, Path(self.app.root)))


class _Transport(httpx.BaseTransport):
    def __init__(self, client: ProtocolClient) -> None:
        self._client, self._server = client, client.app.asgi()
        self._asgi = httpx.ASGITransport(self._serve, raise_app_exceptions=False)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        __tracebackhide__ = True
        request.read()
        earlier = len(self._client.models.misses)
        response = self._client.app.call(self._send(request))
        raise_misses(self._client.models, earlier)
        return response

    async def _send(self, request: httpx.Request) -> httpx.Response:
        with self._client.models.active():
            response = await self._asgi.handle_async_request(request)
        body = b"".join([piece async for piece in response.aiter_raw()])
        # An answer to `/b4/approvals` gets its 202 before the run ends, and a test looks at once.
        is_answer = response.status_code == 202 and request.url.path.startswith("/b4/approvals/")
        if is_answer and (run := self._client.app.runner.live_run(json.loads(body)["thread_id"])):
            await run.result()
        return httpx.Response(response.status_code, headers=response.headers, stream=httpx.ByteStream(body))

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        principal = self._client.principal
        await self._server({**scope, CALLER: Caller(principal)} if principal else scope, receive, send)
