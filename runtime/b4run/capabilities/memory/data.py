"""A value of a memory's schema, as the JSON that is stored and compared."""

import json
from typing import Any

from pydantic import TypeAdapter

from ...support.jsonable import jsonable


def as_data(adapter: TypeAdapter[Any], value: Any) -> Any:
    """Sets are sorted. Their order differs between processes, so a known fact would pass for a change."""
    plain = jsonable(adapter.dump_python(value, mode="json", by_alias=False))
    try:
        typed = adapter.dump_python(value, by_alias=False)
    except TypeError:  # a set of models, whose dicts cannot be hashed
        return plain
    return _with_sets_sorted(plain, typed)


def _with_sets_sorted(plain: Any, typed: Any) -> Any:
    if isinstance(plain, list) and isinstance(typed, set | frozenset):
        return sorted(plain, key=json.dumps)
    if isinstance(plain, list) and isinstance(typed, list | tuple) and len(plain) == len(typed):
        return list(map(_with_sets_sorted, plain, typed))
    if isinstance(plain, dict) and isinstance(typed, dict) and len(plain) == len(typed):
        return dict(zip(plain, map(_with_sets_sorted, plain.values(), typed.values()), strict=True))
    return plain
