"""Where a walk over pages goes on. A cursor is tied to its query, but it is not signed and grants nothing."""

import base64
import json
from collections.abc import Sequence
from datetime import datetime
from hashlib import blake2b
from typing import Any

from ..api.memory_browse import BrowseQuery, BrowseQueryError, members
from ..api.memory_records import MemoryRecord
from .checking import is_key, milliseconds

_MAX_LENGTH = 32_768
_TYPES = {"updated_at": int, "created_at": int, "confidence": float}


def sort_order(query: BrowseQuery) -> list[tuple[str, str]]:
    """Fields and directions, ending in the one that no two records share."""
    asked = [(entry["field"], entry["dir"]) for entry in query.order_by]
    return [*(asked or [("updated_at", "desc")]), ("id", "asc")]


def continuation(query: BrowseQuery, page: Sequence[MemoryRecord]) -> str | None:
    if len(page) < query.limit:
        return None
    values = (getattr(page[-1], field) for field, _ in sort_order(query))
    key = [milliseconds(value) if isinstance(value, datetime) else value for value in values]
    return base64.urlsafe_b64encode(json.dumps([_fingerprint(query), *key]).encode()).decode()


def last_key(query: BrowseQuery, cursor: str) -> list[Any]:
    """The values of `sort_order` in the last record of the page before."""
    try:
        fingerprint, *key = json.loads(base64.urlsafe_b64decode(cursor[:_MAX_LENGTH]))
    except (ValueError, TypeError, RecursionError):
        raise BrowseQueryError("`cursor` is not the `continuation` of a page") from None
    if fingerprint != _fingerprint(query):
        raise BrowseQueryError("`cursor` belongs to another query: keep the filters, the order and `now`")
    types = [_TYPES.get(field, str) for field, _ in sort_order(query)]
    if [type(value) for value in key] != types or not all(
        is_key(value) if isinstance(value, str) else abs(value) < 2**53 for value in key
    ):
        raise BrowseQueryError("`cursor` is not the `continuation` of a page")
    return list(key)


def _fingerprint(query: BrowseQuery) -> str:
    asked = [
        query.namespace_prefix,
        query.namespace,
        [None if given is None else sorted(members(given)) for given in (query.status, query.kind)],
        None if query.source_type is None else sorted(members(query.source_type)),
        [time and milliseconds(time) for time in (query.since, query.until, query.now)],
        sorted([entry["field"], entry["op"], entry["value"]] for entry in query.filters),
        sort_order(query),
    ]
    return blake2b(json.dumps(asked).encode(), digest_size=8).hexdigest()
