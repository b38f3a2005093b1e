"""An answer is spent once: a run that goes over the same steps again, with no new answer, asks again.

LangGraph keeps the answers of a task that was cancelled or failed, and would hand them out again. And a
review by `HumanInTheLoopMiddleware` is a step of its own, so a run can start after it and before its tools.
"""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from ..langgraph_internals import ERROR, INTERRUPT, NULL_TASK_ID, RESUME
from ..permissions import PermissionRequest, Refusal, Terms
from ..permissions.gate import preview, refused
from .answers import reviewed_calls
from .interrupts import REPEAT, Interrupter
from .scope import scope_of


async def spend_answers(
    saver: BaseCheckpointSaver[Any], config: RunnableConfig, has_crashed: bool
) -> set[str]:
    """Before a run continues or replays a turn. Gives the ids of the turn's calls that had a review.

    A crash leaves a task looking as if it still waited, so `has_crashed` says that none does.
    """
    thread: RunnableConfig = {"configurable": {"thread_id": config["configurable"]["thread_id"]}}
    start = config["configurable"].get("checkpoint_id")
    reviewed: set[str] = set()
    unfinished: list[tuple[RunnableConfig, str]] = []
    saved = await saver.aget_tuple({"configurable": {**thread["configurable"], "checkpoint_ns": ""}})
    if start:
        saved = await saver.aget_tuple(_at(thread, start))
    oldest = ""
    while saved:  # back along this branch, to where the turn began
        oldest = saved.checkpoint["id"]
        reviewed |= _reviewed(saved)
        if not start:
            unfinished += _unfinished(saved, has_crashed)
        is_first = saved.metadata.get("source") == "input" or not saved.parent_config
        saved = None if is_first else await saver.aget_tuple(saved.parent_config or {})
    async for saved in saver.alist(thread):  # newest first, for the subgraphs
        if saved.checkpoint["id"] < oldest:
            break
        if saved.config["configurable"].get("checkpoint_ns"):
            reviewed |= _reviewed(saved)
            unfinished += _unfinished(saved, has_crashed)
    for address, task_id in unfinished:
        await saver.aput_writes(address, [(RESUME, [])], task_id)
    return reviewed


def _at(thread: RunnableConfig, id: str) -> RunnableConfig:
    return {"configurable": {**thread["configurable"], "checkpoint_ns": "", "checkpoint_id": id}}


def _unfinished(saved: CheckpointTuple, has_crashed: bool) -> list[tuple[RunnableConfig, str]]:
    """The tasks that took an answer, and then were cut short."""
    writes = saved.pending_writes or ()
    finished = {task for task, channel, _ in writes if channel not in (ERROR, INTERRUPT, RESUME)}
    failed = (
        {task for task, channel, _ in writes if has_crashed or channel == ERROR} - finished - {NULL_TASK_ID}
    )
    return [
        (saved.config, task)
        for task, channel, value in writes
        if channel == RESUME and value and task in failed
    ]


def _reviewed(saved: CheckpointTuple) -> set[str]:
    raised = (value for _, channel, value in saved.pending_writes or () if channel == INTERRUPT)
    names = {
        call["name"]
        for interrupts in raised
        for each in interrupts
        for call in reviewed_calls(each.value)
        if "tool_call_id" not in call  # a review of one call is in that call's own task, and asks again
    }
    messages = saved.checkpoint["channel_values"].get("messages") if names else None
    answers = [each for each in messages if isinstance(each, AIMessage)] if isinstance(messages, list) else []
    return {call["id"] or "" for each in answers[-1:] for call in each.tool_calls if call["name"] in names}


def confirm_repeat(
    config: RunnableConfig, asker: Interrupter, call_id: str, tool: str, arguments: Mapping[str, Any]
) -> None:
    """Pauses the run if the call's review is spent. Raises `Denied` if the person then refuses."""
    if call_id in scope_of(config).reviewed or asker.was_asked(REPEAT):
        request = PermissionRequest(
            REPEAT, {"toolName": tool, "argsPreview": preview(arguments)}, Terms(always=False)
        )
        decision = asker.answered(request) or asker.ask(request)
        if decision == "deny" or isinstance(decision, Refusal):
            raise refused(f"repeating the call of {tool}", decision)
