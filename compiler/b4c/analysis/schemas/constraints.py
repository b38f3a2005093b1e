"""Applies a constraint to a shape, where and how pydantic would."""

import math
from decimal import Decimal

from b4c.analysis.values import Budget, Called, Value, callee_name, why_unknown

from .data import encode
from .shape import Deferred, Shape

_NUMERIC = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "multiple_of": "multipleOf",
}
_LENGTH = {"min_length": "minLength", "max_length": "maxLength"}
_ITEMS = {"min_length": "minItems", "max_length": "maxItems"}
_TEXT_OPTIONS = ("coerce_numbers_to_str", "strip_whitespace", "to_lower", "to_upper")

# For each kind, the constraints that it checks itself, and their keywords. None leaves no trace.
_NATIVE: dict[str, dict[str, str | None]] = {
    "int": {**_NUMERIC, "strict": None},
    "float": {**_NUMERIC, "strict": None, "allow_inf_nan": None},
    "decimal": {**_NUMERIC, **dict.fromkeys(("strict", "allow_inf_nan", "max_digits", "decimal_places"))},
    "str": {**_LENGTH, "pattern": "pattern", "strict": None, **dict.fromkeys(_TEXT_OPTIONS)},
    "bytes": {**_LENGTH, "strict": None},
    "date": dict.fromkeys(("gt", "ge", "lt", "le", "strict")),
    "dict": {"min_length": "minProperties", "max_length": "maxProperties", "strict": None, "fail_fast": None},
    "generator": {**_ITEMS},
    "union": {"union_mode": None},
    **{kind: {**_ITEMS, "strict": None, "fail_fast": None} for kind in ("list", "array")},
    **{kind: {"strict": None} for kind in ("bool", "uuid")},
}
# On these, pydantic adds a validator for a bound or a length, and a keyword that depends on little else.
_WRAPPED = frozenset({"function", "sequence", "union", "checked-text"})


def constrain(shape: Shape, name: str, value: Value, budget: Budget) -> Shape:
    if shape.kind == "nullable" and shape.inner:
        return shape._replace(inner=constrain(shape.inner, name, value, budget))
    native = _NATIVE.get(shape.kind, {})
    if name in native:
        keyword = native[name]
        if keyword is None:
            return shape
        if shape.kind == "decimal":
            number, text = shape.json["anyOf"]
            bound = _number(float(value) if isinstance(value, Decimal) else value, budget)
            return shape._replace(json={"anyOf": [{**number, keyword: float(bound)}, text]})
        if name in _NUMERIC and isinstance(value, float) and math.isinf(value):
            return shape._replace(json={key: item for key, item in shape.json.items() if key != keyword})
        limit = _pattern(value, budget) if name == "pattern" else _number(value, budget)
        return shape._replace(json={**shape.json, keyword: limit})
    if shape.kind in _WRAPPED and (name in _NUMERIC or name in _LENGTH):
        core = shape
        while core.kind == "function" and core.inner:
            core = core.inner
        keyword = (_ITEMS if core.kind in ("list", "sequence") else _LENGTH).get(name, name)
        return Shape("function", inner=shape, updates={keyword: _number(value, budget)})
    if shape.kind in _WRAPPED and name in ("pattern", *_TEXT_OPTIONS):
        return Shape("fixed", shape.render())  # a later step checks it, which the schema does not show
    raise Deferred(f"`{name}` is applied to a type that does not check it itself")


def _number(value: Value, budget: Budget) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Deferred(why_unknown(value))
    encode(value, budget)  # refuses what JSON cannot hold
    return value


def _pattern(value: Value, budget: Budget) -> object:
    if isinstance(value, Called) and callee_name(value) == "re.compile" and value.arguments:
        value = value.arguments[0]
    if not isinstance(value, str):
        raise Deferred(why_unknown(value))
    return encode(value, budget)
