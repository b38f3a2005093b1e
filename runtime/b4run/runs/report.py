"""What is learnt of a run as it goes: for its record, its log line and telemetry."""

import contextvars
import functools
import json
import logging
import re
import time
from collections.abc import Callable, Mapping

from ..stores.runs import Usage
from ..support.steps import collector, current_step
from .prices import Prices
from .steps import StepCollector

run_log = logging.getLogger("b4run.runs")

# Each is called in a run's context as the run begins, and returns what to call when it has ended.
observers: list[Callable[["RunReport"], Callable[[], None]]] = []

_PLAIN = re.compile(r"[!#-<>-~]+")  # printable ASCII with no space, quote or equals sign


class RunReport:
    def __init__(self, run_id: str, thread_id: str, route: str, prices: Prices) -> None:
        self.run_id = run_id
        self.thread_id = thread_id
        self.route = route
        self.started_at = time.time()
        self.seconds = 0.0
        self.outcome = ""
        self.error_type: str | None = None
        self.steps = StepCollector(route.rpartition("#")[2], prices, self._progress)
        self.before_model_call = self.steps.before_model_call
        self.after_model_call = self.steps.after_model_call
        self.on_progress: Callable[[], object] | None = None  # may be called from any thread
        self.context = contextvars.copy_context()  # for the run's work
        self.context.run(collector.set, self.steps)
        self.context.run(current_step.set, None)
        self._clock = time.monotonic()
        self._endings = [self.context.run(observer, self) for observer in observers]

    @property
    def models(self) -> Mapping[str, Usage]:
        return self.steps.models

    @property
    def usage(self) -> Usage:
        return functools.reduce(Usage.plus, self.models.values(), Usage())

    def end(self, outcome: str, error: BaseException | None) -> None:
        self.seconds = time.monotonic() - self._clock
        self.outcome = outcome
        self.error_type = None if error is None else type(error).__name__
        usage = self.usage
        fields = {
            "thread_id": self.thread_id,
            "route": self.route,
            "outcome": outcome,
            "duration_ms": round(self.seconds * 1000),
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "cost_usd": usage.cost_usd,
            "run_id": self.run_id,
        }
        pairs = " ".join(f"{name}={_shown(value)}" for name, value in fields.items())
        run_log.info("Run ended: %s", pairs, extra={"b4_fields": fields})
        while self._endings:
            self._endings.pop()()

    def _progress(self) -> None:
        if notify := self.on_progress:
            notify()


def _shown(value: object) -> str:
    """A client chooses its thread's id, which must not pass for another field or line."""
    if isinstance(value, float):
        return f"{value:.12f}".rstrip("0").rstrip(".")
    text = "unknown" if value is None else str(value)
    return text if _PLAIN.fullmatch(text) else json.dumps(text)
