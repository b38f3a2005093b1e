"""The steps by which the runner turns a request into a run that holds its thread."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langgraph.types import Command

from ..api.store import SAVED_ASSISTANT
from ..errors import RequestError
from ..routes import Program
from ..routes.acting import ACTING
from ..stores import Thread
from . import refusals
from .owners import Caller, as_requester, is_requester
from .planning import Options, fork_point
from .recorder import make_recorder
from .resources import AppResources
from .rollback import with_undo
from .run import Result, Run


async def make_run(
    resources: AppResources,
    thread: Thread,
    program: Program,
    input: Any,
    shown_input: Any,
    caller: Caller,
    context: Mapping[str, Any],
    options: Options,
) -> tuple[Run, Caller]:
    """The run, and whom it runs as. Whoever answers or continues a paused run does not take it over."""
    if caller.depth > refusals.MAX_DEPTH and not options.writes_only:
        raise refusals.too_deep()
    resumes, key, requester = isinstance(input, Command), program.route.key, caller
    continues = (
        thread.requester and thread.route == key and program.continues(input, failed=thread.status == "idle")
    )
    if continues and options.checkpoint_id:  # a replay of earlier steps is the caller's own run
        saver = (await resources.store()).checkpointer
        continues = not await fork_point(saver, thread.thread_id, options.checkpoint_id)
    if options.command and not is_requester(thread, caller):  # it would steer a run that is not theirs
        raise RequestError(403, "not_requester", "Only the caller who started the run may steer it.")
    if resumes or continues:
        requester, context = as_requester(thread, caller, context)
    run = Run(
        thread.thread_id,
        key,
        shown_input,
        resumes=resumes,
        context=context,
        id=options.job.run_id if options.job else None,
        hides_errors=bool(caller.principal or requester.principal),
        prices=resources.prices,
    )
    if requester is caller and not options.job and (acting := ACTING.get()):
        run.headers = acting.headers
    return run, requester


async def read_if_relabelled(resources: AppResources, before: Thread) -> Thread | None:
    """The thread as it is now, if no more than its metadata has changed, as a graph factory may do."""
    now = await resources.find(before.thread_id)
    if now is None or now.revision == before.revision:
        return None
    free = {name: getattr(before, name) for name in ("metadata", "ttl", "revision", "updated_at")}
    return now if replace(now, **free).to_json() == before.to_json() else None


def mark_busy(
    thread: Thread,
    run: Run,
    params: Mapping[str, Any],
    options: Options,
    note: Mapping[str, Any],
    continues: bool,
    approvals: Sequence[Mapping[str, Any]],
) -> Thread:
    """The thread as it is stored while the run holds it. `note` and `continues` are from the run's plan."""
    key = run.route
    metadata = {**thread.metadata, "route": key}
    if options.labels and options.labels.assistant_id:
        metadata[SAVED_ASSISTANT] = options.labels.assistant_id
    elif not (continues or options.writes_only):
        metadata.pop(SAVED_ASSISTANT, None)
    claimed = thread.changed(
        status="busy",
        route=key,
        routes=list(dict.fromkeys([*thread.routes, key])),
        metadata=metadata,
        params={**thread.params, **params},
        unfinished=True,
        interrupts=(),
        answers={},
        job=with_undo(note, thread, run, continues or bool(options.command)),
        requester=thread.requester if continues else {},
        approvals=[*thread.approvals, *approvals] if approvals else thread.approvals,
    )
    return replace(claimed, revision=run.revision)


async def record_unstarted(
    resources: AppResources,
    run: Run,
    thread: Thread,
    params: Mapping[str, Any],
    options: Options,
    is_new: bool,
    error: Exception,
) -> None:
    """For a route that cannot be prepared. A new thread is stored empty, so that the run can be read."""
    store = await resources.store()
    if not is_new or await store.save(thread.indexed(), replacing=None):
        recorder = await make_recorder(store, await resources.run_table(), run, thread, params, options)
        await recorder.end_unclaimed(thread, Result(error=error))
