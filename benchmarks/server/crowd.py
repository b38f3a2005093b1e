"""Many clients at once, each taking one turn after another on new threads."""

import asyncio
import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvloop

from tests.support.apps import REPOSITORY
from tests.support.server import Server, read_events

from .contenders import Contender
from .turn import stream_path

STREAMS = 200
_TURN_SECONDS = 180  # after which a turn has failed


@contextmanager
def load_model() -> Iterator[dict[str, str]]:
    """The environment that leads a server to it."""
    with Server(REPOSITORY, arguments=["-m", f"{__package__}.load_model"]) as model:
        yield {"OPENAI_BASE_URL": str(model.http.base_url.join("/v1")), "OPENAI_API_KEY": "sk-scripted-model"}


class Crowd:
    def __init__(self, server: Contender, streams: int) -> None:
        self._server, self._streams = server, streams
        self.failures = 0

    def turns_per_second(self, turns: int) -> float:
        """Of those that succeed."""
        remaining, failures = iter(range(turns)), self.failures

        async def client() -> None:
            for _ in remaining:
                if fault := await self._turn():
                    self.failures += 1
                    print(f"A turn failed on {self._server.name}: {fault}", file=sys.stderr)

        async def clients() -> None:
            await asyncio.gather(*(client() for _ in range(self._streams)))

        started = time.perf_counter()
        uvloop.run(clients())
        return (turns - self.failures + failures) / (time.perf_counter() - started)

    async def _turn(self) -> str | None:
        """What went wrong. On bare sockets, since an HTTP client would need as much CPU as the server."""
        body = json.dumps(self._server.wire.body)
        request = (
            f"POST {stream_path()} HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}"
        )
        try:
            async with asyncio.timeout(_TURN_SECONDS):
                reader, writer = await asyncio.open_connection("127.0.0.1", self._server.http.base_url.port)
                try:
                    writer.write(request.encode())
                    response = await reader.read()
                finally:
                    writer.close()
        except OSError as error:  # a timeout is one too
            return repr(error)
        # No server splits an event between HTTP chunks, so their framing is just lines to skip.
        is_complete = response.endswith(b"\r\n0\r\n\r\n")
        if is_complete and self._server.wire.is_whole(list(read_events(response.decode().splitlines()))):
            return None
        return repr(response[-300:])
