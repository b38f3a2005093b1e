"""What a run tells its viewers. Every wire translates from these."""

from collections.abc import Callable
from typing import Any, Literal

EventName = Literal[
    "chunk",
    "reasoning",
    "custom",
    "message_end",
    "tool_call_args",
    "tool_call",
    "tool_result",
    "usage",
    "interrupt",
    "done",
    "detached",
]

Emit = Callable[[EventName, Any], bool]
"""Publishes an event, from the event loop's thread. Returns whether any client got it."""
