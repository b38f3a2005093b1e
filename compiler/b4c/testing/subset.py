"""Deep subset matching, with a difference that a person can read."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 400
_short.maxlist = _short.maxtuple = _short.maxdict = 20


def is_subset(expected: Any, actual: Any) -> bool:
    """At any depth, a mapping may have more keys than expected. A list must match item for item."""
    return next(_differences(expected, actual, ""), None) is None


def explain(expected: Any, actual: Any) -> str | None:
    """A line for each place where `actual` does not hold `expected`. None if there is none."""
    return "\n".join(_differences(expected, actual, "")) or None


def _differences(expected: Any, actual: Any, path: str) -> Iterator[str]:
    at = f"{path}: " if path else ""
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        for key, value in expected.items():
            is_name = isinstance(key, str) and key.isidentifier()
            below = f"{path}.{key}".removeprefix(".") if is_name else f"{path}[{key!r}]"
            if key in actual:
                yield from _differences(value, actual[key], below)
            else:
                keys = _short.repr(list(actual))
                yield f"{below}: expected {_short.repr(value)}, but it is missing. The keys are {keys}"
    elif isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        if len(expected) != len(actual):
            yield f"{at}expected a length of {len(expected)}, got {len(actual)}: {_short.repr(actual)}"
        else:
            for index, (one, other) in enumerate(zip(expected, actual, strict=True)):
                yield from _differences(one, other, f"{path}[{index}]")
    elif expected != actual or _confuses_bool_and_number(expected, actual):
        yield f"{at}expected {_short.repr(expected)}, got {_short.repr(actual)}"


def _confuses_bool_and_number(one: Any, other: Any) -> bool:
    """To Python `True == 1`, but a client of the app sees two values."""
    numbers = isinstance(one, int | float) and isinstance(other, int | float)
    return numbers and isinstance(one, bool) != isinstance(other, bool)
