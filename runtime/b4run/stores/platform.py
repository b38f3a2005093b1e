"""What b4c keeps in the store of LangGraph's own server."""

import hashlib
from collections.abc import Sequence

from langgraph.store.base import BaseStore, Item

_NAMESPACE = ("b4", "grants")
_PAGE = 1000


async def every_item(store: BaseStore, prefix: tuple[str, ...]) -> list[Item]:
    found: list[Item] = []
    # A store may give shorter pages than it is asked for, so only an empty one is the end.
    while page := await store.asearch(prefix, limit=_PAGE, offset=len(found)):
        found += page
    return found


class PlatformGrants:
    """One item for each grant, so that two runs that add one at once cannot lose either."""

    def __init__(self, store: BaseStore) -> None:
        self._store = store

    async def patterns(self, key: str) -> Sequence[str]:
        patterns = (item.value.get("pattern") for item in await self._items(key))
        return [pattern for pattern in patterns if isinstance(pattern, str)]

    async def add(self, key: str, pattern: str) -> None:
        name = hashlib.sha256(pattern.encode()).hexdigest()
        await self._store.aput((*_NAMESPACE, key), name, {"pattern": pattern}, index=False)

    async def revoke_grants(self, keys: Sequence[str], pattern: str | None) -> None:
        for key in keys:
            for item in await self._items(key):
                if pattern in (None, item.value.get("pattern")):
                    await self._store.adelete((*_NAMESPACE, key), item.key)

    async def _items(self, key: str) -> list[Item]:
        namespace = (*_NAMESPACE, key)
        return [
            item for item in await every_item(self._store, namespace) if tuple(item.namespace) == namespace
        ]
