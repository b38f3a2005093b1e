"""An image or a file that the provider refuses would be in every later request, and fail them all."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

_PLACEHOLDER = {"type": "text", "text": "[An attachment was here, which the model could not take.]"}


def without_refused_attachments(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Copies, as text alone, of the messages with attachments that an earlier run left unanswered."""
    kinds = [type(each) for each in messages]
    answered = max((index for index, kind in enumerate(kinds) if issubclass(kind, AIMessage)), default=-1)
    newest = max((index for index, kind in enumerate(kinds) if issubclass(kind, HumanMessage)), default=-1)
    return [
        each.model_copy(
            update={"content": [part if _is_text(part) else _PLACEHOLDER for part in each.content]}
        )
        for each in messages[answered + 1 : max(newest, 0)]
        if isinstance(each.content, list) and not all(map(_is_text, each.content))
    ]


def _is_text(part: Any) -> bool:
    return isinstance(part, str) or part.get("type") == "text"
