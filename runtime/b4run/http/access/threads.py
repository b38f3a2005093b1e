"""Every wire reaches threads and runs through here, and acts on the record that the gates authorized."""

import contextlib
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from starlette.requests import Request

from ...api.gates import Action
from ...api.store import SAVED_ASSISTANT, STAMP, Status
from ...api.thread_index import OWNER, without_index
from ...errors import InvalidValues, RequestError
from ...models.conversation import system_message_in
from ...runs import Caller, Run, Runner, refusals
from ...runs.approvals import Answers
from ...runs.owners import adopted, new_owner
from ...runs.planning import PLAIN, Options
from ...runs.rollback import last_run_id, require_rollback
from ...stores import Thread
from ..bodies import metadata_of
from ..responses import GateRefusal
from .allowed import Allowed
from .gates import REFUSALS, Gates
from .thread_policy import Ask

_SEARCH_PAGE = 200
_UPDATE_TRIES = 10
_T = TypeVar("_T")
Narrow = Callable[[Sequence[Thread]], Awaitable[Sequence[Thread]]]


class Access:
    def __init__(self, runner: Runner, has_api_key: bool) -> None:
        self._runner = runner
        self.gates = Gates(runner, has_api_key)

    async def authorize_resource(
        self, request: Request, resource: str, action: str, value: dict[str, Any]
    ) -> Allowed:
        """Runs the handler of the app's `langgraph_sdk.Auth`, which may deny, or change `value`."""
        if handlers := self.gates.handlers:
            return await handlers.ask(self.gates.signed_in(request), resource, action, value)
        return Allowed()

    def require_shared_data(self, request: Request, what: str) -> None:
        """The rule for data that belongs to no thread, and so is every user's at once."""
        app = self._runner.app
        has_key = self.gates.has_api_key and app.config.auth is None  # without `auth`, all callers have it
        if app.has_owners and not (has_key or self.gates.signed_in(request).is_operator):
            message = f"Only a caller with B4_API_KEY reaches {what}, since no gate can tell whose it is."
            raise RequestError(403, "api_key_required", message)

    async def may_see_route(self, request: Request, route: str) -> bool:
        """Whether the caller may learn of the route."""
        try:
            await self.gates.admit_to_route(request, route, None, {})
        except REFUSALS:
            return False
        return True

    async def create(
        self, request: Request, metadata: Mapping[str, Any], thread_id: str | None = None
    ) -> Thread:
        if thread_id is not None:
            refusals.check_thread_id(thread_id)
        caller = self.gates.signed_in(request)
        with contextlib.suppress(*(REFUSALS if self.gates.policy.exists else ())):  # which then decides alone
            caller = await self.gates.identify(request)
        thread = await self._new_thread(Ask(request, "thread.create"), caller, thread_id, metadata)
        if not await (await self._runner.store()).save(thread, replacing=None):
            raise RequestError(409, "thread_exists", "There is already a thread with this id.")
        return thread

    async def update_metadata(
        self,
        request: Request,
        thread_id: str,
        metadata: Mapping[str, Any],
        ttl: Mapping[str, Any] | None = None,
    ) -> Thread:
        """Merges metadata. During a run, only in a store that has `amend`."""
        store = await self._runner.store()

        def change(thread: Thread) -> Thread:
            merged = metadata_of({"metadata": without_index(thread.metadata) | _writable(given)})
            return replace(thread, metadata=merged, ttl=ttl or thread.ttl).indexed()

        for _try in range(_UPDATE_TRIES):  # a run can begin or end meanwhile
            given = _writable(metadata)
            thread, _ = await self.authorize_update(Ask(request, "thread.update", metadata=given), thread_id)
            if ttl:
                await self.require_delete(request, thread)
            if thread.status != "busy":
                if await store.save(changed := change(thread).changed(), replacing=thread):
                    return changed
            elif (amend := getattr(store, "amend", None)) is None:
                break
            elif amended := await amend(thread_id, thread.revision, change):
                return cast(Thread, amended)
        raise refusals.busy()

    async def require_delete(self, request: Request, thread: Thread) -> None:
        """Also for a `ttl` and for pruning, which delete later or in part."""
        await self.gates.authorize(Ask(request, "thread.delete"), "delete", thread.thread_id, thread)

    async def read_with(
        self, request: Request, operation: str, thread_id: str, load: Callable[[Thread], Awaitable[_T]]
    ) -> _T:
        """Authorizes a read and calls `load`. It starts over if a new route ran on the thread meanwhile."""
        while True:
            thread = await self.read(request, operation, thread_id)
            found = await load(thread)
            if has_same_routes(thread, await self._runner.find(thread_id)):
                return found

    async def read(
        self, request: Request, operation: str, thread_id: str, miss: RequestError | None = None
    ) -> Thread:
        """A denial answers just as a thread that does not exist: with `miss`."""
        thread = await self._find(thread_id)
        await self.gates.authorize(Ask(request, operation), "read", thread_id, thread, miss)
        if thread is None:
            raise miss or refusals.unknown_thread()
        return thread

    async def read_after_a_run(self, request: Request, operation: str, thread_id: str) -> Thread:
        """Like `read`, but it also refuses a thread that has never run."""
        thread = await self.read(request, operation, thread_id)
        if not thread.routes:
            raise refusals.never_run()
        return thread

    async def search(
        self,
        request: Request,
        metadata: Mapping[str, Any],
        status: Status | None,
        limit: int,
        offset: int,
        where: Callable[[Thread], bool] = lambda thread: True,
        by_change: bool = False,
        narrow: Narrow | None = None,
    ) -> list[Thread]:
        """`narrow` is a filter like `where`, for one that reads the store: it is given a page at a time."""
        ask, found = Ask(request, "thread.search"), []
        gates = self.gates
        if handlers := gates.thread_handlers:
            metadata, where = await handlers.search(request, metadata, where)
        wanted = without_index(metadata) | await self.owner_filter(request)
        can_authorize = gates.policy.exists or gates.has_api_key or gates.signed_in(request).principal
        if gates.asks_middleware(request) and not can_authorize:
            raise _search_disabled()
        async with contextlib.aclosing(self.scan_threads(wanted, status, by_change, narrow)) as threads:
            async for thread in threads:
                if not (where(thread) and await self.is_authorized(ask, "read", thread)):
                    continue
                if offset:
                    offset -= 1
                    continue
                found.append(thread)
                if len(found) == limit:
                    break
        return found

    async def owner_filter(self, request: Request) -> dict[str, Any]:
        """The metadata that narrows a search to the caller's threads. Empty if there is none."""
        gates = self.gates
        if gates.thread_handlers and (equal := await gates.thread_handlers.narrowing(request)) is not None:
            return equal
        if not self._runner.app.has_owners or gates.policy.exists or gates.signed_in(request).is_operator:
            return {}
        if principal := (await gates.identify(request)).principal:
            return {OWNER: principal.id}
        if gates.has_api_key:
            return {}
        raise _search_disabled()

    async def scan_threads(
        self,
        metadata: Mapping[str, Any],
        status: Status | None,
        by_change: bool = False,
        narrow: Narrow | None = None,
    ) -> AsyncGenerator[Thread, None]:
        """The last created first, or the last changed. The caller must authorize each thread."""
        store = await self._runner.store()
        search = getattr(store, "search_by_change", None) if by_change else store.search
        if search is None:
            found = [each async for each in self.scan_threads(metadata, status, narrow=narrow)]
            for thread in sorted(found, key=lambda each: each.last_change, reverse=True):
                yield thread
            return
        page: Sequence[Thread] = []
        while page := await search(metadata, status, _SEARCH_PAGE, page[-1] if page else None):
            for thread in await narrow(page) if narrow else page:
                yield thread

    async def is_authorized(self, ask: Ask, action: Action, thread: Thread) -> bool:
        try:
            await self.gates.authorize(ask, action, thread.thread_id, thread)
        except (GateRefusal, RequestError):
            return False
        return True

    async def cancel(
        self, request: Request, thread_id: str, only: Callable[[Thread], bool] | None = None
    ) -> bool:
        """`only` tells whether the run in flight is the one that is meant."""
        thread, caller = await self.authorize_update(Ask(request, "thread.cancel"), thread_id)
        if only and not only(thread):
            raise refusals.not_busy()
        return await self._runner.cancel(thread, caller)

    async def delete(self, request: Request, thread_id: str) -> None:
        thread = await self._runner.find(thread_id)
        await self.gates.authorize(Ask(request, "thread.delete"), "delete", thread_id, thread)
        if thread:
            await self._runner.delete(thread, on_request=True)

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
        if self._runner.is_full and not options.writes_only:  # before a flood can queue for the store
            raise refusals.overloaded()
        thread, caller, is_new = await self.authorize_run(
            request, operation, thread_id, route, options.judged(input), creates
        )
        await self.require_no_queue(thread, is_new)
        return await self._runner.start(thread, route, input, caller, is_new, context or {}, options)

    async def require_no_queue(self, thread: Thread, is_new: bool) -> None:
        background = self._runner.background
        if background and not is_new and await background.has_pending(thread):  # runs go in order
            raise refusals.busy()

    async def cancel_for_new_run(
        self,
        request: Request,
        operation: str,
        thread_id: str,
        route: str,
        input: Any,
        context: Mapping[str, Any],
        options: Options,
        rolls_back: bool = False,
    ) -> None:
        """Cancels the thread's runs for a new one, once that one is known to be allowed and valid."""
        thread, caller, _ = await self.authorize_run(
            request, operation, thread_id, route, options.judged(input), creates=False
        )
        await self.require_cancel(request, thread)
        await self._runner.check(thread, route, input, caller, context, options)
        if limits := self._runner.limits:
            await limits.check(thread)
        if rolls_back:
            require_rollback(await self._runner.store())
        if background := self._runner.background:
            await background.halt(thread, rolls_back)
        with contextlib.suppress(RequestError):  # it has ended by now, or the new run will be refused
            await self.cancel(request, thread_id, lambda now: now.status == "busy")
        if rolls_back and thread.status == "busy":
            await (await self._runner.ledger()).roll_back(thread_id, last_run_id(thread) or "")

    async def authorize_run(
        self, request: Request, operation: str, thread_id: str, route: str, input: Any, creates: bool
    ) -> tuple[Thread, Caller, bool]:
        """The thread, the caller, and whether the thread is new and so not yet saved."""
        app = self._runner.app
        if (program := self._runner.programs.get(route)) is None:
            # Nobody has been admitted yet, so a guarded app suggests no names.
            raise refusals.unknown_route(route, () if app.has_owners else self._runner.programs)
        ask, thread = Ask(request, operation, route=route, input=input), await self._find(thread_id)
        caller = await self.gates.admit_to_route(request, route, input, thread.params if thread else {})
        is_new = thread is None
        if is_new and creates:
            thread = await self._new_thread(ask, caller, thread_id, {})
        else:
            caller = await self.gates.authorize(ask, "update", thread_id, thread, known=caller)
        if thread is None:
            raise refusals.unknown_thread()
        is_customer = app.config.auth is not None and caller.principal is not None
        if is_customer and (field := system_message_in(input, program.route.kind in ("graph", "chain"))):
            why = "A signed-in caller cannot send a system message"
            raise refusals.invalid_input(InvalidValues([(field, why)]))
        return (
            thread,
            self.gates.caller_of_run(request, adopted(app, thread, caller.principal), caller),
            is_new,
        )

    async def resume(
        self,
        request: Request,
        operation: str,
        thread_id: str,
        answers: Answers | Callable[[Thread], Answers],
        context: Mapping[str, Any] | None = None,
        options: Options = PLAIN,
    ) -> Run:
        thread, caller = await self.authorize_resume(request, operation, thread_id, options)
        given = answers(thread) if callable(answers) else answers
        return await self._runner.resume(thread, given, caller, context or {}, options)

    async def authorize_resume(
        self, request: Request, operation: str, thread_id: str, options: Options = PLAIN
    ) -> tuple[Thread, Caller]:
        thread, caller = await self.authorize_update(Ask(request, operation, resuming=True), thread_id)
        if thread.route is None:
            raise refusals.wrong_interrupts()
        self._require_routes([thread.route])
        if options.command:  # which takes the right to start a run, beyond that to answer
            input = options.judged(None)
            await self.authorize_run(request, "run.stream", thread_id, thread.route, input, creates=False)
        return thread, caller

    async def require_cancel(self, request: Request, thread: Thread) -> None:
        await self.gates.authorize(Ask(request, "thread.cancel"), "update", thread.thread_id, thread)

    async def require_route(self, request: Request, route: str, params: Mapping[str, Any]) -> None:
        if self.gates.asks_middleware(request):
            self._require_routes([route])
            await self.gates.admit_to_route(request, route, None, params)

    async def authorize_update(self, ask: Ask, thread_id: str) -> tuple[Thread, Caller]:
        thread = await self._runner.find(thread_id)
        caller = await self.gates.authorize(ask, "update", thread_id, thread)
        if thread is None:
            raise refusals.unknown_thread()
        return thread, caller

    async def _find(self, thread_id: str) -> Thread | None:
        thread = await self._runner.find(thread_id)
        if thread and thread.status != "busy" and thread.is_answered:
            self._runner.stored_answers.watch()  # a host that sends no lifespan events has not begun to
        return thread

    async def _new_thread(
        self, ask: Ask, caller: Caller, thread_id: str | None, requested: Mapping[str, Any]
    ) -> Thread:
        """Not yet saved. Saving it fails if another caller has taken the id meanwhile."""
        metadata, policy, principal = _writable(requested), self.gates.policy, caller.principal
        id = thread_id or str(uuid.uuid4())
        if handlers := self.gates.thread_handlers:
            metadata = _writable(await handlers.create(ask, id, metadata))
        thread = Thread(id, metadata, owner=new_owner(self._runner.app, principal))
        if policy.exists and not caller.is_operator:
            stamp = await policy.require(
                ask._replace(metadata=metadata), principal, "create", thread_id, None
            )
            thread = thread if stamp is None else replace(thread, metadata=metadata | {STAMP: stamp})
            await policy.require(ask, principal, "update", thread.thread_id, thread)
        return thread.indexed()

    def _require_routes(self, routes: Sequence[str]) -> None:
        if not all(key in self._runner.programs for key in routes):
            raise refusals.route_gone()


def _search_disabled() -> RequestError:
    message = "Middleware judges routes, and a search names none. Add `auth`, a thread policy or B4_API_KEY."
    return RequestError(403, "thread_search_disabled", message)


def _writable(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in without_index(metadata).items() if name not in (STAMP, SAVED_ASSISTANT)
    }


def has_same_routes(admitted: Thread, now: Thread | None) -> bool:
    """Whether the thread still has the routes and parameters by which the caller was admitted."""
    names = ("created_at", "routes", "params")
    return now is not None and all(getattr(now, name) == getattr(admitted, name) for name in names)
