"""Reads `Field(...)` and the other things that `Annotated` can carry."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from b4c.analysis import known
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.typeforms import annotated
from b4c.analysis.values import (
    AppClass,
    Called,
    External,
    Value,
    callee_name,
    described,
    why_unknown,
)

from .class_body import is_plain_class
from .shape import Deferred


class Constraint(NamedTuple):
    name: str  # the keyword of `Field`
    value: Value


class Validator:
    """A function that runs before, after or around the type's own validation."""


class FieldInfo(NamedTuple):
    """The keywords of a `Field` that are not constraints."""

    attributes: dict[str, Value]


Step = Constraint | Validator | FieldInfo

_BOUNDS = ("gt", "ge", "lt", "le")
_CONSTRAINTS = (
    *("pattern", "coerce_numbers_to_str", "strict", *_BOUNDS, "multiple_of", "min_length", "max_length"),
    *("allow_inf_nan", "max_digits", "decimal_places", "union_mode", "fail_fast"),
)
_ATTRIBUTES = frozenset(
    {
        "alias",
        "default",
        "default_factory",
        "deprecated",
        "description",
        "discriminator",
        "examples",
        "exclude",
    }
    | {"exclude_if", "frozen", "json_schema_extra", "kw_only", "repr", "serialization_alias", "title"}
    | {"validate_default", "validation_alias"}
)
FIELD_KEYWORDS = _ATTRIBUTES | {*_CONSTRAINTS, "alias_priority", "field_title_generator", "init", "init_var"}
_STRING_OPTIONS = (
    "strip_whitespace",
    "to_upper",
    "to_lower",
    "strict",
    "min_length",
    "max_length",
    "pattern",
)
_KNOWN_CONSTRAINTS = frozenset({*_CONSTRAINTS, *_STRING_OPTIONS})
# Markers, to the constraints that their arguments set, in positional order.
_MARKERS: dict[str, tuple[str, ...]] = {
    **{f"annotated_types.{name.title()}": (name,) for name in _BOUNDS},
    "annotated_types.Interval": _BOUNDS,
    "annotated_types.MultipleOf": ("multiple_of",),
    "annotated_types.MinLen": ("min_length",),
    "annotated_types.MaxLen": ("max_length",),
    "annotated_types.Len": ("min_length", "max_length"),
    "pydantic.StringConstraints": _STRING_OPTIONS,
    "pydantic.Strict": ("strict",),
    "pydantic.AllowInfNan": ("allow_inf_nan",),
}
_VALIDATORS = frozenset({"pydantic.AfterValidator", "pydantic.BeforeValidator", "pydantic.WrapValidator"})
_INERT_CALLS = frozenset({"pydantic.PlainSerializer", "pydantic.WrapSerializer", "typing.Doc"})
_INERT_BUILTINS = frozenset({"all", "any", "max", "min", "sum"})
_CONSTRAINED = {
    **{f"pydantic.con{name}": f"builtins.{name}" for name in ("bytes", "float", "int", "str")},
    "pydantic.condate": "datetime.date",
    "pydantic.condecimal": "decimal.Decimal",
}
_SIGNED = {
    f"pydantic.{sign}{number.title()}": (f"builtins.{number}", bound)
    for sign, bound in (("Positive", "gt"), ("Negative", "lt"), ("NonNegative", "ge"), ("NonPositive", "le"))
    for number in ("int", "float")
}


def spelled_out(value: Value) -> Value:
    """The `Annotated` type that a shorthand such as `PositiveInt` or `constr(...)` stands for."""
    if isinstance(value, External) and value.name in _SIGNED:
        base, bound = _SIGNED[value.name]
        return annotated(External(base), [Constraint(bound, 0)])
    if not isinstance(value, Called) or value.open or value.arguments:
        return value
    name = callee_name(value)
    if name in _CONSTRAINED and value.keywords.keys() <= _KNOWN_CONSTRAINTS:
        return annotated(
            External(_CONSTRAINED[name]), _constraints(value.keywords, name == "pydantic.conbytes")
        )
    return value


def is_field(value: Value) -> bool:
    return callee_name(value) == "pydantic.Field"


def read_metadata(items: Iterable[Value], evaluator: Evaluator) -> list[Step]:
    steps: list[Step] = []
    for item in items:
        name = callee_name(item)
        if isinstance(item, Constraint):
            steps.append(item)
        elif not isinstance(item, Called) or item.open:
            if not _is_inert(item):
                raise Deferred(why_unknown(item))
        elif name == "pydantic.Field":
            steps += read_field(item)
        elif name in _MARKERS and item.keywords.keys() <= _KNOWN_CONSTRAINTS:
            given = dict(zip(_MARKERS[name], item.arguments, strict=False)) | item.keywords
            steps += _constraints(given, sized=name == "annotated_types.Len")
        elif name == "pydantic.Discriminator" and [type(one) for one in item.arguments] == [str]:
            steps.append(FieldInfo({"discriminator": item.arguments[0]}))
        elif name in _VALIDATORS and len(item.arguments) <= 1 and item.keywords.keys() <= {"func"}:
            steps.append(Validator())
        elif name not in _INERT_CALLS and not (
            isinstance(item.function, AppClass) and is_plain_class(item.function, evaluator)
        ):
            raise Deferred(why_unknown(item))
    return steps


def _constraints(given: dict[str, Value], sized: bool) -> list[Step]:
    """`sized` is for `Len`, which leaves out a minimum of zero. `conbytes` uses it too."""
    return [
        Constraint(name, value)
        for name, value in given.items()
        if value is not None and not (sized and name == "min_length" and value == 0)
    ]


def read_field(call: Called) -> list[Step]:
    if call.open or len(call.arguments) > 1:
        raise Deferred("the arguments of a `Field` are computed")
    given = dict(zip(("default",), call.arguments, strict=False)) | call.keywords
    for old, new in (("min_items", "min_length"), ("max_items", "max_length")):
        if (value := given.pop(old, None)) is not None and given.get(new) is None:
            given[new] = value
    if given.get("default") is ...:
        del given["default"]
    if given.get("validation_alias") is None:
        given.pop("validation_alias", None)
        if "alias" in given:
            given["validation_alias"] = given["alias"]
    if "example" in given and "json_schema_extra" not in given:  # deprecated, and still common
        given["json_schema_extra"] = {"example": given.pop("example")}
    constraints = [
        Constraint(name, value) for name in _CONSTRAINTS if (value := given.pop(name, None)) is not None
    ]
    if unknown := [name for name in given if name not in _ATTRIBUTES]:
        raise Deferred(f"a `Field` is given `{unknown[0]}`")
    return [*constraints, FieldInfo(given)]


def _is_inert(item: Value) -> bool:
    """Notes and reducers: pydantic ignores whatever has no hooks."""
    if isinstance(item, External):
        builtin = item.package == "builtins" and item.last in _INERT_BUILTINS
        return builtin or item.package == "operator" or known.from_langchain(item, "add_messages")
    return item is ... or described(item) not in (None, "a class")
