"""Strict JSON, both ways: no NaN, no lone surrogate, bounded nesting, and messages in the wire's form."""

import dataclasses
import functools
import json
import math
from collections import deque
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

MAX_DEPTH = 100
_LARGEST_INTEGER_BITS = 14_000  # Python refuses to print more than 4,300 digits

# ASCII only, because some clients end a line of an event stream at U+2028 or U+0085.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class NotJson(ValueError):
    """A value with no JSON form."""


def clean_text(text: str) -> str:
    """Joins the halves of a surrogate pair, and replaces a lone half with U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def dumps(plain: Any) -> bytes:
    """Encodes what `jsonable` or `loads` returned."""
    try:
        encoded = to_json(plain, inf_nan_mode="null")  # several times quicker than the standard library
    except PydanticSerializationError:  # a lone surrogate, or deep nesting
        return _encode(plain).encode()
    if encoded.isascii():
        return encoded
    # Escaped as one string, whose quotes and backslashes are then put back. JSON text has no NUL.
    escaped = _encode(encoded.decode())[1:-1]
    return escaped.replace("\\\\", "\0").replace('\\"', '"').replace("\0", "\\").encode()


def loads(text: str | bytes) -> Any:
    """Raises `ValueError` unless `text` is one whole, strict JSON value."""
    try:
        return _checked(json.loads(text), MAX_DEPTH)
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None


def _checked(value: Any, room: int) -> Any:
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is NaN or infinite")
    if not isinstance(value, dict | list):
        return value
    if not room:
        raise RecursionError
    if isinstance(value, list):
        return [_checked(item, room - 1) for item in value]
    return {clean_text(key): _checked(item, room - 1) for key, item in value.items()}


def survives_json(value: Any) -> bool:
    """Whether it reads back as it is. A tuple, or a number as a key, would change."""
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError, RecursionError):
        return False


def jsonable(value: Any, *, lenient: bool = False) -> Any:
    """`value` as plain JSON data. What has no such form raises `NotJson`, or if `lenient` shows its type."""
    try:
        return _plain(value, lenient)
    except RecursionError:
        if lenient:
            return f"<{type(value).__name__}>"
        raise NotJson("a value that contains itself, or is nested too deep, has no JSON form") from None


def _plain(value: Any, lenient: bool) -> Any:
    kind: type = type(value)
    if kind is str:
        return clean_text(value)
    if kind is dict:
        return _plain_dict(value, lenient)
    if kind is list:
        return [_plain(item, lenient) for item in value]
    if kind is int and value.bit_length() > _LARGEST_INTEGER_BITS:
        if lenient:
            return "<int>"
        raise NotJson("an integer is too large to write out")
    if value is None or kind is int or kind is bool:
        return value
    if standard := _message_class(kind):
        return _message(value, standard)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return _plain_dict(value, lenient)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [_plain(item, lenient) for item in value]
    try:
        simpler = _simplified(value)
    except (PydanticSerializationError, ValueError, TypeError):
        if lenient:
            return f"<{kind.__name__}>"
        raise NotJson(f"a value of type {kind.__name__} has no JSON form") from None
    return _plain(simpler, lenient)


def _plain_dict(value: Mapping[Any, Any], lenient: bool, keeps_none: bool = True) -> dict[str, Any]:
    """The usual keys and values cost no call, since a long thread has tens of thousands."""
    plain = {}
    for key, item in value.items():
        if type(key) is not str or not key.isascii():
            key = _key(key, lenient)
        kind = type(item)
        if kind is str and item.isascii():
            plain[key] = item
        elif kind is dict:
            plain[key] = _plain_dict(item, lenient) if item else {}
        elif item is not None:
            plain[key] = _plain(item, lenient)
        elif keeps_none:
            plain[key] = None
    return plain


def _key(key: Any, lenient: bool) -> str:
    plain = _plain(key, lenient)
    return plain if isinstance(plain, str) else _encode(plain)


def _simplified(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return _model(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    return to_jsonable_python(value)


def _model(model: BaseModel) -> Any:
    try:
        dumped = model.model_dump(mode="json", warnings=False)
    except (PydanticSerializationError, ValueError):  # one odd field, which may yet have a form here
        dumped = model.model_dump(warnings=False)
    if isinstance(dumped, dict):
        dumped.update((name, value) for name, value in model if name in dumped and _holds_message(value))
    return dumped


def _holds_message(value: Any) -> bool:
    if isinstance(value, BaseMessage):
        return True
    if isinstance(value, BaseModel | dict):
        return any(map(_holds_message, dict(value).values()))
    return isinstance(value, list | tuple) and any(map(_holds_message, value))


@functools.lru_cache(maxsize=256)
def _message_class(kind: type) -> str | None:
    """The name of LangChain's own class, if this is a kind of message."""
    if not issubclass(kind, BaseMessage):
        return None
    return next(cls.__name__ for cls in kind.__mro__ if cls.__module__.startswith("langchain_core."))


def _message(message: BaseMessage, class_name: str) -> dict[str, Any]:
    return {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain_core", "messages", class_name],
        "kwargs": _plain_dict(vars(message), True, keeps_none=False),
    }
