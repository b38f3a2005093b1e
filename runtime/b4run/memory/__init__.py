"""Long-term memory: records, namespaces, and the stores that keep them."""

from .browse import BROWSE_MAX_LIMIT, BrowsePage, BrowseQuery, BrowseQueryError, validate_browse_query
from .namespaces import parse_namespace, serialize_namespace
from .records import Embedding, MemoryRecord, Source
from .requests import store_of
from .store import Change, Match, MemoryQuery, MemoryStats, MemoryStore, Pruned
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
