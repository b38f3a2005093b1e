"""Fits a history to a provider. A message that needs a change is copied, and the others are passed on."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from .claude import with_breakpoints
from .dialects import ORIGIN, Dialect
from .media import fit_media, text_block

# In `additional_kwargs`, which no provider is sent, it marks a message that nobody said. One that is given
# last changes from call to call, as the plan does. Scripted models tell the user's words by it.
CONTEXT = "b4_context"

_CALL_IDS = {"tool_use": "id", "tool_call": "id", "function_call": "call_id", "custom_tool_call": "call_id"}
_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
_KINDS = {"AIMessageChunk": "ai", "HumanMessageChunk": "human", "ToolMessageChunk": "tool"}


def fit_history(
    messages: Sequence[BaseMessage],
    dialect: Dialect | None,
    profile: Mapping[str, Any],
    *,
    cache: bool = True,
) -> list[BaseMessage]:
    context = messages[-1] if messages and messages[-1].additional_kwargs.get(CONTEXT) else None
    fitted = [*messages[:-1]] if context else [*messages]
    if dialect:
        fitted = _in_order([*_each_fitted(fitted, dialect, profile)], dialect)
        if cache and dialect.cache_marker:
            fitted = with_breakpoints(fitted, dialect.cache_marker)
    if context and context.text.strip():
        _add_context(fitted, str(context.text), dialect)
    if dialect and _lacks_last_word(fitted, dialect):
        fitted.append(_added("Continue."))
    return fitted


def _kind(message: BaseMessage) -> str:
    """`isinstance` is slow on pydantic's classes, and this runs for each message of each request."""
    return _KINDS.get(message.type, message.type)


def _added(content: Any, cls: type[BaseMessage] = HumanMessage) -> BaseMessage:
    return cls(content, additional_kwargs={CONTEXT: True})


def _each_fitted(
    messages: Sequence[BaseMessage], dialect: Dialect, profile: Mapping[str, Any]
) -> Iterator[BaseMessage]:
    answered = next((at for at in reversed(range(len(messages))) if _kind(messages[at]) == "ai"), -1)
    used_ids: set[str] = set()
    renamed: dict[str, str] = {}
    moved: list[Any] = []
    for index, original in enumerate(messages):
        message: Any = original
        kind = _kind(message)
        if moved and kind != "tool":
            yield _added(moved)
            moved = []
        if kind == "ai":
            renamed = _new_ids(message, dialect, used_ids) if message.tool_calls else {}
            if answer := _answer(message, dialect, renamed):
                yield answer
        elif kind in ("human", "tool"):
            content = message.content
            if not isinstance(content, str):
                content, following = fit_media(message, dialect, profile, is_new=index > answered)
                if following:
                    moved += [
                        text_block(f"Attached to the result of {message.name or 'a tool'}:"),
                        *following,
                    ]
                if kind == "tool" and not dialect.tool_media and all(map(_is_bare_text, content)):
                    content = "\n".join(block["text"] for block in content)
            if content == [] or (
                not dialect.takes_empty and isinstance(content, str) and not content.strip()
            ):
                content = "(empty)"
            update = {} if content == message.content else {"content": content}
            if kind == "tool" and message.tool_call_id in renamed:
                update["tool_call_id"] = renamed[message.tool_call_id]
            yield message.model_copy(update=update) if update else message
        elif kind != "system" or (message.content and not str(message.content).isspace()):
            yield message
    if moved:
        yield _added(moved)


def _is_bare_text(block: Mapping[str, Any]) -> bool:
    return block.get("type") == "text" and "cache_control" not in block


def _new_ids(message: AIMessage, dialect: Dialect, used: set[str]) -> dict[str, str]:
    """For the ids that the provider refuses, or that an earlier call had. They are the same each time."""
    renamed = {}
    for call in message.tool_calls:
        id = given = call["id"] or ""
        salt = len(used)
        while id in used or not dialect.call_id.fullmatch(id):
            id = renamed[given] = hashlib.sha256(f"{salt} {given} {id}".encode()).hexdigest()[:9]
        used.add(id)
    return renamed


def _answer(message: AIMessage, dialect: Dialect, renamed: Mapping[str, str]) -> AIMessage | None:
    """Only its own provider can read an answer's reasoning. None for an answer with nothing in it."""
    update: dict[str, Any] = {}
    content, extras = message.content, message.additional_kwargs
    if isinstance(content, str):
        if extras and not _is_own(message, dialect):
            update = _portable(message)
    elif dialect.own_blocks and _is_own(message, dialect) and _is_replayable(content, dialect):
        blocks = update["content"] = [*_own_blocks(message, dialect, renamed)]
        while blocks and blocks[-1]["type"] in _THINKING and not message.tool_calls:
            blocks.pop()  # reasoning that led to nothing is refused
    else:
        update = _portable(message)
    content = update.get("content", content)
    if isinstance(content, str) and content.isspace():
        content = update["content"] = ""
    if not (content or message.tool_calls or message.invalid_tool_calls):
        return None
    if renamed:
        update["tool_calls"] = [
            {**call, "id": renamed.get(call["id"] or "", call["id"])} for call in message.tool_calls
        ]
        if signatures := update.get("additional_kwargs", extras).get(_GEMINI_SIGNATURES):
            signatures = {renamed.get(id, id): each for id, each in signatures.items()}
            update["additional_kwargs"] = {**extras, _GEMINI_SIGNATURES: signatures}
    return message.model_copy(update=update) if update else message


def _is_own(message: AIMessage, dialect: Dialect) -> bool:
    metadata = message.response_metadata
    origin = metadata.get(ORIGIN) or metadata.get("model_provider")
    if origin is None:  # the app wrote it, for this model
        return isinstance(message.content, str)
    return bool(origin == dialect.origin) and str(metadata.get("model_name", "")).startswith(dialect.vendor)


def _portable(message: AIMessage) -> dict[str, Any]:
    content = message.content
    if not isinstance(content, str):
        refusals = (each.get("refusal", "") for each in content if isinstance(each, dict))
        content = str(message.text) or "".join(refusals)
    return {"content": content, "additional_kwargs": {}, "response_metadata": {}}


def _is_replayable(content: list[Any], dialect: Dialect) -> bool:
    """OpenAI takes an item's id only with the reasoning before it, which it may not have kept."""
    return dialect.thinking != "encrypted" or all(
        each.get("encrypted_content") or each.get("extras", {}).get("encrypted_content")
        for each in content
        if isinstance(each, dict) and each.get("type") == "reasoning"
    )


def _own_blocks(message: AIMessage, dialect: Dialect, renamed: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """`tool_calls` says what was called. A block may hold a call that was cut off, edited or withdrawn."""
    calls = {call["id"]: call for call in message.tool_calls}
    for each in message.content:
        block = text_block(each) if isinstance(each, str) else {"type": "", **each}
        kind = block["type"]
        if key := _CALL_IDS.get(kind):
            if not (call := calls.pop(block.get(key), None)):
                continue
            block.update({key: renamed.get(block[key], block[key]), "name": call["name"]})
            if kind == "function_call":
                block["arguments"] = json.dumps(call["args"], ensure_ascii=False)
            elif kind == "tool_use":
                block["input"] = call["args"]
        if _is_taken(block, dialect):
            yield block


def _is_taken(block: Mapping[str, Any], dialect: Dialect) -> bool:
    if block["type"] == "text":  # Gemini may put its signature on an empty one
        return bool(block.get("text", "").strip() or block.get("extras"))
    if block["type"] not in _THINKING:
        return True
    if dialect.thinking == "signed":  # a block that was cut off has no signature
        return block["type"] != "thinking" or bool(block.get("signature"))
    return dialect.thinking != "none"


def _in_order(messages: list[BaseMessage], dialect: Dialect) -> list[BaseMessage]:
    if dialect.later_system == "anywhere":
        return messages
    ordered: list[BaseMessage] = []
    for index, message in enumerate(messages):
        before = _kind(ordered[-1]) if ordered else None
        if _kind(message) != "system" or before is None:
            _append(ordered, message, dialect)
        elif before == "system":
            ordered[-1] = _joined(ordered[-1], message)
        elif (
            dialect.later_system == "before_answer"
            and before != "ai"
            and all(_kind(each) == "ai" for each in messages[index + 1 : index + 2])
        ):
            ordered.append(message)
        else:  # it stays in its place: in the system prompt, it would change the cached prefix
            _append(ordered, _instruction(message), dialect)
    return ordered


def _instruction(message: BaseMessage) -> BaseMessage:
    return _added(f"<system>\n{message.text}\n</system>")


def _append(messages: list[BaseMessage], message: BaseMessage, dialect: Dialect) -> None:
    before, kind = _kind(messages[-1]) if messages else "system", _kind(message)
    if kind == "human" and before == "human" and not dialect.user_after_user:
        messages[-1] = _joined(messages[-1], message)
        return
    if kind == "human" and before == "tool" and not dialect.user_after_tool:
        messages.append(_added("Noted.", AIMessage))
    elif kind == "ai" and dialect.user_first:
        if len(messages) <= 1 and before == "system":
            messages.append(_added("Begin."))
        elif before == "ai" and not _is_unfinished(messages[-1]):
            messages.append(_added("Continue."))
    messages.append(message)


def _joined(first: BaseMessage, second: BaseMessage) -> BaseMessage:
    contents = first.content, second.content
    content: Any
    if isinstance(first.content, str) and isinstance(second.content, str):
        content = f"{first.content}\n\n{second.content}"
    else:
        content = [
            block for each in contents for block in ([text_block(each)] if isinstance(each, str) else each)
        ]
    return (second if CONTEXT in first.additional_kwargs else first).model_copy(update={"content": content})


def _add_context(messages: list[BaseMessage], text: str, dialect: Dialect | None) -> None:
    context, last = _added(text), _kind(messages[-1]) if messages else None
    if dialect is None:  # a model of the app's own may take the last message for the user's
        has_system = bool(messages) and _kind(messages[0]) == "system"
        messages[:has_system] = [_joined(messages[0], context) if has_system else SystemMessage(text)]
    elif dialect.later_system == "anywhere":
        messages.append(_added(text, SystemMessage))
    elif last == "tool" and (dialect.context_in_result or not dialect.user_after_tool):
        messages[-1] = _joined(messages[-1], context)
    elif not (last == "ai" and _is_unfinished(messages[-1])):
        if (
            len(messages) > 1
            and isinstance(messages[-1], SystemMessage)
            and dialect.later_system != "anywhere"
        ):
            messages[-1] = _instruction(messages[-1])  # it is no longer just before the answer
        _append(messages, context, dialect)


def _is_unfinished(message: BaseMessage) -> bool:
    """An answer that the model is to go on with: Claude's paused turn, or Mistral's prefix."""
    is_paused = message.response_metadata.get("stop_reason") == "pause_turn"
    return is_paused or bool(message.additional_kwargs.get("prefix"))


def _lacks_last_word(messages: list[BaseMessage], dialect: Dialect) -> bool:
    if len(messages) <= 1 and all(_kind(each) == "system" for each in messages):
        return dialect.user_first
    return dialect.user_last and _kind(messages[-1]) == "ai" and not _is_unfinished(messages[-1])
