"""What a `Store` must do. Each check raises `AssertionError` if it fails.

Give each of `CHECKS` an empty store. `REPLICA_CHECKS` are for a store that several processes share: give
each two stores over one empty database. A check may close the first, so `close` must be safe to repeat.
"""

from collections.abc import Awaitable, Callable
from types import ModuleType
from typing import Any

from ...api.store import Store
from . import checkpoints, grants, replicas, threads

__all__ = ["CHECKS", "REPLICA_CHECKS"]


def _checks(*modules: ModuleType) -> list[Any]:
    return [check for module in modules for name, check in vars(module).items() if name.startswith("check_")]


CHECKS: list[Callable[[Store], Awaitable[None]]] = _checks(threads, grants, checkpoints)
REPLICA_CHECKS: list[Callable[[Store, Store], Awaitable[None]]] = _checks(replicas)
