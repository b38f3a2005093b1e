"""The endpoints that name a run by its id: list, get, join, stream and cancel."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Coroutine
from typing import Any, cast, get_args

from starlette.requests import Request
from starlette.responses import Response

from ...api.store import SAVED_ASSISTANT
from ...errors import B4Error, RequestError, StoreError
from ...langgraph_internals import INTERRUPT
from ...runs import Run, RunEvent, Runner, Viewer
from ...runs.background_run import BackgroundRun
from ...runs.planning import Options
from ...runs.views import RunView
from ...spec import AppSpec
from ...stores.runs import RunRecord, RunStatus
from ...support.jsonable import loads
from ..access.runs import READ_STATE, RunAccess
from ..access.threads import Access
from ..bodies import invalid, page
from ..responses import GateRefusal, json_response, stream_response
from ..settings import ServerSettings
from .feed import HEARTBEAT, Feed, Feeds, frame, frames_of
from .fields import selected
from .shapes import error_of, plain
from .states import States
from .translator import Translator

READ_RUN = "thread.attach"  # what the thread policy is asked about a run without its content
_STATUSES = get_args(RunStatus)
_PAGE = 1000
_DENIED = {"error": "RequestError", "message": "The caller may not read the run."}


def shown(app: AppSpec, run: RunRecord | BackgroundRun, strategy: str | None = None) -> dict[str, Any]:
    """LangGraph's `Run` object."""
    names = ("run_id", "thread_id", "created_at", "updated_at")
    metadata = dict(run.metadata or {})
    assistant_id = metadata.pop(SAVED_ASSISTANT, None) or app.assistant_id(run.route)
    return {name: getattr(run, name) for name in names} | {
        "status": _status(run),
        "assistant_id": assistant_id,
        "multitask_strategy": strategy or ("enqueue" if isinstance(run, BackgroundRun) else "reject"),
        "metadata": metadata | {"graph_id": app.graph_id(run.route), "assistant_id": assistant_id},
    }


def _status(run: RunRecord | BackgroundRun) -> RunStatus:
    """To LangGraph's clients a run that paused has succeeded, unless it went through the queue."""
    is_paused = isinstance(run, RunRecord) and run.outcome == "paused" and not run.background
    return "success" if is_paused else run.status


class Joins:
    def __init__(self, access: Access, runner: Runner, states: States, settings: ServerSettings) -> None:
        self._access, self._runner, self._states, self._settings = access, runner, states, settings
        self._runs = RunAccess(access, runner)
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

        self.spawn(finish())

    async def recent(self, request: Request) -> Response:
        query = request.query_params
        runs = await self._with_status(request, query.get("status"), *page(query))
        found = await self._shown(request, runs)
        return json_response([selected(each, query.getlist("select")) for each in found])

    async def get(self, request: Request) -> Response:
        [run] = await self._shown(request, [await self.find(request)])
        return json_response(run)

    async def join(self, request: Request) -> Response:
        record = (await self.find(request, READ_STATE)).record
        if not await self._runs.wait_for_end(request, record.thread_id, record.run_id):
            return Response(status_code=204)
        return json_response(await self.output(request, await self._authorize_again(request, record)))

    async def stream(self, request: Request) -> Response:
        feed, query = self.feeds.direct.get(request.path_params["run"]), request.query_params
        run = (await self.find(request, READ_RUN if feed else READ_STATE)).record
        cancels = query.get("cancel_on_disconnect") in ("1", "true")
        try:
            after = int(last) if (last := request.headers.get("last-event-id")) else None
            given = (loads(each) if each.startswith("[") else [each] for each in query.getlist("stream_mode"))
            modes = [mode for each in given for mode in each if mode]
        except ValueError:
            raise invalid(
                "`Last-Event-ID` must be an event's id, and `stream_mode` a list of modes."
            ) from None
        if feed:
            frames = self.frames(request, run.thread_id, run.run_id, feed, cancels, modes=modes, after=after)
            return stream_response(frames)
        return stream_response(self.joined_frames(request, run, cancels, modes=modes, after=after))

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Work that outlives its request."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def frames(
        self, request: Request, thread_id: str, run_id: str, feed: Feed, cancels: bool, **watch: Any
    ) -> AsyncIterator[bytes]:
        def on_leave() -> None:
            if cancels:
                self.spawn(self.abandon(request, thread_id, run_id))

        return frames_of(feed.watch(**watch), self._settings.heartbeat_seconds, on_leave)

    async def abandon(self, request: Request, thread_id: str, run_id: str) -> None:
        """Cancels the run of a client that has disconnected, if the gates allow it."""
        with contextlib.suppress(RequestError, GateRefusal, B4Error):
            await self._runs.cancel(request, thread_id, run_id, withdraws_prompts=False)

    async def output(self, request: Request, run: RunView) -> Any:
        """Of a run that has ended. Only a background run stores its own, so others get the thread's state."""
        if run.status == "error":
            return {"__error__": _error(run)}
        if run.queued and run.status == "success":
            return plain(run.queued.output)
        state = await self._states.read(request, run.record.thread_id)
        values, waiting = state["values"], state["interrupts"]
        return {**(values if isinstance(values, dict) else {}), INTERRUPT: waiting} if waiting else values

    async def find(self, request: Request, operation: str = READ_RUN) -> RunView:
        """The run that the path names."""
        return await self._runs.get(request, operation, request.path_params["id"], request.path_params["run"])

    async def _with_status(self, request: Request, status: Any, limit: int, offset: int) -> list[RunView]:
        if status in (None, "pending", "running", "error"):
            return list(await self._runs.of_thread(request, READ_RUN, limit, offset, status))
        # The record and this wire differ on a run that paused, so its index cannot serve these.
        found: list[RunView] = []
        for start in itertools.count(0, _PAGE):
            runs = await self._runs.of_thread(request, READ_RUN, _PAGE, start, None)
            found += [each for each in runs if _status(each.queued or each.record) == status]
            if len(runs) < _PAGE or len(found) >= offset + limit or status not in _STATUSES:
                break
        return found[offset:][:limit]

    async def _shown(self, request: Request, runs: list[RunView]) -> list[dict[str, Any]]:
        """LangGraph's UI library draws a queued message from the input of its pending run."""
        found = [shown(self._runner.app, each.queued or each.record) for each in runs]
        if waiting := [
            (fields, each.queued)
            for fields, each in zip(found, runs, strict=True)
            if each.queued and each.status == "pending"
        ]:
            with contextlib.suppress(RequestError, GateRefusal):
                await self._access.read(request, READ_STATE, request.path_params["id"])
                for fields, queued in waiting:
                    fields["kwargs"] = {"input": queued.input}
        return found

    async def _authorize_again(self, request: Request, run: RunRecord | BackgroundRun) -> RunView:
        """Other routes may have run during a wait."""
        return await self._runs.get(request, READ_STATE, run.thread_id, run.run_id)

    def joined_frames(
        self, request: Request, run: RunRecord | BackgroundRun, cancels: bool, **watch: Any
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
        run: RunRecord | BackgroundRun,
        cancels: bool,
        feed: Feed | None,
        viewer: Viewer,
        after: int | None,
    ) -> AsyncIterator[bytes]:
        is_pending = run.status == "pending"
        ending = asyncio.create_task(self._runs.wait_for_end(request, run.thread_id, run.run_id))
        ending.add_done_callback(lambda _: viewer.put(RunEvent("done", b"")))
        try:
            # With the client's own id, so that one that notes each event's id keeps its place.
            yield frame("metadata", {"run_id": run.run_id, "attempt": 1}, after)
            async for frames in frames_of(viewer, self._settings.heartbeat_seconds):
                if is_pending and frames not in (b"", HEARTBEAT):
                    is_pending = (await self._authorize_again(request, run)).status == "pending"
                yield frames
            while not (await asyncio.wait([ending], timeout=self._settings.heartbeat_seconds or None))[0]:
                yield HEARTBEAT
            cancels = cancels and not ending.exception() and not ending.result()
            if ending.result() and not (feed and feed.is_whole):
                ended = await self._authorize_again(request, run)
                if ended.status == "error":
                    yield frame("error", _error(ended))
                else:
                    yield frame("values", await self.output(request, ended))
        except (GateRefusal, RequestError, B4Error) as error:
            if isinstance(run, BackgroundRun) or run.background:
                yield frame("error", _DENIED if isinstance(error, GateRefusal) else error_of(error))
            elif not isinstance(error, GateRefusal | RequestError):  # a gone or closed thread just ends it
                raise
        finally:
            ending.cancel()
            viewer.close()
            if cancels:
                self.spawn(self.abandon(request, run.thread_id, run.run_id))


def _error(run: RunView) -> dict[str, str]:
    text = run.error or ""
    if run.is_error_hidden:
        return {"error": "B4Error", "message": text}
    if run.record.error_type:
        return {"error": run.record.error_type, "message": text.removeprefix(f"{run.record.error_type}: ")}
    # The queue's text starts with the exception's class, unless the words are b4c's own.
    kind, colon, message = text.partition(": ")
    if colon and kind.isidentifier():
        return {"error": kind, "message": message}
    return {"error": "B4Error", "message": text}
