"""Translates one run's events into AG-UI's.

An agent's `writeTodos` and `task` calls are shown as activities, not as calls. Each is held back until its
activity appears, and is sent as an ordinary call if none does.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from ag_ui import core

from ...errors import B4Error, describe
from ...permissions import Decision
from ...routes.interrupts import EDITABLE, as_event, is_permission
from ...runs.run import Result
from ...support.jsonable import clean_text
from . import activities
from .framing import Data, Events, TextFrames, ToolCallFrames, new_id

_PLAN_TOOL = "writeTodos"
ACTIVITY_TOOLS = (_PLAN_TOOL, "task")


class AguiTranslator:
    def __init__(
        self,
        thread_id: str,
        run_id: str,
        *,
        is_agent: bool,
        waiting: Iterable[str] = (),
        answered: Iterable[str] = (),
    ) -> None:
        self.paused_calls: Mapping[str, Data] = {}  # held when the run paused, so the client never got them
        self._thread_id, self._run_id, self._is_agent = thread_id, run_id, is_agent
        # By the model's message id, since a graph's models can stream at once.
        self._answers: defaultdict[str | None, TextFrames] = defaultdict(TextFrames)
        self._calls = ToolCallFrames(waiting, answered)
        self._subagents = activities.SubagentActivities()
        self._held: dict[str, tuple[Data, str]] = {}  # by call id, with the id of its message
        self._held_result: Data | None = None  # a plan's update comes just after its call's result
        self._delegated: set[str] = set()

    def start(self) -> Events:
        yield core.RunStartedEvent(
            thread_id=self._thread_id, run_id=self._run_id, protocol_version=core.PROTOCOL_VERSION
        )

    def translate(self, name: str, data: Any, message_id: str | None = None) -> Events:
        if name == "plan_update" and (snapshot := activities.plan(self._run_id, data)):
            if self._held_result and self._held_result["id"] == data["tool_call_id"]:
                self._held_result = None
                self._held.pop(data["tool_call_id"], None)
            yield snapshot
        yield from self._release_result()
        if name == "chunk":
            yield from self._answers[message_id].text(data)
        elif name == "reasoning":
            yield from self._answers[message_id].reasoning(data)
        elif name == "message_end":
            yield from self._answers[data and data["messageId"]].close()
        elif name in ("tool_call_args", "tool_call"):
            yield from self._on_call(name, data)
        elif name == "tool_result":
            yield from self._on_result(data)
        elif name == "custom":
            yield _custom(data)
        elif name.startswith("subagent."):
            yield from self._on_child(name.removeprefix("subagent."), data)

    def finish(self, result: Result, state: Mapping[str, Any] | None = None) -> Events:
        yield from self._release_result()
        for answer in self._answers.values():
            yield from answer.close()
        if not result.interrupts:  # or else the resumed run shows them
            for call, parent_id in self._held.values():
                yield from self._calls.whole(call, parent_id)
        yield from self._calls.close()
        if state:
            yield core.StateSnapshotEvent(snapshot=state)
        if (error := result.error) is not None:
            code = error.code.value if isinstance(error, B4Error) and error.code else None
            yield core.RunErrorEvent(message=clean_text(describe(error)), code=code)
            return
        finished = core.RunFinishedEvent(thread_id=self._thread_id, run_id=self._run_id)
        if result.interrupts:
            interrupts = list(map(_interrupt, result.interrupts))
            finished.outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif result.cancelled:
            finished.outcome = core.RunFinishedCancelledOutcome()
        else:
            finished.outcome = core.RunFinishedSuccessOutcome()
            finished.result = _without_messages(result.output) if self._is_agent else result.output
        yield finished

    def _holds(self, data: Data) -> bool:
        return self._is_agent and data["name"] in ACTIVITY_TOOLS and not self._calls.has(data["id"])

    def _on_call(self, name: str, data: Data) -> Events:
        answer = self._answers[data.get("messageId")]
        yield from answer.close()
        parent_id = answer.answer_id()
        if not self._holds(data):
            yield from (self._calls.whole if name == "tool_call" else self._calls.delta)(data, parent_id)
        elif name == "tool_call":
            self._held[data["id"]] = data, parent_id

    def _on_result(self, data: Data) -> Events:
        for id in [id for id, answer in self._answers.items() if not answer.is_open]:
            del self._answers[id]  # some gateways use the id again
        if not self._holds(data):
            yield from self._calls.result(data)
        elif data["name"] == _PLAN_TOOL:
            self._held_result = data
        elif data["id"] in self._delegated:
            self._delegated.remove(data["id"])
        else:
            yield from self._release(data)

    def _on_child(self, event: str, data: Data) -> Events:
        if snapshot := self._subagents.update(event, data):
            if event == "start" and data["depth"] == 1:
                self._held.pop(data["call_id"], None)
                self._delegated.add(data["call_id"])
            yield snapshot

    def _release_result(self) -> Events:
        if result := self._held_result:
            self._held_result = None
            yield from self._release(result)

    def _release(self, result: Data) -> Events:
        if held := self._held.pop(result["id"], None):
            yield from self._calls.whole(*held)
        elif call := self.paused_calls.get(result["id"]):
            yield from self._calls.whole(call, new_id())
        yield from self._calls.result(result)


def _custom(data: Any) -> core.CustomEvent:
    match data:
        case {"name": str(name), "value": value} if len(data) == 2:
            return core.CustomEvent(name=name, value=value)
    return core.CustomEvent(name="b4.custom", value=data)


def _without_messages(state: Any) -> Any:
    """The client has them already, and they grow with every turn."""
    if not isinstance(state, dict):
        return state
    return {name: value for name, value in state.items() if name != "messages"} or None


def _answer_schema(prompt: Mapping[str, Any]) -> dict[str, Any]:
    words = [each for each in get_args(Decision) if each != "always" or prompt["detail"].get("always", True)]
    fields: dict[str, Any] = {"decision": {"enum": words}, "reason": {"type": "string"}}
    if prompt["kind"] in EDITABLE:
        fields["input"] = {"type": "object"}
    longer = {"type": "object", "properties": fields, "required": ["decision"]}
    return {"anyOf": [{"type": "string", "enum": words}, longer]}


def _interrupt(record: Mapping[str, Any]) -> core.Interrupt:
    """Clients strip the fields that they do not know, so the whole event goes in `metadata`."""
    event, value = dict(as_event(record)), record["value"]
    if not is_permission(value):
        text = value.get("message") if isinstance(value, dict) else value
        message = text if isinstance(text, str) else None
        return core.Interrupt(id=record["interruptId"], reason="interrupt", message=message, metadata=event)
    subjects = (value["detail"].get(name) for name in ("command", "path", "toolName", "subagentName"))
    return core.Interrupt(
        id=record["interruptId"],
        reason=value["kind"],
        message=f"Allow this {value['kind']}? {next(filter(None, subjects), '')}".strip(),
        tool_call_id=event.get("callId"),
        response_schema=_answer_schema(value),
        metadata=event,
    )
