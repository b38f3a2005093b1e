"""Checks a run against its thread and route, and works out what it has to do."""

from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph import END, START
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from ..api.store import SAVED_ASSISTANT
from ..errors import RequestError, StateMismatch, describe
from ..langgraph_internals import DEFAULT_RECURSION_LIMIT, waiting_nodes
from ..routes import Program, Scope, run_config, run_context
from ..routes.acting import acting_as
from ..routes.program import Graph
from ..routes.scope import RunLabels, Tap, at_checkpoint, root_config
from ..routes.spent_answers import spend_answers
from ..stores import Store, Thread
from ..support.logs import log
from . import jobs, refusals
from .edits import (
    check_updates,
    check_write,
    is_editable,
    is_withdrawal,
    plan_edit,
    plan_step,
    require_steering,
    save_edit,
    write_state,
)
from .files import ThreadFiles
from .new_messages import stored_messages, with_new_messages
from .owners import Caller, owner_key
from .resources import AppResources
from .run import Result, Run


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a wire or the background queue can ask of a run beyond its input."""

    checkpoint_id: str | None = None  # to start from, in place of the thread's last
    tap: Tap | None = None
    most_steps: int | None = None  # the client's `recursion_limit`
    writes_only: bool = False  # the input goes into the state, and no node runs
    updates: Sequence[Mapping[str, Any]] | None = None  # with `writes_only`: one step, made as these nodes
    job: jobs.RunJob | None = None  # for a try of a background run
    labels: RunLabels | None = None
    stream: Mapping[str, Any] | None = None  # what those who join are sent: `modes`, `subgraphs`, `resumable`
    command: Mapping[str, Any] | None = None  # `update`, and `goto` as a list of nodes
    breakpoints: Mapping[str, Any] | None = None  # `interrupt_before` and `interrupt_after`: nodes, or "*"
    after_seconds: float = 0  # for which a background run waits
    deletes_thread: bool = False  # once a background run has ended
    webhook: str | None = None  # a URL under a prefix that the config lists, to call when the run ends
    new_messages: bool = False  # the result also has its output with only the messages of this run

    def judged(self, input: Any) -> Any:
        """What the gates judge and the route's parameters come from: the input, or a command's update."""
        return self.command["update"] if self.command else input

    def to_json(self) -> dict[str, Any]:
        """What differs from the defaults, for a run that starts later. A tap and a job are not stored."""
        stored = asdict(replace(self, tap=None, job=None))
        return {name: value for name, value in stored.items() if value != getattr(PLAIN, name)}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        labels = RunLabels(**fields["labels"]) if "labels" in fields else None
        return replace(cls(**fields), labels=labels)


PLAIN = Options()


class RunPlan(NamedTuple):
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
    is_check: bool = False,
) -> RunPlan:
    """Stores nothing. Raises `InvalidValues` or `RequestError` for a run that must be refused."""
    store = await resources.store()
    checkpointer = store.checkpointer
    middleware = caller.middleware
    run.content.describe(program.route.kind, run.context, middleware)
    reviewed: set[str] = set()  # these two are filled in once the thread is held
    answered: set[str] = set()
    # Only a job is tried again with the same answers.
    spent_mark = jobs.SpentMark(checkpointer, run.thread_id, run.id) if options.job and run.resumes else None

    async def before_call() -> None:
        if wait_for_lease := getattr(store, "wait_for_lease", None):  # only Postgres has leases
            await wait_for_lease()
        if spent_mark:
            await spent_mark.save()

    files = ThreadFiles(store, thread, run.abandoned)
    scope = Scope(
        emit=options.tap.around(run.emit) if options.tap else run.emit,
        tap=options.tap,
        trail=run.content,
        breakpoints=options.breakpoints or {},
        cancelled=run.cancelled,
        abandoned=run.abandoned,
        grants=store.grants,
        files=files,
        memories=resources.memories,
        middleware=middleware,
        principal=caller.principal,
        owner=owner_key(resources.app, thread),
        thread_created_at=thread.created_at,
        run_id=run.id,
        executes=not (is_check or options.writes_only),
        writes_only=options.writes_only,
        reviewed=reviewed,
        answered=answered,
        before_call=before_call,
        other_routes=[
            each for key in thread.routes if (each := resources.programs.get(key)) and each is not program
        ],
        context=run_context(program.route, run.context, params, middleware),
    )
    with acting_as(None):  # what a lifespan starts outlives this caller
        await resources.open()
    config = run_config(run.thread_id, params, scope)
    labels = options.labels or RunLabels()
    labels = replace(labels, metadata={**labels.metadata, **caller.metadata})  # an `Auth`'s stamp wins
    if run.resumes and not labels.assistant_id:
        labels = replace(labels, assistant_id=thread.metadata.get(SAVED_ASSISTANT))
    config = program.labelled(config, labels, thread.metadata)
    graph = await program.graph(checkpointer, config)
    if graph.store is None:
        graph.store = store.items
    previous = resources.programs.get(thread.route or "") if thread.unfinished else None
    is_retry = options.job is not None and jobs.open_run_id(thread) == options.job.run_id
    has_begun = is_retry and await jobs.has_begun(checkpointer, thread)
    note = thread.job if is_retry or not jobs.open_run_id(thread) else {}
    if (
        is_retry
        and (options.checkpoint_id or options.command)
        and await jobs.has_advanced(checkpointer, thread)
    ):
        options = replace(options, checkpoint_id=None, command=None)  # it goes on from its own last step
    replays = False
    if options.checkpoint_id and (
        fork := await fork_point(checkpointer, run.thread_id, options.checkpoint_id)
    ):
        if run.resumes:  # the prompts that are pending are those of the last checkpoint
            raise refusals.wrong_interrupts()
        # A fork starts from its checkpoint as it is, with nothing of the unfinished run.
        config, previous = at_checkpoint(config, options.checkpoint_id), None
        if replays := not options.writes_only and program.continues(input, failed=False):
            _check_replay(fork, thread, program.route.key, params)
    if options.most_steps:
        config = _with_step_limit(program, graph, config, options.most_steps)
    _check_steering(program, graph, options)
    changes: dict[str, Any] = {}
    if options.command:
        from .steering import count_edits, ensure_checkpoint, plan_command

        edits = await count_edits(checkpointer, config)
        if not is_retry or edits == note["edits"]:
            changes = await plan_command(
                program, graph, checkpointer, config, thread, params, options.command, run.resumes
            )
            if options.command["update"] or {*options.command["goto"]} - {END}:
                require_steering(program, thread, caller)
    if options.updates:
        check_updates(program, graph, thread, params, options.updates)
        if program.route.kind == "graph":
            if not is_withdrawal(options.updates):
                require_steering(program, thread, caller)
            if options.checkpoint_id and fork:
                _check_replay(fork, thread, program.route.key, params)
            return RunPlan(await plan_step(graph, checkpointer, config, options.updates, params), note, False)
    elif options.writes_only:
        check_write(program, graph, previous is not None and not is_editable(program, thread, params))
    if options.writes_only and previous and not options.updates:
        if resources.app.config.auth is not None:  # without it, users may edit the input's keys
            require_steering(program, thread, caller)
        values = await program.accept(graph, config, input, params)
        edited = {name: value for name, value in values.items() if name not in params}
        edit = await plan_edit(graph, checkpointer, config, edited)

        async def stay_paused() -> Result:
            id = await save_edit(checkpointer, edit)
            return Result(output=id, interrupts=thread.interrupts, paused=True)

        return RunPlan(stay_paused(), note, True)
    continues = (
        replays
        or has_begun
        or run.resumes
        or options.command is not None
        or (
            previous is program
            and program.continues(input, failed=thread.status == "idle")
            and await checkpointer.aget_tuple(config) is not None
        )
    )
    try:
        if continues:
            run.content.go_on(thread, input, is_own=has_begun and not note["continues"])
            program.context_for(graph, config)  # bad context is refused while the pause still stands
            state = await check_continuation(program, graph, checkpointer, config)
            run.earlier_values = program.state_of(state.values)
        else:
            input = await program.accept(graph, config, input, params)
            await files.check_input(input, program.route.kind)
            run.content.begin(input)
    except StateMismatch as error:
        raise refusals.incompatible(str(error)) from None
    if program.route.kind == "agent":
        resources.prices.prepare()
    await program.prepare()
    if options.job and not is_retry:
        note = await jobs.first_note(checkpointer, thread, options.job.run_id, continues)
        note |= {"edits": edits} if options.command else {}

    async def ask_again(has_crashed: bool) -> None:
        reviewed.update(await spend_answers(checkpointer, config, has_crashed))
        answered.update(each["interruptId"] for each in thread.approvals if each["status"] == "resolved")

    async def work() -> Result:
        given = input
        if continues and not run.resumes:
            given = None
            await ask_again(has_crashed=not thread.interrupts)
        if has_begun:
            state = await graph.aget_state(config)
            if await jobs.is_at_breakpoint(graph, config, thread):
                return Result(output=program.as_json(program.output_of(state.values)), paused=True)
            given = jobs.unused_answers(given, state, thread) if note["continues"] else None
            if run.resumes and await jobs.has_spent_answers(checkpointer, thread):
                await ask_again(has_crashed=given is not None)  # a prompt that it answered still stands
                given = None
        if changes:
            await ensure_checkpoint(graph, checkpointer, config)
            given = Command(resume=given.resume if given else None, **changes)
        if previous and not continues:
            await _keep_finished(previous, graph if previous is program else None, store, thread, middleware)
        if thread.route and not continues:  # even a run that ended well can leave a call open
            given = await program.close_open_calls(graph, config, given)
        if options.writes_only:
            return Result(output=await write_state(graph, config, given))
        if spent_mark and program.route.kind != "agent":  # an agent saves it when its first call starts
            await spent_mark.save()
        outcome = await program.run(graph, config, given)
        return Result(output=outcome.output, interrupts=outcome.interrupts, paused=outcome.paused)

    async def work_and_compare() -> Result:
        earlier = await stored_messages(graph, checkpointer, config)
        result = await work()
        return replace(result, new_output=with_new_messages(result.output, earlier))

    compares = options.new_messages and program.route.kind in ("agent", "graph")
    return RunPlan(work_and_compare() if compares else work(), note, continues and not replays)


def _check_steering(program: Program, graph: Graph, options: Options) -> None:
    """Only a `graph` route's nodes are the app's own, for a client to name."""
    asked = {
        "`command.update` and `command.goto`": options.command,
        "`interrupt_before` and `interrupt_after`": options.breakpoints,
        "the stream mode `events`": options.stream and "events" in options.stream["modes"],
    }
    if program.route.kind != "graph" and (what := next((name for name in asked if asked[name]), None)):
        raise refusals.not_served(f"{what} for a route that is not a `graph`")
    if options.breakpoints:
        from ..routes.graph.commands import check_breakpoints

        check_breakpoints(graph, options.breakpoints)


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


async def fork_point(saver: BaseCheckpointSaver[Any], thread_id: str, id: str) -> CheckpointTuple | None:
    """The earlier checkpoint to start from. None if it is the thread's last, where a run starts anyway."""
    root = root_config(thread_id)
    if not (saved := await saver.aget_tuple(at_checkpoint(root, id))):
        raise refusals.unknown_checkpoint()
    last = await saver.aget_tuple(root)
    return None if last and last.checkpoint["id"] == id else saved


def _check_replay(saved: CheckpointTuple, thread: Thread, route: str, params: Mapping[str, Any]) -> None:
    """The gates judged this route with these parameters, so the steps that run again must be theirs."""
    values = saved.checkpoint["channel_values"]
    holders = [each for each in (values, values.get(START)) if isinstance(each, Mapping)]
    holders += [each["b4_params"] for each in holders if "b4_params" in each]
    if {*thread.routes} != {route} or any(
        each.get(name, value) != value for each in holders for name, value in params.items()
    ):
        message = "The checkpoint may be of another route or other parameters, so a fork of it needs `input`."
        raise RequestError(409, "replay_refused", message)


async def check_continuation(
    program: Program, graph: Graph, saver: BaseCheckpointSaver[Any], config: RunnableConfig
) -> StateSnapshot:
    """The unfinished run's state. Raises `RequestError` or `StateMismatch` if it cannot go on."""
    state = await graph.aget_state(config, subgraphs=True)
    await _require_nodes(graph, saver, state)
    program.check_stored(config, state.values)
    return state


async def _require_nodes(graph: Graph, saver: BaseCheckpointSaver[Any], state: StateSnapshot) -> None:
    """Refuses to continue a run whose next step a deploy has removed. LangGraph would end it as a success.

    `state` must have been read with its subgraphs.
    """
    if state.created_at and (saved := await saver.aget_tuple(state.config)):
        for name in waiting_nodes(saved.checkpoint):
            if name not in graph.nodes:
                raise refusals.incompatible(
                    f"The thread's run waits at the node `{name}`, which the route no longer has. "
                    "Deploy code that has the node, or send new input to start again."
                )
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot):
            for subgraph in graph.nodes[task.name].subgraphs[:1]:
                if isinstance(subgraph, Pregel):
                    await _require_nodes(subgraph, saver, task.state)


def _with_step_limit(program: Program, graph: Graph, config: RunnableConfig, steps: int) -> RunnableConfig:
    """A client can lower the route's own limit, and never raise it."""
    if steps >= (graph.config or {}).get("recursion_limit", DEFAULT_RECURSION_LIMIT):
        return config
    if program.route.kind == "agent":  # which counts its steps in its own way
        raise refusals.not_served("a `recursion_limit` below an agent's own")
    return {**config, "recursion_limit": steps}
