"""How the app's own HTTP routes reach the memories of the server that hosts them."""

from collections.abc import Mapping
from typing import Any

from ..api.memory_store import MemoryStore
from ..contract.codes import Code
from ..contract.memory import ASGI_KEY
from ..errors import B4Error


async def store_of(request: Mapping[str, Any]) -> MemoryStore:
    """The store that the agents use, for a request to `src/api.py` or its ASGI scope. Do not close it."""
    if (open_store := request.get(ASGI_KEY)) is None:
        message = "`store_of` needs a request to src/api.py, in an app whose agents have a memory.py."
        raise B4Error(message, Code.STORE_MISSING)
    store: MemoryStore = await open_store()
    return store
