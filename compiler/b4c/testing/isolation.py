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
        self.services.workspace.keep_in(str(home / WORKSPACE))
        self._sandboxes = self.services.sandboxes
        self._sandbox_names: set[str] = set()
        if self._sandboxes:
            self._sandboxes.on_acquire = self._sandbox_names.add

    async def close_stores(self) -> None:
        """The threads are about to be thrown away, and their sandboxes lie outside the folder."""
        while self._sandboxes and self._sandbox_names:
            await self._sandboxes.destroy(self._sandbox_names.pop())
        await super().close_stores()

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
            from b4run.stores.memories.sqlite_schema import FILE_NAME

            self._memories = SqliteMemories(self._data / FILE_NAME, self._config.memory or {})
        return self._memories
