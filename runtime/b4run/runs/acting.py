"""For `b4c run` and the test kit, which name their caller themselves and run none of the app's gates."""

from collections.abc import Collection

from ..errors import RequestError, unexpected
from ..routes.interrupts import approver_roles
from ..spec import AppSpec
from ..stores import Thread
from .owners import Caller, may_reach
from .run import Run


def reaches(app: AppSpec, thread: Thread, caller: Caller) -> bool:
    return caller.is_operator or not app.has_owners or may_reach(thread, caller.principal)


def require_owner(app: AppSpec, thread: Thread, caller: Caller, answering: Collection[str] = ()) -> None:
    """The server's rule on owners. A prompt that names its approvers needs no right to the thread."""
    for_approvers = {each["interruptId"] for each in thread.interrupts if approver_roles(each["value"])}
    if not (reaches(app, thread, caller) or (answering and for_approvers.issuperset(answering))):
        raise RequestError(403, "thread_access_denied", "The thread belongs to someone else.")


def real_error(run: Run, error: BaseException | None) -> BaseException | None:
    """What a principal's fixed sentence stands for. A developer needs to see it."""
    while error is not None and error.__cause__ is not None and str(error) == unexpected(run.id):
        error = error.__cause__
    return error
