"""Long-term memory: records, namespaces, and the stores that keep them."""

from .browse import BrowsePage, BrowseQuery
from .namespaces import parse_namespace, serialize_namespace
from .records import Embedding, MemoryRecord, Source
from .store import Change, Match, MemoryQuery, MemoryStats, MemoryStore, Pruned

__all__ = [
    "BrowsePage",
    "BrowseQuery",
    "Change",
    "Embedding",
    "Match",
    "MemoryQuery",
    "MemoryRecord",
    "MemoryStats",
    "MemoryStore",
    "Pruned",
    "Source",
    "parse_namespace",
    "serialize_namespace",
]
