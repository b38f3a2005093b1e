"""What a store accepts. Anything else is a `ValueError`, before any write."""

import json
import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

from ..api.memory_records import Embedding, Kind, MemoryRecord, SourceType, Status
from ..api.memory_store import Change

MAX_ID_BYTES = 512
MAX_NAMESPACE_BYTES = 2000  # with an id, it fits an entry of a Postgres index

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_SURROGATE = re.compile("[\ud800-\udfff]")


def milliseconds(time: datetime) -> int:
    """A time with no zone is UTC."""
    return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND


def from_milliseconds(count: int) -> datetime:
    return _EPOCH + count * _MILLISECOND


def is_key(text: str) -> bool:
    """Whether a database can hold it as it is. If not, no record has it as its id or namespace."""
    return "\0" not in text and not _SURROGATE.search(text)


def as_stored(value: Any) -> str:
    """JSON, in which NUL is escaped and a lone surrogate becomes U+FFFD."""
    try:
        return _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"a memory can hold only JSON: {error}") from error


def as_column(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text).replace("\0", "\ufffd")


def check_record(record: MemoryRecord) -> None:
    for name, most in (("id", MAX_ID_BYTES), ("namespace", MAX_NAMESPACE_BYTES)):
        key = getattr(record, name)
        if not (isinstance(key, str) and is_key(key) and 0 < len(key.encode()) <= most):
            raise ValueError(f"a memory's `{name}` must be 1 to {most} bytes of valid text, without NUL")
    choices = (("kind", record.kind, Kind), ("status", record.status, Status))
    for name, value, allowed in (*choices, ("source.type", record.source[0], SourceType)):
        if value not in get_args(allowed):
            raise ValueError(f"a memory's `{name}` cannot be {value!r}: use {', '.join(get_args(allowed))}")
    if not isinstance(record.content, str):
        raise ValueError("a memory's `content` must be a string")
    if not (isinstance(record.confidence, int | float) and 0 <= record.confidence <= 1):
        raise ValueError(f"a memory's `confidence` must be from 0 to 1, not {record.confidence!r}")
    for name in ("tags", "supersedes", "identity"):
        items = getattr(record, name)
        if isinstance(items, str) or not all(isinstance(item, str) for item in items):
            raise ValueError(f"a memory's `{name}` must be a list of strings")
    for name in ("created_at", "updated_at", "effective_at", "expires_at"):
        time = getattr(record, name)
        if not isinstance(time, datetime) and (time is not None or name in ("created_at", "updated_at")):
            raise ValueError(f"a memory's `{name}` must be a datetime, not {time!r}")


def check_change(change: Change) -> None:
    for record in change.put:
        if record.namespace != change.namespace:
            raise ValueError(f"a change to {change.namespace!r} cannot write to {record.namespace!r}")


def check_cap(cap: int | None) -> None:
    if cap is not None and (type(cap) is not int or cap < 0):
        raise ValueError(f"`cap` must be a whole number, zero or more, not {cap!r}")


def unit_vector(embedding: Embedding) -> Sequence[float] | None:
    """None for a vector that has no direction, which nothing is near."""
    length = math.hypot(*embedding.vector)
    return tuple(part / length for part in embedding.vector) if 0 < length < math.inf else None
