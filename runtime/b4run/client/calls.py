"""Each operation, as a request and the way to read its answer. The clients make these their methods."""

import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import quote, urlencode

import httpx

from .answers import (
    ClientError,
    acknowledged,
    approvals_of,
    candidates_of,
    content_of,
    files_of,
    health_of,
    interrupts_of,
    json_of,
    nothing,
    output_of,
    runs_of,
    usage_of,
)
from .shapes import (
    AnsweredApproval,
    AnswerReceipt,
    Approval,
    Cancellation,
    Health,
    Interrupt,
    MemoryRecord,
    PendingApproval,
    Run,
    RunPage,
    RunReceipt,
    RunStatus,
    Status,
    Thread,
    ThreadFile,
    ThreadState,
    UsageKey,
    UsageRow,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: Mapping[str, Any] | None = None
    lasts_a_run: bool = False
    idempotency_key: str | None = None
    file: tuple[bytes, str] | None = None  # its data and its type, in place of `body`


@dataclass(frozen=True)
class Call(Generic[T]):
    request: Request
    read: Callable[[httpx.Response], T]


def create_thread(metadata: Mapping[str, Any] | None = None) -> Call[Thread]:
    """A new thread, with a UUID."""
    return Call(Request("POST", "/threads", _given(metadata=metadata)), json_of)


def get_thread(thread_id: str) -> Call[Thread]:
    """The thread's status and metadata."""
    return Call(Request("GET", _thread(thread_id)), json_of)


def search_threads(
    metadata: Mapping[str, Any] | None = None,
    *,
    status: Status | None = None,
    text: str | None = None,
    failed: bool | None = None,
    limit: int | None = None,
    offset: int | None = None,
) -> Call[list[Thread]]:
    """The threads that match every filter, newest first.

    Each word of `text` must be in the id or in `metadata.title`, in any letter case. `failed` selects by
    whether the last run ended in an error.
    """
    body = _given(metadata=metadata, status=status, text=text, failed=failed, limit=limit, offset=offset)
    return Call(Request("POST", "/threads/search", body), json_of)


def delete_thread(thread_id: str) -> Call[None]:
    """Deletes the thread, if there is one. A run in flight is cancelled first."""
    return Call(Request("DELETE", _thread(thread_id)), nothing)


def get_state(thread_id: str) -> Call[ThreadState]:
    """The thread's latest checkpoint."""
    return Call(Request("GET", f"{_thread(thread_id)}/state"), json_of)


def pending_interrupts(thread_id: str) -> Call[list[Interrupt]]:
    """What `resume` must answer."""
    return Call(Request("GET", f"{_thread(thread_id)}/pending_interrupts"), interrupts_of)


def upload_file(
    thread_id: str, name: str, data: bytes | str, content_type: str | None = None
) -> Call[ThreadFile]:
    """Stores a file with the thread, in place of any of that name. By default, the name tells the type."""
    file = data.encode() if isinstance(data, str) else data, content_type or "application/octet-stream"
    return Call(Request("PUT", _file(thread_id, name), file=file), json_of)


def download_file(thread_id: str, name: str) -> Call[bytes]:
    """The content of one of the thread's files."""
    return Call(Request("GET", _file(thread_id, name)), content_of)


def list_files(thread_id: str) -> Call[list[ThreadFile]]:
    """The thread's files, in the order of their names."""
    return Call(Request("GET", f"{_thread(thread_id)}/files"), files_of)


def delete_file(thread_id: str, name: str) -> Call[None]:
    """Deletes the file, if there is one."""
    return Call(Request("DELETE", _file(thread_id, name)), nothing)


def wait(
    thread_id: str | None,
    route: str,
    input: Any = None,
    *,
    context: Mapping[str, Any] | None = None,
    messages: Literal["all", "new"] | None = None,
) -> Call[Any]:
    """Runs a route, such as `/support#agent`, and returns its output. With no id, the thread is a new one.

    With `messages="new"`, the output lists only the messages that this run added or changed.
    """
    body = _given(route=route, input=input, context=context, messages=messages)
    return Call(_run(thread_id, "wait", body), json_of)


def stream(
    thread_id: str | None,
    route: str,
    input: Any = None,
    *,
    context: Mapping[str, Any] | None = None,
    messages: Literal["all", "new"] | None = None,
) -> Request:
    """Runs a route and yields its events, up to `done`. The run starts when the iteration does.

    Closing the stream early leaves the run going. Call `cancel` to stop it.
    """
    return _run(thread_id, "stream", _given(route=route, input=input, context=context, messages=messages))


def resume(
    thread_id: str,
    route: str,
    answers: Mapping[str, Any],
    *,
    cancelled: Collection[str] = (),
    context: Mapping[str, Any] | None = None,
    messages: Literal["all", "new"] | None = None,
) -> Call[Any]:
    """Answers every pending interrupt, with a payload by its id or in `cancelled`, and returns the output."""
    request = stream_resume(
        thread_id, route, answers, cancelled=cancelled, context=context, messages=messages
    )
    return Call(request, output_of)


def stream_resume(
    thread_id: str,
    route: str,
    answers: Mapping[str, Any],
    *,
    cancelled: Collection[str] = (),
    context: Mapping[str, Any] | None = None,
    messages: Literal["all", "new"] | None = None,
) -> Request:
    """As `resume`, but yields the events. The answers are sent when the iteration starts."""
    entries = [{"interruptId": id, "status": "resolved", "payload": each} for id, each in answers.items()]
    entries += [{"interruptId": id, "status": "cancelled"} for id in cancelled]
    body = _given(route=route, resume=entries, context=context, messages=messages)
    return Request("POST", f"{_thread(thread_id)}/resume", body, lasts_a_run=True)


def approvals(*, limit: int | None = None, offset: int | None = None) -> Call[list[PendingApproval]]:
    """The prompts that this caller may answer, on any thread, oldest first."""
    query = urlencode(_given(limit=limit, offset=offset))
    return Call(Request("GET", f"/b4/approvals?{query}".removesuffix("?")), approvals_of)


def answer(
    interrupt_id: str, payload: Any, *, context: Mapping[str, Any] | None = None, thread_id: str | None = None
) -> Call[AnswerReceipt]:
    """Stores the answer to one prompt. Once each has one, the run goes on by itself."""
    path, body = (
        f"/b4/approvals/{_segment(interrupt_id, 'interrupt')}",
        _given(context=context, thread_id=thread_id),
    )
    # A function host answers only when the run has ended.
    return Call(Request("POST", path, {"payload": payload, **body}, lasts_a_run=True), json_of)


def answered_approvals(thread_id: str) -> Call[list[AnsweredApproval]]:
    """Who answered the thread's prompts, what and when, oldest first."""
    return Call(Request("GET", f"{_thread(thread_id)}/approvals"), approvals_of)


def reattach(thread_id: str) -> Request:
    """Yields a `state` event with where the thread stands, and then the rest of its run's events."""
    return Request("GET", f"{_thread(thread_id)}/runs/stream", lasts_a_run=True)


def cancel(thread_id: str) -> Call[Cancellation]:
    """Stops the thread's run, or withdraws its request to an approver. It is `busy` until it has stopped."""
    return Call(Request("POST", f"{_thread(thread_id)}/cancel"), json_of)


def submit(
    thread_id: str | None,
    route: str,
    input: Any = None,
    *,
    context: Mapping[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> Call[RunReceipt]:
    """Queues a background run. A repeat on the same thread with the same key gives the first run."""
    if idempotency_key is not None and thread_id is None:
        raise ValueError("an idempotency key holds within one thread, so it needs a thread id")
    thread = _thread(str(uuid.uuid4()) if thread_id is None else thread_id)
    body = _given(route=route, input=input, context=context)
    return Call(Request("POST", f"{thread}/runs", body, idempotency_key=idempotency_key), json_of)


def get_run(thread_id: str, run_id: str) -> Call[Run]:
    """A run with its steps. A background run has its output too, once it has ended."""
    return Call(Request("GET", _recorded_run(thread_id, run_id)), json_of)


def find_run(run_id: str) -> Call[Run]:
    """As `get_run`, by the run's id alone."""
    return Call(Request("GET", f"/b4/runs/{_segment(run_id, 'run')}"), json_of)


def list_runs(
    thread_id: str,
    *,
    status: RunStatus | None = None,
    limit: int | None = None,
    offset: int | None = None,
    detail: bool = False,
) -> Call[list[Run]]:
    """The thread's runs, newest first. With `detail`, each is as `get_run` gives it."""
    query = urlencode(_given(status=status, limit=limit, offset=offset, detail="true" if detail else None))
    return Call(Request("GET", f"{_thread(thread_id)}/runs?{query}".removesuffix("?")), json_of)


def search_runs(
    *,
    status: RunStatus | None = None,
    route: str | None = None,
    owner: str | None = None,
    since: datetime | str | None = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> Call[RunPage]:
    """A page of the caller's runs on every thread, newest first. The operator gets everyone's."""
    given = _given(status=status, route=route, owner=owner, since=_time(since), limit=limit, cursor=cursor)
    return Call(Request("GET", f"/b4/runs?{urlencode(given)}".removesuffix("?")), runs_of)


def usage(by: UsageKey = "route", *, since: datetime | str | None = None) -> Call[list[UsageRow]]:
    """The sums of the caller's runs, tokens and cost. The operator gets everyone's."""
    return Call(Request("GET", f"/b4/usage?{urlencode(_given(by=by, since=_time(since)))}"), usage_of)


def join_run(thread_id: str, run_id: str) -> Call[Run]:
    """Waits for a run to end. One that failed is returned too, with the status `error`."""
    return Call(Request("GET", f"{_recorded_run(thread_id, run_id)}/join", lasts_a_run=True), json_of)


def cancel_run(thread_id: str, run_id: str) -> Call[RunReceipt]:
    """Stops a run that is pending or running."""
    return Call(Request("POST", f"{_recorded_run(thread_id, run_id)}/cancel"), json_of)


def memory_candidates() -> Call[list[MemoryRecord]]:
    """The memories that wait for review, in every namespace."""
    return Call(Request("GET", "/memory/candidates"), candidates_of)


def approve_memory(memory_id: str) -> Call[Approval]:
    """Makes a candidate active, in place of any record of the same identity."""
    return Call(Request("POST", f"/memory/candidates/{_segment(memory_id, 'memory')}/approve"), json_of)


def reject_memory(memory_id: str) -> Call[None]:
    """Deletes a candidate."""
    return Call(Request("POST", f"/memory/candidates/{_segment(memory_id, 'memory')}/reject"), acknowledged)


def health() -> Call[Health]:
    """Returns if the server's process is up."""
    return Call(Request("GET", "/healthz"), health_of)


def readiness() -> Call[Health]:
    """The `status` is `not_ready` if the server's store fails or it is draining."""
    return Call(Request("GET", "/readyz"), health_of)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _run(thread_id: str | None, how: str, body: Mapping[str, Any]) -> Request:
    thread = _thread(str(uuid.uuid4()) if thread_id is None else thread_id)
    return Request("POST", f"{thread}/runs/{how}", body, lasts_a_run=True)


def _time(time: datetime | str | None) -> str | None:
    """To Python, a `datetime` with no zone is local time. To the server it would be UTC."""
    return time.astimezone().isoformat() if isinstance(time, datetime) else time


def _recorded_run(thread_id: str, run_id: str) -> str:
    return f"{_thread(thread_id)}/runs/{_segment(run_id, 'run')}"


def _file(thread_id: str, name: str) -> str:
    # httpx or a proxy would resolve these, and `..` leads to the thread itself.
    if name in ("", ".", "..") or "/" in name or "\\" in name:
        raise ClientError("A file's name cannot be empty, or be a path.", reason="invalid_file_name")
    return f"{_thread(thread_id)}/files/{quote(name, safe='', errors='surrogateescape')}"


def _thread(thread_id: str) -> str:
    return f"/threads/{_segment(thread_id, 'thread')}"


def _segment(id: str, of: str) -> str:
    # A server unquotes a path before it routes it, so a `/` would lead to another endpoint.
    if not (isinstance(id, str) and id and id.isprintable() and "/" not in id):
        message = f"A {of} id must be a string of printable characters, with no `/`."
        raise ClientError(message, reason=f"invalid_{of}_id")
    is_dot_segment = id in (".", "..")  # which httpx would resolve
    return "%2E" * len(id) if is_dot_segment else quote(id, safe="")
