"""Which items of a LangGraph store pass a search's filter, and how well their words fit its query."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from ..support.words import query_words, words

Id = TypeVar("Id")
_Test = Callable[[Any], bool]

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def has_fields(wanted: Mapping[str, Any]) -> _Test:
    """A missing field counts as None. Raises `ValueError` for an unknown operator."""
    tests = {name: _test(each) for name, each in wanted.items()}
    return lambda value: (
        isinstance(value, dict) and all(test(value.get(name)) for name, test in tests.items())
    )


def _test(wanted: Any) -> _Test:
    if isinstance(wanted, dict):
        if not any(str(name).startswith("$") for name in wanted):
            return has_fields(wanted)
        bounds = [_comparison(name, operand) for name, operand in wanted.items()]
        return lambda value: all(test(value) for test in bounds)
    if isinstance(wanted, list | tuple):
        tests = [_test(each) for each in wanted]
        return lambda value: (
            isinstance(value, list | tuple)
            and len(value) == len(tests)
            and all(map(operator.call, tests, value))
        )
    return _comparison("$eq", wanted)


def _comparison(name: str, operand: Any) -> _Test:
    if name in _EQUALITIES:
        return lambda value: bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERINGS:
        raise ValueError(f"Unsupported operator: {name}. Use one of {', '.join(_EQUALITIES | _ORDERINGS)}.")

    def ordered(value: Any) -> bool:
        try:
            pair = float(value), float(operand)
        except (TypeError, ValueError, OverflowError):  # dates, for example
            pair = value, operand
        try:
            return bool(_ORDERINGS[name](*pair))
        except TypeError:
            return False

    return ordered


class Keywords(Generic[Id]):
    """Scores each item by its share of the query's words. A rare word weighs more than a common one."""

    def __init__(self, query: str) -> None:
        self._wanted = frozenset(query_words(query))
        self._found: dict[Id, frozenset[str]] = {}
        self._total = 0

    def add(self, id: Id, value: Any) -> None:
        self._total += 1
        if shared := self._wanted.intersection(words(" ".join(_texts(value)), indexing=True)):
            self._found[id] = shared

    def scores(self) -> dict[Id, float]:
        """Above 0 and up to 1, for the items that have any of the words."""
        having = Counter(word for shared in self._found.values() for word in shared)
        weights = {word: math.log(1 + self._total / count) for word, count in having.items()}
        total = math.fsum(weights.values())
        return {id: math.fsum(map(weights.__getitem__, shared)) / total for id, shared in self._found.items()}


def _texts(value: Any) -> Iterator[str]:
    """Without the names of fields, which every item has."""
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)
