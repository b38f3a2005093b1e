"""A thread search's `values` and `extract`, which follow the rules of Postgres' JSONB."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..bodies import invalid
from .fields import field

_PATH = re.compile(r"(values|metadata|config|interrupts)(\.[^.\[\]]+|\[-?[0-9]{1,9}\])*")
_STEP = re.compile(r"([^.\[\]]+)|\[(-?[0-9]+)\]")
_MOST_PATHS = 10
_MOST_WANTED = 100


def checked_pattern(name: str, pattern: dict[str, Any]) -> dict[str, Any]:
    """For `contains`, which compares each item of a wanted array with every item of the stored one."""
    parts: list[Any] = [*pattern.values()]
    for each in parts:  # which grows
        if len(parts) > _MOST_WANTED:
            raise invalid(f"`{name}` can have at most {_MOST_WANTED} values in a search, nested ones too.")
        if isinstance(each, dict | list):
            parts += each.values() if isinstance(each, dict) else each
    return pattern


def contains(whole: Any, part: Any) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            name in whole and contains(whole[name], value) for name, value in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(contains(one, each) for one in whole) for each in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)


def paths_in(body: Mapping[str, Any]) -> dict[str, list[Any]]:
    """By alias, the keys and indices that lead to each value."""
    given = field(body, "extract", dict) or {}
    if len(given) > _MOST_PATHS:
        raise invalid(f"`extract` can have at most {_MOST_PATHS} paths.")
    for alias, path in given.items():
        if not (isinstance(path, str) and _PATH.fullmatch(path)):
            raise invalid(
                f"`extract.{alias[:100]}` must be a path such as `values.messages[-1]`, "
                "which starts with `values`, `metadata`, `config` or `interrupts`."
            )
    return {alias: [key or int(index) for key, index in _STEP.findall(path)] for alias, path in given.items()}


def value_at(value: Any, path: Sequence[Any]) -> Any:
    """None if there is none."""
    for step in path:
        if isinstance(value, list) and isinstance(step, int) and -len(value) <= step < len(value):
            value = value[step]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value
