"""A background run, as clients see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

RunStatus = Literal["pending", "running", "success", "error", "interrupted"]
Strategy = Literal["enqueue", "reject", "interrupt"]


@dataclass(frozen=True, kw_only=True)
class BackgroundRun:
    run_id: str
    thread_id: str
    route: str
    status: RunStatus
    created_at: str
    updated_at: str
    output: Any = None  # plain JSON data
    error: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_ended(self) -> bool:
        return self.status not in ("pending", "running")
