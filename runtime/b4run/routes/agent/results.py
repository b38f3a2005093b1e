"""Turns what a tool returned into a message for the model and an update to the state."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.types import Command

from ...api.context import ToolResult
from ...models.reply import ParsedCall
from ...support.jsonable import clean_text, jsonable
from ...tools import Failed, WithArtifact

# A block has its type, one of these keys, and no key of its own invention. Any other record is data.
_SOURCES = ("base64", "url", "file_id", "source", "source_type")
_BLOCKS = {
    "text": ("text",),
    "image_url": ("image_url",),
    "text-plain": ("text", *_SOURCES),
    "file": ("base64", "file_id", "file", "source_type", "mime_type"),
    "document": ("source",),
    "b4_file": ("name",),
    **dict.fromkeys(("image", "audio", "video"), _SOURCES),
}
_COMMON_KEYS = {"type", "id", "annotations", "extras", "cache_control"}
_MEDIA_KEYS = {*_SOURCES, "mime_type", "data", "filename", "detail"}
_DOCUMENT_KEYS = {"title", "context", "citations"}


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


def result_message(call: ParsedCall, result: Any) -> ToolMessage:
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
    kind = item.get("type") if isinstance(item, dict) else None
    if not isinstance(kind, str) or item.keys().isdisjoint(_BLOCKS.get(kind, ())):
        return False
    own: set[str] = item.keys() - _COMMON_KEYS - {*_BLOCKS[kind]}
    if kind == "text":
        return isinstance(item["text"], str) and not own
    return own <= _MEDIA_KEYS | (_DOCUMENT_KEYS if kind in ("document", "text-plain") else set())
