"""Checks a run's `command.update` and `command.goto` against what its thread waits for."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver
from langgraph.graph import END

from ..errors import InvalidValues, RequestError
from ..langgraph_internals import NULL_TASK_ID
from ..routes.answers import reviewed_calls
from ..routes.graph.commands import checked_update
from ..routes.program import Graph, Program
from ..routes.run_context import with_guarded_checkpointer
from ..stores import Thread
from .edits import check_write, plan_edit


async def plan_command(
    program: Program,
    graph: Graph,
    saver: BaseCheckpointSaver[Any],
    config: RunnableConfig,
    thread: Thread,
    params: Mapping[str, Any],
    command: Mapping[str, Any],
    resumes: bool,
) -> dict[str, Any]:
    """The fields of LangGraph's `Command`."""
    check_write(program, graph, unfinished=False)
    if changed := [name for name, value in params.items() if thread.params.get(name, value) != value]:
        raise InvalidValues((name, "A route parameter cannot be changed") for name in changed)
    if thread.route not in (None, program.route.key):
        raise RequestError(409, "thread_incompatible", "Another route ran last, so this run needs `input`.")
    jumps = bool({*command["goto"]} - {END})
    is_deciding = any("event" in each or reviewed_calls(each["value"]) for each in thread.interrupts)
    if (is_deciding or thread.answers) and (jumps or command["update"]):
        message = "A decision is pending, so the run cannot have `command.update` or `command.goto`."
        raise RequestError(409, "approval_pending", message)
    if jumps and thread.interrupts and not resumes:
        message = "An interrupt waits, and `command.goto` would pass it. Send `command.resume` with it."
        raise RequestError(409, "approval_pending", message)
    update = await checked_update(graph, config, command, params)
    if update and await saver.aget_tuple(config):
        await plan_edit(graph, saver, config, update, any_key=True)
    return {"update": update or None, "goto": command["goto"]}


async def ensure_checkpoint(graph: Graph, saver: BaseCheckpointSaver[Any], config: RunnableConfig) -> None:
    """On a thread with none, LangGraph would apply a command twice."""
    if not await saver.aget_tuple(config):
        config = with_guarded_checkpointer(graph, config)
        await graph.aupdate_state(config, {}, as_node="__input__")
        await graph.aupdate_state(config, None, as_node=END)


async def count_edits(saver: BaseCheckpointSaver[Any], config: RunnableConfig) -> int:
    """A command's writes add to these, which tells a retry whether an earlier try has stored them."""
    saved = await saver.aget_tuple(config)
    writes = (saved and saved.pending_writes) or ()
    return sum(task == NULL_TASK_ID and name not in WRITES_IDX_MAP for task, name, _ in writes)
