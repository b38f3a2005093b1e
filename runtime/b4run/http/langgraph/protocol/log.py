"""The events of one run, kept for the streams that open after it has begun."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ....runs import RunEvent, Viewer
from ....runs.digest import DIGEST_BYTES
from ....stores import Thread
from ....support.jsonable import dumps
from ....support.times import timestamp
from ..translator import Namespace


class Event(NamedTuple):
    seq: int  # the time in microseconds, so that it rises across runs, restarts and replicas
    channel: str
    namespace: Namespace
    frame: bytes


def now() -> int:
    return time.time_ns() // 1000


def event(seq: int, id: str, method: str, data: Any, namespace: Namespace = (), **more: Any) -> Event:
    """Clients drop an event whose `id` they have seen."""
    params = {"namespace": namespace, "timestamp": now() // 1000, "data": data, **more}
    whole = {"type": "event", "event_id": id, "seq": seq, "method": method, "params": params}
    channel = f"custom:{data['name']}" if method == "custom" and "name" in data else method.partition(".")[0]
    frame = b"event: %b\ndata: %b\nid: %d\n\n" % (method.encode(), dumps(whole), seq)
    return Event(seq, channel, namespace, frame)


def event_id(run_id: str, suffix: object) -> str:
    """The JavaScript SDK reads the run's id from an event id of this form."""
    return f"synth:{run_id}:{suffix}"


def ending(
    interrupts: Sequence[Mapping[str, Any]], stopped: bool, error: str | None
) -> list[tuple[str, dict[str, Any]]]:
    """A run's last events. The JavaScript SDK reads an interrupt's `payload`, and Python's its `value`."""
    asked = [
        {"interrupt_id": each["id"], "payload": each["value"], "value": each["value"]} for each in interrupts
    ]
    last = (
        {"event": "failed", "error": error} if error else {"event": "interrupted" if stopped else "completed"}
    )
    return [*(("input.requested", each) for each in asked), ("lifecycle", last)]


class RunLog:
    def __init__(self) -> None:
        self.run_id = ""
        self.thread: Thread | None = None  # as it was once the run had it
        self.ended_at = ""
        self.told: set[frozenset[str]] = set()  # the sets of channels whose stream has had the run's end
        self.seq = now()
        self._kept: deque[Event] = deque()
        self._pinned: dict[str, Event] = {}  # older than those kept, and still needed to show the thread
        self._bytes = 0
        self._viewers: dict[Viewer, Callable[[Event], bool]] = {}

    def begin(self, run_id: str, route: str) -> None:
        self.run_id = run_id
        self.add("lifecycle", {"event": "running", "graph_name": route}, suffix="running")

    def add(self, method: str, data: Any, namespace: Namespace = (), suffix: str = "", **more: Any) -> None:
        self.seq = max(self.seq + 1, now())
        new = event(self.seq, event_id(self.run_id, suffix or self.seq), method, data, namespace, **more)
        while self._bytes > DIGEST_BYTES:
            old = self._kept.popleft()
            self._bytes -= len(old.frame)
            if not old.namespace and old.channel in ("lifecycle", "checkpoints", "values", "input"):
                self._pinned[str(old.seq) if old.channel == "input" else old.channel] = old
        self._kept.append(new)
        self._bytes += len(new.frame)
        for viewer, wants in self._viewers.items():
            if viewer.open and wants(new):
                viewer.put(RunEvent("chunk", new.frame))

    def watch(self, wants: Callable[[Event], bool]) -> Viewer:
        viewer = Viewer()
        frames = (each.frame for each in (*sorted(self._pinned.values()), *self._kept) if wants(each))
        viewer.put_first(RunEvent("chunk", b"".join(frames)))
        self._viewers = {each: its for each, its in self._viewers.items() if each.open} | {viewer: wants}
        if self.ended_at:
            self.end()
        return viewer

    def end(self) -> None:
        self.ended_at = self.ended_at or timestamp()
        for viewer in self._viewers:
            if viewer.open:
                viewer.put(RunEvent("done", b""))
        self._viewers.clear()
