"""Authors' functions may be sync or async."""

import inspect
from typing import Any


def settle(value: Any) -> Any:
    """Awaits on the app's loop, where the app's clients and connections live."""
    if not inspect.isawaitable(value):
        return value
    from b4c.testing.loop import call

    async def wait() -> Any:
        return await value

    return call(wait())
