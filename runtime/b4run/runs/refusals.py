"""The reasons for which a request about a thread is refused, whichever wire brought it."""

from collections.abc import Collection

from ..contract.hints import closest
from ..errors import InvalidValues, LimitReached, RequestError, redact

MAX_THREAD_ID = 256
MAX_DEPTH = 8  # of runs that start each other in process


def check_thread_id(thread_id: str) -> None:
    if not 0 < len(thread_id) <= MAX_THREAD_ID or not thread_id.isprintable() or "/" in thread_id:
        message = f"`thread_id` must be 1 to {MAX_THREAD_ID} printable characters, with no `/`."
        raise RequestError(400, "invalid_thread_id", message)


def unknown_route(key: str, known: Collection[str]) -> RequestError:
    key = key[:200]
    match = next((other for other in known if other.rpartition("#")[0] == key), None) or closest(key, known)
    hint = f" Did you mean `{match}`?" if match else ""
    return RequestError(404, "route_not_found", f"There is no route `{key}`.{hint}")


def invalid_input(error: InvalidValues) -> RequestError:
    issues = [{"field": path or "input", "message": redact(why)} for path, why in error.issues]
    return RequestError(400, "invalid_input", f"Invalid input: {redact(str(error))}", issues=issues)


def unknown_thread() -> RequestError:
    return RequestError(404, "thread_not_found", "There is no such thread.")


def no_checkpoint() -> RequestError:
    return RequestError(404, "checkpoint_not_found", "There is no such thread, or it has no state yet.")


def unknown_checkpoint() -> RequestError:
    return RequestError(404, "checkpoint_not_found", "The thread has no such checkpoint.")


def unfinished() -> RequestError:
    message = "The thread's last run is unfinished. Resume it, or send new input, before changing the state."
    return RequestError(409, "thread_unfinished", message)


def not_served(what: str) -> RequestError:
    return RequestError(501, "not_implemented", f"This server does not implement {what}.")


def never_run() -> RequestError:
    return RequestError(409, "thread_route_unknown", "No route of this app has run on the thread.")


def route_gone() -> RequestError:
    message = "The thread or its run uses a route that this app no longer has. Deploy code that has it."
    return RequestError(409, "thread_route_unknown", message)


def incompatible(why: str) -> RequestError:
    return RequestError(409, "thread_incompatible", why)


def busy() -> RequestError:
    return RequestError(409, "run_in_flight", "The thread has a run in flight. Wait for it, or cancel it.")


def resuming() -> RequestError:
    return RequestError(409, "resume_in_progress", "The thread is already being resumed.")


def not_busy() -> RequestError:
    return RequestError(409, "no_run_in_flight", "The thread has no run in flight.")


def wrong_interrupts() -> RequestError:
    message = "`resume` must name every pending interrupt of the thread, each exactly once. "
    message += "To answer only one, use `POST /b4/approvals/:interruptId`."
    return RequestError(409, "interrupt_set_mismatch", message)


def approval_pending() -> RequestError:
    message = "The thread waits for an approval. Wait for the answer, or cancel the thread's run."
    return RequestError(409, "approval_pending", message)


def overloaded() -> RequestError:
    return LimitReached(503, "overloaded", "The server has all the runs that it can take. Try again soon.", 1)


def too_deep() -> RequestError:
    message = f"Runs have started each other {MAX_DEPTH} deep, the limit. Does a route call itself?"
    return RequestError(422, "too_deep", message)


def shutting_down() -> RequestError:
    return RequestError(503, "shutting_down", "The server is shutting down.")


def unknown_run() -> RequestError:
    return RequestError(404, "run_not_found", "There is no such run.")
