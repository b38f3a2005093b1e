"""Entries that b4c adds to a thread's metadata, so that any store can find threads by them.

They only narrow a search. What a caller may see is decided by the record's own fields.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .base import Thread

_PREFIX = "b4:index:"
OWNER = f"{_PREFIX}owner"
ANSWERED = f"{_PREFIX}answered"


def prompt_key(interrupt_id: str) -> str:
    return f"{_PREFIX}prompt:{interrupt_id}"


def approver_key(role: str) -> str:
    return f"{_PREFIX}approver:{role}"


def without_index(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if not name.startswith(_PREFIX)}


def entries(thread: "Thread") -> Iterator[tuple[str, Any]]:
    if thread.owner:
        yield OWNER, thread.owner
    if thread.is_answered:
        yield ANSWERED, True
    for record in thread.interrupts:
        yield prompt_key(record["interruptId"]), True
    for record in thread.waiting:
        for role in record["event"]["detail"].get("by", ()) if "event" in record else ():
            yield approver_key(role), True
