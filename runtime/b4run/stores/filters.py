"""The `filter` of a search in a LangGraph store."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

Test = Callable[[Any], bool]

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def has_fields(wanted: Mapping[str, Any]) -> Test:
    """A missing field counts as None. Raises `ValueError` for an unknown operator."""
    tests = {name: _test(each) for name, each in wanted.items()}
    return lambda value: (
        isinstance(value, dict) and all(test(value.get(name)) for name, test in tests.items())
    )


def _test(wanted: Any) -> Test:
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


def _comparison(name: str, operand: Any) -> Test:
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
