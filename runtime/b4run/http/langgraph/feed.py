"""A run's event stream, for the client that started it and any that join."""

import asyncio
import contextlib
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ...api.store import Thread, next_serial
from ...errors import RequestError
from ...runs import Run, RunEvent, Viewer
from ...runs.digest import DIGEST_BYTES
from ...runs.run import MAX_LATE_VIEWERS
from ...support.jsonable import dumps

HEARTBEAT = b": heartbeat\n\n"
_END = RunEvent("done", b"")
_REPLAY_SECONDS = 120  # after a run's end
_MOST_BEHIND = 8  # runs that a thread's stream has yet to send
_BEHIND = {"error": "StreamOverflow", "message": "The client fell too far behind. The run goes on."}


class EventId(NamedTuple):
    """In a thread's stream."""

    serial: int  # of the run's start, or of a reading of the state between runs
    number: int

    def __str__(self) -> str:
        return f"{self.serial}-{self.number}"


class Start(NamedTuple):
    """What a thread's stream needs of a run. It outlasts the run, so it has no input or context."""

    serial: int
    thread_id: str
    run_id: str
    route: str
    params: Mapping[str, Any]


def frame(name: str, data: Any, id: int | EventId | None = None) -> bytes:
    return _with_id(b"event: %b\ndata: %b\n" % (" ".join(name.splitlines()).encode(), dumps(data)), id)


def _with_id(lines: bytes, id: int | EventId | None) -> bytes:
    return lines + (b"\n" if id is None else f"id: {id}\n\n".encode())


class Feed:
    def __init__(self, resumable: bool) -> None:
        self.resumable = resumable
        self._kept: deque[tuple[int, str, bytes]] = deque()  # the newest events, with their ids and modes
        self._bytes = self.count = 0
        self._viewers: dict[Viewer, Callable[[int, str, bytes], bytes | None]] = {}  # and what frames theirs
        self.start: Start | None = None
        self.has_ended = False
        self.is_whole = False  # it has told how its background run ended

    def send(self, mode: str, name: str, data: Any) -> None:
        """An event with no mode goes to everyone."""
        if not (self._viewers or self.resumable):
            return
        event = self.count, mode, frame(name, data)[:-1]
        self.count += 1
        if self.resumable:
            self._kept.append(event)
            self._bytes += len(event[2])
            while self._bytes > DIGEST_BYTES and len(self._kept) > 1:
                self._bytes -= len(self._kept.popleft()[2])
        for viewer, framed in self._viewers.items():
            if viewer.open and (text := framed(*event)):
                viewer.put(RunEvent("chunk", text))

    @property
    def can_replay(self) -> bool:
        return bool(self._kept)

    def watch(self, modes: Collection[str] = (), after: int | None = None) -> Viewer:
        """With no `modes`, all that the run has. With `after`, first the kept events that follow that id."""

        def framed(id: int, mode: str, lines: bytes) -> bytes | None:
            return _with_id(lines, id if self.resumable else None) if _wanted(mode, modes) else None

        return self._add_viewer(framed, after)

    def watch_in_thread(self, serial: int, first: int | None) -> Viewer:
        """Numbered from 1, after the `metadata` that a thread's stream sends itself. Replays from `first`."""

        def framed(id: int, mode: str, lines: bytes) -> bytes | None:
            is_sent = lines.startswith(b"event: metadata\n")
            return None if is_sent else _with_id(lines, EventId(serial, id + 1))

        return self._add_viewer(framed, None if first is None else first - 2)

    def _add_viewer(self, framed: Callable[[int, str, bytes], bytes | None], after: int | None) -> Viewer:
        self._viewers = {viewer: its for viewer, its in self._viewers.items() if viewer.open}
        if len(self._viewers) > MAX_LATE_VIEWERS:
            raise RequestError(429, "too_many_viewers", "The run has as many viewers as it can have.")
        viewer = Viewer()
        for event in self._kept:
            if after is not None and event[0] > after and (text := framed(*event)):
                viewer.put(RunEvent("chunk", text))
        if self.has_ended:
            viewer.put(_END)
        else:
            self._viewers[viewer] = framed
        return viewer

    def end(self) -> None:
        self.has_ended = True
        for viewer in self._viewers:
            if viewer.open:
                viewer.put(_END)
        self._viewers.clear()
        # The timer also keeps the feed itself, for a client that comes back.
        asyncio.get_running_loop().call_later(_REPLAY_SECONDS, self._forget)

    def _forget(self) -> None:
        if self.has_ended:  # a background run can be tried again
            self._kept.clear()


Starts = asyncio.Queue[tuple[Start, Feed, Viewer | None]]


class Feeds:
    """Finds the feeds of this process's runs. One lasts as long as its run or a client holds it."""

    def __init__(self) -> None:
        self._by_run = weakref.WeakValueDictionary[str, Feed]()
        self.direct = weakref.WeakValueDictionary[str, Feed]()  # of runs that this wire started, by id
        self._live: dict[str, Feed] = {}  # each thread's run in flight
        self._resumable = weakref.WeakSet[Feed]()
        self._followers: dict[str, list[Starts]] = {}

    def of(self, run_id: str) -> Feed:
        """Of a background run, which a client can join before it starts."""
        return self._by_run.setdefault(run_id, Feed(resumable=False))

    def announce(self, run: Run, feed: Feed) -> None:
        """Before the run's first step."""
        feed.start = Start(next_serial(), run.thread_id, run.id, run.route, run.params)
        self._live[run.thread_id] = feed
        if feed.resumable:
            self._resumable.add(feed)
        for starts in self._followers.get(run.thread_id, ()):
            _offer(starts, feed, None)

    def retire(self, thread_id: str, feed: Feed) -> None:
        if self._live.get(thread_id) is feed:
            del self._live[thread_id]

    @contextlib.contextmanager
    def following(self, thread: Thread, last: EventId | None) -> Iterator[Starts]:
        """The thread's runs as they start here, each with its events. First, those kept since `last`."""
        id = thread.thread_id
        feeds = self._kept_since(thread, last) if last else []
        if (live := self._live.get(id)) and live not in feeds:
            feeds.append(live)
        starts: Starts = asyncio.Queue(_MOST_BEHIND + len(feeds))
        for feed in feeds:
            _offer(starts, feed, last)
        (followers := self._followers.setdefault(id, [])).append(starts)
        try:
            yield starts
        finally:
            followers.remove(starts)
            if not followers:
                del self._followers[id]

    def _kept_since(self, thread: Thread, last: EventId) -> list[Feed]:
        since = max(last.serial, thread.serial)  # an earlier thread with this id may have been someone else's
        found = {
            start.serial: feed
            for feed in self._resumable
            if (start := feed.start) and start.thread_id == thread.thread_id and feed.can_replay
        }
        return [found[serial] for serial in sorted(found) if serial >= since]


def first_unseen(serial: int, last: EventId | None) -> int:
    """The number of a run's first event that a client has yet to get."""
    return last.number + 1 if last and last.serial == serial else 0


def _offer(starts: Starts, feed: Feed, last: EventId | None) -> None:
    if (start := feed.start) and not starts.full():
        first = first_unseen(start.serial, last) if last else None
        try:
            starts.put_nowait((start, feed, feed.watch_in_thread(start.serial, first)))
        except RequestError:  # it has too many viewers, so this one gets only the state at its end
            starts.put_nowait((start, feed, None))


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
