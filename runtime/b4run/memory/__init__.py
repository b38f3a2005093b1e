"""Long-term memory: records, namespaces, and the stores that keep them."""

from ..api.memory_browse import (
    BROWSE_MAX_LIMIT,
    BrowsePage,
    BrowseQuery,
    BrowseQueryError,
    validate_browse_query,
)
from ..api.memory_records import Embedding, MemoryRecord, Source
from ..api.memory_store import Change, Match, MemoryQuery, MemoryStats, MemoryStore, Pruned
from .namespaces import parse_namespace, serialize_namespace
from .requests import store_of
from .writes import NoSuchMemory, NotACandidate, Written, approve, reject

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
    "NoSuchMemory",
    "NotACandidate",
    "Pruned",
    "Source",
    "Written",
    "approve",
    "parse_namespace",
    "reject",
    "serialize_namespace",
    "store_of",
    "validate_browse_query",
]
