"""What a `MemoryStore` must do. Give each check an empty store: it raises `AssertionError` if that fails."""

from collections.abc import Awaitable, Callable

from ...api.memory_store import MemoryStore
from . import managing, recalling, writing

__all__ = ["CHECKS"]

CHECKS: list[Callable[[MemoryStore], Awaitable[None]]] = [
    check
    for module in (writing, recalling, managing)
    for name, check in vars(module).items()
    if name.startswith("check_")
]
