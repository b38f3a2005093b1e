"""A client's change to a thread's state, in which no node runs.

A paused graph keeps its waiting tasks and interrupts, so there the change is saved as LangGraph saves
`Command(update=...)`: as writes of no task, on the last checkpoint. To pass it off as a node's work would
follow that node's edges again, and could lead round the pause.
"""

from collections.abc import Coroutine, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import END, START, StateGraph

from ..api.store import STAMP
from ..errors import InvalidValues, RequestError, describe
from ..langgraph_internals import MISSING, NULL_TASK_ID, without_entry_edges
from ..routes.answers import reviewed_calls
from ..routes.program import Graph, Program
from ..routes.run_context import with_guarded_checkpointer
from ..routes.scope import at_checkpoint
from ..stores import Thread
from . import refusals
from .owners import Caller
from .run import Result

Edit = tuple[RunnableConfig, list[tuple[str, Any]], str]  # the arguments of `aput_writes`


def check_write(program: Program, graph: Graph, unfinished: bool) -> None:
    has_state = isinstance(getattr(graph, "builder", None), StateGraph)
    if program.route.kind not in ("agent", "graph") or not has_state:
        raise refusals.not_served("state updates for a route that has no state of its own")
    if unfinished:
        raise refusals.unfinished()


def require_steering(program: Program, thread: Thread, caller: Caller) -> None:
    """For a request that could skip a node, or change a value that a node has checked.

    The operator, an app's only user and the app's own code may always do that.
    """
    is_user = (caller.principal or thread.metadata.get(STAMP)) and not (caller.is_operator or caller.depth)
    if is_user and not program.route.client_steering:
        message = (
            "A user cannot choose this graph's next node or change a run that has begun. "
            "Send input or `command.resume`, or set `client_steering = True` in the route's `index.py`."
        )
        raise RequestError(403, "steering_denied", message)


def is_withdrawal(updates: Sequence[Mapping[str, Any]]) -> bool:
    """An update as `__end__` with no values only withdraws what waits."""
    return all(each["as_node"] == END and not (each["values"] or each["goto"]) for each in updates)


def check_updates(
    program: Program,
    graph: Graph,
    thread: Thread,
    params: Mapping[str, Any],
    updates: Sequence[Mapping[str, Any]],
) -> None:
    """For updates that are made as nodes."""
    check_write(program, graph, unfinished=False)
    ends = is_withdrawal(updates)
    if program.route.kind == "agent" and not ends:
        why = (
            "An `agent` route's nodes are not its own to name. Leave it out, or send `__end__` with no values"
        )
        raise InvalidValues([("as_node", why)])
    if changed := [name for name, value in params.items() if thread.params.get(name, value) != value]:
        raise InvalidValues((name, "A route parameter cannot be changed") for name in changed)
    if not ends and any("event" in each or reviewed_calls(each["value"]) for each in thread.interrupts):
        message = "A tool call waits for a decision. Answer it, or end the run with `as_node` `__end__`."
        raise RequestError(409, "approval_pending", message)


async def plan_step(
    graph: Graph,
    saver: BaseCheckpointSaver[Any],
    config: RunnableConfig,
    updates: Sequence[Mapping[str, Any]],
    params: Mapping[str, Any],
) -> Coroutine[Any, Any, Result]:
    """For a `graph` route. The thread is left paused if the updates' edges lead to a node."""
    from ..routes.graph.updates import plan_updates

    store = await plan_updates(graph, saver, config, updates, params)

    async def work() -> Result:
        state = await graph.aget_state(await store())
        return Result(output=state.config["configurable"]["checkpoint_id"], paused=bool(state.next))

    return work()


async def write_state(graph: Graph, config: RunnableConfig, input: Any) -> str:
    """As input, so that it passes for no node's work and skips none. Gives the new checkpoint's id."""
    config = with_guarded_checkpointer(graph, config)
    written = await without_entry_edges(graph).aupdate_state(config, input, as_node=START)
    config = at_checkpoint(config, written["configurable"]["checkpoint_id"])
    if (await graph.aget_state(config)).next:  # a fork can leave a join or a deferred node ready
        written = await graph.aupdate_state(config, None, as_node=END)
    return str(written["configurable"]["checkpoint_id"])


def is_editable(program: Program, thread: Thread, params: Mapping[str, Any]) -> bool:
    """Not while a permission is pending or an answer is stored, since it is for the call that was shown."""
    return (
        (program.route.kind, program.route.key) == ("graph", thread.route)
        and not (thread.interrupts and thread.answers)
        and not any("event" in each for each in thread.interrupts)
        and params.items() <= thread.params.items()
    )


async def plan_edit(
    graph: Any,
    saver: BaseCheckpointSaver[Any],
    config: RunnableConfig,
    values: Mapping[str, Any],
    any_key: bool = False,
) -> Edit:
    """Tries the writes on copies of the channels, since one that failed would fail at every later read."""
    if not (saved := await saver.aget_tuple(config)):
        raise refusals.unfinished()
    earlier = [
        (name, value)
        for task, name, value in saved.pending_writes or ()
        if task == NULL_TASK_ID and name not in WRITES_IDX_MAP
    ]
    for name, value in values.items():
        is_input = name in graph.builder.schemas[graph.builder.input_schema]
        if not (is_input or any_key) or name not in graph.channels:
            raise InvalidValues([(name, "Must be a key of the graph's input")])
        before = [each for key, each in earlier if key == name]
        channel = graph.channels[name].from_checkpoint(saved.checkpoint["channel_values"].get(name, MISSING))
        try:
            channel.update([*before, value])
        except Exception as error:  # the app's own reducer can raise anything
            if before and isinstance(error, InvalidUpdateError):
                message = f"`{name}` has no reducer, and has already been changed in this pause."
                raise RequestError(409, "already_updated", message) from None
            raise InvalidValues([(name, describe(error))]) from None
    return saved.config, [*earlier, *values.items()], NULL_TASK_ID  # a write is known by its position


async def save_edit(saver: BaseCheckpointSaver[Any], edit: Edit) -> str:
    """Gives the checkpoint's id."""
    await saver.aput_writes(*edit)
    return str(edit[0]["configurable"]["checkpoint_id"])
