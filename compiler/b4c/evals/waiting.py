"""Authors' functions may be sync or async."""

import inspect
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any

# With an app, that is its loop, where its clients and connections live.
waiter: ContextVar[Callable[[Coroutine[Any, Any, Any]], Any]] = ContextVar("b4c_eval_waiter")


def settle(value: Any) -> Any:
    if not inspect.isawaitable(value):
        return value
    from b4c.testing.units.waiting import wait

    async def awaited() -> Any:
        return await value

    return waiter.get(wait)(awaited())
