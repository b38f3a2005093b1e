"""The gates of the record of runs, for every wire. A run is read by those who may read its thread."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from starlette.requests import Request

from ...errors import RequestError, unexpected
from ...routes.scope import user_key
from ...runs import Caller, Runner, refusals
from ...runs.approvals import awaits_approval
from ...runs.rollback import last_run_id
from ...runs.views import RunView
from ...stores import Thread
from ...stores.runs import RunQuery, RunRecord, RunStatus, UsageKey
from ...stores.runs.records import Sums, thread_digest
from ..responses import GateRefusal
from .thread_policy import Ask
from .threads import Access, has_same_routes

READ_STATE = "thread.state"  # the operation for a run's content, which is as private as its thread's state
_MOST_JUDGED = 2000  # runs for one page, which may then be short
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


class Page(NamedTuple):
    runs: Sequence[RunView]
    before: int | None  # where the next page starts, if there may be one


class RunAccess:
    def __init__(self, access: Access, runner: Runner) -> None:
        self._access, self._gates, self._runner = access, access.gates, runner

    async def get(self, request: Request, operation: str, thread_id: str, run_id: str) -> RunView:
        while True:  # until the caller has been admitted to every route that has run
            thread, caller = await self._authorize(request, operation, thread_id)
            record = await self._find(thread, run_id)
            if found := await self._show(request, thread, caller, [record] if record else []):
                return found[0]
            if found is not None:
                raise refusals.unknown_run()

    async def get_by_id(self, request: Request, run_id: str) -> RunView:
        """A run that the caller may not read answers as one that does not exist."""
        if record := await (await self._runner.ledger()).get(run_id):
            try:
                return await self.get(request, READ_STATE, record.thread_id, run_id)
            except RequestError as error:
                if error.status != 404:
                    raise
        raise refusals.unknown_run()

    async def of_thread(
        self,
        request: Request,
        operation: str,
        limit: int,
        offset: int,
        status: RunStatus | None,
        with_detail: bool = False,
    ) -> Sequence[RunView]:
        while True:
            thread, caller = await self._authorize(request, operation, request.path_params["id"])
            query = RunQuery(thread=thread, status=status)
            records = await (await self._runner.ledger()).search(query, limit, offset, with_detail)
            if (found := await self._show(request, thread, caller, records)) is not None:
                return found

    async def search(self, request: Request, query: RunQuery, limit: int) -> Page:
        """Across threads. The index finds the caller's own runs, and the gates then judge each thread."""
        caller, ledger = await self._identify(request), await self._runner.ledger()
        if not self._sees_all(caller):
            # Without `auth`, every caller has the key, which can search the threads that are nobody's.
            has_key = self._gates.has_api_key and self._runner.app.config.auth is None
            own = user_key(caller.principal.id) if caller.principal else "" if has_key else None
            if own is None or query.owner_key not in (None, own):
                return Page([], None)
            query = replace(query, owner_key=own)
        found: list[RunView] = []
        verdicts: dict[str, bool] = {}
        for _ in range(0, _MOST_JUDGED, limit + 1):
            records = await ledger.search(query, limit + 1)
            for record in records:
                if len(found) == limit:
                    return Page(found, query.before)
                query = replace(query, before=record.serial)
                source = json.dumps([record.thread, record.route, record.params], sort_keys=True)
                if source not in verdicts:
                    verdicts[source] = self._sees_all(caller) or await self._may_read(request, record)
                if verdicts[source]:
                    found.append(RunView(record, None, _hides_errors(caller, record)))
            if len(records) <= limit:
                return Page(found, None)
        return Page(found, query.before)

    async def usage(self, request: Request, by: UsageKey, since: datetime | None) -> dict[str | None, Sums]:
        """The sums outlive their threads, so no gate can judge them one by one: they go by owner alone."""
        caller, ledger = await self._identify(request), await self._runner.ledger()
        if self._sees_all(caller):
            return await ledger.usage(by, since, None)
        return await ledger.usage(by, since, user_key(caller.principal.id)) if caller.principal else {}

    async def wait_for_end(self, request: Request, thread_id: str, run_id: str) -> RunView | None:
        """For a run that the gates have given out, or let the caller start. None if the client leaves."""
        pause = _SHORTEST_PAUSE
        while True:
            if not (thread := await self._runner.find(thread_id)):
                raise refusals.unknown_thread()
            if (run := await self._view(thread, run_id)).has_ended:
                return run
            if (live := self._runner.live_run(thread_id)) and live.id == run_id:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(live.result(), _LONGEST_PAUSE)
                pause = _SHORTEST_PAUSE
            elif self._runner.draining and pause == _LONGEST_PAUSE:
                raise refusals.shutting_down()  # the run goes on elsewhere, and the client can join it there
            else:
                await asyncio.sleep(pause)
                pause = min(pause * 1.3, _LONGEST_PAUSE)
            if await request.is_disconnected():
                return None

    async def cancel(
        self,
        request: Request,
        thread_id: str,
        run_id: str,
        rolls_back: bool = False,
        withdraws_prompts: bool = True,
    ) -> RunStatus:
        """The run's status afterwards. A caller who may cancel it need not be allowed to read it."""
        thread, caller = await self._access.authorize_update(Ask(request, "thread.cancel"), thread_id)
        run = await self._view(thread, run_id)
        if run.has_ended:
            if not (
                withdraws_prompts and awaits_approval(thread) and await self._last_paused(thread) == run_id
            ):
                raise RequestError(409, "no_run_in_flight", "The run has ended already.")
            await self._runner.cancel(thread, caller)
            return run.status
        if run.queued and (queue := self._runner.background):
            return await queue.cancel(thread, run_id, rolls_back)
        if last_run_id(thread) != run_id:
            raise refusals.not_busy()
        has_stopped = await self._runner.cancel(thread, caller)
        if rolls_back:
            await (await self._runner.ledger()).roll_back(thread_id, run_id)
        return "interrupted" if has_stopped else "running"

    async def delete(self, request: Request, run: RunView) -> None:
        """Its steps stay in the thread, and its usage in the sums. It is cancelled first if need be."""
        thread_id, run_id = run.record.thread_id, run.record.run_id
        if not (thread := await self._runner.find(thread_id)):
            raise refusals.unknown_thread()
        await self._access.require_delete(request, thread)
        if not run.has_ended:
            await self._access.require_cancel(request, thread)
            with contextlib.suppress(RequestError):  # it has ended by now
                await self.cancel(request, thread_id, run_id)
        if not (await self._view(thread, run_id)).has_ended:
            raise refusals.busy()
        if run.queued and (queue := self._runner.background):
            await queue.delete(thread, run_id)
        await (await self._runner.run_table()).delete(run_id)

    async def _authorize(self, request: Request, operation: str, thread_id: str) -> tuple[Thread, Caller]:
        thread = await self._runner.find(thread_id)
        caller = await self._gates.authorize(Ask(request, operation), "read", thread_id, thread)
        if thread is None:
            raise refusals.unknown_thread()
        return thread, caller

    async def _identify(self, request: Request) -> Caller:
        caller = await self._gates.identify(request)
        if (handlers := self._gates.thread_handlers) and not caller.is_operator:
            await handlers.search(request, {}, bool)  # it may refuse every search
        return caller

    def _sees_all(self, caller: Caller) -> bool:
        return caller.is_operator or not self._runner.app.has_owners

    async def _may_read(self, request: Request, record: RunRecord) -> bool:
        try:
            thread, caller = await self._authorize(request, READ_STATE, record.thread_id)
            await self._admit(request, thread, caller, [record])
        except (GateRefusal, RequestError):
            return False
        return thread_digest(thread) == record.thread

    async def _find(self, thread: Thread, run_id: str) -> RunRecord | None:
        record = await (await self._runner.ledger()).get(run_id, thread)
        return record if record and record.thread == thread_digest(thread) else None

    async def _last_paused(self, thread: Thread) -> str | None:
        query = RunQuery(thread=thread, status="interrupted")
        stopped = await (await self._runner.ledger()).search(query, _MOST_JUDGED)
        return next((each.run_id for each in stopped if each.outcome == "paused"), None)

    async def _view(self, thread: Thread, run_id: str) -> RunView:
        """Its error is as the run's own caller may see it."""
        if not (record := await self._find(thread, run_id)):
            raise refusals.unknown_run()
        queued = (await (await self._runner.ledger()).queued(thread, [record])).get(run_id)
        # A principal can also run on a thread that has no owner, and then only the queue's error shows that.
        was_hidden = queued is not None and queued.error == unexpected(run_id)
        return RunView(record, queued, was_hidden or isinstance(record.owner, str))

    async def _show(
        self, request: Request, thread: Thread, caller: Caller, records: Sequence[RunRecord]
    ) -> list[RunView] | None:
        """None if a new route has run on the thread since the caller was admitted to it."""
        queued = await (await self._runner.ledger()).queued(thread, records)
        await self._admit(request, thread, caller, records)
        if not has_same_routes(thread, await self._runner.find(thread.thread_id)):
            return None
        return [RunView(each, queued.get(each.run_id), _hides_errors(caller, each)) for each in records]

    async def _admit(
        self, request: Request, thread: Thread, caller: Caller, records: Sequence[RunRecord]
    ) -> None:
        """A run can have a route or parameters that the thread does not have yet, or has no longer."""
        is_own = caller.principal is not None and caller.principal.id == thread.owner
        judged = [(route, dict(thread.params)) for route in thread.routes]
        for record in records:
            source = (record.route, {**thread.params, **record.params})
            if source not in judged and (record.route in self._runner.programs or not is_own):
                await self._access.require_route(request, *source)
                judged.append(source)


def _hides_errors(caller: Caller, record: RunRecord) -> bool:
    """From a principal, and from anyone else but the operator if the run was a principal's."""
    return not caller.is_operator and bool(caller.principal or isinstance(record.owner, str))
