"""Checks a run against its thread and route, and works out what it has to do."""

from collections.abc import Coroutine, Mapping
from typing import Any, NamedTuple

from ..errors import StateMismatch, describe
from ..routes import Program, Scope, run_config, run_context
from ..routes.program import Graph
from ..routes.scope import at_checkpoint
from ..routes.spent_answers import spend_answers
from ..stores import Store, Thread
from ..support.logs import log
from . import jobs, refusals
from .edits import check_write, is_editable, plan_edit, save_edit, write_state
from .forks import check_replay, fork_point
from .options import Options, limited
from .owners import Caller, owner_key
from .redeploys import require_nodes
from .resources import AppResources
from .run import Result, Run


class Plan(NamedTuple):
    work: Coroutine[Any, Any, Result]  # to be awaited or closed
    note: Mapping[str, Any]  # for the claim's `job`
    continues: bool  # the thread's unfinished run, which keeps its requester


async def plan(
    resources: AppResources,
    run: Run,
    thread: Thread,
    program: Program,
    input: Any,
    params: Mapping[str, Any],
    caller: Caller,
    options: Options,
) -> Plan:
    """Stores nothing. Raises `InvalidValues` or `RequestError` for a run that must be refused."""
    store = await resources.store()
    checkpointer = store.checkpointer
    middleware = caller.middleware
    reviewed: set[str] = set()  # filled in once the thread is held
    scope = Scope(
        emit=options.tap.around(run.emit) if options.tap else run.emit,
        tap=options.tap,
        cancelled=run.cancelled,
        abandoned=run.abandoned,
        grants=store.grants,
        memories=resources.memories,
        middleware=middleware,
        principal=caller.principal,
        owner=owner_key(resources.app, thread),
        thread_created_at=thread.created_at,
        run_id=run.id,
        reviewed=reviewed,
        other_routes=[
            each for key in thread.routes if (each := resources.programs.get(key)) and each is not program
        ],
        context=run_context(program.route, run.context, params, middleware),
    )
    await resources.open()
    config = run_config(run.thread_id, params, scope)
    graph = await program.graph(checkpointer, config)
    if graph.store is None:
        graph.store = store.items
    previous = resources.programs.get(thread.route or "") if thread.unfinished else None
    is_retry = options.job is not None and jobs.unended(thread) == options.job.run_id
    has_begun = is_retry and await jobs.has_begun(checkpointer, thread)
    note = thread.job if is_retry or not jobs.unended(thread) else {}
    replays = False
    if options.checkpoint_id and (
        fork := await fork_point(checkpointer, run.thread_id, options.checkpoint_id)
    ):
        if run.resumes:  # the prompts that are pending are those of the last checkpoint
            raise refusals.wrong_interrupts()
        # A fork starts from its checkpoint as it is, with nothing of the unfinished run.
        config, previous = at_checkpoint(config, options.checkpoint_id), None
        if replays := not options.writes_only and program.continues(input, failed=False):
            check_replay(fork, thread, program.route.key, params)
    if options.most_steps:
        config = limited(program, graph, config, options.most_steps)
    if options.writes_only:
        check_write(program, graph, previous is not None and not is_editable(program, thread, params))
    if options.writes_only and previous:
        values = await program.accept(graph, config, input, params)
        changes = {name: value for name, value in values.items() if name not in params}
        edit = await plan_edit(graph, checkpointer, config, changes)

        async def stay_paused() -> Result:
            id = await save_edit(checkpointer, edit)
            return Result(output=id, interrupts=thread.interrupts, paused=True)

        return Plan(stay_paused(), note, True)
    continues = (
        replays
        or has_begun
        or run.resumes
        or (
            previous is program
            and program.continues(input, failed=thread.status == "idle")
            and await checkpointer.aget_tuple(config) is not None
        )
    )
    try:
        if continues:
            program.context_for(graph, config)  # bad context is refused while the pause still stands
            state = await graph.aget_state(config, subgraphs=True)
            await require_nodes(graph, checkpointer, state)
            program.check_stored(config, state.values)
            run.earlier_values = program.state_of(state.values)
        else:
            input = await program.accept(graph, config, input, params)
    except StateMismatch as error:
        raise refusals.incompatible(str(error)) from None
    await program.prepare()
    if options.job and not is_retry:
        note = await jobs.first_note(checkpointer, thread, options.job.run_id, continues)

    async def work() -> Result:
        given = input
        if continues and not run.resumes:
            given = None
            reviewed.update(await spend_answers(checkpointer, config, has_crashed=not thread.interrupts))
        if has_begun:
            state = await graph.aget_state(config)
            if await jobs.is_at_breakpoint(graph, config, thread):
                return Result(output=program.as_json(program.output_of(state.values)), paused=True)
            given = jobs.unused_answers(given, state, thread) if note["continues"] else None
        if previous and not continues:
            await _keep_finished(previous, graph if previous is program else None, store, thread, middleware)
        if thread.route and not continues:  # even a run that ended well can leave a call open
            given = await program.answer_leftovers(graph, config, given)
        if options.writes_only:
            return Result(output=await write_state(graph, config, given))
        outcome = await program.run(graph, config, given)
        return Result(output=outcome.output, interrupts=outcome.interrupts, paused=outcome.paused)

    return Plan(work(), note, continues and not replays)


async def _keep_finished(
    previous: Program, graph: Graph | None, store: Store, thread: Thread, middleware: Mapping[str, Any]
) -> None:
    """Before new input replaces the unfinished run of `previous`. `graph` is its own, if that is at hand."""
    known = run_config(thread.thread_id, {**thread.params, **middleware})  # a factory may read it
    try:
        graph = graph or await previous.graph(store.checkpointer, known)
    except Exception as error:  # a factory can need the context that only its own run has
        log.warning("%s cannot keep its unfinished work: %s", previous.route.key, describe(error))
    else:
        await previous.keep_finished(graph, run_config(thread.thread_id, thread.params))
