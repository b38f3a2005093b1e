"""The gates. Every wire reaches threads and runs through here, and acts on the record that was judged."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.requests import Request

from ..errors import RequestError
from ..runs import Run, Runner, refusals
from ..spec import AppSpec
from ..stores import Thread
from ..stores.base import Status
from .middleware import Middleware
from .thread_policy import STAMP, Ask, ThreadPolicy

_SEARCH_PAGE = 200


class Access:
    def __init__(self, app: AppSpec, runner: Runner, has_api_key: bool) -> None:
        self._runner = runner
        self._middleware = Middleware(app.middleware)
        self._policy = ThreadPolicy(app.thread_access)
        self._has_api_key = has_api_key
        self.has_own_gates = self._middleware.exists or self._policy.exists

    async def create(self, request: Request, metadata: Mapping[str, Any]) -> Thread:
        thread = await self._stamped(Ask(request, "thread.create"), None, metadata)
        await (await self._runner.store()).save(thread, replacing=None)
        return thread

    async def read(
        self, request: Request, operation: str, thread_id: str, miss: RequestError | None = None
    ) -> Thread:
        """A denial answers just as a thread that does not exist: with `miss`."""
        miss = miss or refusals.unknown_thread()
        thread = await self._runner.find(thread_id)
        await self._policy.require(Ask(request, operation), "read", thread_id, thread, miss)
        if thread is None:
            raise miss
        return thread

    async def prompts(self, request: Request, thread_id: str) -> Sequence[Mapping[str, Any]]:
        thread = await self.read(request, "thread.pending_interrupts", thread_id)
        await self._admit_to(request, thread, [thread.route] if thread.route else [])
        return thread.interrupts

    async def viewable(self, request: Request, operation: str, thread_id: str) -> Thread:
        """The state holds what every route that ran on the thread produced, so each must admit the caller."""
        thread = await self.read(request, operation, thread_id)
        await self._admit_to(request, thread, thread.routes)
        return thread

    async def search(
        self, request: Request, metadata: Mapping[str, Any], status: Status | None, limit: int, offset: int
    ) -> list[Thread]:
        if self._middleware.exists and not (self._policy.exists or self._has_api_key):
            message = "Middleware cannot tell whose a thread is. Add src/thread_access.py, or B4_API_KEY."
            raise RequestError(403, "thread_search_disabled", message)
        ask, store = Ask(request, "thread.search"), await self._runner.store()
        found: list[Thread] = []
        page: Sequence[Thread] = []
        while page := await store.search(metadata, status, _SEARCH_PAGE, page[-1] if page else None):
            for thread in page:
                if not await self._policy.permits_reading(ask, thread):
                    continue
                if offset:
                    offset -= 1
                    continue
                found.append(thread)
                if len(found) == limit:
                    return found
        return found

    async def cancel(self, request: Request, thread_id: str) -> bool:
        return await self._runner.cancel(await self._changeable(Ask(request, "thread.cancel"), thread_id))

    async def delete(self, request: Request, thread_id: str) -> None:
        thread = await self._runner.find(thread_id)
        await self._policy.require(Ask(request, "thread.delete"), "delete", thread_id, thread)
        if thread:
            await self._runner.delete(thread)

    async def start(
        self,
        request: Request,
        operation: str,
        thread_id: str,
        route: str,
        input: Any,
        context: Mapping[str, Any] | None = None,
    ) -> Run:
        if (program := self._runner.programs.get(route)) is None:
            # Nobody has been admitted yet, so a guarded app suggests no names.
            raise refusals.unknown_route(route, () if self.has_own_gates else self._runner.programs)
        ask, thread = Ask(request, operation), await self._runner.find(thread_id)
        allowed = await self._middleware.admit(request, program.route, input, thread.params if thread else {})
        if thread:
            await self._policy.require(ask, "update", thread_id, thread)
            return await self._runner.start(thread, route, input, allowed, context=context or {})
        return await self._runner.start(
            await self._stamped(ask, thread_id, {}), route, input, allowed, is_new=True, context=context or {}
        )

    async def resume(
        self,
        request: Request,
        operation: str,
        thread_id: str,
        answers: Sequence[tuple[str, Any]],
        context: Mapping[str, Any] | None = None,
    ) -> Run:
        """The policy goes first here, because only the thread knows which route is to be judged."""
        thread = await self._changeable(Ask(request, operation, resuming=True), thread_id)
        if thread.route is None:
            raise refusals.wrong_interrupts()
        return await self._runner.resume(
            thread, answers, await self._admit_to(request, thread, [thread.route]), context or {}
        )

    async def _changeable(self, ask: Ask, thread_id: str) -> Thread:
        thread = await self._runner.find(thread_id)
        await self._policy.require(ask, "update", thread_id, thread)
        if thread is None:
            raise refusals.unknown_thread()
        return thread

    async def _stamped(self, ask: Ask, thread_id: str | None, requested: Mapping[str, Any]) -> Thread:
        """A new thread, not yet saved. Saving it fails if another caller has taken the id meanwhile."""
        metadata = {name: value for name, value in requested.items() if name != STAMP}
        stamp = await self._policy.require(ask._replace(metadata=metadata), "create", thread_id, None)
        thread = Thread(thread_id or str(uuid.uuid4()), metadata | ({} if stamp is None else {STAMP: stamp}))
        await self._policy.require(ask, "update", thread.thread_id, thread)
        return thread

    async def _admit_to(self, request: Request, thread: Thread, routes: Sequence[str]) -> Mapping[str, Any]:
        if not routes or not all(key in self._runner.programs for key in routes):
            raise refusals.never_run()
        context: Mapping[str, Any] = {}
        for key in routes:
            context = await self._middleware.admit(
                request, self._runner.programs[key].route, None, thread.params
            )
        return context
