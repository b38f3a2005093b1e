"""Where threads and their checkpoints are kept."""

import inspect
from collections.abc import Callable
from typing import Any

from ..config import Config
from ..contract.codes import Code
from ..errors import StoreError, describe
from .base import Grants, Status, Store, Thread
from .choice import choose_store

__all__ = ["Grants", "Status", "Store", "Thread", "open_store"]


async def open_store(config: Config, has_disk: bool = True) -> Store:
    """The store that the app or the environment asks for. Each one is imported only if it is used."""
    kind, url, folder, is_forced = choose_store(has_disk)
    if config.store and not is_forced:
        return await _apps_own(config.store)
    match kind:
        case "memory":
            from .memory import MemoryStore

            return MemoryStore()
        case "postgres" if not url:
            raise StoreError("B4_STORE is `postgres`, but B4_DATABASE_URL is not set.", Code.STORE_MISSING)
        case "postgres" if url:
            from .postgres import PostgresStore, Settings

            return await PostgresStore.open(Settings(url.strip(), **(config.database or {})))
        case "sqlite" if not has_disk:
            raise StoreError(
                "An edge app has no disk for its threads. "
                "Set B4_DATABASE_URL, or for a trial, B4_STORE=memory.",
                Code.STORE_MISSING,
            )
        case "sqlite":
            from .sqlite import SqliteStore

            return SqliteStore(folder.absolute())
        case other:
            message = f"B4_STORE cannot be {other!r}. Use `sqlite`, `postgres` or `memory`."
            raise StoreError(message, Code.STORE_MISSING)


async def _apps_own(make: Callable[[], Any]) -> Store:
    try:
        made = make()
        store: Store = await made if inspect.isawaitable(made) else made
    except StoreError:
        raise
    except Exception as error:
        raise StoreError(f"`Config(store=...)` failed: {describe(error)}", Code.STORE_MISSING) from error
    required = [name for name in vars(Store) if not name.startswith("_") and name != "items"]
    if missing := [name for name in required if not hasattr(store, name)]:
        message = f"`Config(store=...)` must return a Store. Its result lacks {', '.join(missing)}."
        raise StoreError(message, Code.STORE_MISSING)
    from .own import with_items

    return with_items(store)
