"""Tells the app's code whose request it serves, and makes that code's calls in process theirs."""

import weakref
from dataclasses import replace
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from ...api.gates import Allow
from ...routes.acting import ACTING, Acting, acting_as
from ...runs import Caller, Runner
from .middleware import DECISIONS, IN_PROCESS, decision_key
from .sign_in import CALLER

# Where all callers are one, code that has lost its context, as in a thread of its own, is that caller too.
_ownerless: weakref.WeakKeyDictionary[Runner, Any] = weakref.WeakKeyDictionary()


class ActAsCaller:
    def __init__(self, app: ASGIApp, runner: Runner) -> None:
        self._app, self._runner = app, runner

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A path that `auth` leaves open has no caller, so its calls must sign in as any request does.
        anyone = Caller() if self._runner.app.config.auth is None else None
        acting = Acting(self._runner, scope.get(CALLER, anyone), scope.get("headers"))
        if not self._runner.app.has_owners:
            _ownerless[self._runner] = acting.loop
        with acting_as(None if scope["type"] == "lifespan" else scope.get(IN_PROCESS, acting)):
            await self._app(scope, receive, send)


def as_operator(app: ASGIApp, runner: Runner) -> ASGIApp:
    """For the lifespan of `api.py`, which runs for the app itself."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        with acting_as(Acting(runner, Caller(is_operator=True))):
            await app(scope, receive, send)

    return wrapped


def current_acting() -> Acting | None:
    if (acting := ACTING.get()) or len(_ownerless) != 1:
        return acting
    ((runner, loop),) = _ownerless.items()
    return Acting(runner, Caller(), loop=loop)


def caller_scope(acting: Acting) -> dict[str, Any]:
    """The keys of an ASGI scope that sign a call in. Every later gate judges it as usual."""
    caller: Caller | None = acting.caller
    if caller is None:
        return {IN_PROCESS: acting}
    scope = {
        CALLER: replace(caller, middleware={}, is_alone=False, depth=caller.depth + 1),
        IN_PROCESS: acting,
    }
    if acting.headers is None and acting.admitted:
        # The middleware would find no headers, so the verdict that the run itself goes on with stands.
        return {**scope, DECISIONS: {decision_key(*acting.admitted): Allow(caller.middleware)}}
    return scope
