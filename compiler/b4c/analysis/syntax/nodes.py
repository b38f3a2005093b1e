"""What is kept of a module once its syntax tree is dropped."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias


class Identifier(NamedTuple):
    id: str


class Constant(NamedTuple):
    value: object


class Attribute(NamedTuple):
    base: Expr
    name: str


class Subscript(NamedTuple):
    base: Expr
    item: Expr


class FunctionCall(NamedTuple):
    function: Expr
    arguments: tuple[Expr, ...]
    keywords: tuple[tuple[str | None, Expr], ...]  # None is a `**spread`


class Starred(NamedTuple):
    value: Expr


class Display(NamedTuple):
    kind: Literal["list", "tuple", "set"]
    items: tuple[Expr, ...]


class DictDisplay(NamedTuple):
    pairs: tuple[tuple[Expr | None, Expr], ...]  # None is a `**spread`


class Operation(NamedTuple):
    operator: str  # libcst's name for it, such as `Add`
    operands: tuple[Expr, ...]  # one, or a run that is evaluated from the left


class Interpolation(NamedTuple):
    value: Expr
    conversion: str | None
    spec: str


class FString(NamedTuple):
    parts: tuple[str | Interpolation, ...]


class Lambda(NamedTuple):
    parameters: tuple[Parameter, ...]


class Opaque:
    """An expression, or a way to bind a name, that analysis does not follow."""


Expr: TypeAlias = (
    Identifier
    | Constant
    | Attribute
    | Subscript
    | FunctionCall
    | Starred
    | Display
    | DictDisplay
    | Operation
    | FString
    | Lambda
    | Opaque
)


class Parameter(NamedTuple):
    name: str
    kind: Literal["positional", "keyword", "*", "**"]
    annotation: Expr | None
    default: Expr | None


class TypeParameter(NamedTuple):
    name: str
    bound: Expr | None
    default: Expr | None


class Function(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    decorators: tuple[Expr, ...]
    docstring: str | None
    is_async: bool
    type_parameters: tuple[TypeParameter, ...]
    returns: Expr | None


class Class(NamedTuple):
    name: str
    bases: tuple[Expr, ...]
    keywords: tuple[tuple[str | None, Expr], ...]
    decorators: tuple[Expr, ...]
    docstring: str | None
    body: LexicalScope
    type_parameters: tuple[TypeParameter, ...]


class TypeStatement(NamedTuple):
    name: str
    value: Expr
    type_parameters: tuple[TypeParameter, ...]


class Imported(NamedTuple):
    level: int
    module: str
    name: str | None  # None for `import module`, and `*` for a star import
    binds_root: bool = False  # `import a.b` binds `a`


class Deleted:
    """A `del` statement."""


Definition: TypeAlias = Expr | Function | Class | TypeStatement | Imported | Deleted

When = Literal["always", "maybe", "type_checking"]


class Binding(NamedTuple):
    name: str
    order: int  # counts up through the module, class bodies included
    definition: Definition
    when: When


class Declaration(NamedTuple):
    """An annotated name in a class body."""

    name: str
    order: int
    annotation: Expr
    value: Expr | None
    docstring: str | None = None


class LexicalScope(NamedTuple):
    bindings: Mapping[str, list[Binding]]  # star imports are under `*`
    declarations: tuple[Declaration, ...]
    irregular: bool  # a class body with control flow, calls or other effects


# A step of a touch's path. What may be the name of a module stands between the brackets.
CALL = "()"


def is_call(step: str) -> bool:
    return step.startswith("(")


def has_call(path: tuple[str, ...]) -> bool:
    return "(" in "".join(path)


class Touch(NamedTuple):
    """A place where the object behind a name may be changed."""

    path: tuple[str, ...] = ()  # the attributes and calls that lead from the name to the object
    inside: bool = False  # not the object itself, but something that it holds
    callee: tuple[str, ...] = ()  # it is only passed to the function with this dotted name
    how: Literal["", "assigned", "passed"] = ""  # the last attribute is set, or a call is made for its effect


class Module(NamedTuple):
    file: str
    scope: LexicalScope
    postponed: bool  # `from __future__ import annotations`
    unstable: frozenset[str]  # bound by a loop, `global`, `:=` and the like
    mutated: Mapping[str, set[str]]  # name to the attributes changed through it; "" is the object itself
    generators: frozenset[str]
    dynamic: bool  # writes to `globals()`, or runs `exec`
    touches: Mapping[str, set[Touch]]
    inner_imports: Mapping[str, set[Imported]]  # in functions and loops, by the name that they bind
