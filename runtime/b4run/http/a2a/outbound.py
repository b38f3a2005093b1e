"""Shows a recorded task as A2A's: its status, its artifacts and its history."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from a2a import types
from a2a.types import Role, TaskState
from google.protobuf.json_format import ParseDict  # type: ignore[import-untyped]
from langchain_core.messages import AIMessage, HumanMessage

from ...api.files import FileInfo
from ...routes import read_state, run_config
from ...routes.exposed import question_of
from ...routes.interrupts import approver_roles, as_raised
from ...routes.scope import at_checkpoint
from ...runs import Runner
from ...runs.approvals import kind_of
from ...runs.views import RunView
from ...stores.runs import RunRecord
from ...support.jsonable import jsonable
from .tasks import MESSAGE_ID, RecordedTask, detail_of

ANSWER = "answer"  # the id of the artifact that holds the text
_OUTPUT = "output"


async def shown_task(runner: Runner, task: RecordedTask, hides_errors: bool) -> types.Task:
    last, values = task.runs[-1], await _values(runner, task)
    shown = types.Task(id=task.id, context_id=task.thread.thread_id, status=_status(task, hides_errors))
    said = [each for each in _own_messages(task, values) if isinstance(each, HumanMessage | AIMessage)]
    for at, each in enumerate(said):
        is_user = isinstance(each, HumanMessage)
        id = (task.runs[0].metadata.get(MESSAGE_ID) if is_user and not at else None) or each.id
        if each.text:
            role = Role.ROLE_USER if is_user else Role.ROLE_AGENT
            shown.history.append(_message(task, str(id or at), role, [types.Part(text=each.text)]))
    if task.state != TaskState.TASK_STATE_COMPLETED:
        return shown
    if said and isinstance(said[-1], AIMessage) and said[-1].text:
        shown.artifacts.add(artifact_id=ANSWER, name=ANSWER, parts=[types.Part(text=said[-1].text)])
    if (output := _output(last, values)) is not None:
        part = types.Part(text=output) if isinstance(output, str) else _data_part(output)
        shown.artifacts.add(artifact_id=_OUTPUT, name=_OUTPUT, parts=[part])
    return shown


def file_artifacts(task: RecordedTask, files: Sequence[FileInfo], base_url: str) -> list[types.Artifact]:
    """The files that were written while the task ran. They go as links, since each can be large."""
    folder = f"{base_url}/threads/{quote(task.thread.thread_id, safe='')}/files"
    return [
        types.Artifact(
            artifact_id=f"file:{name}",
            name=name,
            parts=[types.Part(url=f"{folder}/{quote(name, safe='')}", filename=name, media_type=media_type)],
        )
        for name, _, media_type, written_at in files
        if any(run.created_at < written_at <= run.updated_at for run in task.runs)
    ]


def _status(task: RecordedTask, hides_errors: bool) -> types.TaskStatus:
    last, status = task.runs[-1], types.TaskStatus(state=task.state)
    status.timestamp.FromDatetime(datetime.fromisoformat(last.updated_at))
    parts = []
    if task.state == TaskState.TASK_STATE_FAILED:
        parts = [types.Part(text=RunView(last, None, hides_errors).error or "The run failed.")]
    elif task.state == TaskState.TASK_STATE_INPUT_REQUIRED:
        waiting = task.thread.waiting
        text = "\n".join(_question(each) for each in waiting) or "Send any message to go on."
        prompts = [
            {"interruptId": each["interruptId"], "kind": kind_of(as_raised(each)), "value": as_raised(each)}
            for each in waiting
        ]
        parts = [types.Part(text=text), _data_part({"interrupts": prompts})]
    if parts:
        status.message.CopyFrom(_message(task, f"status-{last.run_id}", Role.ROLE_AGENT, parts))
    return status


def _question(record: Mapping[str, Any]) -> str:
    question, value = question_of(record), as_raised(record)
    if roles := approver_roles(value):
        return f"{question} This waits for an approver with one of these roles: {', '.join(roles)}."
    return question if kind_of(value) == "interrupt" else f'{question} Answer "approve" or "deny".'


async def _values(runner: Runner, task: RecordedTask) -> Any:
    """The state as the task left it. If that was pruned, its messages may still be in the thread."""
    record = next((each for each in reversed(task.runs) if "checkpoint_after" in detail_of(each)), None)
    if record is None:
        return None
    program, saver = runner.programs[record.route], (await runner.store()).checkpointer
    config, detail = run_config(record.thread_id, record.params), detail_of(record)
    if snapshot := await read_state(program, saver, at_checkpoint(config, detail["checkpoint_after"])):
        return snapshot.values
    snapshot = await read_state(program, saver, config)
    messages = _messages(snapshot.values if snapshot else None)
    last = _position(messages, detail.get("last_message"))
    return None if last is None else {"messages": messages[: last + 1]}


def _own_messages(task: RecordedTask, values: Any) -> Sequence[Any]:
    """Only the last, if a summary has replaced the first."""
    messages = _messages(values)
    first = _position(messages, detail_of(task.runs[0]).get("first_message"))
    return messages[-1 if first is None else first :]


def _messages(values: Any) -> list[Any]:
    messages = values.get("messages") if isinstance(values, Mapping) else None
    return messages if isinstance(messages, list) else []


def _position(messages: Sequence[Any], pointer: str | int | None) -> int | None:
    if not isinstance(pointer, str):
        return pointer
    return next((at for at, each in enumerate(messages) if getattr(each, "id", None) == pointer), None)


def _output(record: RunRecord, values: Any) -> Any:
    detail = detail_of(record)
    if "output_keys" in detail:
        names = [name for name in detail["output_keys"] if name != "messages" and name in (values or ())]
        return {name: values[name] for name in names} or None
    if "output" not in detail.get("cut", ()):
        return detail.get("output")
    # The record has only the start of its JSON. The state has it all, under a key unless it is an object.
    if record.route.endswith("#agent"):
        return (values or {}).get("structured_response")
    return values if detail["output"].startswith("{") else (values or {}).get("output")


def _data_part(value: Any) -> types.Part:
    part = types.Part(media_type="application/json")
    ParseDict(jsonable(value, lenient=True), part.data)
    return part


def _message(task: RecordedTask, id: str, role: Role, parts: Sequence[types.Part]) -> types.Message:
    return types.Message(
        message_id=id, task_id=task.id, context_id=task.thread.thread_id, role=role, parts=parts
    )
