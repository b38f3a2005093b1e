"""What every run of an app shares: its services, its routes and its stores."""

import asyncio
from typing import TYPE_CHECKING

from langgraph.types import StateSnapshot

from ..routes import load_programs, load_services, read_state, run_config
from ..spec import AppSpec
from ..stores import Store, Thread, open_run_table, open_store
from ..stores.runs import RunTable
from ..stores.runs.table import Announce
from . import refusals
from .prices import Prices

if TYPE_CHECKING:
    from ..memory import MemoryStore


class AppResources:
    def __init__(self, app: AppSpec, has_disk: bool) -> None:
        self.services = load_services(app, "server" if has_disk else "edge")
        self.programs = load_programs(self.services)
        self.app = app
        self._config = app.config
        self.has_disk = has_disk
        self.prices = Prices(app.config.prices)
        self._store: Store | None = None
        self._run_table: RunTable | None = None
        self.announce: Announce | None = None  # only a server that sends webhooks stores their events
        self.has_memory = bool(self.services.has_memory)
        self.memory_settings = app.config.memory
        self._memories: MemoryStore | None = None
        self._opening = asyncio.Lock()

    async def store(self) -> Store:
        """Opened at first use, since not every host sends lifespan events."""
        if self._store is None:
            async with self._opening:
                self._store = self._store or await open_store(self._config, self.has_disk)
        return self._store

    async def run_table(self) -> RunTable:
        if self._run_table is None:
            store = await self.store()
            self._run_table = self._run_table or open_run_table(store, self._config, self.has_disk)
            self._run_table.announce = self.announce
        return self._run_table

    async def memories(self) -> "MemoryStore":
        if self._memories is None:
            from ..stores.memories import open_memories

            store = await self.store()
            await self.open()  # the app's own store may need what its lifespan holds
            async with self._opening:
                if self._memories is None:
                    self._memories = await open_memories(self._config, store, self.has_disk)
        return self._memories

    async def open(self) -> None:
        """Enters the app's lifespan and opens its toolsets, if that has not happened yet."""
        await self.services.open()

    async def find(self, thread_id: str) -> Thread | None:
        refusals.check_thread_id(thread_id)
        return await (await self.store()).get(thread_id)

    async def state(self, thread: Thread) -> StateSnapshot:
        program = self.programs.get(thread.route or "")
        snapshot = await read_state(
            program, (await self.store()).checkpointer, run_config(thread.thread_id, thread.params)
        )
        if snapshot is None:
            raise refusals.no_checkpoint()
        return snapshot

    async def close_stores(self) -> None:
        """The next use opens them again."""
        await self._close_memories()
        if table := self._run_table:
            self._run_table = None
            await table.close()
        if store := self._store:
            self._store = None
            await store.close()

    async def _close_memories(self) -> None:
        if (memories := self._memories) is not None:
            from ..stores.memories import close_memories

            self._memories = None
            await close_memories(memories)
