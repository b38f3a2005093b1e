"""A run in progress, and those who watch it. A viewer that is slow or gone has no effect on the run."""

import asyncio
import threading
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import describe
from ..events import EventName
from ..graphs.prompts import as_event
from ..jsonable import dumps, jsonable

BACKLOG_BYTES = 16 * 2**20
_EVENT_OVERHEAD = 128  # about what Python needs to hold one, however short


class Event(NamedTuple):
    name: EventName
    json: bytes


@dataclass(frozen=True, kw_only=True)
class Result:
    output: Any = None  # plain JSON data
    interrupts: Sequence[Mapping[str, Any]] = ()
    paused: bool = False
    cancelled: bool = False
    error: BaseException | None = None


class Viewer:
    """One client's backlog of events. The last is `done`, or `detached` if the client fell too far behind."""

    def __init__(self) -> None:
        self.open = True
        self._backlog: list[Event] = []
        self._bytes = 0
        self._ready = asyncio.Event()

    def put(self, event: Event) -> None:
        if self._bytes > BACKLOG_BYTES and event.name != "done":
            self._backlog.clear()
            event = Event("detached", dumps({"reason": "overflow"}))
        self._backlog.append(event)
        self._bytes += len(event.json) + _EVENT_OVERHEAD
        self.open = event.name not in ("done", "detached")
        self._ready.set()

    async def take(self, timeout: float | None) -> list[Event] | None:
        """All the events so far: none if `timeout` passed in silence, and None once there can be no more."""
        if not self._backlog:
            if not self.open:
                return None
            self._ready.clear()
            timer = asyncio.get_running_loop().call_later(timeout, self._ready.set) if timeout else None
            try:
                await self._ready.wait()
            finally:
                if timer:
                    timer.cancel()
        events, self._backlog, self._bytes = self._backlog, [], 0
        return events

    def close(self) -> None:
        self.open = False
        self._backlog.clear()


class Run:
    def __init__(self, thread_id: str, route: str, input: Any, *, resumes: bool = False) -> None:
        self.thread_id = thread_id
        self.route = route
        self.input = input
        self.resumes = resumes
        self.cancelled = threading.Event()
        self._work: asyncio.Task[Result] | None = None
        self._result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._viewers: list[Viewer] = []

    def watch(self) -> Viewer:
        """Events from now on. To see them all, call this before awaiting anything else."""
        viewer = Viewer()
        if self._result.done():
            viewer.put(_done(self._result.result()))
        else:
            self._viewers.append(viewer)
        return viewer

    async def result(self) -> Result:
        return await asyncio.shield(self._result)

    def cancel(self, again: bool = False) -> None:
        # A second cancellation cuts short the saving of what has finished, so it is a last resort.
        if again or not self.cancelled.is_set():
            self.cancelled.set()
            if self._work:
                self._work.cancel()

    def emit(self, name: EventName, data: Any, message_id: str | None = None) -> bool:
        return bool(self._viewers) and self._publish(Event(name, dumps(jsonable(data, lenient=True))))

    async def perform(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Does the work in a task of its own, which is all that `cancel` cancels."""
        self._work = asyncio.create_task(work)
        if self.cancelled.is_set():
            self._work.cancel()
        try:
            return await self._work
        except BaseException as error:  # the app can raise anything, and its thread must still be freed
            return Result(cancelled=True) if self.cancelled.is_set() else Result(error=error)

    def finish(self, result: Result) -> None:
        for interrupt in result.interrupts:
            self.emit("interrupt", as_event(interrupt))
        if self._viewers:
            self._publish(_done(result))
        self._result.set_result(result)

    def _publish(self, event: Event) -> bool:
        self._viewers = [viewer for viewer in self._viewers if viewer.open]
        for viewer in self._viewers:
            viewer.put(event)
        return bool(self._viewers)


def _done(result: Result) -> Event:
    output = result.output
    if result.cancelled:
        output = {"cancelled": True}
    elif result.error is not None:
        output = jsonable({"error": describe(result.error)})
    return Event("done", dumps({"output": output}))
