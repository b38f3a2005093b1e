"""How telemetry learns of a subagent's work, without an agent importing OpenTelemetry."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

# It is given the subagent's route.
around_subagent: ContextVar[Callable[[str], AbstractContextManager[object]]] = ContextVar(
    "b4_around_subagent", default=nullcontext
)
