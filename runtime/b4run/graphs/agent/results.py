"""Turns what a tool returned into a message for the model and an update to the state."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.types import Command

from ...context import ToolResult
from ...jsonable import clean_text, jsonable
from ..reply import Call
from ..tools import Failed, WithArtifact

# A block has its type and one of these keys. A list of records that merely have a `type` is data.
_BLOCKS = {
    "image_url": ("image_url",),
    "text-plain": ("text", "base64", "url", "file_id"),
    "file": ("base64", "file_id", "file", "source_type", "mime_type"),
    **dict.fromkeys(
        ("image", "audio", "video", "document"), ("base64", "url", "file_id", "source", "source_type")
    ),
}


def unpack(result: Any) -> tuple[Any, Mapping[str, Any]]:
    """The result proper, and the state update that came with it."""
    if isinstance(result, ToolResult):
        return result.result, result.state or {}
    if isinstance(result, Command):
        if result.goto or result.graph or not isinstance(result.update, dict):
            raise TypeError(
                "an agent's tool can return a Command only with a dict as `update`, and no `goto`"
            )
        update = dict(result.update)
        messages = convert_to_messages(update.pop("messages", []))
        if len(messages) > 1 or not all(isinstance(each, ToolMessage) for each in messages):
            raise TypeError("the `messages` of a tool's Command can hold only its own ToolMessage")
        return (messages[0] if messages else None), update
    return result, {}


def result_message(call: Call, result: Any) -> ToolMessage:
    """Raises `NotJson`."""
    failed, artifact = False, None
    if isinstance(result, ToolMessage):
        result, failed, artifact = result.content, result.status == "error", result.artifact
    elif isinstance(result, Failed):
        result, failed = result.content, True
    elif isinstance(result, WithArtifact):
        result, artifact = result
    return ToolMessage(
        _content(result),
        id=str(uuid.uuid4()),
        name=call.name,
        tool_call_id=call.id,
        status="error" if failed else "success",
        artifact=jsonable(artifact, lenient=True),
    )


def _content(result: Any) -> Any:
    if type(result) is str:
        return clean_text(result)
    plain = jsonable(result)
    if isinstance(result, str) or (isinstance(result, list) and plain and all(map(_is_block, plain))):
        return plain
    return json.dumps(plain, ensure_ascii=False)


def _is_block(item: Any) -> bool:
    match item:
        case {"type": "text", "text": text}:
            return isinstance(text, str) and item.keys() <= {
                "type",
                "text",
                "id",
                "annotations",
                "extras",
                "cache_control",
            }
        case {"type": str(kind)}:
            return any(key in item for key in _BLOCKS.get(kind, ()))
    return False
