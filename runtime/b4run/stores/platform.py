"""What b4c keeps in the store of LangGraph's own server."""

import hashlib
from collections.abc import Sequence

from langgraph.store.base import BaseStore

_NAMESPACE = ("b4", "grants")
_PAGE = 200


class PlatformGrants:
    """One item for each grant, so that two runs that add one at once cannot lose either."""

    def __init__(self, store: BaseStore) -> None:
        self._store = store

    async def patterns(self, key: str) -> Sequence[str]:
        namespace = (*_NAMESPACE, key)
        found: list[str] = []
        offset = 0
        # A store may give shorter pages than it is asked for, so only an empty one is the end.
        while page := await self._store.asearch(namespace, limit=_PAGE, offset=offset):
            offset += len(page)
            patterns = (item.value.get("pattern") for item in page if tuple(item.namespace) == namespace)
            found += (pattern for pattern in patterns if isinstance(pattern, str))
        return found

    async def add(self, key: str, pattern: str) -> None:
        name = hashlib.sha256(pattern.encode()).hexdigest()
        await self._store.aput((*_NAMESPACE, key), name, {"pattern": pattern}, index=False)
