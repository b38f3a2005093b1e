"""What a run tells its viewers. Every wire translates from these."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, Literal, Protocol

EventName = Literal[
    "chunk",
    "reasoning",
    "custom",
    "message_end",
    "tool_call_args",
    "tool_call",
    "tool_result",
    "usage",
    "plan_update",
    "subagent.start",  # and `subagent.<name>` for what a subagent emits, with `token` for `chunk`
    "subagent.end",
    "interrupt",
    "done",
    "detached",
    "state",
    "withdraw",  # never sent: takes back a model's failed attempt, unless a client has got some of it
]

# How telemetry learns of a subagent's work without an agent importing OpenTelemetry. It gets the route's id.
around_subagent: ContextVar[Callable[[str], AbstractContextManager[object]]] = ContextVar(
    "b4_around_subagent", default=nullcontext
)


class Emit(Protocol):
    def __call__(self, name: EventName, data: Any, message_id: str | None = None, /) -> bool:
        """Publishes an event, from the event loop's thread. Returns whether any client got it.

        `message_id` is for the events whose data is bare text.
        """
