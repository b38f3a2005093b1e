"""Calls the app's `src/thread_access.py`: may this caller touch this thread?"""

import copy
from typing import Any, NamedTuple

from starlette.requests import Request

from ...api.auth import Principal
from ...api.gates import Action, Deny, Permit, ThreadAccess, ThreadAccessRequest, ThreadSubject
from ...api.store import STAMP
from ...api.thread_index import without_index
from ...contract.codes import Code
from ...contract.rules import check_thread_access
from ...errors import B4Error, RequestError
from ...runs import refusals
from ...spec import NO_GATE
from ...stores import Thread
from ...support.jsonable import NotJson, jsonable
from ...support.logs import log
from ..responses import GateRefusal
from .middleware import consult, request_fields

_SOURCE = "src/thread_access.py"


class Ask(NamedTuple):
    """What is the same each time that one request is judged."""

    request: Request
    operation: str
    resuming: bool = False
    metadata: dict[str, Any] | None = None  # the handler of an `Auth` may change it
    route: str | None = None  # of a new run, as is `input`
    input: Any = None


class ThreadPolicy:
    def __init__(self, policy: Any) -> None:
        self.exists = policy is not NO_GATE
        self._policy = policy
        log.info(
            "Thread access: %s",
            f"the policy of {_SOURCE}"
            if self.exists
            else "no policy, so a thread with an owner is that owner's alone",
        )
        if not self.exists:
            return
        if not isinstance(policy, ThreadAccess):
            message = f"{_SOURCE}: `thread_access` is a {type(policy).__name__}, not a `ThreadAccess`."
            raise B4Error(message, Code.THREAD_POLICY_LOAD)
        if problems := check_thread_access(vars(policy)):
            raise B4Error(f"{_SOURCE}: {problems[0].message}. {problems[0].hint}", problems[0].code)

    async def require(
        self,
        ask: Ask,
        principal: Principal | None,
        action: Action,
        thread_id: str | None,
        thread: Thread | None,
        miss: RequestError | None = None,
    ) -> Any:
        """Raises unless it is permitted. Gives the stamp, if the action is `create`."""
        decision = await self._decide(ask, principal, action, thread_id, thread)
        if isinstance(decision, Permit):
            try:
                return jsonable(decision.stamp) if action == "create" else None
            except NotJson as error:
                log.error("The thread policy's stamp cannot be stored: %s.", error)
                raise B4Error("The thread policy failed.") from None
        status = decision.status or (404 if action == "read" else 403)
        if decision.body is not None:
            raise GateRefusal(status, decision.body)
        if status == 404:
            raise miss or refusals.unknown_thread()
        raise denied()

    async def _decide(
        self,
        ask: Ask,
        principal: Principal | None,
        action: Action,
        thread_id: str | None,
        thread: Thread | None,
    ) -> Permit | Deny:
        asked = ThreadAccessRequest(
            action=action,
            operation=ask.operation,
            thread_id=thread_id,
            thread=_subject(thread) if thread else None,
            requested_metadata=copy.deepcopy(ask.metadata),
            resuming=ask.resuming,
            principal=principal,
            **request_fields(ask.request),
        )
        decision = await consult(
            getattr(self._policy, action) or self._policy.fallback, asked, "thread policy"
        )
        if isinstance(decision, Permit | Deny):
            return decision
        log.warning(
            "The thread policy returned a %s for %s of thread %s, which denies. Return permit() or deny().",
            type(decision).__name__,
            ask.operation,
            thread_id,
        )
        return Deny(None, None)


def denied() -> RequestError:
    return RequestError(403, "thread_access_denied", "You may not do this with the thread.")


def _subject(thread: Thread) -> ThreadSubject:
    metadata = copy.deepcopy(without_index(thread.metadata))
    return ThreadSubject(
        thread_id=thread.thread_id,
        created_at=thread.created_at,
        updated_at=thread.updated_at,
        status=thread.status,
        access=metadata.pop(STAMP, None),
        metadata=metadata,
        owner=thread.owner or None,
    )
