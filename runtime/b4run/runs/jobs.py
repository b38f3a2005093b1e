"""What lets a run with no client be tried again, after a crash at any point, without doing anything twice.

The claim on the thread carries a note, `Thread.job`: the run's id, and how the thread stood before it.
Releasing the thread marks the note as ended. That write decides whether the run has finished.
"""

import uuid
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from ..routes.interrupts import pending
from ..routes.program import Graph, breakpoints_of
from ..routes.scope import root_config
from ..stores import Thread
from .run import Result

_CLAIMED = ("status", "route", "params", "unfinished", "interrupts", "answers")  # what a claim overwrites
_SPENT = "__b4_spent_by"  # a pending write that belongs to no task and no channel, so LangGraph ignores it


@dataclass(frozen=True)
class RunJob:
    run_id: str
    # Stores the result while the thread is still held. False if this try must not count as the run's end.
    settle: Callable[[Result], Awaitable[bool]]


def open_run_id(thread: Thread) -> str | None:
    """The id of the run that has claimed the thread and not reached its end."""
    return None if thread.job.get("ended") else thread.job.get("run_id")


def has_ended(thread: Thread, run_id: str) -> bool:
    return thread.job.get("run_id") == run_id and not open_run_id(thread)


def before_first_try(thread: Thread, run_id: str) -> Thread:
    """The thread as the run's first try found it, at its present revision."""
    return replace(thread, **thread.job["before"]) if open_run_id(thread) == run_id else thread


async def first_note(
    saver: BaseCheckpointSaver[Any], thread: Thread, run_id: str, continues: bool
) -> dict[str, Any]:
    # In any namespace, since a subgraph that has paused is ahead of its parent.
    everywhere: RunnableConfig = {"configurable": {"thread_id": thread.thread_id}}
    last = [
        *[each async for each in saver.alist(everywhere, limit=1)],
        await saver.aget_tuple(root_config(thread.thread_id)),
    ]
    return {
        "run_id": run_id,
        "after": max((each.checkpoint["id"] for each in last if each), default=""),
        "continues": continues,
        "before": {name: getattr(thread, name) for name in _CLAIMED},
    }


async def has_begun(saver: BaseCheckpointSaver[Any], thread: Thread) -> bool:
    """Whether an earlier try stored the input, or had none to store."""
    if thread.job["continues"]:
        return True
    inputs = [
        each async for each in saver.alist(root_config(thread.thread_id), filter={"source": "input"}, limit=1)
    ]
    return bool(inputs) and inputs[0].checkpoint["id"] > thread.job["after"]


async def has_advanced(saver: BaseCheckpointSaver[Any], thread: Thread) -> bool:
    """Whether an earlier try stored a step, as opposed to an update that prepared for one."""
    last = await saver.aget_tuple(root_config(thread.thread_id))
    return bool(
        last and last.checkpoint["id"] > thread.job["after"] and last.metadata.get("source") != "update"
    )


class SpentMark:
    """Stores that a run is about to act on its answers. LangGraph stores nothing until the task has ended."""

    def __init__(self, saver: BaseCheckpointSaver[Any], thread_id: str, run_id: str) -> None:
        self._saver, self._root, self._run_id = saver, root_config(thread_id), run_id
        self._is_saved = False

    async def save(self) -> None:
        if not self._is_saved and (last := await self._saver.aget_tuple(self._root)):
            task_id = str(uuid.uuid5(uuid.NAMESPACE_OID, self._run_id))
            await self._saver.aput_writes(last.config, [(_SPENT, self._run_id)], task_id)
            self._is_saved = True


async def has_spent_answers(saver: BaseCheckpointSaver[Any], thread: Thread) -> bool:
    """Whether an earlier try may have begun what its answers allowed."""
    last = await saver.aget_tuple(root_config(thread.thread_id))
    marks = [value for _, channel, value in (last and last.pending_writes) or () if channel == _SPENT]
    return thread.job["run_id"] in marks or await has_advanced(saver, thread)


async def is_at_breakpoint(graph: Graph, config: RunnableConfig, thread: Thread) -> bool:
    """Whether an earlier try got as far as a static breakpoint, which going on would pass."""

    async def has_stopped(part: Any, state: StateSnapshot) -> bool:
        if state.created_at and state.config["configurable"]["checkpoint_id"] > thread.job["after"]:
            if _stops_at(part.interrupt_before_nodes, state.next):
                return True
            if (
                part.interrupt_after_nodes
                and state.parent_config
                and (state.metadata or {}).get("source") == "loop"
            ):
                last_step = (await graph.aget_state(state.parent_config)).tasks
                if _stops_at(part.interrupt_after_nodes, (task.name for task in last_step)):
                    return True
        subgraphs = {name: each for name, each in part.get_subgraphs() if isinstance(each, Pregel)}
        for task in state.tasks:
            is_inside = task.name in state.next and task.name in subgraphs
            if (
                is_inside
                and isinstance(task.state, StateSnapshot)
                and await has_stopped(subgraphs[task.name], task.state)
            ):
                return True
        return False

    own = graph.copy({f"{name}_nodes": each for name, each in breakpoints_of(graph, config).items()})
    return await has_stopped(own, await graph.aget_state(config, subgraphs=True))


def _stops_at(stops: Collection[str], nodes: Iterable[str]) -> bool:
    return any(stops == "*" or name in stops for name in nodes if name != START)


def unused_answers(given: Any, state: StateSnapshot, thread: Thread) -> Command[Any] | None:
    """LangGraph would give an answer to the task's next question, so only those still awaited repeat."""
    if not isinstance(given, Command) or not isinstance(given.resume, Mapping):
        return None
    asked = {each["resumeKey"]: each["value"] for each in thread.interrupts}
    waiting = [pending(each) for each in state.interrupts]
    same = {each["resumeKey"] for each in waiting if asked.get(each["resumeKey"]) == each["value"]}
    answers = {key: answer for key, answer in given.resume.items() if key not in asked or key in same}
    return Command(resume=answers) if answers else None
