"""Applies `Config(graph_store=...)` to the store of an app's items."""

from langgraph.store.base import BaseStore

from ..api.config import GraphStore
from ..contract.codes import Code
from ..errors import StoreError
from .in_memory_items import MemoryItems
from .item_index import ItemIndex
from .items import TableItems


def configure(items: BaseStore, settings: GraphStore) -> None:
    if not isinstance(items, TableItems | MemoryItems):
        raise StoreError(
            "`graph_store` does not apply to the `items` of `Config(store=...)`. "
            "Remove it, and give that store its own index and ttl.",
            Code.STORE_MISSING,
        )
    if ttl := settings.get("ttl"):
        seconds = ttl.get("default_seconds")
        items.ttl_config = {
            "default_ttl": seconds and seconds / 60,
            "refresh_on_read": ttl.get("refresh_on_read", True),
        }
    if index := settings.get("index"):
        items.index = ItemIndex(index)
