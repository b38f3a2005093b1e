"""Asks a thread policy for decisions, through the code that the server uses."""

import uuid
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from starlette.requests import Request

from b4run.api.gates import Action, ThreadAccess
from b4run.api.store import STAMP
from b4run.errors import RequestError
from b4run.http.access.thread_policy import Ask, ThreadPolicy
from b4run.http.responses import GateRefusal
from b4run.stores import Thread

from ..principals import Who, as_principal
from . import wait

_USUAL = {  # each action's operation, method and path
    "create": ("thread.create", "POST", "/threads"),
    "read": ("thread.get", "GET", "/threads/{}"),
    "update": ("run.wait", "POST", "/threads/{}/runs/wait"),
    "delete": ("thread.delete", "DELETE", "/threads/{}"),
}


@dataclass(frozen=True)
class AccessDecision:
    """A thread policy's answer. It is true if the action is allowed.

    Attributes:
        status: The status of a denial, as the server would answer.
        body: The body of a denial.
        stamp: What a permitted `create` stores with the thread.
    """

    allowed: bool
    status: int | None = None
    body: Any = None
    stamp: Mapping[str, Any] | None = None

    def __bool__(self) -> bool:
        return self.allowed


class ThreadAccessHarness:
    """Asks a thread policy for decisions, through the code that the server uses."""

    def __init__(self, policy: ThreadAccess, call: Callable[[Coroutine[Any, Any, Any]], Any] = wait) -> None:
        self._policy, self._call = ThreadPolicy(policy), call

    def thread(
        self,
        *,
        owner: Who = None,
        access: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Thread:
        """An existing thread, which the principal `owner` made, with `access` as its stamp."""
        stamp = {} if access is None else {STAMP: dict(access)}
        maker = as_principal(owner)
        return Thread(str(uuid.uuid4()), {**(metadata or {}), **stamp}, owner=maker.id if maker else None)

    def check(
        self,
        action: Action,
        thread: Thread | None = None,
        *,
        principal: Who = None,
        headers: Mapping[str, str] | None = None,
        operation: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        resuming: bool = False,
    ) -> AccessDecision:
        """Asks whether `action` is allowed on `thread`, or on a thread that does not exist.

        The decision has `allowed`, a new thread's `stamp`, and a denial's `status` and `body`. A rule's
        exception is logged, and raises `B4Error`.
        """
        if action not in _USUAL:
            raise ValueError(f"{action!r} is not an action: use {', '.join(get_args(Action))}")
        usual, method, path = _USUAL[action]
        id = thread.thread_id if thread else None if action == "create" else str(uuid.uuid4())
        sent = [(name.lower().encode(), value.encode()) for name, value in (headers or {}).items()]
        request = Request({"type": "http", "method": method, "path": path.format(id), "headers": sent})
        ask = Ask(request, operation or usual, resuming, None if metadata is None else dict(metadata))
        who = as_principal(principal)
        try:
            return AccessDecision(True, stamp=self._call(self._policy.require(ask, who, action, id, thread)))
        except GateRefusal as answer:
            return AccessDecision(False, answer.status, answer.body)
        except RequestError as error:
            return AccessDecision(False, error.status)
