"""From an MCP result to LangChain's content."""

import json
from typing import Any

from mcp import types

from ..errors import B4Error


def read_result(result: types.CallToolResult) -> tuple[Any, Any]:
    """The content, which is a string if it is all text, and an artifact or None. Raises `B4Error`."""
    blocks = [_block(each) for each in result.content]
    text = "\n".join(each["text"] for each in blocks if each["type"] == "text")
    data = result.structured_content
    if result.is_error:
        raise B4Error(text or (json.dumps(data) if data else "the tool failed, and did not say why"))
    if not blocks and data is not None:
        return data, None
    content = blocks if any(each["type"] != "text" for each in blocks) else text
    return content, None if data is None or _repeats(data, text) else {"structured_content": data}


def _repeats(data: Any, text: str) -> bool:
    """Most servers send one value in both forms, and a thread need not store it twice."""
    try:
        return bool(data == {"result": text} or data in (value := json.loads(text), {"result": value}))
    except (ValueError, RecursionError):
        return False


def _block(block: types.ContentBlock) -> dict[str, Any]:
    if isinstance(block, types.TextContent):
        return _text(block.text)
    if isinstance(block, types.ImageContent | types.AudioContent):
        return {"type": block.type, "base64": block.data, "mime_type": block.mime_type}
    if isinstance(block, types.ResourceLink):
        return _text(" ".join(filter(None, (f"[{block.name}]({block.uri})", block.description))))
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return _text(resource.text)
    mime_type = resource.mime_type or "application/octet-stream"
    kind = "file" if mime_type == "application/pdf" else mime_type.partition("/")[0]
    if kind in ("file", "image", "audio"):
        return {"type": kind, "base64": resource.blob, "mime_type": mime_type}
    return _text(f"[{resource.uri} is binary data of the type {mime_type}, and is not shown]")


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
