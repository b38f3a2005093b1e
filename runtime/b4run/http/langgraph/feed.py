"""A run's event stream, for the client that started it and any that join."""

import asyncio
import contextlib
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Callable, Collection, Iterator
from typing import Any

from ...errors import RequestError
from ...runs import Run, RunEvent, Viewer
from ...runs.digest import DIGEST_BYTES
from ...runs.run import MAX_LATE_VIEWERS
from ...support.jsonable import dumps

HEARTBEAT = b": heartbeat\n\n"
_END = RunEvent("done", b"")
_MOST_BEHIND = 8  # runs that a thread's stream has yet to send
_BEHIND = {"error": "StreamOverflow", "message": "The client fell too far behind. The run goes on."}


def frame(name: str, data: Any, id: int | None = None) -> bytes:
    last = b"" if id is None else b"id: %d\n" % id
    return b"event: %b\ndata: %b\n%b\n" % (" ".join(name.splitlines()).encode(), dumps(data), last)


class Feed:
    def __init__(self, resumable: bool) -> None:
        self.resumable = resumable
        self._kept: deque[tuple[int, str, bytes]] = deque()  # the newest frames, with their ids and modes
        self._bytes = self._count = 0
        self._viewers: dict[Viewer, Collection[str]] = {}
        self.has_ended = False
        self.is_whole = False  # it has told how its background run ended

    def send(self, mode: str, name: str, data: Any) -> None:
        """An event with no mode goes to everyone."""
        if not (self._viewers or self.resumable):
            return
        text = frame(name, data, self._count if self.resumable else None)
        if self.resumable:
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
        if self.has_ended:
            viewer.put(_END)
        else:
            self._viewers[viewer] = modes
        return viewer

    def end(self) -> None:
        self.has_ended = True
        for viewer in self._viewers:
            if viewer.open:
                viewer.put(_END)
        self._viewers.clear()

    def forget(self) -> None:
        self._kept.clear()


Starts = asyncio.Queue[tuple[Run, Viewer | None]]


class Feeds:
    """Finds the feeds of this process's runs. One lasts as long as its run or a client holds it."""

    def __init__(self) -> None:
        self._by_run = weakref.WeakValueDictionary[str, Feed]()
        self._live: dict[str, tuple[Run, Feed]] = {}  # each thread's run in flight
        self._followers: dict[str, list[Starts]] = {}

    def of(self, run_id: str) -> Feed:
        """Of a background run, which a client can join before it starts."""
        return self._by_run.setdefault(run_id, Feed(resumable=False))

    def announce(self, run: Run, feed: Feed) -> None:
        """Before the run's first step."""
        self._live[run.thread_id] = run, feed
        for starts in self._followers.get(run.thread_id, ()):
            _offer(starts, run, feed)

    def retire(self, thread_id: str, feed: Feed) -> None:
        if self._live.get(thread_id, (None, None))[1] is feed:
            del self._live[thread_id]

    @contextlib.contextmanager
    def following(self, thread_id: str) -> Iterator[Starts]:
        """The thread's runs as they start here, each with its events."""
        starts: Starts = asyncio.Queue(_MOST_BEHIND)
        if live := self._live.get(thread_id):
            _offer(starts, *live)
        (followers := self._followers.setdefault(thread_id, [])).append(starts)
        try:
            yield starts
        finally:
            followers.remove(starts)
            if not followers:
                del self._followers[thread_id]


def _offer(starts: Starts, run: Run, feed: Feed) -> None:
    if not starts.full():
        try:
            starts.put_nowait((run, feed.watch()))
        except RequestError:  # it has too many viewers, so this one gets only the state at its end
            starts.put_nowait((run, None))


def _wanted(mode: str, modes: Collection[str]) -> bool:
    return not (mode and modes) or mode in modes


async def frames_of(
    viewer: Viewer, heartbeat: float, on_leave: Callable[[], None] = lambda: None
) -> AsyncGenerator[bytes, None]:
    """`on_leave` is called if the client goes before the run ends."""
    try:
        while (events := await viewer.take(heartbeat)) is not None:
            batch = (frame("error", _BEHIND) if name == "detached" else text for name, text in events)
            yield b"".join(batch) if events else HEARTBEAT
    finally:
        if viewer.open:
            on_leave()
        viewer.close()
