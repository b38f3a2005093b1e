"""A store, of threads or of memories, that the app brings itself."""

import inspect
from collections.abc import Iterable
from typing import Any, cast

from langgraph.store.base import BaseStore, Op, Result

from ..api.store import Store
from ..contract.codes import Code
from ..errors import B4Error, StoreError, describe


async def own_store(make: Any, option: str, interface: type, optional: str = "") -> Any:
    """What `make`, a sync or async function, gives, once it is known to have the interface's members."""
    try:
        made = make()
        store = await made if inspect.isawaitable(made) else made
    except StoreError:
        raise
    except Exception as error:
        raise StoreError(f"{option} failed: {describe(error)}", Code.STORE_MISSING) from error
    required = [name for name in vars(interface) if not name.startswith("_") and name != optional]
    if missing := [name for name in required if not hasattr(store, name)]:
        message = f"{option} must give a {interface.__name__}. This one lacks {', '.join(missing)}."
        raise StoreError(message, Code.STORE_MISSING)
    return store


def with_items(store: Store) -> Store:
    """If it has none, only code that uses them fails."""
    return store if isinstance(getattr(store, "items", None), BaseStore) else cast(Store, _Completed(store))


class _NoItems(BaseStore):
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        raise B4Error(
            "The result of `Config(store=...)` has no `items`. Give it a LangGraph `BaseStore` by that name, "
            "or compile the graph with a store of its own.",
            Code.STORE_MISSING,
        )

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return self.batch(ops)


class _Completed:
    """A wrapper, because the app's object may be frozen, or use the name for something else."""

    items = _NoItems()

    def __init__(self, store: Store) -> None:
        self._store = store

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)
