"""An app's own store that has no `items`. Only code that uses them fails."""

from collections.abc import Iterable
from typing import Any, cast

from langgraph.store.base import BaseStore, Op, Result

from ..contract.codes import Code
from ..errors import B4Error
from .base import Store


def with_items(store: Store) -> Store:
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
