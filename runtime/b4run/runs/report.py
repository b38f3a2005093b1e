"""What operators learn of a run: one log line, and telemetry if that is on. Neither holds any content."""

import contextvars
import json
import logging
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from ..stores.runs import Usage

run_log = logging.getLogger("b4run.runs")

# Each is called in a run's context as the run begins, and returns what to call when it has ended.
observers: list[Callable[["RunReport"], Callable[[], None]]] = []

_PLAIN = re.compile(r"[!#-<>-~]+")  # printable ASCII with no space, quote or equals sign


class RunReport:
    def __init__(self, thread_id: str, route: str) -> None:
        self.thread_id = thread_id
        self.route = route
        self.started_at = time.time()
        self.seconds = 0.0
        self.outcome = ""
        self.error_type: str | None = None
        self.input_tokens = self.output_tokens = 0
        self.models: dict[str, Usage] = {}
        self.content: dict[str, Any] = {}  # for the record alone
        self.on_progress: Callable[[], object] | None = None  # may be called from any thread
        self.context = contextvars.copy_context()  # for the run's work
        self._clock = time.monotonic()
        self._endings = [self.context.run(observer, self) for observer in observers]

    def count(self, usage: Mapping[str, Any]) -> None:
        self.input_tokens += usage.get("input_tokens") or 0
        self.output_tokens += usage.get("output_tokens") or 0

    def detail(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        """For `RunRecord.detail`. `earlier` is what the run's earlier tries stored."""
        return {**earlier, **self.content}

    def end(self, outcome: str, error: BaseException | None) -> None:
        self.seconds = time.monotonic() - self._clock
        self.outcome = outcome
        self.error_type = None if error is None else type(error).__name__
        fields = {
            "thread_id": self.thread_id,
            "route": self.route,
            "outcome": outcome,
            "duration_ms": round(self.seconds * 1000),
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "total_tokens": self.input_tokens + self.output_tokens,
        }
        pairs = " ".join(f"{name}={_quoted(str(value))}" for name, value in fields.items())
        run_log.info("Run ended: %s", pairs, extra={"b4_fields": fields})
        while self._endings:
            self._endings.pop()()


def _quoted(text: str) -> str:
    """A client chooses its thread's id, which must not pass for another field or line."""
    return text if _PLAIN.fullmatch(text) else json.dumps(text)
