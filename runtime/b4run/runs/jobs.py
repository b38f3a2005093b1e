"""What lets a background run be tried again, after a crash at any point, without doing anything twice.

The claim on the thread carries a note, `Thread.job`: the run's id, and how the thread stood before it.
Releasing the thread marks the note as ended. That write decides whether the run has finished.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command, StateSnapshot

from ..graphs.program import Graph
from ..graphs.prompts import pending
from ..jsonable import jsonable
from ..stores import Thread
from .run import Result

_CLAIMED = ("status", "route", "params", "unfinished", "interrupts", "answers")  # what a claim overwrites


@dataclass(frozen=True)
class Job:
    run_id: str
    # Stores the result while the thread is still held. False if this try must not count as the run's end.
    settle: Callable[[Result], Awaitable[bool]]


def unended(thread: Thread) -> str | None:
    """The id of the background run that has claimed the thread and not reached its end."""
    return None if thread.job.get("ended") else thread.job.get("run_id")


def has_ended(thread: Thread, run_id: str) -> bool:
    return thread.job.get("run_id") == run_id and not unended(thread)


def as_found(thread: Thread, run_id: str) -> Thread:
    """The thread as the run's first try found it, at its present revision."""
    return replace(thread, **thread.job["before"]) if unended(thread) == run_id else thread


async def first_note(
    saver: BaseCheckpointSaver[Any], thread: Thread, run_id: str, continues: bool
) -> dict[str, Any]:
    last = await saver.aget_tuple(_root(thread)) if thread.route else None
    return {
        "run_id": run_id,
        "after": last.checkpoint["id"] if last else "",
        "continues": continues,
        "before": {name: getattr(thread, name) for name in _CLAIMED},
    }


async def has_begun(saver: BaseCheckpointSaver[Any], thread: Thread) -> bool:
    """Whether an earlier try stored the input, or had none to store."""
    if thread.job["continues"]:
        return True
    inputs = [each async for each in saver.alist(_root(thread), filter={"source": "input"}, limit=1)]
    return bool(inputs) and inputs[0].checkpoint["id"] > thread.job["after"]


def is_at_breakpoint(graph: Graph, state: StateSnapshot, thread: Thread) -> bool:
    """Whether an earlier try got as far as a static breakpoint, which going on would pass."""
    stops = graph.interrupt_before_nodes
    has_moved = state.config["configurable"]["checkpoint_id"] != thread.job["after"]
    return has_moved and any(name in stops or stops == "*" for name in state.next if name != "__start__")


def unused_answers(given: Any, state: StateSnapshot, thread: Thread) -> Command[Any] | None:
    """LangGraph would give an answer to the task's next question, so only those still awaited repeat."""
    if not isinstance(given, Command) or not isinstance(given.resume, Mapping):
        return None
    asked = {each["resumeKey"]: each["value"] for each in thread.interrupts}
    waiting = [pending(each.id, jsonable(each.value, lenient=True)) for each in state.interrupts]
    same = {each["resumeKey"] for each in waiting if asked.get(each["resumeKey"]) == each["value"]}
    answers = {key: answer for key, answer in given.resume.items() if key not in asked or key in same}
    return Command(resume=answers) if answers else None


def _root(thread: Thread) -> RunnableConfig:
    return {"configurable": {"thread_id": thread.thread_id, "checkpoint_ns": ""}}
