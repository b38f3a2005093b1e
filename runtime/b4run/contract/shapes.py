"""A small vocabulary for describing option values, for values that may be only partly known."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from types import NoneType
from typing import Final, Literal, NamedTuple, Required, get_args, get_origin, is_typeddict

from .codes import Code
from .hints import suggest


class Unfolded(Enum):
    VALUE = "unknown"


UNKNOWN: Final = Unfolded.VALUE
"""Stands for what the compiler could not fold. Every rule accepts it; start-up sees the real value."""

Path = tuple[str, ...]


class Problem(NamedTuple):
    code: Code
    path: Path  # the option, then keys inside it
    message: str
    hint: str


Fault = tuple[Path, str, str]  # where, what is wrong, and a hint
Shape = Callable[[object, Path], Iterator[Fault]]


def label(path: Path) -> str:
    return "`" + ".".join(path) + "`"


def shown(value: object) -> str:
    """Plain values as they are; others by type, because an object's repr can hold a secret."""
    if value is None or isinstance(value, bool | int | float | str):
        return repr(value)[:60]
    return f"a {type(value).__name__}"


def satisfying(test: Callable[[object], bool], wanted: str) -> Shape:
    def shape(value: object, path: Path) -> Iterator[Fault]:
        if value is not UNKNOWN and not test(value):
            yield path, f"{label(path)} cannot be {shown(value)}", f"It must be {wanted}."

    return shape


def whole_number(minimum: int) -> Shape:
    return satisfying(
        lambda value: type(value) is int and value >= minimum, f"a whole number of at least {minimum}"
    )


def one_of(*choices: str) -> Shape:
    def shape(value: object, path: Path) -> Iterator[Fault]:
        if value is not UNKNOWN and value not in choices:
            yield path, f"{label(path)} cannot be {shown(value)}", suggest(str(value), choices)

    return shape


def optional(inner: Shape) -> Shape:
    return lambda value, path: iter(()) if value is None else inner(value, path)


def list_of(item: Shape) -> Shape:
    def shape(value: object, path: Path) -> Iterator[Fault]:
        if isinstance(value, list | tuple):
            for member in value:
                yield from item(member, path)
        elif value is not UNKNOWN:
            yield path, f"{label(path)} cannot be {shown(value)}", "It must be a list."

    return shape


def mapping_of(item: Shape) -> Shape:
    """A dict with any names as its keys."""

    def shape(value: object, path: Path) -> Iterator[Fault]:
        if not isinstance(value, Mapping):
            yield from MAPPING(value, path)
            return
        for key, member in value.items():
            if isinstance(key, str):
                yield from item(member, (*path, key))
            else:
                yield path, f"a key of {label(path)} cannot be {shown(key)}", "It must be a string."

    return shape


def record(**fields: Shape) -> Shape:
    """A dict whose keys are all optional."""

    def shape(value: object, path: Path) -> Iterator[Fault]:
        if not isinstance(value, Mapping):
            yield from MAPPING(value, path)
            return
        for key, member in value.items():
            inside = (*path, str(key))
            if key in fields:
                yield from fields[key](member, inside)
            else:
                yield inside, f"there is no option {label(inside)}", suggest(str(key), fields)

    return shape


TEXT = satisfying(lambda value: isinstance(value, str), "a string")
NAMES = list_of(
    satisfying(lambda value: isinstance(value, str) and bool(value.strip()), "a non-empty string")
)
FUNCTION = satisfying(callable, "a function")
ANYTHING = satisfying(lambda value: True, "anything")
FLAG = satisfying(lambda value: isinstance(value, bool), "`True` or `False`")
MAPPING = satisfying(lambda value: isinstance(value, Mapping), "a dict")
SECONDS = satisfying(
    lambda value: isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf,
    "a number of seconds, zero or more",
)
MODEL = satisfying(
    lambda value: bool(value.strip()) if isinstance(value, str) else hasattr(value, "bind_tools"),
    'a model id such as "gpt-5-mini", or a LangChain chat model',
)
NUMBER = satisfying(
    lambda value: type(value) in (int, float) and 0 <= value < math.inf,  # type: ignore[operator]
    "a number, zero or more",
)
_BY_TYPE: dict[object, Shape] = {
    bool: FLAG,
    str: TEXT,
    int: whole_number(1),
    float: NUMBER,
    Sequence[str]: NAMES,
}


def shape_of(declared: type, /, **rules: Shape) -> Shape:
    """The shape of a TypedDict or a dataclass, from its annotations.

    `rules` are for the fields whose types do not say enough. An `int` is otherwise at least 1.
    """
    fields = declared.__annotations__
    if stray := rules.keys() - fields.keys():
        raise TypeError(f"{declared.__name__} has no field {min(stray)}")
    return record(**{name: _field_shape(name, each, rules.get(name)) for name, each in fields.items()})


def _field_shape(name: str, annotation: object, rule: Shape | None) -> Shape:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Required:
        return _field_shape(name, members[0], rule)
    if NoneType in members:
        return optional(rule or _field_shape(name, members[0], None))
    if rule:
        return rule
    if origin is Literal:
        return one_of(*members)
    if origin is Callable:
        return FUNCTION
    if isinstance(annotation, type) and is_typeddict(annotation):
        return shape_of(annotation)
    if annotation not in _BY_TYPE:
        raise TypeError(f"the field {name} needs a rule, because its type has no shape")
    return SECONDS if annotation is float and name.endswith("_seconds") else _BY_TYPE[annotation]


PARAM_VALUES = {
    "one": "a non-empty string",
    "rest": "a non-empty list of strings",
    "optional_rest": "a list of strings",
}


def fits_param(value: object, kind: str) -> bool:
    """Whether it can be the value of a route's parameter, in a run's input or a schedule's."""
    if value is UNKNOWN:
        return True
    if kind == "one":
        return isinstance(value, str) and bool(value)
    strings = isinstance(value, list | tuple) and all(isinstance(x, str) or x is UNKNOWN for x in value)
    return strings and (bool(value) or kind == "optional_rest")
