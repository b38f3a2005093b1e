"""The one place that decides who a request is from, and whether they may reach a route or a thread."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from starlette.requests import Request

from ...api.auth import is_sdk_auth
from ...api.gates import Action
from ...errors import B4Error, RequestError
from ...routes.params import known_params
from ...runs import Caller, Runner, refusals
from ...runs.owners import may_reach, principal_in
from ...stores import Thread
from ..responses import GateRefusal
from .middleware import Middleware
from .sign_in import CALLER
from .thread_policy import Ask, ThreadPolicy, denied

if TYPE_CHECKING:
    from .sdk_auth.handlers import Handlers
    from .sdk_auth.threads import ThreadHandlers

REFUSALS = (GateRefusal, RequestError, B4Error)  # what a gate raises
_ANONYMOUS = Caller()


class Gates:
    def __init__(self, runner: Runner, has_api_key: bool) -> None:
        self._app, self._programs = runner.app, runner.programs
        self.middleware = Middleware(self._app.middleware)
        self.policy = ThreadPolicy(self._app.thread_access)
        self.has_api_key = has_api_key
        self._has_auth = self._app.config.auth is not None
        self.handlers: Handlers | None = None
        self.thread_handlers: ThreadHandlers | None = None
        if is_sdk_auth(auth := self._app.config.auth):
            from .sdk_auth import handlers, threads

            self.handlers = handlers.Handlers(auth)
            self.thread_handlers = threads.ThreadHandlers(self.handlers, self._app, self.policy.exists)

    def signed_in(self, request: Request) -> Caller:
        """The caller as far as `auth` and the key tell, before the middleware is asked."""
        caller: Caller = request.scope.get(CALLER, _ANONYMOUS)
        return caller

    def asks_middleware(self, request: Request) -> bool:
        return self.middleware.exists and not self.signed_in(request).is_operator

    async def admit_to_route(
        self, request: Request, key: str, input: Any, remembered: Mapping[str, Any], is_guess: bool = False
    ) -> Caller:
        """The middleware's verdict on a route, with the parameters that a run of it would use."""
        caller = self.signed_in(request)
        if not self.asks_middleware(request):
            return caller
        program = self._programs.get(key)  # a thread can outlive its route
        params = known_params(program.route, input, remembered) if program else remembered
        context = await self.middleware.admit(request, caller.principal, key, params, is_guess)
        return replace(caller, principal=caller.principal or principal_in(context), middleware=context)

    async def admit_to_routes(self, request: Request, thread: Thread) -> Caller:
        """The state holds what every route that ran on the thread produced, so each must admit the caller.

        The context is that of the last run's route.
        """
        caller = self.signed_in(request)
        for key in sorted(thread.routes, key=lambda each: each == thread.route):
            found = await self.admit_to_route(request, key, None, thread.params)
            caller = replace(found, principal=found.principal or caller.principal)
        return caller

    async def identify(self, request: Request) -> Caller:
        """For a request that names no route, where only the middleware knows who is calling.

        It is asked about each route until it names a user. Raises if it turned the caller away from all.
        """
        caller = self.signed_in(request)
        if caller.principal or not self.asks_middleware(request):
            return caller
        refusal: Exception | None = None
        is_possible = False
        for key, program in sorted(self._programs.items(), key=lambda each: bool(each[1].route.params)):
            try:
                if (found := await self.admit_to_route(request, key, None, {}, is_guess=True)).principal:
                    return found
                is_possible = True
            except REFUSALS as error:
                refusal = refusal or error
                # It may admit the caller once it sees the parameters, unless it wants credentials.
                is_possible |= bool(program.route.params) and getattr(error, "status", None) != 401
        if refusal and not is_possible:
            raise refusal
        return caller

    async def authorize(
        self,
        ask: Ask,
        action: Action,
        thread_id: str,
        thread: Thread | None,
        miss: RequestError | None = None,
        known: Caller | None = None,
    ) -> Caller:
        """Raises unless the caller may do this with the thread. A denied read answers with `miss`.

        `known` is the caller, if the middleware has admitted them to a route that the request names.
        """
        caller, refusal = known or self.signed_in(ask.request), None
        if caller.is_operator or not self._app.has_owners:
            return caller
        try:
            if thread and thread.routes:
                found = await self.admit_to_routes(ask.request, thread)
                caller = replace(known or found, principal=caller.principal or found.principal)
            elif not known and (thread or self.policy.exists):
                caller = await self.identify(ask.request)
        except REFUSALS as error:  # it waits, so that it does not give away a thread that the policy hides
            refusal = error
        handlers = self.thread_handlers
        is_allowed = handlers and await handlers.require(ask, action, thread_id, thread, miss)
        if self.policy.exists:
            await self.policy.require(ask, caller.principal, action, thread_id, thread, miss)
        elif (
            thread
            and not (is_allowed or may_reach(thread, caller.principal))
            and (caller.principal or not refusal)
        ):
            raise (miss or refusals.unknown_thread()) if action == "read" else denied()
        if refusal and thread and (thread.routes or not self.policy.exists):
            raise refusal
        if thread and action != "delete" and self.asks_middleware(ask.request):
            self._require_known_routes(thread, caller)
        return self.caller_of_run(ask.request, thread, caller)

    def _require_known_routes(self, thread: Thread, caller: Caller) -> None:
        """A rule in the middleware follows its route to a new name, and leaves the old name unguarded."""
        is_own = caller.principal is not None and caller.principal.id == thread.owner
        if not is_own and not all(key in self._programs for key in thread.routes):
            raise refusals.route_gone()

    def caller_of_run(self, request: Request, thread: Thread | None, caller: Caller) -> Caller:
        """With what a handler wrote for the run, and `is_alone` if nobody else can answer its interrupts."""
        has_others = self.policy.exists or (self._has_auth and self.has_api_key)
        if thread and (handlers := self.thread_handlers):
            caller = handlers.amended(request, thread.thread_id, caller)
            has_others |= handlers.may_share_runs
        return replace(caller, is_alone=bool(thread and thread.owner and not has_others))
