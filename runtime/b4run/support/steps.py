"""One step of a run, and how b4c's own code marks one. `runs/steps.py` collects them."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ..contract.codes import Code
from ..errors import B4Error, RunError, describe, redact

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

StepKind = Literal["model", "tool", "subagent", "node"]
StepStatus = Literal["running", "success", "error", "interrupted", "denied"]
Sizes = Callable[[], tuple[int, int]]  # the bytes of a request, and of as much of its answer as has come

MAX_ERROR_CHARACTERS = 300
_DENIALS = (Code.PERMISSION_DENIED, Code.DISPATCH_DENIED)


class Step:
    def __init__(self, kind: StepKind, name: str, parent: "Step | None", points_at: str | None) -> None:
        self.kind = kind
        self.name = name
        self.parent = parent
        self.points_at = points_at  # the id of a model's message, or of a tool call
        self.number = 0  # from 1, among the steps that are stored
        self.started_at = time.time()
        self.seconds: float | None = None  # None until it has ended
        self.status: StepStatus = "success"
        self.error: str | None = None
        self.error_is_public = False
        self.attempts = 0  # a model's requests
        self.usage: Any = None
        self._clock = time.monotonic()

    def fail(self, error: BaseException | str) -> None:
        """Neither a pause nor a cancellation is a failure."""
        from langgraph.errors import (
            GraphBubbleUp,
            ParentCommand,
        )  # commands that run no graph import this file

        if isinstance(error, GraphBubbleUp) or not isinstance(error, Exception | str):
            self.status = "success" if isinstance(error, ParentCommand) else "interrupted"
            return
        is_denied = isinstance(error, B4Error) and error.code in _DENIALS
        self.status = "denied" if is_denied else "error"
        self.error = (redact(error) if isinstance(error, str) else describe(error))[:MAX_ERROR_CHARACTERS]
        self.error_is_public = is_denied or isinstance(error, RunError)

    def stop_clock(self) -> None:
        if self.seconds is None:
            self.seconds = time.monotonic() - self._clock


class Collector(Protocol):
    def begin(self, kind: StepKind, name: str, points_at: str | None = None) -> Step: ...

    def end(self, step: Step) -> None: ...

    def request(
        self, provider: str, model: str, answer: Callable[[], Any], sizes: Sizes
    ) -> AbstractContextManager[None]: ...


collector: ContextVar[Any] = ContextVar("b4_steps", default=None)  # a `Collector` and a callback handler
current_step: ContextVar[Step | None] = ContextVar("b4_step", default=None)


def has_other_handlers(config: "RunnableConfig") -> bool:
    """Whether anything but the collector, which b4c's own code tells directly, follows the calls."""
    steps = collector.get()
    return any(each is not steps for each in getattr(config.get("callbacks"), "handlers", ()))


@contextmanager
def recorded_request(
    provider: str, model: str, config: "RunnableConfig", answer: Callable[[], Any], sizes: Sizes
) -> Iterator["RunnableConfig"]:
    """Counts a request without LangChain's callbacks, which cost CPU for each token. Gives its config.

    `answer` returns as much of the message as has come, or None.
    """
    from langchain_core.runnables.config import var_child_runnable_config

    steps, callbacks = collector.get(), config.get("callbacks")
    if steps is None or isinstance(callbacks, list):
        yield config
        return
    if callbacks:
        callbacks = callbacks.copy()
        callbacks.remove_handler(steps)
    config = {**config, "callbacks": callbacks}
    with steps.request(provider, model, answer, sizes):
        # LangChain would add the collector again from either of these.
        outer = var_child_runnable_config.get()
        var_child_runnable_config.set(config)
        collector.set(None)
        try:
            yield config
        finally:
            collector.set(steps)
            var_child_runnable_config.set(outer)


def fail_current_step(error: BaseException) -> None:
    """For an error that becomes a result, and so does not come out of the step."""
    if step := current_step.get():
        step.fail(error)


@contextmanager
def recorded_step(kind: StepKind, name: str, points_at: str | None = None) -> Iterator[Step]:
    """Steps that begin inside are its children. Requests inside a model's step are its attempts."""
    steps: Collector | None = collector.get()
    if steps is None:  # on LangGraph's own server
        yield Step(kind, name, None, points_at)
        return
    outer, step = current_step.get(), steps.begin(kind, name, points_at)
    current_step.set(step)
    try:
        yield step
    except BaseException as error:
        step.fail(error)
        raise
    finally:
        current_step.set(outer)
        steps.end(step)
