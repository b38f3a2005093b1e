"""What `src/middleware.py` and `src/thread_access.py` are written with."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .auth import Principal

Action = Literal["create", "read", "update", "delete"]


@dataclass(frozen=True, kw_only=True)
class MiddlewareRequest:
    """A request to run a route, or to see what one has produced.

    Attributes:
        params: The route parameters that the run would use: from its input, or remembered by the thread.
        route_id: Such as `/support/[tenant]`.
        assistant_id: The route's key, such as `/support/[tenant]#agent`.
        principal: Whom `auth` signed in, or None.
        headers: With names in lower case. A repeated header is joined with ", ", so compare whole values.
        method: The HTTP method.
        url: The path and the query.
    """

    headers: Mapping[str, str]
    params: Mapping[str, Any]
    route_id: str
    assistant_id: str
    method: str
    url: str
    principal: Principal | None = None


@dataclass(frozen=True)
class Allow:
    """What `allow` returns."""

    context: Mapping[str, Any]


@dataclass(frozen=True)
class Reject:
    """What `reject` returns."""

    status: int
    body: Any


def allow(context: Mapping[str, Any] | None = None) -> Allow:
    """Lets a request pass the middleware.

    Args:
        context: Tools, subagents and workflows get it as `ctx.middleware`. In an app with no `auth`, a
            string under `user` is the principal's id, and a list under `roles` gives its roles. With no
            `user`, two requests count as one caller's only if their contexts are equal. A background run
            stores the context until it ends.
    """
    return Allow(dict(context or {}))


def reject(status: int, body: Any = None) -> Reject:
    """Answers with this status and, if given, this body as JSON."""
    if not (isinstance(status, int) and 200 <= status <= 599):
        raise ValueError(f"reject() takes an HTTP status, not {status!r}")
    return Reject(status, body)


@dataclass(frozen=True, kw_only=True)
class ThreadSubject:
    """The thread that a policy is asked about.

    Attributes:
        metadata: Clients write it, so do not decide by it.
        access: The stamp that `create` gave, or None. It is stored in the metadata as `b4:access`, which
            no client can write.
        owner: The id of the principal that made the thread.
    """

    thread_id: str
    created_at: str
    updated_at: str
    status: str
    metadata: Mapping[str, Any]
    access: Mapping[str, Any] | None
    owner: str | None = None


@dataclass(frozen=True, kw_only=True)
class ThreadAccessRequest:
    """What a rule of the thread policy gets.

    Attributes:
        action: Which rule is asked. A new thread is judged by `create`, and then by `update` once it is
            stamped.
        operation: The endpoint. `create` is asked about `thread.create`, and a run on an unused id. `read`
            is asked about `thread.get`, `thread.state` (which also covers its runs), `thread.history`,
            `thread.pending_interrupts`, `thread.attach`, `thread.files.list`, `thread.files.get`, and
            `thread.search` once for each thread. `update` is asked about `run.wait`, `run.stream`,
            `run.create` (a background run), `run.resume`, `run.agui`, `thread.cancel` (which
            `multitask_strategy="interrupt"` needs too), `thread.update`, `thread.update_state`,
            `thread.files.put` and `thread.files.delete`. `delete` is asked about `thread.delete`.
        thread_id: None when the server is about to choose one.
        thread: None if there is no such thread.
        requested_metadata: What the client sent, for `create` and for `thread.update`.
        resuming: Whether the request answers a prompt, on any wire.
        principal: Whom `auth` signed in, or the middleware's `user`.
        headers: With names in lower case. A repeated header is joined with ", ", so compare whole values.
        method: The HTTP method.
        url: The path and the query.
    """

    action: Action
    operation: str
    thread_id: str | None
    thread: ThreadSubject | None
    headers: Mapping[str, str]
    method: str
    url: str
    requested_metadata: Mapping[str, Any] | None
    resuming: bool
    principal: Principal | None = None


@dataclass(frozen=True)
class Permit:
    """What `permit` returns."""

    stamp: Mapping[str, Any] | None


@dataclass(frozen=True)
class Deny:
    """What `deny` returns."""

    status: int | None
    body: Any


def permit(stamp: Mapping[str, Any] | None = None) -> Permit:
    """Lets a request pass the thread policy.

    Args:
        stamp: From `create`, it is stored with the thread, and is `req.thread.access` from then on.
    """
    return Permit(None if stamp is None else dict(stamp))


def deny(status: int | None = None, body: Any = None) -> Deny:
    """Refuses a request in the thread policy. A search leaves the thread out.

    Args:
        status: 403 or 404. The default is 404 for a read, as if there were no such thread, and otherwise
            403.
        body: The response, as JSON.
    """
    return Deny(status if status in (403, 404) else None, body)


Rule = Callable[[ThreadAccessRequest], Permit | Deny | Awaitable[Permit | Deny]]


@dataclass(frozen=True, kw_only=True)
class ThreadAccess:
    """A thread policy. Export one as `thread_access` from `src/thread_access.py`.

    Each rule, sync or async, returns `permit()` or `deny()`. Any other value denies, and is logged. An
    action with no rule uses `fallback`.
    """

    fallback: Rule
    create: Rule | None = None
    read: Rule | None = None
    update: Rule | None = None
    delete: Rule | None = None
