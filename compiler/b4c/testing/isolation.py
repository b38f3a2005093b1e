"""A runner that keeps everything in one folder, whatever stores the app or the environment names."""

import dataclasses
from pathlib import Path

from b4c.names import WORKSPACE
from b4run.memory import MemoryStore
from b4run.runs import Runner
from b4run.spec import AppSpec
from b4run.stores import Store
from b4run.stores.sqlite import SqliteStore


class IsolatedRunner(Runner):
    def __init__(self, app: AppSpec, home: Path, within: Runner | None = None) -> None:
        """The app's lifespan is entered once in a process: by `within`, if there is one."""
        super().__init__(dataclasses.replace(app, lifespan=None) if within else app)
        self._data, self._within = home / "data", within
        if self._services:
            self._services.workspace.keep_in(str(home / WORKSPACE))

    async def open(self) -> None:
        if self._within:
            await self._within.open()
        await super().open()

    async def store(self) -> Store:
        if self._store is None:
            self._store = SqliteStore(self._data)
        return self._store

    async def memories(self) -> MemoryStore:
        if self._memories is None:
            from b4run.stores.memories.sqlite import SqliteMemories

            self._memories = SqliteMemories(self._data / "memory.sqlite", self._config.memory or {})
        return self._memories
