"""Remembers the stored form of long lists, so that a turn of a long thread redoes only what is new.

It holds bytes, never objects, so nothing that a run edits can reach another. It never says what a thread
holds: the database does, with a digest, which names the same items for ever. So it cannot be out of date.
"""

import threading
from collections import OrderedDict

from .values import Lists

MAX_BYTES = 32 * 2**20
MIN_ITEMS = 32  # a shorter list is quick enough to read and pack anew
_ITEM_OVERHEAD = 320  # about what Python needs to hold one, however short


class ListCache:
    """The lists that were last read or written, by thread and namespace. The least recently used go first."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.size = 0
        self._max_bytes = max_bytes
        self._entries: OrderedDict[tuple[str, str], tuple[Lists, int]] = OrderedDict()
        self._lock = threading.Lock()  # a sync node calls the checkpointer from a worker thread

    def get(self, thread_id: str, namespace: str) -> Lists:
        return self._entries.get((thread_id, namespace), ({}, 0))[0]

    def update(self, thread_id: str, namespace: str, lists: Lists) -> None:
        if not lists:
            return
        key = thread_id, namespace
        merged = {**self.get(*key), **lists}
        kept = {name: items for name, items in merged.items() if len(items) >= MIN_ITEMS}
        size = sum(len(item.data) + _ITEM_OVERHEAD for items in kept.values() for item in items)
        with self._lock:
            self._drop(key)
            if 0 < size <= self._max_bytes:
                self._entries[key] = kept, size
                self.size += size
            while self.size > self._max_bytes:
                self._drop(next(iter(self._entries)))

    def forget(self, thread_id: str) -> None:
        """So that what was deleted leaves this process's memory too."""
        with self._lock:
            for key in [key for key in self._entries if key[0] == thread_id]:
                self._drop(key)

    def _drop(self, key: tuple[str, str]) -> None:
        self.size -= self._entries.pop(key, ({}, 0))[1]
