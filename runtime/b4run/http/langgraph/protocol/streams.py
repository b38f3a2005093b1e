"""A thread's stream of events. It stays open from run to run, and may open before the thread exists."""

import asyncio
import contextlib
import time
import weakref
from collections.abc import AsyncIterator, Mapping
from datetime import datetime
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ....api.thread_index import without_index
from ....errors import RequestError
from ....runs import Runner, jobs, refusals
from ....runs.run import run_id
from ....stores import Thread
from ...access.gates import REFUSALS
from ...access.sign_in import signed_in_again
from ...access.threads import Access, has_same_routes
from ...bodies import invalid, number, read_object
from ...responses import stream_response
from ...settings import ServerSettings
from ..feed import frame
from ..fields import field, strings
from ..shapes import interrupts_of
from ..states import States
from .log import Event, RunLog, ending, event, event_id

_CHANNELS = frozenset(
    ("values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom")
)
_MOST_NAMESPACES = 1000
_MOST_ENDED = 100  # runs whose events are kept
_REPLAY_SECONDS = 120  # after a run's end
_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.25, 2.0  # for runs that start elsewhere
_GRACE_SECONDS = 1.0
_HEARTBEAT = b": heartbeat\n\n"
_FAILED = "The run failed. The server's log has the details."
_CLOSED = {"type": "error", "id": None, "error": "permission_denied", "message": "The thread cannot be read."}


class _Filter:
    def __init__(self, body: Mapping[str, Any]) -> None:
        self.channels = frozenset(strings(body, "channels", True))
        if not self.channels or any(not each.startswith("custom:") for each in self.channels - _CHANNELS):
            raise invalid(f"`channels` must name some of: {', '.join(sorted(_CHANNELS))}, custom:<name>.")
        given = field(body, "namespaces", list) or [[]]
        if len(given) > _MOST_NAMESPACES:
            raise invalid(f"`namespaces` can have at most {_MOST_NAMESPACES} entries.")
        self._prefixes = [strings({"namespaces": each}, "namespaces", True) for each in given]
        self._depth, self.since = number(body, "depth", 2**53, 0, 2**53), number(body, "since", 0, 0, 2**53)

    def __call__(self, event: Event) -> bool:
        """A segment with no `:` stands for every task of that node."""
        return (
            event.seq > self.since
            and not self.channels.isdisjoint((event.channel, event.channel.partition(":")[0]))
            and any(
                0 <= len(event.namespace) - len(prefix) <= self._depth
                and all(a in (b, b.partition(":")[0]) for a, b in zip(prefix, event.namespace, strict=False))
                for prefix in self._prefixes
            )
        )


class Streams:
    def __init__(self, access: Access, runner: Runner, states: States, settings: ServerSettings) -> None:
        self._access, self._runner, self._states, self._settings = access, runner, states, settings
        self._logs: dict[str, RunLog] = {}  # of each thread's last run, if a command started it here
        self._ended: dict[str, str] = {}  # the thread of each run that has ended, by run id, oldest first
        self._starts = weakref.WeakValueDictionary[str, asyncio.Event]()

    def announce(self, thread_id: str, log: RunLog) -> None:
        self._logs[thread_id] = log
        if started := self._starts.pop(thread_id, None):
            started.set()

    def retire(self, thread_id: str, log: RunLog) -> None:
        self._ended[log.run_id] = thread_id
        asyncio.get_running_loop().call_later(_REPLAY_SECONDS, self._forget, log.run_id)
        if len(self._ended) > _MOST_ENDED:
            self._forget(next(iter(self._ended)))

    def _forget(self, id: str) -> None:
        if (log := self._logs.get(thread_id := self._ended.pop(id, ""))) and log.run_id == id:
            del self._logs[thread_id]

    async def open(self, request: Request) -> Response:
        wants = _Filter(await read_object(request, self._settings.max_body_bytes))
        refusals.check_thread_id(request.path_params["id"])
        return stream_response(self._frames(request, wants, await self._read(request)))

    async def _read(self, request: Request) -> Thread | None:
        """None also for a thread that is hidden from the caller, which must look like one not yet made."""
        try:
            return await self._access.read(request, "thread.state", request.path_params["id"])
        except RequestError as error:
            if error.reason != "thread_not_found":
                raise
            return None

    async def _frames(self, request: Request, wants: _Filter, first: Thread | None) -> AsyncIterator[bytes]:
        yield _HEARTBEAT
        shown: Thread | None = None
        followed: RunLog | None = None
        try:
            async for thread in self._changes(request, wants, first):
                if thread is None:
                    yield _HEARTBEAT
                    continue
                before, shown, log = shown, thread, self._log_of(thread)
                if before:
                    yield _wanted(wants, _left_behind(before, thread, log))
                if not (log or _is_same_run(before, thread)):
                    yield _wanted(wants, await self._stored_events(request, before, thread))
                elif log and log is not followed:
                    followed = log
                    async for frames in self._follow(log, wants):
                        yield frames
                    ended = await self._runner.find(thread.thread_id)
                    shown = ended if ended and self._log_of(ended) is log else None
        except REFUSALS as error:
            # A stream that just ends is opened again, with the client's newer token if it has one.
            if getattr(error, "status", None) != 401:
                yield frame("error", _CLOSED)

    async def _changes(
        self, request: Request, wants: _Filter, first: Thread | None
    ) -> AsyncIterator[Thread | None]:
        """The thread each time that it has changed and the gates admit the caller. None for a heartbeat."""
        id, revision, shown = request.path_params["id"], "", None
        quiet_since = beat_at = time.monotonic()
        log = first and self._log_of(first)
        has_ended = first and first.routes and first.status != "busy" and not first.waiting
        if has_ended and not wants.since and (not log or wants.channels & _CHANNELS in log.told):
            # Clients take any run's end for their own run's, which they may be just about to start.
            await _wait(self._starts.setdefault(id, asyncio.Event()), _GRACE_SECONDS)
        while True:
            started = self._starts.setdefault(id, asyncio.Event())
            found = await self._runner.find(id)
            if found and (found.revision != revision or self._logs.get(id) is not log):
                revision, log = found.revision, self._logs.get(id)
                is_as_opened = first and first.revision == revision
                if thread := await self._read(request if is_as_opened else await signed_in_again(request)):
                    shown = thread
                    yield thread
                    quiet_since = time.monotonic()
                elif shown:
                    raise refusals.unknown_thread()
            elif shown and not found and shown.status == "busy":
                raise refusals.unknown_thread()
            if self._runner.draining:
                return
            if 0 < self._settings.heartbeat_seconds < time.monotonic() - beat_at:
                beat_at = time.monotonic()
                yield None
            await _wait(
                started, min(_POLL_SECONDS + (time.monotonic() - quiet_since) / 30, _IDLE_POLL_SECONDS)
            )

    def _log_of(self, thread: Thread) -> RunLog | None:
        """Only that of the run which left the thread as the gates saw it."""
        log = self._logs.get(thread.thread_id)
        if not (log and log.thread and has_same_routes(log.thread, thread)):
            return None
        if thread.status == "busy":
            return log if log.run_id == _run_id(thread) else None
        is_its = log.thread.updated_at <= thread.updated_at <= (log.ended_at or thread.updated_at)
        return log if is_its else None

    async def _follow(self, log: RunLog, wants: _Filter) -> AsyncIterator[bytes]:
        viewer = log.watch(wants)
        try:
            while (events := await viewer.take(self._settings.heartbeat_seconds)) is not None:
                if events and events[-1].name == "detached":  # it fell behind, and skips to what is kept
                    viewer = log.watch(wants)
                else:
                    yield b"".join(each.json for each in events) or _HEARTBEAT
            log.told.add(wants.channels & _CHANNELS)
        finally:
            viewer.close()

    async def _stored_events(self, request: Request, before: Thread | None, thread: Thread) -> list[Event]:
        """For a run whose events are not here, what the store tells: that it runs, and then how it ended."""
        seq, was_busy = _seq(thread.updated_at), bool(before and before.status == "busy")
        running = {"event": "running", "graph_name": thread.route}
        if thread.status == "busy":
            return [event(seq, event_id(_run_id(thread), "running"), "lifecycle", running)]
        state = await self._states.read(request, thread.thread_id)
        about, parts = state["metadata"] or {}, [("values", state["values"])]
        if state["parent_checkpoint_id"]:
            ids = {"id": state["checkpoint_id"], "parent_id": state["parent_checkpoint_id"]}
            parts.insert(0, ("checkpoints", ids | {"source": about.get("source")}))
        has_failed = thread.status == "idle" and thread.unfinished
        if was_busy or thread.unfinished or about.get("source") != "update":
            end = ending(interrupts_of(thread.waiting), thread.unfinished, _FAILED if has_failed else None)
            parts = [("lifecycle", running), *parts, *end]
        # The record's time is cut to the millisecond, and these follow all that the run itself sent.
        return [
            event(seq + 1000 + at, f"{thread.revision}:{at}", method, data)
            for at, (method, data) in enumerate(parts)
            if not (was_busy and data is running)
        ]


def _wanted(wants: _Filter, events: list[Event]) -> bytes:
    return b"".join(each.frame for each in events if wants(each)) or _HEARTBEAT


def _seq(instant: str) -> int:
    return round(datetime.fromisoformat(instant).timestamp() * 1000) * 1000


def _run_id(thread: Thread) -> str:
    return jobs.open_run_id(thread) or run_id(thread.thread_id, thread.revision)


def _left_behind(before: Thread, thread: Thread, log: RunLog | None) -> list[Event]:
    """Tells of interrupts that another client has answered, and of a run that the next one hid the end of."""
    seq, next_id = _seq(thread.updated_at) - 1, log.run_id if log else _run_id(thread)
    if ids := [each["resumeKey"] for each in before.waiting if each not in thread.waiting]:
        return [event(seq, f"{before.revision}:answered", "input.answered", {"interrupt_ids": ids})]
    if before.status == "busy" and (log or thread.status == "busy") and _run_id(before) != next_id:
        return [event(seq, event_id(_run_id(before), "ended"), "lifecycle", {"event": "completed"})]
    return []


def _is_same_run(before: Thread | None, thread: Thread) -> bool:
    """Whether the record changed with no run: it was made, or got metadata or some of its answers."""
    if not thread.routes or (before and before.revision == thread.revision):
        return True
    if not before or "busy" in (before.status, thread.status):
        return False
    if thread.interrupts:
        return thread.interrupts == before.interrupts
    mine, theirs = (without_index(each.metadata) | {"route": None} for each in (before, thread))
    return mine != theirs and before.routes == thread.routes and before.status == thread.status


async def _wait(started: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(started.wait(), seconds)
