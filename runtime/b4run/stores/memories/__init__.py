"""Where long-term memories are kept."""

import inspect
from typing import Any

from ...config import Config
from ...contract.codes import Code
from ...errors import StoreError, describe
from ...memory import MemoryStore
from .. import Store
from ..choice import choose_store

__all__ = ["close_memories", "open_memories"]


async def open_memories(config: Config, store: Store | None, has_disk: bool = True) -> MemoryStore:
    """The app's own store of memories, or else one beside its threads. `store` has those, if it is open."""
    settings = config.memory or {}
    if (own := settings.get("store")) is not None:
        return await _apps_own(own)
    asked, url, folder, _ = choose_store(has_disk)
    if asked == "postgres" and url:
        from ..postgres import PostgresStore, Settings
        from .postgres import open_postgres

        if isinstance(store, PostgresStore):
            return await open_postgres(store, settings)
        opened = await PostgresStore.open(Settings(url.strip(), **(config.database or {})))
        try:
            return await open_postgres(opened, settings, owned=True)
        except BaseException:
            await opened.close()
            raise
    if asked == "memory" and not has_disk:  # an edge host may have no SQLite at all
        from langgraph.store.memory import InMemoryStore

        from .platform import PlatformMemories

        return PlatformMemories(InMemoryStore(), settings)
    if asked in ("memory", "sqlite") and has_disk:
        from .sqlite import SqliteMemories

        return SqliteMemories(
            ":memory:" if asked == "memory" else folder.absolute() / "memory.sqlite", settings
        )
    raise StoreError(
        f"Memories cannot be kept in {asked!r} here. "
        "Set B4_DATABASE_URL or `Config(memory={'store': ...})`, or for a trial, B4_STORE=memory.",
        Code.STORE_MISSING,
    )


async def close_memories(memories: MemoryStore) -> None:
    """A store need not have `close`."""
    if (close := getattr(memories, "close", None)) and inspect.isawaitable(closing := close()):
        await closing


async def _apps_own(given: Any) -> MemoryStore:
    try:
        is_factory = isinstance(given, type) or not hasattr(given, "commit")
        made = given() if is_factory else given
        store: MemoryStore = await made if inspect.isawaitable(made) else made
    except StoreError:
        raise
    except Exception as error:
        raise StoreError(f"`memory.store` failed: {describe(error)}", Code.STORE_MISSING) from error
    required = [name for name in vars(MemoryStore) if not name.startswith("_")]
    if missing := [name for name in required if not hasattr(store, name)]:
        message = f"`memory.store` must give a MemoryStore. This one lacks {', '.join(missing)}."
        raise StoreError(message, Code.STORE_MISSING)
    return store
