"""Takes a cancelled run back: its checkpoints go, and the thread's record is as the run found it.

A run that continued another is never taken back. Its answers are spent, and it has written to that run's
checkpoint, so without its own the same steps would run again on the same approval.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from ..api.store import SAVED_ASSISTANT
from ..errors import RequestError
from ..stores import Store, Thread
from . import refusals
from .histories import all_checkpoints, held, put_checkpoint
from .run import Run

_UNDO = "undo"  # in `Thread.job`, from a run's claim until it ends other than by a cancel
_RESTORED = ("status", "route", "routes", "params", "unfinished", "interrupts", "requester")
_LABELS = ("route", SAVED_ASSISTANT)


def with_undo(note: Mapping[str, Any], before: Thread, run: Run, continues: bool) -> Mapping[str, Any]:
    """A claim's note, with what any replica needs to take the run back. A retry keeps its first try's."""
    if note.get(_UNDO, {}).get("run_id") == run.id:
        return note
    undo: dict[str, Any] = {"run_id": run.id}
    if not continues:
        undo["after"] = run.boundary
        undo["record"] = {name: getattr(before, name) for name in _RESTORED}
        undo["labels"] = {name: before.metadata[name] for name in _LABELS if name in before.metadata}
    return {**note, _UNDO: undo}


def without_undo(note: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in note.items() if name != _UNDO}


def ended_note(claimed: Thread, run_id: str, is_cancelled: bool) -> dict[str, Any]:
    """For a job that has reached its end."""
    return {"run_id": run_id, "ended": True} | ({_UNDO: claimed.job[_UNDO]} if is_cancelled else {})


def last_run_id(thread: Thread) -> str | None:
    """Of the run that has the thread, or that was its last and was cancelled."""
    id: str | None = thread.job.get(_UNDO, {}).get("run_id")
    return id


def can_roll_back(thread: Thread) -> bool:
    return "after" in thread.job.get(_UNDO, {})


def require_rollback(store: Store) -> None:
    saver = store.checkpointer
    if not (hasattr(saver, "adelete_after") or isinstance(saver, InMemorySaver)):
        raise refusals.not_served("`rollback` for a checkpointer with no `adelete_after`")


async def roll_back(store: Store, thread_id: str, run_id: str) -> bool:
    """False if the run continued another, or has ended by itself. Raises `RequestError` if it is too late."""
    thread = await store.get(thread_id)
    if thread and thread.status == "busy":
        message = "The run was cancelled, but its steps stay, since the thread is still or again in use."
        raise RequestError(409, "rollback_refused", message)
    if not thread or last_run_id(thread) != run_id or not can_roll_back(thread):
        return False
    undo = thread.job[_UNDO]
    metadata = {name: each for name, each in thread.metadata.items() if name not in _LABELS}
    restored = replace(thread, **undo["record"], metadata=metadata | undo["labels"])
    saver: Any = store.checkpointer
    async with held(store, thread, thread, restored.changed(job={"run_id": run_id, "ended": True})):
        if hasattr(saver, "adelete_after"):
            await saver.adelete_after(thread_id, undo["after"])
        else:
            checkpoints = await all_checkpoints(saver, thread_id)
            await saver.adelete_thread(thread_id)
            for saved in checkpoints:
                if saved.checkpoint["id"] <= undo["after"]:
                    await put_checkpoint(saver, thread_id, saved)
    return True
