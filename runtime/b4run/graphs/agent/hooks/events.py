"""What clients are told of a model call that hooks surround, and of the messages that hooks write."""

import dataclasses
from collections.abc import Container, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from ....events import EventName
from ...reply import Reply, result_event
from ...scope import scope_of, with_scope


def is_hidden(config: RunnableConfig) -> bool:
    """LangChain's middleware tags a call whose raw answer no client may see."""
    return TAG_NOSTREAM in (*config.get("tags", ()), *getattr(config.get("callbacks"), "tags", ()))


def for_attempt(config: RunnableConfig) -> RunnableConfig:
    """Holds back `tool_call`, since a hook may yet discard the answer. The tokens were used either way."""
    scope, hidden = scope_of(config), is_hidden(config)

    def emit(name: EventName, data: Any, message_id: str | None = None) -> bool:
        if name == "tool_call" or (hidden and name != "usage"):
            return False
        return scope.emit(name, data, message_id)

    return with_scope(config, dataclasses.replace(scope, emit=emit))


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
