"""Lets any store find threads by their metadata, and by entries that b4c adds to it.

Those entries only narrow a search. What a caller may see is decided by the record's own fields.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .store import Thread

_PREFIX = "b4:index:"
OWNER = f"{_PREFIX}owner"
ANSWERED = f"{_PREFIX}answered"
EXPIRES = f"{_PREFIX}expires"


def labels(metadata: Mapping[str, Any]) -> set[str]:
    """A digest of each top-level key with its value, so no key is read as a path and no NUL is stored.

    The owner's sorts first. It is the one that narrows a search most, so the stores start from it.
    """
    return {"!" * (entry[0] == OWNER) + _digest(entry) for entry in metadata.items()}


def _digest(entry: tuple[str, Any]) -> str:
    plain = json.loads(json.dumps(entry), parse_float=_number)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:32]


def _number(text: str) -> float:
    """In JSON, 1.0 is 1. Neither is `true`."""
    value = float(text)
    return int(value) if value.is_integer() else value


def prompt_key(interrupt_id: str) -> str:
    return f"{_PREFIX}prompt:{interrupt_id}"


def approver_key(role: str) -> str:
    return f"{_PREFIX}approver:{role}"


def without_index(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if not name.startswith(_PREFIX)}


def entries(thread: "Thread") -> Iterator[tuple[str, Any]]:
    if thread.owner:
        yield OWNER, thread.owner
    if thread.ttl:
        yield EXPIRES, True
    if thread.is_answered:
        yield ANSWERED, True
    for record in thread.interrupts:
        yield prompt_key(record["interruptId"]), True
    for record in thread.waiting:
        for role in record["event"]["detail"].get("by", ()) if "event" in record else ():
            yield approver_key(role), True
