"""A run in progress, and those who watch it. A viewer that is slow or gone has no effect on the run."""

import asyncio
import threading
import time
import uuid
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from langgraph.checkpoint.base.id import uuid6
from langgraph.errors import GraphRecursionError

from ..api.store import new_revision
from ..errors import B4Error, RunError, StoreError, describe, unexpected
from ..events import EventName
from ..routes.interrupts import as_event
from ..support.jsonable import dumps, jsonable
from .content import RunContent
from .digest import DELTAS, Digest
from .prices import Prices
from .report import RunReport

CANCELLED_OUTPUT = {"cancelled": True}
MAX_LATE_VIEWERS = 16
BACKLOG_BYTES = 16 * 2**20
_STOP_SECONDS = 3.0  # for cancelled work to stop, before it is cancelled again
_UNWIND_SECONDS = 1.0  # after that, before the run ends without it
_GATHER_SECONDS = 1 / 60  # a screen shows nothing sooner, and a write costs more than the token that it sends
_EVENT_OVERHEAD = 128  # about what Python needs to hold one, however short


class RunEvent(NamedTuple):
    name: EventName
    json: bytes


class DeltaEvent(RunEvent):
    """A piece of a model's answer. The data can be bare text, so the answer's id is beside it."""

    message_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    output: Any = None  # plain JSON data
    new_output: Any = None  # the same with only this run's messages, if its request asked for that
    interrupts: Sequence[Mapping[str, Any]] = ()
    paused: bool = False
    cancelled: bool = False
    error: BaseException | None = None

    @property
    def requested_output(self) -> Any:
        return self.output if self.new_output is None else self.new_output

    @property
    def outcome(self) -> str:
        if self.cancelled:
            return "cancelled"
        return "failed" if self.error is not None else "paused" if self.paused else "ok"


class Viewer:
    """One client's backlog of events. The last is `done`, or `detached` if the client fell too far behind."""

    def __init__(self, as_requested: bool = False) -> None:
        self.open = True
        self.as_requested = as_requested  # it gets the output in the form that the run's request asked for
        self._backlog: list[RunEvent] = []
        self._bytes = 0
        self._ready = asyncio.Event()
        self._last_name = ""
        self._taken_at = 0.0
        self._gathering: asyncio.TimerHandle | None = None

    def put(self, event: RunEvent) -> None:
        if self._bytes > BACKLOG_BYTES and event.name != "done":
            self._backlog.clear()
            event = RunEvent("detached", dumps({"reason": "overflow"}))
        self._backlog.append(event)
        self._bytes += len(event.json) + _EVENT_OVERHEAD
        self.open = event.name not in ("done", "detached")
        # The first piece of a text goes at once, like any other event. Quick later ones go together.
        is_later_piece = isinstance(event, DeltaEvent) and event.name == self._last_name
        self._last_name = event.name
        if not is_later_piece:
            self._ready.set()
        elif not (self._gathering or self._ready.is_set()):
            if (wait := self._taken_at + _GATHER_SECONDS - time.monotonic()) > 0:
                self._gathering = asyncio.get_running_loop().call_later(wait, self._ready.set)
            else:
                self._ready.set()

    def put_first(self, event: RunEvent) -> None:
        """It does not count towards the backlog's limit."""
        self._backlog.insert(0, event)
        self._ready.set()

    async def take(self, timeout: float | None) -> list[RunEvent] | None:
        """All the events so far: none if `timeout` passed in silence, and None once there can be no more."""
        if not (self._backlog or self.open):
            return None
        if not self._ready.is_set():
            timer = asyncio.get_running_loop().call_later(timeout, self._ready.set) if timeout else None
            try:
                await self._ready.wait()
            finally:
                if timer:
                    timer.cancel()
        if self._gathering:
            self._gathering.cancel()
        self._ready.clear()
        self._gathering, self._taken_at = None, time.monotonic()
        events, self._backlog, self._bytes = self._backlog, [], 0
        return events

    def close(self) -> None:
        self.open = False
        self._backlog.clear()
        self._ready.set()


def run_id(thread_id: str, revision: str) -> str:
    """From the revision that the run made busy, so every replica can name the run in flight."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"b4run:{thread_id}/{revision}"))


class Run:
    def __init__(
        self,
        thread_id: str,
        route: str,
        input: Any,
        *,
        resumes: bool = False,
        context: Mapping[str, Any] | None = None,
        id: str | None = None,
        hides_errors: bool = False,
        prices: Prices | None = None,
    ) -> None:
        self.revision = new_revision()  # for the thread, while this run holds it
        self.id = id or run_id(thread_id, self.revision)
        self._hides_errors = hides_errors
        self._prices = prices or Prices()
        self.thread_id = thread_id
        self.route = route
        self.input = input
        self.content = RunContent(thread_id, None if resumes else input)
        self.params: Mapping[str, Any] = {}  # the route's, once it has its thread
        self.context = context or {}  # the client's
        self.earlier_values: Any = None  # for a run that continues: with what had finished before it
        self.resumes = resumes
        self.headers: Sequence[tuple[bytes, bytes]] | None = None  # if the request in hand is its requester's
        self.claim: str | None = None  # the revision of the thread that it made busy
        self.cancelled = threading.Event()
        self.failure: RunError | None = None  # why `fail` stopped it
        self.is_cut_short = False  # cancelled by a shutdown, and not by a client
        self.abandoned = threading.Event()  # it was cancelled and has ended: what still runs may not write
        self._work: asyncio.Task[Result] | None = None
        self._stopped = asyncio.Event()  # the work has ended, or is no longer waited for
        self._result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._viewers: list[Viewer] = []
        self._late_viewers: list[Viewer] = []
        self._digest = Digest()
        self._boundary: str | None = None

    @cached_property
    def report(self) -> RunReport:
        """Made at first use, so a request that is refused leaves none."""
        return RunReport(self.id, self.thread_id, self.route, self._prices)

    @property
    def boundary(self) -> str:
        """Checkpoint ids grow with time. This is above those from before the run, and below its own."""
        return self._boundary or str(uuid6())

    def watch(self, as_requested: bool = False) -> Viewer:
        """Events from now on. To see them all, call this before awaiting anything else."""
        viewer = Viewer(as_requested)
        if self._result.done():
            viewer.put(_done(self._result.result(), as_requested))
        else:
            self._viewers.append(viewer)
        return viewer

    def join(self) -> tuple[Viewer, bytes | None]:
        """Events from now on, and the digest of those before. A viewer too many is detached at once."""
        self._late_viewers = [viewer for viewer in self._late_viewers if viewer.open]
        if len(self._late_viewers) >= MAX_LATE_VIEWERS:
            viewer = Viewer()
            viewer.put(RunEvent("detached", dumps({"reason": "capacity"})))
            return viewer, None
        self._late_viewers.append(self.watch())
        return self._late_viewers[-1], self._digest.show()

    async def result(self) -> Result:
        return await asyncio.shield(self._result)

    def cancel(self, again: bool = False) -> None:
        # A second cancellation cuts short the saving of what has finished, so it is a last resort.
        if again or not self.cancelled.is_set():
            self.cancelled.set()
            self._cancel_work(again)

    def fail(self, error: RunError) -> None:
        """Stops the run, which ends with this error whatever its code catches. Any thread may call it."""
        if not (self.failure or self.cancelled.is_set() or self._stopped.is_set()):
            self.failure = error
            self._result.get_loop().call_soon_threadsafe(self.cancel)

    def _cancel_work(self, again: bool) -> None:
        """The app's code can swallow a cancellation, so each one has a next step."""
        if self._work and self._work.cancel():
            loop = self._work.get_loop()
            if again:
                loop.call_later(_UNWIND_SECONDS, self._stopped.set)
            else:
                loop.call_later(_STOP_SECONDS, self._cancel_work, True)

    def emit(self, name: EventName, data: Any, message_id: str | None = None) -> bool:
        self.content.on_event(name, data)
        if name in DELTAS:
            self._digest.add_delta(name, data, message_id)
            if not self._viewers:
                return False
            delta = DeltaEvent(name, dumps(jsonable(data, lenient=True)))
            delta.message_id = message_id
            return self._publish(delta)
        if name.removeprefix("subagent.") == "withdraw":
            return not self._digest.withdraw(data, message_id)
        event = RunEvent(name, dumps(jsonable(data, lenient=True)))
        self._digest.add(name, data, event.json)
        return self._publish(event)

    async def perform(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Does the work in a task of its own, which is all that `cancel` cancels."""
        self._boundary = self.boundary
        self._work = asyncio.create_task(work, context=self.report.context)
        self._work.add_done_callback(lambda _: self._stopped.set())
        if self.cancelled.is_set():
            self._cancel_work(again=False)
        try:
            await self._stopped.wait()
            result = self._work.result() if self._work.done() else Result(cancelled=True)
        except BaseException as error:  # the app can raise anything, and its thread must still be freed
            result = Result(cancelled=True) if self.cancelled.is_set() else Result(error=error)
        finally:
            if self._work.cancel() or self.cancelled.is_set():
                self.abandoned.set()
            self.report.steps.close()
        return Result(error=self.failure) if self.failure else result

    def for_clients(self, result: Result) -> Result:
        """The result as its caller may see it. A hidden error is the `__cause__` of the one that is shown."""
        error = result.error
        if error is None or isinstance(error, RunError | GraphRecursionError) or not self._hides_errors:
            return result
        shown = (StoreError if isinstance(error, StoreError) else B4Error)(unexpected(self.id))
        shown.code, shown.__cause__ = error.code if isinstance(error, B4Error) else None, error
        return replace(result, error=shown)

    def finish(self, result: Result) -> None:
        error, result = result.error, self.for_clients(result)
        for interrupt in result.interrupts:
            self.emit("interrupt", as_event(interrupt))
        viewers = [viewer for viewer in self._viewers if viewer.open]
        events = {form: _done(result, form) for form in {viewer.as_requested for viewer in viewers}}
        for viewer in viewers:
            viewer.put(events[viewer.as_requested])
        self._result.set_result(result)
        self._digest.drop()
        self.report.end(result.outcome, error)

    def _publish(self, event: RunEvent) -> bool:
        self._viewers = [viewer for viewer in self._viewers if viewer.open]
        for viewer in self._viewers:
            viewer.put(event)
        return bool(self._viewers)


def _done(result: Result, as_requested: bool) -> RunEvent:
    output = result.requested_output if as_requested else result.output
    if result.cancelled:
        output = CANCELLED_OUTPUT
    elif result.error is not None:
        output = jsonable({"error": describe(result.error)})
    return RunEvent("done", dumps({"output": output, "outcome": result.outcome}))


def real_error(run: Run, error: BaseException | None) -> BaseException | None:
    """What a principal's fixed sentence stands for. A developer needs to see it."""
    while error is not None and error.__cause__ is not None and str(error) == unexpected(run.id):
        error = error.__cause__
    return error
