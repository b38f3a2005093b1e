"""Where long-term memories are kept."""

import inspect
from typing import cast

from ...api.config import Config
from ...contract.codes import Code
from ...errors import StoreError
from ...memory import MemoryStore
from .. import Store
from ..choice import choose_store
from ..own import own_store

__all__ = ["close_memories", "open_memories"]


async def open_memories(config: Config, store: Store | None, has_disk: bool = True) -> MemoryStore:
    """The app's own store of memories, or else one beside its threads. `store` has those, if it is open."""
    settings = config.memory or {}
    if (own := settings.get("store")) is not None:
        is_factory = isinstance(own, type) or not hasattr(own, "commit")
        return cast(
            MemoryStore, await own_store(own if is_factory else lambda: own, "`memory.store`", MemoryStore)
        )
    asked, url, folder, _ = choose_store(has_disk)
    if asked == "postgres" and url:
        from ..postgres import PostgresStore, Settings
        from .postgres import PostgresMemories

        if isinstance(store, PostgresStore):
            return PostgresMemories(store, settings)
        return PostgresMemories(await PostgresStore.open(Settings.of(url, config)), settings, owned=True)
    if asked == "memory" and not has_disk:  # an edge host may have no SQLite at all
        from langgraph.store.memory import InMemoryStore

        from .platform import PlatformMemories

        return PlatformMemories(InMemoryStore(), settings)
    if asked in ("memory", "sqlite") and has_disk:
        from .sqlite import SqliteMemories
        from .sqlite_schema import FILE_NAME

        return SqliteMemories(":memory:" if asked == "memory" else folder.absolute() / FILE_NAME, settings)
    raise StoreError(
        f"Memories cannot be kept in {asked!r} here. "
        "Set B4_DATABASE_URL or `Config(memory={'store': ...})`, or for a trial, B4_STORE=memory.",
        Code.STORE_MISSING,
    )


async def close_memories(memories: MemoryStore) -> None:
    """A store need not have `close`."""
    if (close := getattr(memories, "close", None)) and inspect.isawaitable(closing := close()):
        await closing
