"""Where threads and their checkpoints are kept."""

import os
from pathlib import Path

from ..contract.codes import Code
from ..errors import StoreError
from .base import Store, Thread

__all__ = ["Store", "Thread", "open_store"]


async def open_store() -> Store:
    """The store that the environment asks for. Each one is imported only if it is used."""
    match os.environ.get("B4_STORE") or "sqlite":
        case "memory":
            from .memory import MemoryStore

            return MemoryStore()
        case "sqlite":
            from .sqlite import SqliteStore

            return SqliteStore(Path(os.environ.get("B4_DATA_DIR") or ".b4/data").absolute())
        case other:
            raise StoreError(f"B4_STORE cannot be {other!r}. Use `sqlite` or `memory`.", Code.STORE_MISSING)
