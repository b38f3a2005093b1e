"""Fits the images and files of a user's or a tool's message to what the model takes."""

import base64
import binascii
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from .dialects import Dialect

_MOVED = "[An attachment, which follows the results.]"


def fit_media(
    message: BaseMessage, dialect: Dialect, profile: Mapping[str, Any], *, is_new: bool
) -> tuple[list[Any], list[Any]]:
    """The message's blocks, and those of a tool that have to follow in a user's message.

    What the model cannot take becomes a note, except in a user's new message, where a refusal is clearer.
    """
    kept: list[Any] = []
    moved: list[Any] = []
    is_result = isinstance(message, ToolMessage)
    for given in message.content:
        block = text_block(given) if isinstance(given, str) else given
        if block.get("type") == "text":
            kept += [block] if str(block.get("text", "")).strip() else []
            continue
        standard: Any = next(iter(HumanMessage([block]).content_blocks), block)
        is_native = "source" in block and dialect.origin == "anthropic"
        if not is_native and (text := _as_text(standard)) is not None:
            kept += [text_block(text)] if text.strip() else []
            continue
        kind = _kind(standard)
        if kind is None or (is_native and kind == "file"):
            kept.append(block)
        elif not (_is_taken(kind, standard, dialect, profile, is_result) or (is_new and not is_result)):
            link = f" ({standard['url']})" if _is_link(standard) else ""
            kept.append(text_block(f"[An attachment{link} was here, which the model could not take.]"))
        else:
            # Every integration reads LangChain's own form, and OpenAI's form of an image.
            block = block if is_native or block["type"] == "image_url" else standard
            if is_result and kind not in dialect.tool_media:
                kept.append(text_block(_MOVED))
                moved.append(block)
            else:
                kept.append(block)
    return kept, moved


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _as_text(block: Mapping[str, Any]) -> str | None:
    """Few providers take a text file as a file, and all take it as text."""
    if block.get("type") == "text-plain" and isinstance(text := block.get("text"), str):
        return text
    if "base64" in block and str(block.get("mime_type")).startswith(("text/", "application/json")):
        try:
            return base64.b64decode(block["base64"]).decode("utf-8-sig")
        except (binascii.Error, ValueError):
            return None
    return None


def _kind(block: Mapping[str, Any]) -> str | None:
    kind = block.get("type")
    if kind in ("file", "text-plain"):
        return "pdf" if kind == "file" and block.get("mime_type") in (None, "application/pdf") else "file"
    return kind if kind in ("image", "audio", "video") else None


def _is_link(block: Mapping[str, Any]) -> bool:
    return "url" in block and not str(block["url"]).startswith("data:")


def _is_taken(
    kind: str, block: Mapping[str, Any], dialect: Dialect, profile: Mapping[str, Any], is_result: bool
) -> bool:
    if is_result and kind not in dialect.moved_media:
        return False
    taken = dialect.links if _is_link(block) else dialect.media
    return kind in taken and profile.get(f"{kind}_inputs") is not False
