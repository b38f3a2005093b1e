"""What Claude needs, from Anthropic or from another host: an output limit, thinking, and caching."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, ToolMessage

BINDS_THINKING = (5, 1)  # from here on, a thinking block is signed with all that came before it

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")


def version_of(model_id: str) -> tuple[int, int] | None:
    found = _VERSION.search(model_id)
    return (int(found[1]), int(found[2] or 0)) if found else None


def output_limit(provider: str, model_id: str, profile: Mapping[str, Any]) -> dict[str, int]:
    """The constructor's option, where the limit would otherwise be 4,096 tokens."""
    version = version_of(model_id)
    is_unset = provider == "bedrock" or (provider == "anthropic" and not profile.get("max_output_tokens"))
    if not (version and is_unset) or version < (3, 5):
        return {}
    return {"max_tokens": 32_000 if version >= (3, 7) else 8192}  # the most that all such models take


def with_binding(chat: Any, model_id: str, settings: dict[str, Any]) -> Any:
    """A copy that has the service drop a thinking block whose prefix has changed, not refuse the request.

    A deploy, a summary or a new tool changes the prefix. What it takes from `settings`, it removes.
    """
    if (version_of(model_id) or (0, 0)) < BINDS_THINKING:
        return chat
    if hasattr(chat, "additional_model_request_fields"):
        name = "additional_model_request_fields"
        fields = {**(getattr(chat, name) or {}), **settings.pop(name, {})}
        thinking = _dropping(fields.get("thinking") or {"type": "adaptive"})
        betas = _with_beta(fields.get("anthropic_beta"))
        return chat.model_copy(update={name: {**fields, "thinking": thinking, "anthropic_beta": betas}})
    if not hasattr(chat, "betas"):
        return chat
    # LangChain shows the thinking of a model that has an effort, but only while `thinking` is unset.
    has_effort = chat.reasoning_effort or settings.get("reasoning_effort") or settings.get("effort")
    usual = {"type": "adaptive", **({"display": "summarized"} if has_effort else {})}
    asked = settings.pop("thinking", None)
    thinking = _dropping(chat.thinking or asked or chat.model_kwargs.get("thinking") or usual)
    betas = _with_beta(settings.pop("betas", None) or chat.betas)
    return chat.model_copy(update={"thinking": thinking, "betas": betas})


def _dropping(thinking: Mapping[str, Any]) -> Mapping[str, Any]:
    if thinking.get("type") not in ("adaptive", "enabled"):  # the others have no such field
        return thinking
    return {"block_binding": {"prefix_mismatch_behavior": "drop_block"}, **thinking}


def _with_beta(betas: list[str] | None) -> list[str]:
    return [*dict.fromkeys([*(betas or ()), _BINDING_BETA])]


def has_binding(chat: Any) -> bool:
    fields = getattr(chat, "additional_model_request_fields", None) or {}
    return "block_binding" in (getattr(chat, "thinking", None) or fields.get("thinking") or ())


def cache_marker(provider: str, version: tuple[int, int], chat: Any) -> str | None:
    if provider != "bedrock":
        return "cache_control"
    is_converse = hasattr(chat, "additional_model_request_fields")
    return "cachePoint" if is_converse and version >= (3, 7) else None


def with_breakpoints(messages: list[BaseMessage], marker: str) -> list[BaseMessage]:
    """Marks the system prompt, which all threads share, and the end of the history.

    A request may hold only four marks, so one that has the app's own gets none.
    """
    blocks = (block for each in messages if isinstance(each.content, list) for block in each.content)
    if any(isinstance(block, dict) and marker in block for block in blocks):
        return messages
    marked = [*messages]
    if marked and isinstance(marked[0], SystemMessage):
        marked[0] = _marked(marked[0], marker) or marked[0]
    for index in reversed(range(len(marked))):
        if isinstance(marked[index], HumanMessage | ToolMessage) and (copy := _marked(marked[index], marker)):
            marked[index] = copy
            break
    return marked


def _marked(message: BaseMessage, marker: str) -> BaseMessage | None:
    *others, last = [message.content] if isinstance(message.content, str) else message.content
    block = {"type": "text", "text": last} if isinstance(last, str) else last
    if block.get("type") != "text":  # not every host takes a mark after a document
        return None
    if marker == "cachePoint":
        return message.model_copy(update={"content": [*others, block, {marker: {"type": "default"}}]})
    return message.model_copy(update={"content": [*others, {**block, marker: {"type": "ephemeral"}}]})
