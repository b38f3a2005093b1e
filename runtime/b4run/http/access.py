"""The gates. Every wire reaches threads and runs through here, and acts on the record that was judged."""

import contextlib
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from starlette.requests import Request

from ..errors import B4Error, RequestError
from ..runs import Run, Runner, refusals
from ..runs.options import PLAIN, Options
from ..spec import AppSpec
from ..stores import Thread
from ..stores.base import Status
from .bodies import metadata_of
from .middleware import Middleware
from .responses import Answer
from .thread_policy import STAMP, Ask, ThreadPolicy

_SEARCH_PAGE = 200
_T = TypeVar("_T")
Answers = Sequence[tuple[str, Any]]


class Access:
    def __init__(self, app: AppSpec, runner: Runner, has_api_key: bool) -> None:
        self._runner = runner
        self._middleware = Middleware(app.middleware)
        self._policy = ThreadPolicy(app.thread_access)
        self._has_api_key = has_api_key
        self.has_own_gates = self._middleware.exists or self._policy.exists

    def require_shared_data(self, what: str) -> None:
        """The rule for data that belongs to no thread, and so is every user's at once."""
        if self.has_own_gates and not self._has_api_key:
            message = f"Middleware and thread policies cannot guard {what}. Set B4_API_KEY to serve it."
            raise RequestError(403, "api_key_required", message)

    async def admits(self, request: Request, route: str) -> bool:
        """Whether the caller may learn of the route."""
        try:
            await self._middleware.admit(request, self._runner.programs[route].route, None, {})
        except (Answer, B4Error):
            return False
        return True

    async def create(
        self, request: Request, metadata: Mapping[str, Any], thread_id: str | None = None
    ) -> Thread:
        if thread_id is not None:
            refusals.check_thread_id(thread_id)
        thread = await self._stamped(Ask(request, "thread.create"), thread_id, metadata)
        if not await (await self._runner.store()).save(thread, replacing=None):
            raise RequestError(409, "thread_exists", "There is already a thread with this id.")
        return thread

    async def relabel(self, request: Request, thread_id: str, metadata: Mapping[str, Any]) -> Thread:
        """Merges metadata. Not during a run, whose claim on the thread is the record as it stands."""
        given = {name: value for name, value in metadata.items() if name != STAMP}
        thread = await self.changeable(Ask(request, "thread.update", metadata=given), thread_id)
        changed = thread.changed(metadata=metadata_of({"metadata": {**thread.metadata, **given}}))
        if thread.status == "busy" or not await (await self._runner.store()).save(changed, replacing=thread):
            raise refusals.busy()
        return changed

    async def view(
        self, request: Request, operation: str, thread_id: str, look: Callable[[Thread], Awaitable[_T]]
    ) -> _T:
        """What `look` finds, once the caller has been admitted to every route that it can have come from."""
        while True:
            thread = await self.read(request, operation, thread_id)
            if thread.routes:
                await self._admit_to(request, thread, thread.routes)
            found = await look(thread)
            if same_sources(thread, await self._runner.find(thread_id)):
                return found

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
        self,
        request: Request,
        metadata: Mapping[str, Any],
        status: Status | None,
        limit: int,
        offset: int,
        where: Callable[[Thread], bool] = lambda thread: True,
    ) -> list[Thread]:
        if self._middleware.exists and not (self._policy.exists or self._has_api_key):
            message = "Middleware cannot tell whose a thread is. Add src/thread_access.py, or B4_API_KEY."
            raise RequestError(403, "thread_search_disabled", message)
        ask, store = Ask(request, "thread.search"), await self._runner.store()
        found: list[Thread] = []
        page: Sequence[Thread] = []
        while page := await store.search(metadata, status, _SEARCH_PAGE, page[-1] if page else None):
            for thread in page:
                if not (where(thread) and await self._policy.permits_reading(ask, thread)):
                    continue
                if offset:
                    offset -= 1
                    continue
                found.append(thread)
                if len(found) == limit:
                    return found
        return found

    async def cancel(
        self, request: Request, thread_id: str, only: Callable[[Thread], bool] | None = None
    ) -> bool:
        """`only` tells whether the run in flight is the one that is meant."""
        thread = await self.changeable(Ask(request, "thread.cancel"), thread_id)
        if only and not only(thread):
            raise refusals.not_busy()
        return await self._runner.cancel(thread)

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
        options: Options = PLAIN,
        creates: bool = True,
    ) -> Run:
        thread, allowed, is_new = await self.to_run(request, operation, thread_id, route, input, creates)
        background = self._runner.background
        if background and not is_new and await background.has_pending(thread):  # runs go in order
            raise refusals.busy()
        return await self._runner.start(thread, route, input, allowed, is_new, context or {}, options)

    async def make_way(
        self,
        request: Request,
        operation: str,
        thread_id: str,
        route: str,
        input: Any,
        context: Mapping[str, Any],
        options: Options,
    ) -> None:
        """Cancels the thread's runs for a new one, once that one is known to be allowed and valid."""
        thread, allowed, _ = await self.to_run(request, operation, thread_id, route, input, creates=False)
        await self.require_cancel(request, thread)
        await self._runner.check(thread, route, input, allowed, context, options)
        if background := self._runner.background:
            await background.halt(thread)
        with contextlib.suppress(RequestError):  # it has ended by now, or the new run will be refused
            await self.cancel(request, thread_id)

    async def to_run(
        self, request: Request, operation: str, thread_id: str, route: str, input: Any, creates: bool
    ) -> tuple[Thread, Mapping[str, Any], bool]:
        """The thread, the middleware's context, and whether the thread is new and so not yet saved."""
        if (program := self._runner.programs.get(route)) is None:
            # Nobody has been admitted yet, so a guarded app suggests no names.
            raise refusals.unknown_route(route, () if self.has_own_gates else self._runner.programs)
        ask, thread = Ask(request, operation), await self._runner.find(thread_id)
        allowed = await self._middleware.admit(request, program.route, input, thread.params if thread else {})
        is_new = thread is None
        if is_new and creates:
            thread = await self._stamped(ask, thread_id, {})
        else:
            await self._policy.require(ask, "update", thread_id, thread)
        if thread is None:
            raise refusals.unknown_thread()
        return thread, allowed, is_new

    async def resume(
        self,
        request: Request,
        operation: str,
        thread_id: str,
        answers: Answers | Callable[[Thread], Answers],
        context: Mapping[str, Any] | None = None,
        options: Options = PLAIN,
    ) -> Run:
        thread, allowed = await self.to_resume(request, operation, thread_id)
        given = answers(thread) if callable(answers) else answers
        return await self._runner.resume(thread, given, allowed, context or {}, options)

    async def to_resume(
        self, request: Request, operation: str, thread_id: str
    ) -> tuple[Thread, Mapping[str, Any]]:
        """The policy goes first here, because only the thread knows which route is to be judged."""
        thread = await self.changeable(Ask(request, operation, resuming=True), thread_id)
        if thread.route is None:
            raise refusals.wrong_interrupts()
        return thread, await self._admit_to(request, thread, [thread.route])

    async def require_cancel(self, request: Request, thread: Thread) -> None:
        await self._policy.require(Ask(request, "thread.cancel"), "update", thread.thread_id, thread)

    async def require_route(self, request: Request, route: str, params: Mapping[str, Any]) -> None:
        if self._middleware.exists:
            if route not in self._runner.programs:
                raise refusals.route_gone()
            await self._middleware.admit(request, self._runner.programs[route].route, None, params)

    async def changeable(self, ask: Ask, thread_id: str) -> Thread:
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
            raise refusals.route_gone() if routes else refusals.never_run()
        context: Mapping[str, Any] = {}
        for key in routes:
            context = await self._middleware.admit(
                request, self._runner.programs[key].route, None, thread.params
            )
        return context


def same_sources(admitted: Thread, now: Thread | None) -> bool:
    """Whether being admitted to the thread as it was still covers all that it can hold now."""
    names = ("created_at", "routes", "params")
    return now is not None and all(getattr(now, name) == getattr(admitted, name) for name in names)
