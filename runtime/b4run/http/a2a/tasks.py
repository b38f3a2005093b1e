"""Finds a task in the record of runs: its first run, and each run that went on after a pause."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from a2a.types import TaskState
from a2a.utils.errors import TaskNotFoundError

from ...runs import Runner
from ...runs.ledger import Ledger
from ...stores import Thread
from ...stores.runs import RunQuery, RunRecord

MESSAGE_ID = "a2a_message_id"  # in the metadata of a run's record
ENDED = (TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_FAILED, TaskState.TASK_STATE_CANCELED)
_PAGE = 100


class RecordedTask(NamedTuple):
    thread: Thread
    runs: Sequence[RunRecord]  # oldest first, with their detail
    is_replaced: bool = False  # it paused, and the thread then took new input

    @property
    def id(self) -> str:
        return self.runs[0].run_id

    @property
    def state(self) -> TaskState:
        last, thread = self.runs[-1], self.thread
        if not last.has_ended:
            is_queued = last.status == "pending"
            return TaskState.TASK_STATE_SUBMITTED if is_queued else TaskState.TASK_STATE_WORKING
        if last.status != "interrupted":
            return TaskState.TASK_STATE_FAILED if last.status == "error" else TaskState.TASK_STATE_COMPLETED
        if last.outcome != "paused" or self.is_replaced:
            return TaskState.TASK_STATE_CANCELED
        if thread.status == "busy" or thread.is_answered:
            return TaskState.TASK_STATE_WORKING
        is_at_breakpoint = thread.unfinished and "interrupts" not in detail_of(last)
        is_waiting = thread.interrupts or is_at_breakpoint
        return TaskState.TASK_STATE_INPUT_REQUIRED if is_waiting else TaskState.TASK_STATE_CANCELED


def detail_of(record: RunRecord) -> Mapping[str, Any]:
    return record.detail or {}


async def find_task(runner: Runner, thread_id: str, task_id: str) -> RecordedTask:
    """It asks no gate. The thread and its runs are read as they were at one moment."""
    ledger, thread = await runner.ledger(), await runner.find(thread_id)
    while thread:
        task = await _task_in(ledger, thread, task_id)
        before, thread = thread, await runner.find(thread_id)
        if thread and thread.revision == before.revision:
            if task:
                return task
            break
    raise TaskNotFoundError


async def _task_in(ledger: Ledger, thread: Thread, task_id: str) -> RecordedTask | None:
    query, records = RunQuery(thread=thread), list[RunRecord]()
    while True:  # back to the run before the task's first, which tells whether that one is a first
        records += (page := await ledger.search(query, _PAGE))
        if len(page) < _PAGE or any(each.run_id == task_id for each in records[-_PAGE - 1 : -1]):
            break
        query = replace(query, before=page[-1].serial)
    runs: list[RunRecord] = []
    is_paused = False
    for record in reversed(records):
        is_first = record.run_id == task_id
        if is_first or is_paused:
            record = await ledger.table.get(record.run_id) or record
        detail = detail_of(record)
        if is_paused and detail.get("continues"):
            if is_first:
                return None
            runs += [record] if runs else []
        elif is_first:
            runs = [record]
        elif is_paused and record.status != "running" and "checkpoint_after" not in detail:
            continue  # it is queued or could not start, so the pause still stands
        elif runs:
            return RecordedTask(thread, runs, is_replaced=True)
        is_paused = record.outcome == "paused"
        if runs and not is_paused:
            break
    return RecordedTask(thread, runs) if runs else None
