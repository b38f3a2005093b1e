"""Defaults, examples and other data inside a schema, encoded as pydantic does."""

import datetime
import math
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any

from b4c.analysis.docstrings import encodable
from b4c.analysis.values import Budget, Member, Value, why_unknown

from .shape import Deferred, Json

_MAX_DEPTH = 30


def encode_default(value: Value, budget: Budget) -> Any:
    if isinstance(value, set | frozenset) and len(value) > 1:
        # Pydantic sorts a set here, and only here.
        kinds = {item.mixin if isinstance(item, Member) else type(item) for item in value}
        if kinds not in ({str}, {int}, {float}, {int, float}):
            raise Deferred("a default is a set that cannot be sorted")
        return sorted({encode(item, budget) for item in value})
    return encode(value, budget)


def encode_extra(value: Value, budget: Budget) -> Json:
    """A `json_schema_extra`."""
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise Deferred("`json_schema_extra` is not a constant dict")
    encoded: Json = encode(value, budget)
    if "'$" in repr(encoded):
        raise Deferred("`json_schema_extra` may hold a reference")
    return encoded


def encode(value: Value, budget: Budget, depth: int = 0) -> Any:
    budget.spend()
    if isinstance(value, str):
        budget.spend(len(value) // 20)
        if encodable(value) != value:
            raise Deferred("a string has no UTF-8 form")
        return value
    if isinstance(value, float) and not math.isfinite(value):
        raise Deferred(f"JSON has no `{value}`")
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Member):
        return encode(value.value, budget)
    if depth > _MAX_DEPTH:
        raise Deferred("a value is nested too deeply")
    if type(value) in (list, tuple, set, frozenset):
        assert isinstance(value, list | tuple | set | frozenset)
        if isinstance(value, set | frozenset) and len(value) > 1:
            raise Deferred("a set inside a value has no fixed order")
        return [encode(item, budget, depth + 1) for item in value]
    if isinstance(value, dict):
        return {_key(key, budget): encode(item, budget, depth + 1) for key, item in value.items()}
    return encode(_text_of(value), budget)


def _key(key: Value, budget: Budget) -> str:
    encoded = encode(key, budget)
    if type(encoded) not in (str, int):
        raise Deferred("a dict has keys that are neither strings nor integers")
    return str(encoded)


def _text_of(value: Value) -> str:
    if isinstance(value, bytes) and value.isascii():
        return value.decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, datetime.timedelta):
        return _duration(value)
    if isinstance(value, Decimal | PurePosixPath) or type(value).__module__ == "uuid":
        return str(value)
    raise Deferred(why_unknown(value))


def _duration(value: datetime.timedelta) -> str:
    length = abs(value)
    years, days = divmod(length.days, 365)
    minutes, whole_seconds = divmod(length.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    seconds = f"{whole_seconds}.{length.microseconds:06}".rstrip("0").rstrip(".")
    date = "".join(f"{count}{unit}" for count, unit in ((years, "Y"), (days, "D")) if count)
    time = "".join(f"{count}{unit}" for count, unit in ((hours, "H"), (minutes, "M")) if count)
    time += f"{seconds}S" if seconds != "0" or not (date or time) else ""
    return f"{'-' if value != length else ''}P{date}{'T' if time else ''}{time}"
