"""Folds the keywords of a declaration such as `Agent(...)`, for the rules that start-up shares."""

from collections.abc import Callable, Mapping

from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code
from b4run.contract.shapes import UNKNOWN, Problem

from .values import Budget, Called, Member, Value

_MAX_DEPTH = 20

Rules = Callable[[Mapping[str, object]], list[Problem]]


def fold_options(call: Called, budget: Budget) -> dict[str, object]:
    """The keywords as plain Python values, with `UNKNOWN` for whatever is computed."""
    return {name: fold(value, budget) for name, value in call.keywords.items()}


def check_options(call: Called, options: Mapping[str, object], rules: Rules, code: Code) -> list[Diagnostic]:
    """The problems, placed where the call stands. `code` is for positional arguments."""
    problems = rules(options)
    if call.arguments:
        hint = "Name each option, as in `option=value`."
        problems = [
            Problem(code, (), "options cannot be passed by position", hint),
            *(p for p in problems if p.path),
        ]
    file, anchor = call.place.module.file, call.place.anchor
    return [Diagnostic(one.code, one.message, file, one.hint, (*anchor, *one.path)) for one in problems]


def is_computed(folded: object) -> bool:
    return folded is UNKNOWN or (isinstance(folded, list | tuple) and UNKNOWN in folded)


def fold(value: Value, budget: Budget, depth: int = 0) -> object:
    budget.spend()
    if value is None or isinstance(value, int | float | str | bytes):
        return value
    if isinstance(value, Member) and value.mixin is str:
        return value.value
    if depth < _MAX_DEPTH:
        if type(value) is list or type(value) is tuple:
            return type(value)(fold(item, budget, depth + 1) for item in value)
        if isinstance(value, dict) and not any(isinstance(key, Member) for key in value):
            return {key: fold(item, budget, depth + 1) for key, item in value.items()}
    return UNKNOWN
