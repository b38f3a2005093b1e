"""Many streams at once on one process. Each turn is on a new thread: a tool call, then a 50-token answer."""

import asyncio
import json
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import uvloop

from tests.support.server import Server, user

from .load_model import TOKENS
from .measure import Figure, interleaved, memory_megabytes
from .server import ROUTE, parcel_app

_BODY = json.dumps({"route": ROUTE, "input": user("Where is parcel P7?")})
_TURN_SECONDS = 180  # after which a turn has failed


class _Load:
    def __init__(self, server: Server, streams: int) -> None:
        self._port, self._streams = server.http.base_url.port, streams
        self.failures = 0

    def turns_per_second(self, turns: int) -> float:
        """Of those that succeed."""
        remaining, failures = iter(range(turns)), self.failures

        async def client() -> None:
            for _ in remaining:
                if fault := await self._turn():
                    self.failures += 1
                    print(f"A turn failed: {fault}", file=sys.stderr)

        async def clients() -> None:
            await asyncio.gather(*(client() for _ in range(self._streams)))

        started = time.perf_counter()
        uvloop.run(clients())
        return (turns - self.failures + failures) / (time.perf_counter() - started)

    async def _turn(self) -> str | None:
        """What went wrong. On bare sockets, since an HTTP client would need as much CPU as the server."""
        request = (
            f"POST /threads/{uuid.uuid4()}/runs/stream HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n"
            f"content-type: application/json\r\ncontent-length: {len(_BODY)}\r\n\r\n{_BODY}"
        )
        try:
            async with asyncio.timeout(_TURN_SECONDS):
                reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
                try:
                    writer.write(request.encode())
                    response = await reader.read()
                finally:
                    writer.close()
        except OSError as error:  # a timeout is one too
            return repr(error)
        events, _, output = response.partition(b"event: done\n")
        is_whole = events.count(b"event: chunk\n") == TOKENS and b"in the van" in output
        return None if is_whole else repr(response[-300:])


def figures(folder: Path, streams: int = 200, turns: int = 10_000) -> Iterator[Figure]:
    bundle, here = parcel_app(folder / "app").build(), Path(__file__).parent
    with Server(folder, arguments=[str(here / "load_model.py")]) as model:
        env = {"OPENAI_BASE_URL": str(model.http.base_url.join("/v1")), "OPENAI_API_KEY": "sk-scripted-model"}
        with (
            Server(bundle, env) as server,
            Server(folder, env, [str(here / "baseline_server.py")]) as by_hand,
        ):
            ours, theirs = _Load(server, streams), _Load(by_hand, streams)
            ours.turns_per_second(turns // 10)
            early = memory_megabytes(server.process.pid)
            ours.turns_per_second(turns - turns // 10)
            late = memory_megabytes(server.process.pid)
            yield Figure(f"Memory at turn {turns:,} / at turn {turns // 10:,}", "MB", late, early, 1.1)
            theirs.turns_per_second(10)  # its first turns import and connect
            rate, base = interleaved(
                3, lambda: ours.turns_per_second(2 * streams), lambda: theirs.turns_per_second(2 * streams)
            )
    yield Figure(
        f"{streams} streams at once / hand-written server", "turns/s", rate, base, 1.7, at_least=True
    )
    yield Figure("Turns that failed", "turns", ours.failures, limit=0)
    # A baseline that fails is no baseline.
    yield Figure("Turns that failed on the hand-written server", "turns", theirs.failures, limit=0)
