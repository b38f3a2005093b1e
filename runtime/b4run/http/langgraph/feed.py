"""A run's event stream, for the client that started it and any that join."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Collection
from typing import Any

from ...errors import RequestError
from ...runs import RunEvent, Viewer
from ...runs.digest import DIGEST_BYTES
from ...runs.run import MAX_LATE_VIEWERS
from ...support.jsonable import dumps

_END = RunEvent("done", b"")
_BEHIND = {"error": "StreamOverflow", "message": "The client fell too far behind. The run goes on."}


def frame(name: str, data: Any) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (" ".join(name.splitlines()).encode(), dumps(data))


class Feed:
    def __init__(self, resumable: bool) -> None:
        self._resumable = resumable
        self._kept: deque[tuple[int, str, bytes]] = deque()  # the newest frames, with their ids and modes
        self._bytes = self._count = 0
        self._viewers: dict[Viewer, Collection[str]] = {}
        self._ended = False

    def send(self, mode: str, name: str, data: Any) -> None:
        """An event with no mode goes to everyone."""
        text = frame(name, data)
        if self._resumable:
            text = b"%bid: %d\n\n" % (text[:-1], self._count)
            self._kept.append((self._count, mode, text))
            self._count, self._bytes = self._count + 1, self._bytes + len(text)
            while self._bytes > DIGEST_BYTES and len(self._kept) > 1:
                self._bytes -= len(self._kept.popleft()[2])
        for viewer, modes in self._viewers.items():
            if viewer.open and _wanted(mode, modes):
                viewer.put(RunEvent("chunk", text))

    def watch(self, modes: Collection[str] = (), after: int | None = None) -> Viewer:
        """With no `modes`, all that the run has. With `after`, first the kept events that follow that id."""
        self._viewers = {viewer: its for viewer, its in self._viewers.items() if viewer.open}
        if len(self._viewers) > MAX_LATE_VIEWERS:
            raise RequestError(429, "too_many_viewers", "The run has as many viewers as it can have.")
        viewer = Viewer()
        for id, mode, text in self._kept:
            if after is not None and id > after and _wanted(mode, modes):
                viewer.put(RunEvent("chunk", text))
        if self._ended:
            viewer.put(_END)
        else:
            self._viewers[viewer] = modes
        return viewer

    def end(self) -> None:
        self._ended = True
        for viewer in self._viewers:
            if viewer.open:
                viewer.put(_END)
        self._viewers.clear()

    def forget(self) -> None:
        self._kept.clear()


def _wanted(mode: str, modes: Collection[str]) -> bool:
    return not (mode and modes) or mode in modes


async def frames_of(viewer: Viewer, heartbeat: float, on_leave: Callable[[], None]) -> AsyncIterator[bytes]:
    """`on_leave` is called if the client goes before the run ends."""
    try:
        while (events := await viewer.take(heartbeat)) is not None:
            batch = (frame("error", _BEHIND) if name == "detached" else text for name, text in events)
            yield b"".join(batch) if events else b": heartbeat\n\n"
    finally:
        if viewer.open:
            on_leave()
        viewer.close()
