"""What an expression can be known to be, without running it.

A value is a plain Python constant or container, or one of the classes here.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from b4c.diagnostics import Anchor

from .syntax import nodes

Value: TypeAlias = object
END = sys.maxsize  # the order of whatever happens after a module has run


class Site(NamedTuple):
    """Where an expression stands, and so what its names mean."""

    module: nodes.Module
    order: int = END
    anchor: Anchor = ()
    cls: AppClass | None = None
    lazy: bool = False  # a quoted or postponed annotation, evaluated at `order` or at any time after
    type_parameters: Mapping[str, Value] = {}


@dataclass(eq=False)
class Unknown:
    reason: str  # completes "... because"


@dataclass(eq=False)
class Missing(Unknown):
    """A name that is certainly not defined."""

    name: str
    choices: tuple[str, ...]


@dataclass(eq=False)
class Method(Unknown):
    """An attribute of something that only exists at run time."""

    of: Value
    name: str


@dataclass(frozen=True)
class External:
    """Something from outside the app, by its canonical dotted name."""

    name: str

    @cached_property
    def package(self) -> str:
        return self.name.partition(".")[0]

    @property
    def last(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class AppModule:
    path: str  # without `.py`; a package's folder
    file: str | None  # None for a folder with no `__init__.py`


@dataclass(eq=False)
class AppFunction:
    node: nodes.Function
    place: Site


@dataclass(eq=False)
class AppClass:
    node: nodes.Class
    place: Site


@dataclass(eq=False)
class TypeVariable:
    name: str
    fallback: Value  # the type that stands for it when nothing is substituted
    place: Site


@dataclass(eq=False)
class NamedAlias:
    """`type X = ...` or `TypeAliasType(...)`."""

    name: str
    value: Value
    parameters: tuple[Value, ...]
    place: Site


@dataclass(eq=False)
class Applied:
    """A subscripted type, or a union."""

    origin: Value
    arguments: tuple[Value, ...]


@dataclass(eq=False)
class Forward:
    """A type that is evaluated later: a quoted one, or the right side of `type X =`."""

    expression: nodes.Expr | None  # None if the text is not an expression
    place: Site


@dataclass(eq=False)
class Called:
    """The result of a call that is not folded, such as `Field(...)` or `Agent(...)`."""

    function: Value
    arguments: tuple[Value, ...]
    keywords: dict[str, Value]
    place: Site
    open: bool = False  # an unknown `*` or `**` spread may add to the arguments


@dataclass(eq=False)
class Member:
    enum: Value = field(repr=False)
    name: str
    value: Value
    mixin: type | None  # `str` or `int`, if the member is also one of those


class TooComplex(Exception):
    """The unit has used up its budget."""


class Budget:
    """Bounds the work for one unit: a few lines of aliases or constants can describe an enormous value."""

    def __init__(self, steps: int = 400_000) -> None:
        self._left = steps

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise TooComplex("its types or constants are too large to work out")


def external_name(value: Value) -> str:
    return value.name if isinstance(value, External) else ""


def callee_name(value: Value) -> str:
    return external_name(value.function) if isinstance(value, Called) else ""


def origin_of(value: Value) -> Value:
    return value.origin if isinstance(value, Applied) else value


def identity(value: Value, budget: Budget) -> Hashable:
    """Equal for two values only if they are certainly interchangeable."""
    budget.spend()
    if isinstance(value, Applied):
        return identity(value.origin, budget), identity(value.arguments, budget)
    if isinstance(value, Called) and not value.open:
        return Called, identity([value.function, value.arguments, value.keywords], budget)
    if isinstance(value, list | tuple):
        return type(value), *(identity(item, budget) for item in value)
    if isinstance(value, dict):
        return dict, identity(list(value.items()), budget)
    if isinstance(value, set | frozenset):
        return type(value), frozenset(identity(item, budget) for item in value)
    return type(value), value


def why_unknown(value: Value) -> str:
    """Why a value is not a constant, in words that complete "... because"."""
    while isinstance(value, Called) and isinstance(value.function, Called):
        value = value.function
    if isinstance(value, Unknown):
        return value.reason
    if isinstance(value, External):
        return f"`{value.name.removeprefix('builtins.')}` is defined outside the app"
    if isinstance(value, Called) and isinstance(value.function, External | AppFunction | AppClass):
        function = value.function
        name = function.last if isinstance(function, External) else function.node.name
        return f"it depends on a call to `{name}`"
    return "it depends on a computed value"


def described(value: Value) -> str | None:
    """What a value certainly is, for a message. None if it could be anything."""
    if isinstance(value, AppFunction | nodes.Lambda):
        return None if isinstance(value, AppFunction) and value.node.decorators else "a function"
    if isinstance(value, AppClass):
        return None if value.node.decorators else "a class"
    if isinstance(value, AppModule):
        return "a module"
    if value is None:
        return "`None`"
    if type(value) in (bool, int, float, str, bytes, list, tuple, dict, set):
        return {int: "a number", float: "a number", str: "a string"}.get(
            type(value), f"a {type(value).__name__}"
        )
    return None
