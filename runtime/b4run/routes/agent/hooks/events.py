"""What clients are told of a model call that hooks surround, and of the messages that hooks write."""

import dataclasses
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from ....events import EventName
from ....models.reply import Reply, result_event
from ...scope import scope_of, with_scope


def is_hidden(config: RunnableConfig) -> bool:
    """LangChain's middleware tags a call whose raw answer no client may see."""
    return TAG_NOSTREAM in (*config.get("tags", ()), *getattr(config.get("callbacks"), "tags", ()))


@contextmanager
def for_attempt(config: RunnableConfig) -> Iterator[RunnableConfig]:
    """Holds back `tool_call`, since a hook may yet discard the answer. The tokens were used either way."""
    scope, hidden = scope_of(config), is_hidden(config)
    unended: set[str | None] = set()

    def emit(name: EventName, data: Any, message_id: str | None = None) -> bool:
        if name == "tool_call" or (hidden and name != "usage"):
            return False
        seen = scope.emit(name, data, message_id)
        if name == "chunk":
            unended.add(message_id)
        elif name == "message_end" or (name == "withdraw" and not seen):
            unended.discard(message_id)
        return seen

    try:
        yield with_scope(config, dataclasses.replace(scope, emit=emit))
    except Exception:
        for id in unended:  # or the answer of a hook's retry or fallback would read as the rest of this one
            scope.emit("message_end", {"messageId": id}, id)
        raise


def announce_new(
    messages: Sequence[BaseMessage],
    earlier: Sequence[BaseMessage],
    config: RunnableConfig,
    streamed: Container[str | None] = (),
) -> None:
    emit, known = scope_of(config).emit, {each.id for each in earlier}
    for message in messages:
        if message.id in known:
            continue
        if isinstance(message, ToolMessage):
            emit("tool_result", result_event(message))
        elif isinstance(message, AIMessage):
            reply = Reply(emit)
            if message.id not in streamed:
                reply.add(message)
            reply.announce(message.model_copy(update={"usage_metadata": None}), None, None)
