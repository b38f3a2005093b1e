"""A background run as clients see it, and what the runner needs from the queue of such runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ..stores import Thread
from ..stores.runs import RunStatus

Strategy = Literal["enqueue", "reject", "interrupt", "rollback"]


@dataclass(frozen=True, kw_only=True)
class BackgroundRun:
    run_id: str
    thread_id: str
    route: str
    status: RunStatus
    created_at: str
    updated_at: str
    input: Any = None  # while it is pending
    output: Any = None  # plain JSON data
    error: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_ended(self) -> bool:
        return self.status not in ("pending", "running")


class RunQueue(Protocol):
    async def open(self) -> None: ...

    def stop_taking(self, seconds: float) -> None: ...

    async def close(self) -> None: ...

    async def has_pending(self, thread: Thread, delayed: bool = False) -> bool:
        """A run that waits for its time counts only with `delayed`."""

    async def holds(self, thread: Thread) -> bool:
        """Whether a run has begun on the thread and waits for its next try."""

    async def halt(self, thread: Thread, rolls_back: bool = False) -> bool:
        """Cancels all of the thread's runs. False if it had none to cancel."""

    async def find(self, thread: Thread, run_ids: Sequence[str]) -> Sequence[BackgroundRun]: ...

    async def cancel(self, thread: Thread, run_id: str, rolls_back: bool = False) -> RunStatus:
        """The run's status afterwards. One that is slow to stop still reads as running."""

    async def delete(self, thread: Thread, run_id: str) -> None:
        """For a run that has ended."""

    async def record_changes(self, thread: Thread | None) -> None:
        """Brings the record of runs up to date with the queue, for one thread or for all."""

    async def forget(self, thread: Thread) -> None: ...
