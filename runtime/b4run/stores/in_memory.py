"""A store for trials: it ends with the process."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from ..api.store import Status, Thread
from ..api.thread_index import labels
from .assistants import EphemeralAssistants
from .files import EphemeralFiles
from .in_memory_items import MemoryItems
from .serializer import Serializer


class EphemeralGrants:
    def __init__(self) -> None:
        self._patterns: dict[str, set[str]] = {}

    async def patterns(self, key: str) -> Sequence[str]:
        return sorted(self._patterns.get(key, ()))

    async def add(self, key: str, pattern: str) -> None:
        self._patterns.setdefault(key, set()).add(pattern)

    async def list_grants(self) -> Sequence[tuple[str, str]]:
        return [(key, pattern) for key, patterns in self._patterns.items() for pattern in patterns]

    async def revoke_grants(self, keys: Sequence[str], pattern: str | None) -> None:
        for key in keys:
            if pattern is None:
                self._patterns.pop(key, None)
            else:
                self._patterns.get(key, set()).discard(pattern)


class EphemeralStore:
    def __init__(self) -> None:
        self.checkpointer = InMemorySaver(serde=Serializer())
        self.assistants = EphemeralAssistants()
        self.grants = EphemeralGrants()
        self.items = MemoryItems()
        self._threads: dict[str, Thread] = {}
        self.files = EphemeralFiles(self._threads.get)

    async def get(self, thread_id: str) -> Thread | None:
        return self._threads.get(thread_id)

    async def search(
        self, metadata: Mapping[str, Any], status: Status | None, limit: int, after: Thread | None
    ) -> Sequence[Thread]:
        return self._search(metadata, status, limit, after, lambda each: (each.serial, each.thread_id))

    async def search_by_change(
        self, metadata: Mapping[str, Any], status: Status | None, limit: int, after: Thread | None
    ) -> Sequence[Thread]:
        return self._search(metadata, status, limit, after, lambda each: each.last_change)

    def _search(
        self,
        metadata: Mapping[str, Any],
        status: Status | None,
        limit: int,
        after: Thread | None,
        place: Callable[[Thread], tuple[Any, ...]],
    ) -> Sequence[Thread]:
        wanted = labels(metadata)
        found = [
            thread
            for thread in self._threads.values()
            if status in (None, thread.status)
            and (after is None or place(thread) < place(after))
            and (not wanted or wanted <= labels(thread.metadata))
        ]
        return sorted(found, key=place, reverse=True)[:limit]

    async def save(self, thread: Thread, replacing: Thread | None) -> bool:
        if self._revision(thread) != (replacing and replacing.revision):
            return False
        if replacing and replacing.status == "busy" and replacing != self._threads[thread.thread_id]:
            thread = thread.with_amendments(replacing, self._threads[thread.thread_id])
        self._threads[thread.thread_id] = thread
        return True

    async def amend(self, thread_id: str, revision: str, change: Callable[[Thread], Thread]) -> Thread | None:
        if not (stored := self._threads.get(thread_id)) or stored.revision != revision:
            return None
        self._threads[thread_id] = change(stored)
        return self._threads[thread_id]

    async def delete(self, thread: Thread) -> bool:
        if self._revision(thread) != thread.revision:
            return False
        del self._threads[thread.thread_id]
        self.checkpointer.delete_thread(thread.thread_id)
        self.files.erase(thread)
        return True

    async def request_cancel(self, thread: Thread) -> None:
        """No other process can own a thread here."""

    async def cancel_requests(self) -> Sequence[str]:
        return ()

    async def ping(self) -> None:
        """Memory is always there."""

    async def close(self) -> None:
        self._threads.clear()

    def _revision(self, thread: Thread) -> str | None:
        return stored.revision if (stored := self._threads.get(thread.thread_id)) else None
