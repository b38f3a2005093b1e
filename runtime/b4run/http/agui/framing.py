"""Puts AG-UI's start and end events around a model's deltas of text, reasoning and tool calls."""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ag_ui import core

Events = Iterator[core.BaseEvent]
Data = Mapping[str, Any]


def new_id() -> str:
    """Never the provider's id: some gateways repeat those, and a client merges messages by id."""
    return str(uuid.uuid4())


class TextFrames:
    """Frames the text and reasoning of one answer of a model. At most one message is open at a time."""

    def __init__(self) -> None:
        self._text: str | None = None
        self._reasoning: str | None = None
        self._answer: str | None = None

    @property
    def is_open(self) -> bool:
        return bool(self._text or self._reasoning)

    def text(self, delta: str) -> Events:
        if self._text is None:
            yield from self.close()
            self._text = self._answer = new_id()
            yield core.TextMessageStartEvent(message_id=self._text, role="assistant")
        yield core.TextMessageContentEvent(message_id=self._text, delta=delta)

    def reasoning(self, delta: str) -> Events:
        if self._reasoning is None:
            yield from self.close()
            self._reasoning = new_id()
            yield core.ReasoningStartEvent(message_id=self._reasoning)
            yield core.ReasoningMessageStartEvent(message_id=self._reasoning, role="reasoning")
        yield core.ReasoningMessageContentEvent(message_id=self._reasoning, delta=delta)

    def close(self) -> Events:
        if self._text:
            yield core.TextMessageEndEvent(message_id=self._text)
        if self._reasoning:
            yield core.ReasoningMessageEndEvent(message_id=self._reasoning)
            yield core.ReasoningEndEvent(message_id=self._reasoning)
        self._text = self._reasoning = None

    def answer_id(self) -> str:
        """The assistant message that a call made now belongs to."""
        self._answer = self._answer or new_id()
        return self._answer


class ToolCallFrames:
    """Frames tool calls, so that each one's arguments are sent once, whether or not they streamed."""

    def __init__(self, waiting: Iterable[str], answered: Iterable[str]) -> None:
        self._waiting = set(waiting)  # the client has the whole call, and no result
        self._answered = set(answered)  # it has the result too, which a continued `ToolNode` gives again
        self._open: dict[str, Data] = {}  # each one's first delta
        self._unstreamed: set[str] = set()  # their arguments began before their names, so they go whole
        self._streamed_as: dict[str, str] = {}

    def has(self, id: str) -> bool:
        return id in self._open or id in self._waiting

    def delta(self, data: Data, parent_id: str) -> Events:
        id = data["id"]
        if id in self._unstreamed or (id not in self._open and not data["name"]):
            self._unstreamed.add(id)
            return
        if id not in self._open:
            self._open[id] = data
            yield _start(id, data["name"], parent_id)
        yield core.ToolCallArgsEvent(tool_call_id=id, delta=data["delta"])

    def whole(self, data: Data, parent_id: str) -> Events:
        id = None if data["id"] in self._unstreamed else self._opened_as(data)
        self._unstreamed.discard(data["id"])
        if id is None and data["id"] in self._waiting:
            return
        if id is None:
            id = data["id"] or new_id()
            yield _start(id, data["name"], parent_id)
            yield core.ToolCallArgsEvent(tool_call_id=id, delta=_json(data["input"]))
        self._open.pop(id, None)
        self._streamed_as[data["id"]] = id
        self._waiting.add(id)
        yield core.ToolCallEndEvent(tool_call_id=id)

    def result(self, data: Data) -> Events:
        id = self._streamed_as.pop(data["id"], data["id"])
        if id in self._answered and not self.has(id):
            return
        if self._open.pop(id, None):
            yield core.ToolCallEndEvent(tool_call_id=id)
        self._waiting.discard(id)  # some gateways use the id again
        content = data["output"]["kwargs"].get("content", "")
        text = content if isinstance(content, str) else _json(content)
        yield core.ToolCallResultEvent(message_id=new_id(), tool_call_id=id, content=text, role="tool")

    def close(self) -> Events:
        """For the calls that were cut short, or that a graph dropped as invalid."""
        for id in self._open:
            yield core.ToolCallEndEvent(tool_call_id=id)
        self._open.clear()

    def _opened_as(self, data: Data) -> str | None:
        if data["id"] in self._open:
            return str(data["id"])
        # In a graph, a call that the model gave no id streams under one that it does not keep.
        same = (id for id, first in self._open.items() if _origin(first) == _origin(data))
        return next(same, None)


def _origin(data: Data) -> tuple[Any, Any]:
    return data.get("messageId"), data["name"]


def _start(id: str, name: str, parent_id: str) -> core.BaseEvent:
    return core.ToolCallStartEvent(tool_call_id=id, tool_call_name=name, parent_message_id=parent_id)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
