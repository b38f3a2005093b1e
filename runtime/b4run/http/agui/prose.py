"""Frames a model's deltas, which come bare, as text and reasoning messages."""

import uuid
from collections.abc import Iterator

from ag_ui import core

Events = Iterator[core.BaseEvent]


def new_id() -> str:
    """Never the provider's id: some gateways repeat those, and a client merges messages by id."""
    return str(uuid.uuid4())


class Prose:
    """At most one message is open at a time."""

    def __init__(self) -> None:
        self._text: str | None = None
        self._reasoning: str | None = None
        self._answer: str | None = None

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

    def end_answer(self) -> None:
        self._answer = None
