"""Builds type values as `typing` does: flat unions, flat `Annotated`, and substitution."""

from collections.abc import Iterable, Mapping

from .syntax.expressions import parse_annotation
from .values import (
    Applied,
    Budget,
    Called,
    External,
    Forward,
    NamedAlias,
    Site,
    TypeVariable,
    Unknown,
    Value,
    external_name,
    identity,
)

ANY = External("typing.Any")
ANNOTATED = External("typing.Annotated")
LITERAL = External("typing.Literal")
UNION = External("typing.Union")

Substitution = Mapping[Value, Value]


def quoted(value: Value, place: Site) -> Value:
    """A string where a type belongs is a forward reference."""
    return Forward(parse_annotation(value), place) if isinstance(value, str) else value


def arguments_of(value: Value, origin: External) -> tuple[Value, ...] | None:
    return value.arguments if isinstance(value, Applied) and value.origin == origin else None


def split_annotated(value: Value) -> tuple[Value, tuple[Value, ...]]:
    arguments = arguments_of(value, ANNOTATED)
    return (arguments[0], arguments[1:]) if arguments else (value, ())


def annotated(base: Value, metadata: Iterable[Value]) -> Applied:
    return Applied(ANNOTATED, (*(arguments_of(base, ANNOTATED) or (base,)), *metadata))


def union(members: Iterable[Value], budget: Budget) -> Value:
    flat = _distinct(members, UNION, budget)
    return flat[0] if len(flat) == 1 else Applied(UNION, flat)


def _distinct(members: Iterable[Value], origin: External, budget: Budget) -> tuple[Value, ...]:
    flat = (one for member in members for one in arguments_of(member, origin) or (member,))
    return tuple({identity(one, budget): one for one in flat}.values())


def subscript(base: Value, item: Value, place: Site, budget: Budget) -> Value:
    items = item if type(item) is tuple else (item,)
    if base == LITERAL:
        return Applied(LITERAL, _distinct(items, LITERAL, budget))
    if base == ANNOTATED and items:
        return annotated(quoted(items[0], place), items[1:])
    arguments = tuple(quoted(one, place) for one in items)
    if base == UNION and arguments:
        return union(arguments, budget)
    if external_name(base) == "typing.Optional" and len(arguments) == 1:
        return union((*arguments, None), budget)
    if isinstance(base, Applied):  # a generic alias, such as `Pair = tuple[T, T]`
        variables = free_variables(base, budget)
        if len(variables) != len(arguments):
            return Unknown("a generic alias is given the wrong number of arguments")
        return substitute(base, dict(zip(variables, arguments, strict=True)), budget)
    return Applied(base, arguments)


def rebuild(value: Applied, arguments: tuple[Value, ...], budget: Budget) -> Value:
    """`value` with other type arguments. See `type_arguments`."""
    if value.origin == UNION:
        return union(arguments, budget)
    if value.origin == ANNOTATED:
        return annotated(arguments[0], value.arguments[1:])
    return value if value.origin == LITERAL else Applied(value.origin, arguments)


def type_arguments(value: Applied) -> tuple[Value, ...]:
    """The arguments that are types, rather than metadata or literal values."""
    if value.origin == LITERAL:
        return ()
    return value.arguments[:1] if value.origin == ANNOTATED else value.arguments


def free_variables(value: Value, budget: Budget) -> list[Value]:
    budget.spend()
    if isinstance(value, Applied):
        return list(dict.fromkeys(v for one in type_arguments(value) for v in free_variables(one, budget)))
    return [value] if isinstance(value, TypeVariable) else []


def substitute(value: Value, variables: Substitution, budget: Budget) -> Value:
    budget.spend()
    if isinstance(value, Applied):
        return rebuild(
            value, tuple(substitute(one, variables, budget) for one in type_arguments(value)), budget
        )
    return variables.get(value, value) if isinstance(value, TypeVariable) else value


def construct(call: Called) -> Value:
    """The value of a call that makes a type, else `call` itself."""
    name, keywords, place = external_name(call.function), call.keywords, call.place
    match name, call.arguments:
        case "typing.TypeVar", (str(label), *constraints):
            fallback = keywords.get("bound") or ANY
            if constraints:
                fallback = Applied(UNION, tuple(quoted(one, place) for one in constraints))
            return TypeVariable(label, quoted(keywords.get("default", fallback), place), place)
        case "typing.TypeAliasType", (str(label), value):
            parameters = keywords.get("type_params", ())
            if isinstance(parameters, tuple):
                return NamedAlias(label, quoted(value, place), parameters, place)
        case "typing.ForwardRef", (str(text),) if not keywords:
            return quoted(text, place)
        case "pydantic.conlist" | "pydantic.conset" | "pydantic.confrozenset", (item,):
            # Spelled out here, so that type variables and quoted names in the item are reached.
            collection = External(name.replace("pydantic.con", "builtins."))
            length = Called(External("annotated_types.Len"), (), keywords, place)
            return annotated(Applied(collection, (quoted(item, place),)), [length])
        case "typing.cast", (_, value):
            return value
        case "typing.get_args", (value,) if (choices := arguments_of(value, LITERAL)) is not None:
            return choices
        case "builtins.type", (None,):
            return External("types.NoneType")
    return call
