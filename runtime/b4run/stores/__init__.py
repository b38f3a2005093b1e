"""Where threads and their checkpoints are kept."""

import os
from pathlib import Path

from ..contract.codes import Code
from ..errors import StoreError
from .base import Grants, Store, Thread

__all__ = ["Grants", "Store", "Thread", "open_store"]


async def open_store(has_disk: bool = True) -> Store:
    """The store that the environment asks for. Each one is imported only if it is used."""
    asked = os.environ.get("B4_STORE")
    if not asked and (os.environ.get("B4_DATABASE_URL") or (not has_disk and os.environ.get("DATABASE_URL"))):
        # Falling back would put the threads somewhere that the operator does not expect.
        raise StoreError(
            "A database URL is set, but this version of b4c has no Postgres store.", Code.STORE_MISSING
        )
    match asked or "sqlite":
        case "memory":
            from .memory import MemoryStore

            return MemoryStore()
        case "sqlite" if not has_disk:
            message = "An edge app has no disk for its threads. For a trial, set B4_STORE=memory."
            raise StoreError(message, Code.STORE_MISSING)
        case "sqlite":
            from .sqlite import SqliteStore

            return SqliteStore(Path(os.environ.get("B4_DATA_DIR") or ".b4/data").absolute())
        case other:
            raise StoreError(f"B4_STORE cannot be {other!r}. Use `sqlite` or `memory`.", Code.STORE_MISSING)
