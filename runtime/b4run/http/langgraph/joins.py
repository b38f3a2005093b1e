"""Runs by their ids: those that this process started on this wire, and any thread's run in flight."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ...errors import B4Error, RequestError
from ...langgraph_internals import INTERRUPT
from ...runs import Result, Runner, refusals
from ...runs.approvals import awaits_approval
from ...runs.run import run_id
from ...stores import Thread
from ...support.jsonable import loads
from ...support.times import timestamp
from ..access.threads import Access
from ..bodies import invalid, page
from ..responses import GateRefusal, json_response, stream_response
from ..settings import ServerSettings
from .assistants import assistant_id
from .feed import Feed, frame, frames_of
from .fields import choice, selected
from .shapes import error_of
from .states import States

_REMEMBERED = 1000  # runs
_REPLAY_SECONDS = 120  # after a run's end
_POLL_SECONDS = 0.25


def refuse_rollback(request: Request) -> None:
    if choice(request.query_params, "action", "interrupt", "rollback") == "rollback":
        raise refusals.not_served("`action=rollback`")


def cancels_on_disconnect(request: Request) -> bool:
    return request.query_params.get("cancel_on_disconnect") in ("1", "true")


@dataclass
class Record:
    id: str
    thread_id: str
    route: str
    feed: Feed | None = None  # None if another process or wire started it
    metadata: Mapping[str, Any] = field(default_factory=dict)
    status: str = "running"
    error: Any = None
    created_at: str = field(default_factory=timestamp)
    updated_at: str = field(default_factory=timestamp)

    def is_running_on(self, thread: Thread | None) -> bool:
        return bool(
            thread and thread.status == "busy" and run_id(thread.thread_id, thread.revision) == self.id
        )

    def end(self, result: Result) -> None:
        self.error = None if result.error is None else error_of(result.error)
        self.status = "error" if self.error else "interrupted" if result.cancelled else "success"
        self.updated_at = timestamp()
        if self.feed:
            self.feed.end()
            asyncio.get_running_loop().call_later(_REPLAY_SECONDS, self.feed.forget)

    def shown(self) -> dict[str, Any]:
        names = ("thread_id", "metadata", "status", "created_at", "updated_at")
        own = {"run_id": self.id, "assistant_id": assistant_id(self.route), "multitask_strategy": "reject"}
        return own | {name: getattr(self, name) for name in names}


class Joins:
    def __init__(self, access: Access, runner: Runner, states: States, settings: ServerSettings) -> None:
        self._access, self._runner, self._states, self._settings = access, runner, states, settings
        self._records: dict[str, Record] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    def remember(self, record: Record) -> None:
        self._records[record.id] = record
        if len(self._records) > _REMEMBERED and (
            oldest := next((id for id, each in self._records.items() if each.status != "running"), None)
        ):
            del self._records[oldest]

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Work that outlives its request."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def frames(
        self, request: Request, record: Record, feed: Feed, cancels: bool, **watch: Any
    ) -> AsyncIterator[bytes]:
        def on_leave() -> None:
            if cancels:
                self.spawn(self.abandon(request, record))

        return frames_of(feed.watch(**watch), self._settings.heartbeat_seconds, on_leave)

    async def abandon(self, request: Request, record: Record) -> None:
        """Cancels the run if the gates let this caller. Nobody is left to hear of a refusal."""
        with contextlib.suppress(RequestError, GateRefusal, B4Error):
            await self._access.cancel(request, record.thread_id, record.is_running_on)

    async def recent(self, request: Request) -> Response:
        query = request.query_params
        (limit, offset), records = page(query), await self.of_thread(request)
        found = [each.shown() for each in reversed(records) if query.get("status") in (None, each.status)]
        return json_response([selected(each, query.getlist("select")) for each in found[offset:][:limit]])

    async def get(self, request: Request) -> Response:
        return json_response((await self._named(request)).shown())

    async def join(self, request: Request) -> Response:
        record = await self._named(request)
        while await self._goes_on(record):
            if await request.is_disconnected():
                return Response(status_code=204)
        return json_response({"__error__": record.error} if record.error else await self.values(request))

    async def stream(self, request: Request) -> Response:
        record, query = await self._named(request), request.query_params
        cancels = cancels_on_disconnect(request)
        if record.feed is None:
            return stream_response(self._from_afar(request, record, cancels))
        try:
            after = int(last) if (last := request.headers.get("last-event-id")) else None
            given = (loads(each) if each.startswith("[") else [each] for each in query.getlist("stream_mode"))
            modes = [mode for each in given for mode in each if mode]
        except ValueError:
            raise invalid(
                "`Last-Event-ID` must be an event's id, and `stream_mode` a list of modes."
            ) from None
        return stream_response(self.frames(request, record, record.feed, cancels, modes=modes, after=after))

    async def cancel(self, request: Request) -> Response:
        refuse_rollback(request)
        named = Record(request.path_params["run"], request.path_params["id"], "")
        stopped = await self._access.cancel(
            request, named.thread_id, lambda thread: named.is_running_on(thread) or awaits_approval(thread)
        )
        return Response(status_code=204 if stopped else 202)

    async def _from_afar(self, request: Request, record: Record, cancels: bool) -> AsyncIterator[bytes]:
        """Its events are not here, so the client gets the values at its end."""
        try:
            yield frame("metadata", {"run_id": record.id, "attempt": 1})
            while await self._goes_on(record):
                yield b": heartbeat\n\n"
            cancels = False
            with contextlib.suppress(
                RequestError, GateRefusal
            ):  # the thread is gone, or closed to the caller
                yield frame("values", await self.values(request))
        finally:
            if cancels:
                self.spawn(self.abandon(request, record))

    async def _goes_on(self, record: Record) -> bool:
        """If so, it waits a little."""
        if record.feed:
            running = record.status == "running"
        else:
            running = record.is_running_on(await self._runner.find(record.thread_id))
        if running:
            await asyncio.sleep(_POLL_SECONDS)
        return running

    async def values(self, request: Request) -> Any:
        state = await self._states.read(request, request.path_params["id"])
        values, waiting = state["values"], state["interrupts"]
        return {**(values if isinstance(values, dict) else {}), INTERRUPT: waiting} if waiting else values

    async def _named(self, request: Request) -> Record:
        for record in await self.of_thread(request):
            if record.id == request.path_params["run"]:
                return record
        raise RequestError(404, "run_not_found", "The thread has no such run, or it is no longer remembered.")

    async def of_thread(self, request: Request) -> list[Record]:
        async def load(thread: Thread) -> list[Record]:
            records = [
                each
                for each in self._records.values()
                # An earlier thread with this id may have been someone else's.
                if each.thread_id == thread.thread_id and each.created_at >= thread.created_at
            ]
            id = run_id(thread.thread_id, thread.revision)
            if thread.status == "busy" and id not in self._records:
                since = thread.updated_at
                records.append(Record(id, thread.thread_id, thread.route or "", created_at=since))
            return records

        return await self._access.read_with(request, "thread.attach", request.path_params["id"], load)
