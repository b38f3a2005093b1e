"""Long-term memory: records, namespaces, and the stores that keep them."""

from .browse import BrowsePage, BrowseQuery
from .browse_rules import BROWSE_MAX_LIMIT, BrowseQueryError, validate_browse_query
from .namespaces import parse_namespace, serialize_namespace
from .records import Embedding, MemoryRecord, Source
from .store import Change, Match, MemoryQuery, MemoryStats, MemoryStore, Pruned

__all__ = [
    "BROWSE_MAX_LIMIT",
    "BrowsePage",
    "BrowseQuery",
    "BrowseQueryError",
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
    "validate_browse_query",
]
