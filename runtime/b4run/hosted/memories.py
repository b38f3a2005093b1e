"""The store of memories on LangGraph's own server."""

import asyncio

from langgraph.store.base import BaseStore

from ..api.config import Config
from ..contract.codes import Code
from ..errors import StoreError
from ..memory import MemoryStore
from ..stores.memories import open_memories
from ..stores.memories.platform import PlatformMemories


class HostedMemories:
    """One for the app, so that a function in `memory.store` is called once."""

    def __init__(self, config: Config) -> None:
        self._config, self._settings = config, config.memory or {}
        self._own: MemoryStore | None = None
        self._opening = asyncio.Lock()

    async def open(self, platform: BaseStore | None) -> MemoryStore:
        if self._settings.get("store") is not None:
            async with self._opening:
                if self._own is None:
                    self._own = await open_memories(self._config, None)
            return self._own
        if platform is None:
            raise StoreError(
                "LangGraph's server gave this run no store for its memories.", Code.STORE_MISSING
            )
        return PlatformMemories(platform, self._settings)
