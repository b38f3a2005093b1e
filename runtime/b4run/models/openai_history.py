"""Writes a long history of plain text for OpenAI's chat completions, as LangChain would.

LangChain looks at each character of each answer for audio, which is a sixth of a late turn's CPU.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from .history import CONTEXT

_FEWEST_MESSAGES = 32  # with fewer, there is little to gain
_ROLES: dict[type, str] = {
    SystemMessage: "system",
    HumanMessage: "user",
    AIMessage: "assistant",
    ToolMessage: "tool",
}
_UNSENT = frozenset({CONTEXT, "refusal"})  # of `additional_kwargs`
_HAS_DEVELOPER_ROLE = re.compile(r"o\d")
_encode_arguments = json.JSONEncoder(ensure_ascii=False).encode


def write_history(messages: Sequence[Any], model_id: str) -> list[dict[str, Any]] | None:
    """None if it is short or has anything unusual, which is for LangChain to write."""
    if len(messages) < _FEWEST_MESSAGES:
        return None
    roles = _ROLES | {SystemMessage: "developer"} if _HAS_DEVELOPER_ROLE.match(model_id) else _ROLES
    written = []
    for message in messages:
        role, fields = roles.get(type(message)), vars(message)
        if not role or type(content := fields["content"]) is not str or fields.get("invalid_tool_calls"):
            return None
        if not _UNSENT.issuperset(fields["additional_kwargs"]):
            return None
        entry: dict[str, Any] = {"content": content, "role": role}
        if role == "tool":
            entry["tool_call_id"] = fields["tool_call_id"]
        elif fields["name"]:
            entry["name"] = fields["name"]
        if role == "assistant" and (calls := fields["tool_calls"]):
            entry["content"], entry["tool_calls"] = content or None, [*map(_write_call, calls)]
        written.append(entry)
    return written


def _write_call(call: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": _encode_arguments(call["args"])}
    return {"type": "function", "id": call["id"], "function": function}
