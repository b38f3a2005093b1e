"""Authors' functions may be sync or async."""

import inspect
from typing import Any

from b4c.testing.loop import call


def settle(value: Any) -> Any:
    """Awaits on the app's loop, where its clients and connections live."""
    if not inspect.isawaitable(value):
        return value

    async def awaited() -> Any:
        return await value

    return call(awaited())
