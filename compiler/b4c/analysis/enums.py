"""The members of the app's enums."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .syntax import nodes
from .values import AppClass, Called, Member, Unknown, Value, callee_name, external_name, why_unknown

if TYPE_CHECKING:
    from .evaluator import Evaluator

# Outside bases, to the type that members also have.
_KINDS: dict[frozenset[str], type | None] = {
    frozenset({"enum.Enum"}): None,
    frozenset({"enum.StrEnum"}): str,
    frozenset({"enum.IntEnum"}): int,
    frozenset({"enum.Enum", "builtins.str"}): str,
    frozenset({"enum.Enum", "builtins.int"}): int,
    frozenset({"enum.Enum", "builtins.float"}): float,
}
_BASES = frozenset({"enum.Enum", "enum.StrEnum", "enum.IntEnum", "enum.Flag", "enum.IntFlag"})
_HARMLESS = frozenset(
    {"__str__", "__repr__", "__format__", "__lt__", "__le__", "__gt__", "__ge__", "__bool__", "_missing_"}
)
_METHOD_DECORATORS = frozenset(
    {
        "builtins.classmethod",
        "builtins.property",
        "builtins.staticmethod",
        "enum.property",
        "functools.cached_property",
    }
)


class _NotPlain(Exception):
    pass


def is_enum(evaluator: Evaluator, value: Value) -> bool:
    if isinstance(value, AppClass):
        return not _BASES.isdisjoint(evaluator.classes.lineage(value).outside)
    return callee_name(value) in _BASES


def members_of(evaluator: Evaluator, enum: Value) -> dict[str, Member] | Unknown:
    """By name, in order. An alias maps to the member that it repeats."""
    if enum not in evaluator.members:
        evaluator.members[enum] = Unknown("an enum is defined in terms of itself")
        try:
            if isinstance(enum, AppClass):
                evaluator.members[enum] = _members(enum, *_class_values(evaluator, enum))
            elif isinstance(enum, Called):
                evaluator.members[enum] = _members(enum, *_functional_values(enum))
        except _NotPlain as error:
            evaluator.members[enum] = Unknown(str(error))
    return evaluator.members[enum]


_AUTO = object()


def _class_values(evaluator: Evaluator, enum: AppClass) -> tuple[frozenset[str], dict[str, Value]]:
    lineage = evaluator.classes.lineage(enum)
    if lineage.unknown:
        raise _NotPlain(lineage.unknown)
    custom = _NotPlain(f"the enum `{enum.node.name}` customises its members")
    values: dict[str, Value] = {}
    for cls in lineage.order:
        own = evaluator.classes.lineage(cls)
        decorated = any(external_name(one) not in ("enum.unique", "typing.final") for one in own.decorators)
        if own.keywords or decorated or cls.node.body.irregular:
            raise custom
        for name, (binding, *others) in cls.node.body.bindings.items():
            if isinstance(method := binding.definition, nodes.Function):
                place = evaluator.body_of(cls)._replace(order=binding.order)
                decorators = {external_name(evaluator.evaluate(one, place)) for one in method.decorators}
                special = name in ("name", "value") or (name[0] == name[-1] == "_" and name not in _HARMLESS)
                if special or not decorators <= _METHOD_DECORATORS:
                    raise custom
            elif others or binding.when != "always" or name.startswith("_") or cls is not enum:
                raise custom
            else:
                value = evaluator.names.class_member(cls, name)
                values[name] = _AUTO if callee_name(value) == "enum.auto" else value
                if values[name] is _AUTO and not isinstance(binding.definition, nodes.FunctionCall):
                    raise custom
    return lineage.outside, values


def _functional_values(call: Called) -> tuple[frozenset[str], dict[str, Value]]:
    names = call.arguments[1] if len(call.arguments) == 2 and not (call.keywords or call.open) else None
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    if not isinstance(names, list | tuple | dict) or not all(
        isinstance(n, str) and n[:1] != "_" for n in names
    ):
        raise _NotPlain("the members of an enum are computed")
    return frozenset({callee_name(call)}), names if isinstance(names, dict) else dict.fromkeys(names, _AUTO)


def _members(enum: Value, bases: frozenset[str], values: dict[str, Value]) -> dict[str, Member]:
    if bases not in _KINDS:
        raise _NotPlain("an enum is a flag, or mixes in another class")
    mixin = _KINDS[bases]
    members: dict[str, Member] = {}
    by_value: dict[Value, Member] = {}
    last: Value = 0  # None once `auto()` would count differently in different versions of Python
    for name, value in values.items():
        if value is _AUTO:
            if "enum.StrEnum" in bases:
                value = name.lower()
            elif type(last) is int:
                value = last + 1
            else:
                raise _NotPlain(
                    f"`auto()` for the member `{name}` follows values that are not rising integers"
                )
        rising = type(value) is int and type(last) is int and (value >= last or not members)
        last = value if rising else None
        if mixin and type(value) is int and "enum.StrEnum" not in bases:
            value = mixin(value)
        if type(value) not in ((mixin,) if mixin else (str, int, float, bool, type(None))):
            plain = isinstance(value, str | int | float | tuple | list | dict)
            raise _NotPlain(f"the enum member `{name}` is not a plain value" if plain else why_unknown(value))
        members[name] = by_value.setdefault(value, Member(enum, name, value, mixin))
    return members
