"""`threads.join_stream`: the events of each run of a thread, from now until the client leaves."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Collection
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ...api.store import next_serial
from ...runs import Runner, Viewer, jobs, refusals
from ...runs.run import run_id
from ...stores import Thread
from ..access.gates import REFUSALS
from ..access.sign_in import signed_in_again
from ..access.threads import Access
from ..bodies import invalid
from ..responses import stream_response
from ..settings import ServerSettings
from .feed import HEARTBEAT, EventId, Feed, Feeds, first_unseen, frame, frames_of
from .states import States, listed

_MODES = ("run_modes", "lifecycle", "state_update")
_POLL_SECONDS = 0.5  # for runs that start elsewhere
_CLOSED = {"error": "RequestError", "message": "The thread cannot be read."}

_Events = list[tuple[str, Any]]


class ThreadStreams:
    def __init__(
        self, access: Access, runner: Runner, states: States, feeds: Feeds, settings: ServerSettings
    ) -> None:
        self._access, self._runner, self._states = access, runner, states
        self._feeds, self._heartbeat = feeds, settings.heartbeat_seconds

    async def open(self, request: Request) -> Response:
        modes = listed(request, "stream_mode") + listed(request, "stream_modes") or ["run_modes"]
        if not set(modes) <= set(_MODES):
            raise invalid(f"`stream_mode` must name some of: {', '.join(_MODES)}.")
        thread = await self._access.read(request, "thread.state", request.path_params["id"])
        return stream_response(self._frames(request, thread, modes))

    async def _frames(self, request: Request, seen: Thread, modes: Collection[str]) -> AsyncIterator[bytes]:
        id, created_at, told, quiet = seen.thread_id, seen.created_at, "", 0.0
        last = _last_event(request)
        try:
            with self._feeds.following(seen, last) as starts:
                yield HEARTBEAT
                # Not every run can be replayed, so a client that comes back also gets the present state.
                is_stale = "last-event-id" in request.headers
                while not self._runner.draining:
                    now = await self._runner.find(id)
                    if not now or now.created_at != created_at:  # a later thread can take the same id
                        raise refusals.unknown_thread()
                    if not starts.empty() or (now.status == "busy" and _run_id(now) != told):
                        run, feed, viewer = (None, None, None) if starts.empty() else starts.get_nowait()
                        told, caller = run.run_id if run else _run_id(now), await signed_in_again(request)
                        await self._access.read(caller, "thread.state", id)
                        if run:  # after a rollback, the thread no longer has the run's route and parameters
                            await self._access.require_route(caller, run.route, run.params)
                        serial = run.serial if run else next_serial()
                        async for frames in self._run(request, told, serial, feed, viewer, modes):
                            yield frames
                        seen = await self._runner.find(id) or seen
                    elif now.status != "busy" and (is_stale or now.revision != seen.revision):
                        seen, is_stale = now, False
                        place = EventId(next_serial(), 0)
                        events = await self._state(request, modes, has_events=False)
                        yield _numbered(events, place, 0)
                    else:
                        await asyncio.sleep(_POLL_SECONDS)
                        if 0 < self._heartbeat <= (quiet := quiet + _POLL_SECONDS):
                            quiet = 0
                            yield HEARTBEAT
        except REFUSALS:
            yield frame("error", _CLOSED)

    async def _run(
        self,
        request: Request,
        id: str,
        serial: int,
        feed: Feed | None,
        viewer: Viewer | None,
        modes: Collection[str],
    ) -> AsyncIterator[bytes]:
        thread_id, first = request.path_params["id"], first_unseen(serial, _last_event(request))
        tells = "run_modes" in modes or "lifecycle" in modes
        if tells:
            yield _numbered([("metadata", {"run_id": id, "attempt": 1})], EventId(serial, 0), first)
        if viewer:
            async with contextlib.aclosing(frames_of(viewer, self._heartbeat)) as batches:
                async for frames in batches:
                    yield frames if "run_modes" in modes else HEARTBEAT
        while (now := await self._runner.find(thread_id)) and now.status == "busy" and _run_id(now) == id:
            if self._runner.draining:
                return
            yield HEARTBEAT
            await asyncio.sleep(_POLL_SECONDS)
        events = await self._state(request, modes, has_events=viewer is not None)
        if tells:
            events.append(("metadata", {"status": "run_done", "run_id": id}))
        yield _numbered(events, EventId(serial, feed.count + 1 if feed else 1), first)

    async def _state(self, request: Request, modes: Collection[str], has_events: bool) -> _Events:
        state = await self._states.read(await signed_in_again(request), request.path_params["id"])
        events: _Events = [("values", state["values"])] if "run_modes" in modes and not has_events else []
        return [*events, ("state_update", state)] if "state_update" in modes else events


def _last_event(request: Request) -> EventId | None:
    """`-` is before every event. An id that is not one of this stream's replays nothing."""
    given = request.headers.get("last-event-id", "")
    if found := re.fullmatch("([0-9]{1,20})-([0-9]{1,20})", given):
        return EventId(int(found[1]), int(found[2]))
    return EventId(0, 0) if given == "-" else None


def _numbered(events: _Events, start: EventId, first: int) -> bytes:
    """The frames, without those whose number is below `first`."""
    frames = (
        frame(name, data, EventId(start.serial, number))
        for number, (name, data) in enumerate(events, start.number)
        if number >= first
    )
    return b"".join(frames) or HEARTBEAT


def _run_id(thread: Thread) -> str:
    return jobs.open_run_id(thread) or run_id(thread.thread_id, thread.revision)
