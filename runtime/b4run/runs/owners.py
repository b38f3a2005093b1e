"""Who is calling, whose a thread is, and whom a paused run goes on as."""

import contextlib
import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..api.auth import Principal
from ..api.store import NOBODY, SAVED_ASSISTANT, STAMP
from ..errors import RequestError
from ..routes.interrupts import approver_roles
from ..routes.scope import user_key
from ..spec import AppSpec
from ..stores import Thread
from ..support.jsonable import jsonable, survives_json


@dataclass(frozen=True)
class Caller:
    """Who asks for a run or answers a prompt, as the gates found."""

    principal: Principal | None = None
    middleware: Mapping[str, Any] = field(default_factory=dict)  # what the middleware attached
    is_operator: bool = False  # holds the API key of an app with `auth`, or runs the app at a terminal
    is_alone: bool = False  # nobody else can reach the thread, so each answer will bring the same context
    metadata: Mapping[str, Any] = field(default_factory=dict)  # what an `Auth` handler wrote for the run
    depth: int = 0  # how many calls in process led to this one

    def to_json(self) -> dict[str, Any]:
        """Without the values of the context that are not JSON."""
        return {
            "principal": jsonable(self.principal, lenient=True),
            "middleware": {
                name: each for name, each in self.middleware.items() if survives_json({name: each})
            },
            "is_operator": self.is_operator,
            "is_alone": self.is_alone,
            "metadata": dict(self.metadata),
            **({"depth": self.depth} if self.depth else {}),
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Caller":
        principal = fields.get("principal")
        return cls(
            principal and Principal(**principal),
            fields["middleware"],
            fields.get("is_operator", False),
            fields.get("is_alone", False),
            fields.get("metadata", {}),
            fields.get("depth", 0),
        )


def principal_in(context: Mapping[str, Any]) -> Principal | None:
    """Whom the middleware's context names, in an app with no `auth`."""
    user, roles = context.get("user"), context.get("roles")
    if not (isinstance(user, str) and user.strip()):
        return None
    listed = roles if isinstance(roles, list | tuple | set | frozenset) else ()
    return Principal(user, sorted(role for role in listed if isinstance(role, str)))


def new_owner(app: AppSpec, principal: Principal | None) -> str | None:
    """The `owner` of a thread that this principal makes."""
    return principal.id if principal else None if app.config.auth is None else NOBODY


def adopted(app: AppSpec, thread: Thread, principal: Principal | None) -> Thread:
    """A thread with no principal gets a run's, if it is still empty or its stamp names that principal."""
    stamp = thread.metadata.get(STAMP)
    is_theirs = principal and stamp == {"owner": principal.id} if stamp else not thread.routes
    return replace(thread, owner=new_owner(app, principal)) if thread.owner is None and is_theirs else thread


def may_reach(thread: Thread, principal: Principal | None) -> bool:
    """The rule on owners, for an app that has no thread policy. A thread from before owners stays open."""
    if thread.owner is None:
        return not thread.metadata.get(STAMP)
    return principal is not None and principal.id == thread.owner


def reaches(app: AppSpec, thread: Thread, caller: Caller) -> bool:
    return caller.is_operator or not app.has_owners or may_reach(thread, caller.principal)


def require_owner(app: AppSpec, thread: Thread, caller: Caller, answering: Collection[str] = ()) -> None:
    """The server's rule on owners, for `b4c run` and the test kit, which run none of the app's gates.

    A prompt that names its approvers needs no right to the thread.
    """
    for_approvers = {each["interruptId"] for each in thread.interrupts if approver_roles(each["value"])}
    if not (reaches(app, thread, caller) or (answering and for_approvers.issuperset(answering))):
        # An approver who mistypes an id, or answers twice, should not go looking for a fault in their role.
        start = "No prompt with this id waits for an approver, and the" if answering else "The"
        raise RequestError(403, "thread_access_denied", f"{start} thread belongs to someone else.")


def thread_key(thread: Thread) -> str:
    return f"thread:{thread.created_at}:{thread.thread_id}"  # a later thread can take the same id


def owner_key(app: AppSpec, thread: Thread) -> str | None:
    """What the owner's files and grants are kept under. None in an app that has one owner."""
    if not app.has_owners:
        return None
    return runs_owner_key(thread) or thread_key(thread)


def runs_owner_key(thread: Thread) -> str:
    """A thread is never its own owner here, or each new one would start with fresh limits."""
    if thread.owner:
        return user_key(thread.owner)
    stamp = thread.metadata.get(STAMP)
    return _stamp_key(stamp) if stamp else ""


def owner_key_of(name: str) -> str:
    """For an owner as the sums name one: a principal's id, or a thread policy's stamp in JSON."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(stamp := json.loads(name), dict):
            return _stamp_key(stamp)
    return user_key(name)


def _stamp_key(stamp: Any) -> str:
    return f"stamp:{json.dumps(stamp, sort_keys=True)}"


def kept_requester(caller: Caller, context: Mapping[str, Any], whole: bool) -> dict[str, Any]:
    """For `Thread.requester`. Contexts can hold secrets, so they are kept only if `whole`."""
    kept = (caller if whole else replace(caller, middleware={})).to_json()
    return {**kept, "context": dict(context) if whole else {}, "identity": _identity(caller)}


def is_requester(thread: Thread, caller: Caller) -> bool:
    """Also if nothing is kept of who asked, as in an app with one owner."""
    return not thread.requester or thread.requester["identity"] == _identity(caller)


def answering(thread: Thread, caller: Caller, context: Mapping[str, Any]) -> Mapping[str, Any]:
    """`Thread.requester` for a stored answer, whose run may go on in another process."""
    if not is_requester(thread, caller):
        return thread.requester
    _, context = as_requester(thread, caller, context)
    return kept_requester(caller, context or thread.requester.get("context", {}), whole=True)


def as_requester(
    thread: Thread, caller: Caller, context: Mapping[str, Any]
) -> tuple[Caller, Mapping[str, Any]]:
    """Whom the thread's unfinished run goes on as, and with which context of the client's."""
    if not is_requester(thread, caller):
        return Caller.from_json(thread.requester), thread.requester["context"]
    # Most answers name no assistant, so they cannot bring a saved one's context again.
    kept = thread.requester.get("context", {}) if SAVED_ASSISTANT in thread.metadata else {}
    return caller, {**kept, **context}


def _identity(caller: Caller) -> str:
    """With no principal, two requests are of one caller only if the middleware said the same of both."""
    if caller.principal:
        return user_key(caller.principal.id)
    # An object's address says nothing, since the next request's object can be put at the same one.
    said = sorted(
        (str(name), repr(getattr(each, "__dict__", each))) for name, each in caller.middleware.items()
    )
    return hashlib.sha256(repr([caller.is_operator, said]).encode(errors="replace")).hexdigest()
