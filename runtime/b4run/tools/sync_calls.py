"""A cancel cannot stop a sync tool, so a run that continues takes that call's result, and makes no second."""

import asyncio
import contextvars
import copy
import inspect
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from ..support.workers import call
from .injection import Invocation

_KEPT_SECONDS = 3600  # after the cancel


@dataclass
class _Outcome:
    running: threading.Lock = field(default_factory=threading.Lock)
    has_result: bool = False
    result: Any = None
    expiry: asyncio.TimerHandle | None = None


_cancelled_calls: dict[Hashable, _Outcome] = {}


class _WatchedEvent(threading.Event):
    """Stands in for `ctx.cancelled`, and notes whether the tool has learnt of the cancel."""

    def __init__(self, event: threading.Event) -> None:
        super().__init__()
        self._event, self.was_seen = event, False

    def is_set(self) -> bool:
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        is_set = self._event.wait(timeout)
        self.was_seen |= is_set
        return is_set

    def set(self) -> None:
        self._event.set()


class SyncCall:
    """One call of a sync function. Its arguments must be filled from this `invocation`."""

    def __init__(self, invocation: Invocation) -> None:
        context = copy.copy(invocation.context)
        context._cancelled = self._cancelled = _WatchedEvent(context.cancelled)
        self._given, self.invocation = invocation, invocation._replace(context=context)

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        earlier = _cancelled_calls.pop(self._key(), None) if _cancelled_calls else None
        outcome = earlier or _Outcome()
        if outcome.expiry:
            outcome.expiry.cancel()
        is_wanted = True

        def run_once() -> Any:
            with outcome.running:
                if is_wanted and not outcome.has_result:
                    outcome.result = function(*args, **kwargs)
                    # A tool that saw the cancel may have stopped short. An awaitable has done nothing yet.
                    outcome.has_result = not (self._cancelled.was_seen or inspect.isawaitable(outcome.result))
                return outcome.result

        try:
            return await call(run_once)
        except asyncio.CancelledError:
            is_wanted = False
            if self._given.context.cancelled.is_set():  # after a hook's timeout, a retry must start afresh
                _cancelled_calls[key := self._key()] = outcome
                # In the run's own context, the timer would keep the whole conversation in memory.
                outcome.expiry = asyncio.get_running_loop().call_later(
                    _KEPT_SECONDS, _cancelled_calls.pop, key, None, context=contextvars.Context()
                )
            raise

    def _key(self) -> Hashable:
        context, task = self._given.context, self._given.config.get("configurable", {}).get("checkpoint_ns")
        return context.thread_id, task, context.tool_call_id, context.tool_name, repr(self._given.arguments)
