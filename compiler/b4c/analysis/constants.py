"""Folds operators and a few pure functions over constants, within bounds on size."""

import datetime
import inspect
import math
import operator
import re
import textwrap
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any

from .values import Budget, Called, Member, Method, Unknown, Value, external_name, why_unknown

_MAX_BITS = 1_024
_MAX_LENGTH = 1_000_000
_MAX_ITEMS = 10_000
_TOO_LARGE = Unknown("a constant is too large to compute")
_FAILS = Unknown("a constant cannot be computed")
_SCALARS = (type(None), bool, int, float, str, bytes)
_OPERANDS = (*_SCALARS, list, tuple, dict, set, frozenset, datetime.timedelta)

NAMED: dict[str, Value] = {
    **{f"math.{name}": getattr(math, name) for name in ("e", "inf", "nan", "pi", "tau")},
    "datetime.UTC": datetime.UTC,
}
_UNARY: dict[str, Callable[[Any], Value]] = {
    "Minus": operator.neg,
    "Plus": operator.pos,
    "BitInvert": operator.invert,
    "Not": operator.not_,
}
_BINARY: dict[str, Callable[[Any, Any], Value]] = {
    "Add": operator.add,
    "Subtract": operator.sub,
    "Multiply": operator.mul,
    "Divide": operator.truediv,
    "FloorDivide": operator.floordiv,
    "Modulo": operator.mod,
    "Power": operator.pow,
    "LeftShift": operator.lshift,
    "RightShift": operator.rshift,
    "BitAnd": operator.and_,
    "BitOr": operator.or_,
    "BitXor": operator.xor,
    "And": lambda left, right: left and right,
    "Or": lambda left, right: left or right,
}


def _uuid(text: str) -> Value:
    import uuid  # slow to import, and rarely needed

    return uuid.UUID(text)


_OF_SCALARS: dict[str, Callable[..., Value]] = {
    **{f"builtins.{f.__name__}": f for f in (abs, bool, float, int, max, min, str)},
    **{f"datetime.{name}": getattr(datetime, name) for name in ("date", "datetime", "time", "timedelta")},
    "decimal.Decimal": Decimal,
    "inspect.cleandoc": inspect.cleandoc,
    "pathlib.Path": PurePosixPath,
    "textwrap.dedent": textwrap.dedent,
    "uuid.UUID": _uuid,
}
_TEXT_METHODS = frozenset(
    {
        "capitalize",
        "lower",
        "lstrip",
        "removeprefix",
        "removesuffix",
        "rstrip",
        "split",
        "strip",
        "title",
        "upper",
    }
)


def is_key(value: Value) -> bool:
    return type(value) in _SCALARS or isinstance(value, Member)


def collect(kind: str, items: Sequence[Value] | Unknown) -> Value:
    if isinstance(items, Unknown):
        return items
    if kind in ("set", "frozenset"):
        for item in items:
            if not is_key(item):
                return Unknown(why_unknown(item))
    makers: dict[str, Callable[[Any], Value]] = {
        "list": list,
        "tuple": tuple,
        "set": set,
        "frozenset": frozenset,
    }
    return makers[kind](items)


def operate(name: str, operands: Sequence[Value], budget: Budget) -> Value:
    for operand in operands:
        if type(operand) not in _OPERANDS:
            return Unknown(why_unknown(operand))
    try:
        if len(operands) == 1:
            return _UNARY[name](operands[0])
        result = operands[0]
        for operand in operands[1:]:
            if name == "Modulo" and isinstance(result, str):
                for item in _format_arguments(operand):
                    if type(item) not in _SCALARS:
                        return Unknown(why_unknown(item))
            if _would_explode(name, result, operand):
                return _TOO_LARGE
            result = _bounded(_BINARY[name](result, operand), budget)
            if isinstance(result, Unknown):
                break
    except (ArithmeticError, KeyError, TypeError, ValueError):
        return _FAILS
    return result


def _would_explode(name: str, left: Value, right: Value) -> bool:
    if name in ("Power", "LeftShift"):
        return isinstance(right, int) and right > _MAX_BITS
    if name == "Modulo":
        return isinstance(left, bytes) or (isinstance(left, str) and not _is_small_format(left, right))
    if name == "Multiply":
        for sequence, count in ((left, right), (right, left)):
            if isinstance(sequence, str | bytes | list | tuple) and isinstance(count, int):
                return len(sequence) * count > _MAX_LENGTH
    return False


def _format_arguments(value: Value) -> Sequence[Value]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, tuple) else [value]


def _is_small_format(template: str, arguments: Value) -> bool:
    """A format can ask for any width."""
    if re.search(r"[%)][-+ #.\d]{0,16}(\*|\d{4})|[%)][-+ #.\d]{16}", template):
        return False
    return template.count("%") * (1_000 + _text_size(_format_arguments(arguments))) <= _MAX_LENGTH


def _bounded(value: Value, budget: Budget) -> Value:
    if isinstance(value, str | bytes):
        budget.spend(len(value) // 1_000)
        return value if len(value) <= _MAX_LENGTH else _TOO_LARGE
    if isinstance(value, list | tuple | dict | set | frozenset):
        budget.spend(len(value) // 100)
        return value if len(value) <= _MAX_ITEMS else _TOO_LARGE
    if isinstance(value, int) and value.bit_length() > _MAX_BITS:
        return _TOO_LARGE
    return _FAILS if isinstance(value, complex) else value


def interpolate(value: Value, conversion: str | None, spec: str) -> Value:
    """One `{...}` of an f-string."""
    flat = isinstance(value, list | tuple) and all(type(item) in _SCALARS for item in value)
    if not (flat or type(value) in _SCALARS):
        return Unknown(why_unknown(value))
    if re.search(r"\d{4}|n$", spec) or (flat and _text_size(value) > _MAX_LENGTH):  # `n` reads the locale
        return _TOO_LARGE
    try:
        return format({"r": repr, "s": str, "a": ascii}[conversion](value) if conversion else value, spec)
    except (ArithmeticError, TypeError, ValueError):
        return _FAILS


def _text_size(items: Any) -> int:
    return sum(len(item) for item in items if isinstance(item, str | bytes))


def iterated(value: Value) -> Value:
    """The items of a short `range(...)` or of a dict's view, and any other value as it is."""
    match value:
        case Called(Method(of=dict(mapping), name="keys" | "values" as view)):
            return list(getattr(mapping, view)())
    if isinstance(value, Called) and external_name(value.function) == "builtins.range" and not value.open:
        bounds = [one for one in value.arguments if type(one) is int and abs(one) <= _MAX_ITEMS]
        if 0 < len(bounds) == len(value.arguments) <= 3 and bounds[2:] != [0]:
            return list(range(*bounds))
    return value


def index(base: Value, item: Value) -> Value:
    if isinstance(base, dict) and is_key(item):
        return base.get(item, _FAILS)
    if isinstance(base, list | tuple | str) and isinstance(item, int):
        return base[item] if -len(base) <= item < len(base) else _FAILS
    return (
        base if isinstance(base, Unknown) else Unknown(why_unknown(item if isinstance(base, dict) else base))
    )


def call(called: Called, budget: Budget) -> Value:
    """The result if the function is pure and its arguments are known, else `called` itself."""
    try:
        if isinstance(called.function, Method):
            return _bounded(_call_method(called.function.of, called.function.name, called), budget)
        return _bounded(_call_function(external_name(called.function), called), budget)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return _FAILS


def _call_function(name: str, called: Called) -> Value:
    arguments, keywords = called.arguments, called.keywords
    if name in _OF_SCALARS:
        plain = all(type(one) in _SCALARS or one is datetime.UTC for one in (*arguments, *keywords.values()))
        return _OF_SCALARS[name](*arguments, **keywords) if plain else called
    if name in ("builtins.dict", "pydantic.ConfigDict"):
        known = all(isinstance(argument, dict) for argument in arguments)
        return dict(*arguments, **keywords) if known else called
    if keywords or not name.startswith("builtins."):
        return called
    name = name.removeprefix("builtins.")
    items: Any = iterated(arguments[0]) if arguments else ()
    if len(arguments) > 1 or not isinstance(items, list | tuple | dict | set | frozenset | str):
        return called
    if name == "len":
        return len(items)
    if name == "sorted" and all(type(item) in _SCALARS for item in items):
        return sorted(items)
    if name in ("set", "frozenset") or (name in ("list", "tuple") and not isinstance(items, set | frozenset)):
        return collect(name, list(items))
    return called


def _call_method(owner: Value, name: str, called: Called) -> Value:
    arguments, keywords = called.arguments, called.keywords
    plain = all(type(one) in _SCALARS for one in (*arguments, *keywords.values()))
    if isinstance(owner, str):
        if name in _TEXT_METHODS and plain:
            return getattr(owner, name)(*arguments, **keywords)
        if name == "format" and plain and not re.search(r"\{[^{}]*[:.\[]", owner):
            longest = _text_size((*arguments, *keywords.values()))
            return (
                owner.format(*arguments, **keywords)
                if owner.count("{") * longest <= _MAX_LENGTH
                else _TOO_LARGE
            )
        if (
            name == "join"
            and len(arguments) == 1
            and isinstance(items := iterated(arguments[0]), list | tuple | dict)
        ):
            fits = _text_size(items) + len(owner) * len(items) <= _MAX_LENGTH
            return owner.join(items) if fits else _TOO_LARGE
    elif isinstance(owner, dict) and plain and name in ("copy", "get"):
        return getattr(owner, name)(*arguments)
    return called
