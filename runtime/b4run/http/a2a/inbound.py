"""Reads an A2A message: a route's input, or the answers to its prompts."""

import base64
import contextlib
import json
import mimetypes
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from a2a import types
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]
from google.protobuf.message import Message  # type: ignore[import-untyped]

from ...errors import InvalidValues
from ...models.files import FILE_PART
from ...routes.answers import payloads_by_key, reviewed_calls
from ...routes.exposed import Schema
from ...routes.interrupts import as_raised, is_permission
from ...runs.approvals import Answers
from ...runs.files import checked_name
from ...spec import RouteSpec
from ...support.jsonable import loads

_DECISIONS = {
    **dict.fromkeys(("once", "yes", "approve"), "once"),
    **dict.fromkeys(("deny", "no", "reject"), "deny"),
    "always": "always",
}


def route_input(
    request: types.SendMessageRequest, route: RouteSpec, schema: Schema | None, stored: Mapping[int, str]
) -> Any:
    """`schema` is None if the route takes a conversation. `stored` names the parts that are thread files."""
    parts = request.message.parts
    named = _plain(request.metadata) | _plain(request.message.metadata)
    params = {name: named[name] for name in route.params if name in named}
    if schema is not None:
        value = _one_value(parts)
        if isinstance(value, str) and schema.get("type") != "string":
            with contextlib.suppress(ValueError):  # the route's own check then says what it takes
                value = loads(value)
        return params | value if isinstance(value, dict) else value
    fields, content = params, []
    for at, part in enumerate(parts):
        data = _plain(part.data) if part.HasField("data") else None
        if not (isinstance(data, dict) and data):
            content.append({"type": FILE_PART, "name": stored[at]} if at in stored else _block(part))
        elif route.kind != "agent":
            fields |= data
        else:
            fields |= {name: data.pop(name) for name in route.params if name in data}
            content += [_text(json.dumps(data, ensure_ascii=False))] if data else []
    if not content:
        if route.kind == "agent":
            raise InvalidParamsError("The message has only the route's parameters.")
        return fields
    is_plain = len(content) == 1 and content[0]["type"] == "text"
    return fields | {"messages": [{"role": "user", "content": content[0]["text"] if is_plain else content}]}


def answers(message: types.Message, waiting: Sequence[Mapping[str, Any]]) -> Answers:
    given = _one_value(message.parts)
    keys = {each["interruptId"]: each["resumeKey"] for each in waiting}
    if isinstance(given, str) and all(map(_is_approval, waiting)):
        return [(each["interruptId"], _decision(given, as_raised(each))) for each in waiting]
    if isinstance(given, dict) and given and given.keys() <= keys.keys():
        given = {keys[id]: payload for id, payload in given.items()}
    try:
        payloads = payloads_by_key(waiting, given)
    except InvalidValues as error:
        raise InvalidParamsError(f"Invalid answer: {error}.") from None
    if len(payloads) < len(waiting):
        raise InvalidParamsError(f"Answer all of these prompts in one message: {', '.join(keys)}.")
    return [(id, payloads[key]) for id, key in keys.items()]


def file_name(part: types.Part) -> str:
    given = re.split(r"[/\\]", part.filename)[-1] or f"file{mimetypes.guess_extension(part.media_type) or ''}"
    return checked_name(given)


def unique_name(name: str) -> str:
    path = PurePosixPath(name)
    return f"{path.stem[:200]}-{uuid.uuid4().hex[:8]}{path.suffix[:20]}"


def _one_value(parts: Sequence[types.Part]) -> Any:
    """The data part or, if there is none, the text."""
    if any(each.HasField("raw") or each.HasField("url") for each in parts):
        raise ContentTypeNotSupportedError("Send text or data here, and no file.")
    data = [_plain(each.data) for each in parts if each.HasField("data")]
    if len(data) > 1:
        raise InvalidParamsError("Send at most one data part here.")
    return data[0] if data else "\n".join(each.text for each in parts)


def _is_approval(record: Mapping[str, Any]) -> bool:
    return is_permission(value := as_raised(record)) or bool(reviewed_calls(value))


def _decision(text: str, asked: Any) -> Any:
    """Only an exact word counts, since "yes, but less" must not approve the call as it is."""
    if not (decision := _DECISIONS.get(text.strip().rstrip(".!").lower())):
        raise InvalidParamsError(f"An approval is answered with one of these words: {', '.join(_DECISIONS)}.")
    if is_permission(asked):
        return decision
    review = {"type": "reject" if decision == "deny" else "approve"}
    return {"decisions": [review] * len(reviewed_calls(asked))} if "action_requests" in asked else review


def _block(part: types.Part) -> dict[str, Any]:
    match part.WhichOneof("content"):
        case "text":
            return _text(part.text)
        case "data":
            return _text(json.dumps(_plain(part.data), ensure_ascii=False))
        case "url":  # as text, because some model integrations download a URL on this server
            return _text(" ".join(filter(None, ("A link to a file:", part.filename, part.url))))
        case "raw":
            media_type = part.media_type or mimetypes.guess_type(part.filename)[0]
            return {
                "type": "image" if (media_type or "").startswith("image/") else "file",
                "base64": base64.b64encode(part.raw).decode(),
                "mime_type": media_type or "application/octet-stream",
                "filename": part.filename or "file",
            }
    raise InvalidParamsError("A part needs one of `text`, `data`, `raw` and `url`.")


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _plain(value: Message) -> Any:
    """Protobuf has only floats, and an order's number must not reach the route as `7.0`."""

    def number(text: str) -> float:
        return int(text[:-2]) if text.endswith(".0") else float(text)

    return json.loads(json.dumps(MessageToDict(value)), parse_float=number)
