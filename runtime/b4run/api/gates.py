"""What `src/middleware.py` and `src/thread_access.py` are written with."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .auth import Principal

Action = Literal["create", "read", "update", "delete"]


@dataclass(frozen=True, kw_only=True)
class MiddlewareRequest:
    """A request to run a route, or to see what one has produced."""

    headers: Mapping[str, str]  # names in lower case; a repeated header is joined with ", "
    params: Mapping[str, Any]  # those that the run would use: from its input, or remembered by the thread
    route_id: str
    assistant_id: str  # the route's key
    method: str
    url: str  # the path and the query
    principal: Principal | None = None  # whom `auth` signed in


@dataclass(frozen=True)
class Allow:
    context: Mapping[str, Any]


@dataclass(frozen=True)
class Reject:
    status: int
    body: Any


def allow(context: Mapping[str, Any] | None = None) -> Allow:
    """Lets the request go on. Tools and workflows get `context` as `ctx.middleware`."""
    return Allow(dict(context or {}))


def reject(status: int, body: Any = None) -> Reject:
    """Answers with this status and, if given, this body as JSON."""
    if not (isinstance(status, int) and 200 <= status <= 599):
        raise ValueError(f"reject() takes an HTTP status, not {status!r}")
    return Reject(status, body)


@dataclass(frozen=True, kw_only=True)
class ThreadSubject:
    thread_id: str
    created_at: str
    updated_at: str
    status: str
    metadata: Mapping[str, Any]  # written by clients, so not to be trusted
    access: Mapping[str, Any] | None  # the stamp that `create` gave; None if the thread has none
    owner: str | None = None  # the id of the principal that made it


@dataclass(frozen=True, kw_only=True)
class ThreadAccessRequest:
    action: Action
    operation: str  # the endpoint, such as "thread.state" or "run.stream"
    thread_id: str | None  # None when the server is about to choose one
    thread: ThreadSubject | None  # None if there is no such thread
    headers: Mapping[str, str]
    method: str
    url: str
    requested_metadata: Mapping[str, Any] | None  # for `create`, and for the operation "thread.update"
    resuming: bool  # whether the request answers a prompt, by whichever endpoint
    principal: Principal | None = None  # whom `auth` signed in, or the middleware's `user`


@dataclass(frozen=True)
class Permit:
    stamp: Mapping[str, Any] | None


@dataclass(frozen=True)
class Deny:
    status: int | None
    body: Any


def permit(stamp: Mapping[str, Any] | None = None) -> Permit:
    """From `create`, `stamp` is stored with the thread, and is `req.thread.access` from then on."""
    return Permit(None if stamp is None else dict(stamp))


def deny(status: int | None = None, body: Any = None) -> Deny:
    """404 for a read and 403 otherwise, unless `status` is the other one of the two."""
    return Deny(status if status in (403, 404) else None, body)


Rule = Callable[[ThreadAccessRequest], Permit | Deny | Awaitable[Permit | Deny]]


@dataclass(frozen=True, kw_only=True)
class ThreadAccess:
    """Export one as `thread_access` from `src/thread_access.py`. An action with no rule uses `fallback`."""

    fallback: Rule
    create: Rule | None = None
    read: Rule | None = None
    update: Rule | None = None
    delete: Rule | None = None
