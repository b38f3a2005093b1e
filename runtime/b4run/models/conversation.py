"""Keeps a conversation in the shape that providers accept: every tool call followed by its one result."""

import functools
import json
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage, convert_to_messages
from langgraph.graph.message import add_messages
from pydantic import ValidationError

from ..errors import InvalidValues

_UNFINISHED = (
    "Error: this call has no result, because its run stopped first. "
    "It may not have started, or may have taken effect in part or in full."
)
EDITED = "b4_edited_input"  # in a result's `response_metadata`: the arguments that a person put in its call
_SHAPE = 'Must be a message such as {"role": "user", "content": "Hello"}'
_CONTENT = "Must be a string, or an array of parts with a `type`, and a `mime_type` beside any `base64`"
_SYSTEM = ("system", "developer")
_ROLES = ("user", "human", "assistant", "ai", "system", "developer", "tool")

# `isinstance` is slow on pydantic's classes, and each step asks it of every message of the thread.
_is_subclass: Callable[[type, type], bool] = functools.lru_cache(maxsize=256)(issubclass)


def read_messages(given: Any) -> list[BaseMessage]:
    """A client's messages, in the wire's form or as `{role, content}`. Raises `InvalidValues`."""
    if not isinstance(given, list):
        raise InvalidValues([("messages", "Must be an array of messages")])
    return [_read_message(item, f"messages.{index}") for index, item in enumerate(given)]


def system_message_in(input: Any, anywhere: bool) -> str | None:
    """The field of a client's input that holds a system message, in any form that LangChain reads as one.

    Only `messages` is searched, unless the route may keep its conversation `anywhere`.
    """
    fields = input.items() if isinstance(input, dict) else [("input", input)]
    return next(
        (name for name, value in fields if (anywhere or name == "messages") and _has_system(value)), None
    )


def _has_system(value: Any) -> bool:
    match value:
        case list() if any(
            isinstance(each, list) and len(each) == 2 and each[0] in _SYSTEM for each in value
        ):
            return True
        case {"lc": _, "id": [*_, str(name)]} if name.lower().startswith(_SYSTEM):
            return True
        case dict() if "content" in value or "data" in value:
            names = (str(value.get(key)).lower() for key in ("role", "type"))
            if any(name in (*_SYSTEM, "systemmessagechunk") for name in names):
                return True
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(map(_has_system, inner))


def _read_message(item: Any, path: str) -> BaseMessage:
    match item:
        case {"lc": 1, "id": [*_, str(name)], "kwargs": dict(fields)}:
            item = {**fields, "type": name.removesuffix("Chunk").removesuffix("Message").lower()}
    if isinstance(item, dict):
        if item.get("role", item.get("type")) not in _ROLES:
            raise InvalidValues([(f"{path}.role", "Must be user, assistant, system, developer or tool")])
        if item.get("tool_calls") and item.get("content") is None:
            item = {**item, "content": ""}
        if not _is_content(item.get("content")):
            raise InvalidValues([(f"{path}.content", _CONTENT)])
    try:
        (message,) = convert_to_messages([item])
    except ValidationError as error:
        raise InvalidValues.of(error.errors(), path) from None
    except KeyError as error:
        raise InvalidValues([(path, f"{error} is required")]) from None
    except (ValueError, TypeError, AttributeError, NotImplementedError):
        raise InvalidValues([(path, _SHAPE)]) from None
    if isinstance(message, RemoveMessage):
        raise InvalidValues([(path, _SHAPE)])
    if isinstance(message, AIMessage) and not all(call["id"] for call in message.tool_calls):
        raise InvalidValues([(f"{path}.tool_calls", "Every call needs an `id`")])
    message.id = message.id or str(uuid.uuid4())
    return message


def _is_content(content: Any) -> bool:
    return isinstance(content, str) or (isinstance(content, list) and all(map(_is_part, content)))


def _is_part(part: Any) -> bool:
    match part:
        case {"type": "text"}:
            return isinstance(part.get("text"), str)
        case {"type": "image" | "audio" | "video" | "file", "base64": _}:
            return isinstance(part.get("mime_type"), str)
        case str() | {"type": str()}:
            return True
    return False


def merge_messages(current: Any, incoming: Any) -> list[BaseMessage]:
    """LangGraph's `add_messages`, which also answers the calls that a later message left behind."""
    merged: Any = add_messages(current, incoming)
    for result in incoming if isinstance(incoming, list) else ():
        if isinstance(result, ToolMessage) and EDITED in result.response_metadata:
            _show_edit(merged, result)
    return paired(merged)


def _show_edit(messages: list[BaseMessage], result: ToolMessage) -> None:
    """Here and not in the call's own task, since parallel calls share the message that made them."""
    id, arguments = result.tool_call_id, result.response_metadata[EDITED]
    at = max((at for at, each in enumerate(messages) if id in _calls(each)), default=None)
    if at is None:
        return
    messages[at] = message = messages[at].model_copy(deep=True)
    text = json.dumps(arguments, ensure_ascii=False)
    # Integrations keep copies of a call in the content or beside it, and some send those back.
    copies = [*getattr(message, "tool_calls", ()), *message.additional_kwargs.get("tool_calls", ())]
    for call in (*copies, *(message.content if isinstance(message.content, list) else ())):
        if isinstance(call, dict) and id in (call.get("id"), call.get("call_id")):
            holder = call["function"] if isinstance(call.get("function"), dict) else call
            for name in holder.keys() & {"args", "input", "arguments", "partial_json"}:
                holder[name] = text if isinstance(holder[name], str) else arguments


def paired(messages: Sequence[Any]) -> list[BaseMessage]:
    """Adds missing results and drops stray ones. Calls at the very end stay open: they may be running."""
    kept: list[BaseMessage] = []
    waiting: dict[str, str | None] = {}
    asked = 0
    for message in messages:
        if _is_subclass(type(message), ToolMessage):
            if message.tool_call_id not in waiting:
                continue
            del waiting[message.tool_call_id]
        else:
            if waiting:
                kept += missing_results(kept[asked:])
            waiting, asked = _calls(message), len(kept)
        kept.append(message)
    return kept


def missing_results(messages: Sequence[Any]) -> list[ToolMessage]:
    """An error result for each call that is still open at the end of `messages`."""
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            return [
                # The same id each time, since LangGraph may apply a reducer to one update more than once.
                ToolMessage(_UNFINISHED, tool_call_id=id, name=name, status="error", id=f"{message.id}:{id}")
                for id, name in _calls(message).items()
                if id not in answered
            ]
        answered.add(message.tool_call_id)
    return []


def _calls(message: Any) -> dict[str, str | None]:
    if not (_is_subclass(type(message), AIMessage) and (message.tool_calls or message.invalid_tool_calls)):
        return {}
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return {call["id"]: call.get("name") for call in calls if call.get("id")}
