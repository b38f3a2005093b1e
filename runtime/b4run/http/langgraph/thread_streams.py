"""`threads.join_stream`: the events of each run of a thread, from now until the client leaves."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection

from starlette.requests import Request
from starlette.responses import Response

from ...runs import Runner, Viewer, jobs, refusals
from ...runs.run import run_id
from ...stores import Thread
from ..access.gates import REFUSALS
from ..access.sign_in import signed_in_again
from ..access.threads import Access
from ..bodies import invalid
from ..responses import stream_response
from ..settings import ServerSettings
from .feed import HEARTBEAT, Feeds, frame, frames_of
from .states import States, listed

_MODES = ("run_modes", "lifecycle", "state_update")
_POLL_SECONDS = 0.5  # for runs that start elsewhere
_CLOSED = {"error": "RequestError", "message": "The thread cannot be read."}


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
        try:
            with self._feeds.following(id) as starts:
                yield HEARTBEAT
                # Nothing is replayed, so a client that comes back gets the state that it may have missed.
                is_stale = "last-event-id" in request.headers
                while not self._runner.draining:
                    now = await self._runner.find(id)
                    if not now or now.created_at != created_at:  # a later thread can take the same id
                        raise refusals.unknown_thread()
                    if not starts.empty() or (now.status == "busy" and _run_id(now) != told):
                        run, viewer = (None, None) if starts.empty() else starts.get_nowait()
                        told, caller = run.id if run else _run_id(now), await signed_in_again(request)
                        await self._access.read(caller, "thread.state", id)
                        if run:  # after a rollback, the thread no longer has the run's route and parameters
                            await self._access.require_route(caller, run.route, run.params)
                        async for frames in self._run(request, told, viewer, modes):
                            yield frames
                        seen = await self._runner.find(id) or seen
                    elif now.status != "busy" and (is_stale or now.revision != seen.revision):
                        seen, is_stale = now, False
                        yield await self._state(await signed_in_again(request), modes, has_events=False)
                    else:
                        await asyncio.sleep(_POLL_SECONDS)
                        if 0 < self._heartbeat <= (quiet := quiet + _POLL_SECONDS):
                            quiet = 0
                            yield HEARTBEAT
        except REFUSALS:
            yield frame("error", _CLOSED)

    async def _run(
        self, request: Request, id: str, viewer: Viewer | None, modes: Collection[str]
    ) -> AsyncIterator[bytes]:
        thread_id = request.path_params["id"]
        tells = "run_modes" in modes or "lifecycle" in modes
        if tells:
            yield frame("metadata", {"run_id": id, "attempt": 1})
        if viewer:
            async with contextlib.aclosing(frames_of(viewer, self._heartbeat)) as batches:
                async for frames in batches:
                    if frames.startswith(b"event: metadata\n"):  # which was sent above
                        frames = frames.partition(b"\n\n")[2]
                    yield frames if "run_modes" in modes else HEARTBEAT
        while (now := await self._runner.find(thread_id)) and now.status == "busy" and _run_id(now) == id:
            if self._runner.draining:
                return
            yield HEARTBEAT
            await asyncio.sleep(_POLL_SECONDS)
        yield await self._state(await signed_in_again(request), modes, has_events=viewer is not None)
        if tells:
            yield frame("metadata", {"status": "run_done", "run_id": id})

    async def _state(self, request: Request, modes: Collection[str], has_events: bool) -> bytes:
        state = await self._states.read(request, request.path_params["id"])
        values = frame("values", state["values"]) if "run_modes" in modes and not has_events else b""
        return values + (frame("state_update", state) if "state_update" in modes else b"") or HEARTBEAT


def _run_id(thread: Thread) -> str:
    return jobs.open_run_id(thread) or run_id(thread.thread_id, thread.revision)
