"""Reads a `RunAgentInput`: a route's input, or the answers to its interrupts."""

import itertools
from collections.abc import Mapping
from typing import Any

from ag_ui import core
from pydantic import ValidationError

from ...errors import InvalidValues, RequestError
from ...routes.answers import CANCELLED
from .matching import Said


def read(body: Mapping[str, Any]) -> core.RunAgentInput:
    try:
        return core.RunAgentInput.model_validate(body)
    except ValidationError as error:
        issues = {_field(body, each): each["msg"] for each in error.errors()}
        # A union reports every branch. The one that got deepest is the one that the client meant.
        shown = list(issues.items())[: InvalidValues.SHOWN * 2]
        deepest = [each for each in shown if not any(other.startswith(f"{each[0]}.") for other, _ in shown)]
        raise invalid(InvalidValues(deepest)) from None


def route_input(given: core.RunAgentInput, takes_any_value: bool) -> Any:
    """The input as far as it can be told without the thread. None if the client gave nothing."""
    if not isinstance(given.state, dict | None):
        if takes_any_value:
            return given.state
        raise invalid(InvalidValues([("state", "Must be an object")]))
    state, props = fields(given)
    input = {**state, **props}
    if sent := user_messages(given):
        input["messages"] = [{"role": "user", "content": sent[-1].content}]
    return input or None


def fields(given: core.RunAgentInput) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of `state` and of `forwardedProps`. Some clients mirror the conversation into their state."""
    state, props = (
        {name: value for name, value in each.items() if name != "messages"} if isinstance(each, dict) else {}
        for each in (given.state, given.forwarded_props)
    )
    return state, props


def user_messages(given: core.RunAgentInput) -> list[Said]:
    last_answer = max((at for at, each in enumerate(given.messages) if each.role == "assistant"), default=-1)
    return [
        Said(
            each.id,
            content_of(each),
            is_answered=at < last_answer,
        )
        for at, each in enumerate(given.messages)
        if each.role == "user"
    ]


def content_of(message: core.UserMessage | core.ToolMessage) -> Any:
    return message.content if isinstance(message.content, str) else list(map(_block, message.content))


def answers(given: core.RunAgentInput) -> list[tuple[str, Any]]:
    return [
        (each.interrupt_id, CANCELLED if each.status == "cancelled" else each.payload)
        for each in given.resume or ()
    ]


def waiting_calls(given: core.RunAgentInput) -> set[str]:
    """The calls that the client already shows, and has no result for."""
    waiting: set[str] = set()
    for message in given.messages:
        if message.role == "assistant":
            waiting.update(call.id for call in message.tool_calls or ())
        elif message.role == "tool":
            waiting.discard(message.tool_call_id)
        elif message.role == "user" and not given.resume:  # a new turn gives up on the earlier calls
            waiting.clear()
    return waiting


def answered_calls(given: core.RunAgentInput) -> set[str]:
    """The calls of its last turn whose results the client already shows."""
    turn = itertools.takewhile(lambda each: each.role != "user", reversed(given.messages))
    return {each.tool_call_id for each in turn if each.role == "tool"} - waiting_calls(given)


def _block(part: core.ContentPart) -> dict[str, Any]:
    """A content part in LangChain's standard form."""
    if part.type == "text":
        return {"type": "text", "text": part.text}
    holder = {"data": "base64", "url": "url", "file": "file_id"}[part.source.type]
    block = {"type": "file" if part.type == "document" else part.type, holder: part.source.value}
    if part.source.mime_type:
        block["mime_type"] = part.source.mime_type
    if isinstance(part.metadata, dict) and isinstance(name := part.metadata.get("filename"), str):
        block["filename"] = name
    return block


def _field(value: Any, error: Mapping[str, Any]) -> str:
    """The error's place in the body, without the names that pydantic gives to a union's branches."""
    path = []
    for step in error["loc"][: -1 if error["type"] == "missing" else None]:
        if (isinstance(value, dict) and step in value) or (isinstance(value, list) and isinstance(step, int)):
            path.append(step)
            value = value[step]
    if error["type"] == "missing":
        path.append(error["loc"][-1])
    elif error["type"].startswith("union_tag"):
        path.append(error["ctx"]["discriminator"].split("'")[1])
    return ".".join(map(str, path))


def invalid(error: InvalidValues) -> RequestError:
    issues = [{"field": field, "message": why[:300]} for field, why in error.issues]
    listed = "; ".join(f"`{each['field']}`: {each['message']}" for each in issues)
    return RequestError(400, "invalid_request", f"Invalid AG-UI input: {listed}", issues=issues)
