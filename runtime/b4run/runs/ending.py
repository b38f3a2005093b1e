"""What a run leaves behind: its thread's status, its prompts and requester, and a line in the log."""

from dataclasses import replace

from ..api.store import SAVED_ASSISTANT
from ..contract.hints import is_missing_package
from ..errors import B4Error, describe
from ..spec import AppSpec
from ..stores import Thread
from ..support.logs import log
from ..support.times import timestamp
from .approvals import awaits_approval
from .owners import Caller, kept_requester
from .rollback import without_undo
from .run import Result, Run


def thread_after(
    app: AppSpec, run: Run, claimed: Thread, result: Result, requester: Caller | None, *, has_job: bool
) -> Thread:
    stopped = result.paused or result.cancelled
    ended = claimed.changed(
        status="interrupted" if stopped else "idle",
        job=claimed.job if result.cancelled or has_job else without_undo(claimed.job),
        unfinished=stopped or result.error is not None,
        interrupts=tuple({"created_at": timestamp(), **each} for each in result.interrupts),
        requester=claimed.requester if stopped or result.error is not None else {},
    )
    needs_context = awaits_approval(ended) or SAVED_ASSISTANT in ended.metadata
    if result.paused and requester and (app.has_owners or requester.principal or needs_context):
        whole = not requester.is_alone or needs_context
        ended = replace(ended, requester=kept_requester(requester, run.context, whole))
    return ended


def log_failure(run: Run, error: BaseException) -> None:
    plain = isinstance(error, B4Error) or is_missing_package(error)
    log.error(
        "A run of %s on thread %s failed: %s (run %s)",
        run.route,
        run.thread_id,
        describe(error),
        run.id,
        exc_info=None if plain else error,
        extra={"self_explanatory": plain},
    )
