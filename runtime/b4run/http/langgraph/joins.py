"""The endpoints that name a run by its id: list, get, join, stream and cancel."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import Response

from ...api.store import SAVED_ASSISTANT
from ...errors import B4Error, RequestError, StoreError
from ...langgraph_internals import INTERRUPT
from ...runs import Result, Run, RunEvent, Runner, Viewer, refusals
from ...runs.background_run import BackgroundRun
from ...runs.planning import Options
from ...runs.rollback import can_roll_back, last_run_id
from ...runs.run import run_id
from ...spec import AppSpec
from ...stores import Thread
from ...support.jsonable import loads
from ...support.times import timestamp
from ..access.background import STATUSES, BackgroundAccess
from ..access.threads import Access
from ..bodies import invalid, page
from ..responses import GateRefusal, json_response, stream_response
from ..settings import ServerSettings
from .feed import HEARTBEAT, Feed, Feeds, frame, frames_of
from .fields import selected
from .shapes import error_of, plain
from .states import States
from .translator import Translator

_REMEMBERED = 1000  # runs
_REPLAY_SECONDS = 120  # after a run's end
_POLL_SECONDS = 0.25
_RECORD, _OUTPUT = "thread.attach", "thread.state"  # the operations that the thread policy is asked about
_DENIED = {"error": "RequestError", "message": "The caller may not read the run."}


@dataclass
class DirectRun:
    """A run that did not go through the background queue."""

    run_id: str
    thread_id: str
    route: str
    feed: Feed | None = None  # None if another process or wire started it
    metadata: Mapping[str, Any] = field(default_factory=dict)
    status: str = "running"
    error: Any = None
    created_at: str = field(default_factory=timestamp)
    updated_at: str = field(default_factory=timestamp)

    def end(self, result: Result) -> None:
        self.error = None if result.error is None else error_of(result.error)
        self.status = "error" if self.error else "interrupted" if result.cancelled else "success"
        self.updated_at = timestamp()
        if self.feed:
            self.feed.end()
            asyncio.get_running_loop().call_later(_REPLAY_SECONDS, self.feed.forget)


AnyRun = DirectRun | BackgroundRun


def shown(app: AppSpec, run: AnyRun, strategy: str | None = None) -> dict[str, Any]:
    """LangGraph's `Run` object."""
    names = ("run_id", "thread_id", "status", "created_at", "updated_at")
    metadata = dict(run.metadata or {})
    assistant_id = metadata.pop(SAVED_ASSISTANT, None) or app.assistant_id(run.route)
    return {name: getattr(run, name) for name in names} | {
        "assistant_id": assistant_id,
        "multitask_strategy": strategy or ("enqueue" if isinstance(run, BackgroundRun) else "reject"),
        "metadata": metadata | {"graph_id": app.graph_id(run.route), "assistant_id": assistant_id},
    }


class Joins:
    def __init__(self, access: Access, runner: Runner, states: States, settings: ServerSettings) -> None:
        self._access, self._runner, self._states, self._settings = access, runner, states, settings
        self._background = BackgroundAccess(access, runner)
        self._direct: dict[str, DirectRun] = {}  # those that this process started on this wire
        self._tasks: set[asyncio.Task[Any]] = set()
        self.feeds = Feeds()
        if runner.background:
            cast(Any, runner.background).audience = self

    def tap(self, run_id: str, route: str, options: Options) -> Translator:
        """For a try of a background run."""
        feed, stream = self.feeds.of(run_id), options.stream or {}
        feed.resumable, feed.has_ended = stream["resumable"], False
        translator = Translator(stream["modes"], stream["subgraphs"], feed.send)
        translator.program = self._runner.programs.get(route)
        return translator

    def follow(self, run: Run, tap: Translator) -> None:
        feed = self.feeds.of(run.id)
        self.feeds.announce(run, feed)

        async def finish() -> None:
            result = await run.result()
            self.feeds.retire(run.thread_id, feed)
            if not (run.is_cut_short or isinstance(result.error, StoreError)):  # or else it is tried again
                tap.end(result)
                feed.is_whole = True
            feed.end()
            if feed.resumable:
                asyncio.get_running_loop().call_later(_REPLAY_SECONDS, feed.forget)

        self.spawn(finish())

    async def recent(self, request: Request) -> Response:
        query = request.query_params
        (limit, offset), status = page(query), query.get("status")
        direct = await self._direct_runs(request)
        runs: list[AnyRun] = []
        if self._runner.background and status in (None, *STATUSES):
            # A background run in flight makes its thread busy, so it would be listed twice.
            if any(each.feed is None for each in direct) and await self._background.recent(
                request, _RECORD, 1, 0, "running"
            ):
                direct = [each for each in direct if each.feed]
            runs += await self._background.recent(request, _RECORD, offset + limit, 0, status)
        runs += [each for each in reversed(direct) if status in (None, each.status)]
        runs.sort(key=lambda each: each.created_at, reverse=True)
        names = query.getlist("select")
        return json_response(
            [selected(shown(self._runner.app, each), names) for each in runs[offset:][:limit]]
        )

    async def get(self, request: Request) -> Response:
        return json_response(shown(self._runner.app, await self.find(request)))

    async def join(self, request: Request) -> Response:
        if not (run := await self._wait_for_end(request, await self.find(request, _OUTPUT))):
            return Response(status_code=204)
        return json_response(await self.output(request, await self._authorize_again(request, run)))

    async def stream(self, request: Request) -> Response:
        run, query = await self.find(request, _OUTPUT), request.query_params
        cancels = query.get("cancel_on_disconnect") in ("1", "true")
        try:
            after = int(last) if (last := request.headers.get("last-event-id")) else None
            given = (loads(each) if each.startswith("[") else [each] for each in query.getlist("stream_mode"))
            modes = [mode for each in given for mode in each if mode]
        except ValueError:
            raise invalid(
                "`Last-Event-ID` must be an event's id, and `stream_mode` a list of modes."
            ) from None
        if isinstance(run, DirectRun) and run.feed:
            return stream_response(self.frames(request, run, run.feed, cancels, modes=modes, after=after))
        return stream_response(self.joined_frames(request, run, cancels, modes=modes, after=after))

    @contextlib.asynccontextmanager
    async def replacing(self, thread_id: str, strategy: str) -> AsyncIterator[None]:
        """Around a new run's strategy. It forgets the direct run that this rolls back."""
        before = await self._runner.find(thread_id) if strategy == "rollback" else None
        yield
        run = self._direct.get(last_run_id(before) or "") if before and can_roll_back(before) else None
        if before and before.status == "busy" and run and run.status == "interrupted":
            self.forget(run.run_id)

    def forget(self, run_id: str) -> None:
        self._direct.pop(run_id, None)

    def remember(self, run: DirectRun) -> None:
        self._direct[run.run_id] = run
        if len(self._direct) > _REMEMBERED and (
            oldest := next((id for id, each in self._direct.items() if each.status != "running"), None)
        ):
            del self._direct[oldest]

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Work that outlives its request."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def frames(
        self, request: Request, run: DirectRun, feed: Feed, cancels: bool, **watch: Any
    ) -> AsyncIterator[bytes]:
        def on_leave() -> None:
            if cancels:
                self.spawn(self.abandon(request, run))

        return frames_of(feed.watch(**watch), self._settings.heartbeat_seconds, on_leave)

    async def abandon(self, request: Request, run: AnyRun) -> None:
        """Cancels the run of a client that has disconnected, if the gates allow it."""
        with contextlib.suppress(RequestError, GateRefusal, B4Error):
            if isinstance(run, BackgroundRun):
                await self._background.cancel(request, run.thread_id, run.run_id)
            else:
                await self._access.cancel(request, run.thread_id, partial(is_running, run.run_id))

    async def output(self, request: Request, run: AnyRun) -> Any:
        """Of a run that has ended. Only a background run stores its own, so others get the thread's state."""
        if run.status == "error":
            return {"__error__": _error(run)}
        if isinstance(run, BackgroundRun) and run.status == "success":
            return plain(run.output)
        state = await self._states.read(request, run.thread_id)
        values, waiting = state["values"], state["interrupts"]
        return {**(values if isinstance(values, dict) else {}), INTERRUPT: waiting} if waiting else values

    async def find(self, request: Request, operation: str = _RECORD) -> AnyRun:
        """The run that the path names. `operation` is for a background run, whose record has its output."""
        if self._runner.background and (run := await self._background.get(request, operation)):
            return run
        for each in await self._direct_runs(request):
            if each.run_id == request.path_params["run"]:
                return each
        raise RequestError(404, "run_not_found", "The thread has no such run, or it is no longer remembered.")

    async def _direct_runs(self, request: Request) -> list[DirectRun]:
        async def load(thread: Thread) -> list[DirectRun]:
            runs = [
                each
                for each in self._direct.values()
                # An earlier thread with this id may have been someone else's.
                if each.thread_id == thread.thread_id and each.created_at >= thread.created_at
            ]
            id = run_id(thread.thread_id, thread.revision)
            if thread.status == "busy" and id not in self._direct:
                since = thread.updated_at
                runs.append(DirectRun(id, thread.thread_id, thread.route or "", created_at=since))
            return runs

        return await self._access.read_with(request, "thread.attach", request.path_params["id"], load)

    async def _wait_for_end(self, request: Request, run: AnyRun) -> AnyRun | None:
        """None if the client disconnects first."""
        if isinstance(run, BackgroundRun):
            return await self._background.ended(request, run)
        while run.status == "running" and (
            run.feed or is_running(run.run_id, await self._runner.find(run.thread_id))
        ):
            await asyncio.sleep(_POLL_SECONDS)
            if await request.is_disconnected():
                return None
        return run

    async def _authorize_again(self, request: Request, run: AnyRun) -> AnyRun:
        """Other routes may have run during a wait. For a direct run, reading the state does this."""
        if isinstance(run, DirectRun):
            return run
        if not (again := await self._background.get(request, _OUTPUT, run)):
            raise refusals.unknown_run()
        return again

    def joined_frames(
        self, request: Request, run: AnyRun, cancels: bool, **watch: Any
    ) -> AsyncIterator[bytes]:
        """For a run that may start later or elsewhere. Without its events, it gives the values at its end."""
        feed = self.feeds.of(run.run_id)
        has_missed_it = feed.has_ended and not (feed.resumable and watch.get("after") is not None)
        return self._joined_frames(
            request, run, cancels, None if has_missed_it else feed, feed.watch(**watch), watch.get("after")
        )

    async def _joined_frames(
        self,
        request: Request,
        run: AnyRun,
        cancels: bool,
        feed: Feed | None,
        viewer: Viewer,
        after: int | None,
    ) -> AsyncIterator[bytes]:
        ending = asyncio.create_task(self._wait_for_end(request, run))
        ending.add_done_callback(lambda _: viewer.put(RunEvent("done", b"")))
        try:
            # With the client's own id, so that one that notes each event's id keeps its place.
            yield frame("metadata", {"run_id": run.run_id, "attempt": 1}, after)
            async for frames in frames_of(viewer, self._settings.heartbeat_seconds):
                if run.status == "pending" and frames not in (b"", HEARTBEAT):
                    run = await self._authorize_again(request, run)
                yield frames
            while not (await asyncio.wait([ending], timeout=self._settings.heartbeat_seconds or None))[0]:
                yield HEARTBEAT
            cancels = cancels and not ending.exception() and not ending.result()
            if ending.result() and not (feed and feed.is_whole):
                run = await self._authorize_again(request, run)
                if run.status == "error":
                    yield frame("error", _error(run))
                else:
                    yield frame("values", await self.output(request, run))
        except (GateRefusal, RequestError, B4Error) as error:
            if isinstance(run, BackgroundRun):
                yield frame("error", _DENIED if isinstance(error, GateRefusal) else error_of(error))
            elif not isinstance(error, GateRefusal | RequestError):  # a gone or closed thread just ends it
                raise
        finally:
            ending.cancel()
            viewer.close()
            if cancels:
                self.spawn(self.abandon(request, run))


def is_running(id: str, thread: Thread | None) -> bool:
    return bool(thread and thread.status == "busy" and run_id(thread.thread_id, thread.revision) == id)


def _error(run: AnyRun) -> Any:
    if isinstance(run, DirectRun):
        return run.error
    # The stored text starts with the exception's class, unless the words are b4c's own.
    kind, colon, message = (run.error or "").partition(": ")
    if colon and kind.isidentifier():
        return {"error": kind, "message": message}
    return {"error": "B4Error", "message": run.error or ""}
