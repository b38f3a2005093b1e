"""Reads request bodies, within the limits, and refuses bad ones by naming the field."""

from collections.abc import Mapping
from typing import Any, get_args

from starlette.requests import ClientDisconnect, Request

from ..api.store import Status
from ..errors import RequestError
from ..routes.answers import CANCELLED
from ..support.jsonable import loads

BODY = "b4.body"  # in a request's ASGI scope, once it is read, for the handlers of an `Auth`
_MOST_FOUND = 1000
_MOST_FILTERS = 50
_MOST_METADATA_KEYS = 1000


async def read_object(request: Request, max_bytes: int) -> dict[str, Any]:
    if not isinstance(body := await read_json(request, max_bytes), dict):
        raise invalid("The body must be a JSON object.")
    request.scope[BODY] = body
    return body


async def read_json(request: Request, max_bytes: int) -> Any:
    """An empty body reads as an empty object."""
    too_large = RequestError(413, "body_too_large", f"The body is larger than {max_bytes} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise too_large
    data = bytearray()
    try:
        async for chunk in request.stream():
            data += chunk
            if len(data) > max_bytes:
                raise too_large
    except ClientDisconnect:
        raise invalid("The body was cut short.") from None
    try:
        return loads(data.decode("utf-8-sig")) if data else {}
    except ValueError as error:
        raise RequestError(400, "invalid_json", f"The body is not valid JSON: {error}.") from None


def metadata_of(body: Mapping[str, Any]) -> dict[str, Any]:
    metadata = body.get("metadata")
    if not isinstance(metadata, dict | None):
        raise invalid("`metadata` must be an object.")
    if metadata and len(metadata) > _MOST_METADATA_KEYS:  # each is indexed
        raise invalid(f"`metadata` can have at most {_MOST_METADATA_KEYS} keys.")
    return metadata or {}


def search_of(body: Mapping[str, Any]) -> tuple[dict[str, Any], Status | None, int, int]:
    """The metadata, status, limit and offset. An unknown key is refused: a filter must not be skipped."""
    if extra := sorted(body.keys() - {"metadata", "status", "text", "failed", "limit", "offset"}):
        known = "`metadata`, `status`, `text`, `failed`, `limit` and `offset`"
        raise invalid(f"`{extra[0][:100]}` is not allowed: a search has {known}.")
    if (status := body.get("status")) not in (None, *get_args(Status)):
        raise invalid("`status` must be `idle`, `busy` or `interrupted`.")
    limit, offset = (
        default if body.get(name) is None else body[name] for name, default in (("limit", 100), ("offset", 0))
    )
    if not (type(limit) is int and 1 <= limit <= _MOST_FOUND):
        raise invalid(f"`limit` must be a whole number from 1 to {_MOST_FOUND}.")
    if not (type(offset) is int and offset >= 0):
        raise invalid("`offset` must be a whole number, zero or more.")
    if len(metadata := metadata_of(body)) > _MOST_FILTERS:
        raise invalid(f"`metadata` can have at most {_MOST_FILTERS} keys in a search.")
    return metadata, status, limit, offset


def route_of(body: Mapping[str, Any]) -> str:
    route = body.get("route")
    if not (route and isinstance(route, str)):
        raise invalid("`route` must be a route's key, such as `/support#agent`.")
    return route


def context_of(body: Mapping[str, Any]) -> dict[str, Any]:
    context = body.get("context")
    if not isinstance(context, dict | None):
        raise invalid("`context` must be an object.")
    return context or {}


def wants_new_messages(body: Mapping[str, Any]) -> bool:
    if (wanted := body.get("messages")) not in (None, "all", "new"):
        raise invalid("`messages` must be `all` or `new`. The messages to send go in `input`.")
    return wanted == "new"


def answers_of(body: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A resume's `(interrupt id, payload)` pairs."""
    if extra := sorted(body.keys() - {"resume", "route", "context", "messages"}):
        known = "`resume`, `route`, `context` and `messages`"
        raise invalid(f"`{extra[0][:100]}` is not allowed: a resume has only {known}.")
    route_of(body)
    if not isinstance(entries := body.get("resume"), list):
        raise invalid("`resume` must be an array.")
    return [_answer(entry, f"resume.{index}") for index, entry in enumerate(entries)]


def _answer(entry: Any, path: str) -> tuple[str, Any]:
    if not (isinstance(entry, dict) and isinstance(entry.get("interruptId"), str)):
        raise invalid(f"`{path}` must be an object with a string `interruptId`.")
    if (status := entry.get("status")) not in ("resolved", "cancelled"):
        raise invalid(f"`{path}.status` must be `resolved` or `cancelled`.")
    keys = ["interruptId", "status", "payload"] if status == "resolved" else ["interruptId", "status"]
    if entry.keys() != set(keys):
        raise invalid(f"`{path}` must have exactly these keys: {', '.join(keys)}.")
    return entry["interruptId"], entry.get("payload", CANCELLED)


def number(
    fields: Mapping[str, Any], name: str, default: int, least: int = 1, most: int = _MOST_FOUND
) -> int:
    """From a body, or from a query, where it is text."""
    value = default if fields.get(name) is None else fields[name]
    if isinstance(value, str) and value.isdecimal() and len(value) <= 10:
        value = int(value)
    if not (type(value) is int and least <= value <= most):
        raise invalid(f"`{name}` must be a whole number from {least} to {most}.")
    return value


def page(fields: Mapping[str, Any], default: int = 10) -> tuple[int, int]:
    """The limit and the offset."""
    return number(fields, "limit", default), number(fields, "offset", 0, 0, 10**9)


def invalid(message: str) -> RequestError:
    return RequestError(400, "invalid_request", message)
