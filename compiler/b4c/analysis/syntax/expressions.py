"""Lowers libcst expressions to `nodes`."""

import ast
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal

import libcst as cst

from . import nodes

_MAX_DEPTH = 40
_MAX_QUOTED = 4_000  # characters of an annotation in a string; libcst is safe with any text this short
_KEYWORDS = {"True": True, "False": False, "None": None}
OPAQUE = nodes.Opaque()


def lower(node: cst.BaseExpression, depth: int = 0) -> nodes.Expr:
    rule = _RULES.get(type(node))
    return rule(node, depth + 1) if rule and depth < _MAX_DEPTH else OPAQUE


@lru_cache(maxsize=1_024)
def parse_annotation(text: str) -> nodes.Expr | None:
    """The expression in a quoted annotation, or None if it holds none."""
    if len(text) > _MAX_QUOTED:
        return OPAQUE
    source = f"({text.strip()}\n)"
    try:
        ast.parse(source, mode="eval")
        return lower(cst.parse_expression(source))
    except (SyntaxError, ValueError):
        return None
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError, MemoryError):
        return OPAQUE


def identifier(node: cst.Name) -> str:
    return node.value if node.value.isascii() else unicodedata.normalize("NFKC", node.value)


def arguments(
    given: Sequence[cst.Arg], depth: int = 0
) -> tuple[tuple[nodes.Expr, ...], tuple[tuple[str | None, nodes.Expr], ...]]:
    positional: list[nodes.Expr] = []
    keywords: list[tuple[str | None, nodes.Expr]] = []
    for argument in given:
        value = lower(argument.value, depth)
        if argument.keyword or argument.star == "**":
            keywords.append((identifier(argument.keyword) if argument.keyword else None, value))
        else:
            positional.append(nodes.Starred(value) if argument.star else value)
    return tuple(positional), tuple(keywords)


def parameters(given: cst.Parameters, depth: int = 0) -> tuple[nodes.Parameter, ...]:
    groups: list[tuple[Literal["positional", "keyword", "*", "**"], Sequence[object]]] = [
        ("positional", [*given.posonly_params, *given.params]),
        ("*", [given.star_arg]),
        ("keyword", given.kwonly_params),
        ("**", [given.star_kwarg]),
    ]
    return tuple(
        nodes.Parameter(
            identifier(one.name),
            kind,
            lower(one.annotation.annotation, depth) if one.annotation else None,
            lower(one.default, depth) if one.default else None,
        )
        for kind, group in groups
        for one in group
        if type(one) is cst.Param
    )


def _name(node: cst.Name, depth: int) -> nodes.Expr:
    return (
        nodes.Constant(_KEYWORDS[node.value])
        if node.value in _KEYWORDS
        else nodes.Identifier(identifier(node))
    )


def _integer(node: cst.Integer, depth: int) -> nodes.Expr:
    return nodes.Constant(int(node.value, 0)) if len(node.value) < 300 else OPAQUE


def _string(node: cst.SimpleString, depth: int) -> nodes.Expr:
    plain = node.value[0] in "'\"" and "\\" not in node.value
    return nodes.Constant(node.raw_value if plain else node.evaluated_value)


def _concatenation(node: cst.ConcatenatedString, depth: int) -> nodes.Expr:
    pieces: list[nodes.Expr] = []
    rest: cst.BaseExpression = node
    while isinstance(rest, cst.ConcatenatedString):
        pieces.append(lower(rest.left, depth))
        rest = rest.right
    pieces.append(lower(rest, depth))
    texts = [p.value for p in pieces if isinstance(p, nodes.Constant) and isinstance(p.value, str)]
    if len(texts) == len(pieces):
        return nodes.Constant("".join(texts))
    return nodes.Operation("Add", tuple(pieces))


def _formatted(node: cst.FormattedString, depth: int) -> nodes.Expr:
    parts: list[str | nodes.Interpolation] = []
    for part in node.parts:
        if isinstance(part, cst.FormattedStringText):
            if (text := _unescape(part.value, node)) is None:
                return OPAQUE
            parts.append(text)
        elif isinstance(part, cst.FormattedStringExpression):
            spec = [
                piece.value for piece in part.format_spec or () if isinstance(piece, cst.FormattedStringText)
            ]
            if part.equal or len(spec) != len(part.format_spec or ()):
                return OPAQUE
            parts.append(nodes.Interpolation(lower(part.expression, depth), part.conversion, "".join(spec)))
    return nodes.FString(tuple(parts))


def _unescape(text: str, string: cst.FormattedString) -> str | None:
    # The space keeps a final quote or backslash away from the closing quote.
    try:
        parsed = ast.parse(f"{string.start}{text} {string.end}", mode="eval").body
    except SyntaxError:
        return None
    match parsed:
        case ast.JoinedStr([ast.Constant(str(value))]):
            return value[:-1]
    return None


def _subscript(node: cst.Subscript, depth: int) -> nodes.Expr:
    items: list[nodes.Expr] = []
    for element in node.slice:
        if not isinstance(element.slice, cst.Index):
            return OPAQUE
        item = lower(element.slice.value, depth)
        items.append(nodes.Starred(item) if element.slice.star else item)
    single = len(items) == 1 and not isinstance(items[0], nodes.Starred)
    if single and not isinstance(node.slice[0].comma, cst.Comma):
        return nodes.Subscript(lower(node.value, depth), items[0])
    return nodes.Subscript(lower(node.value, depth), nodes.Display("tuple", tuple(items)))


def _display(kind: Literal["list", "tuple", "set"]) -> Callable[[Any, int], nodes.Expr]:
    def rule(node: cst.List | cst.Tuple | cst.Set, depth: int) -> nodes.Expr:
        items = ((type(item) is cst.StarredElement, lower(item.value, depth)) for item in node.elements)
        return nodes.Display(kind, tuple(nodes.Starred(item) if star else item for star, item in items))

    return rule


def _dict(node: cst.Dict, depth: int) -> nodes.Expr:
    return nodes.DictDisplay(
        tuple(
            (lower(item.key, depth) if isinstance(item, cst.DictElement) else None, lower(item.value, depth))
            for item in node.elements
        )
    )


def _binary(node: cst.BinaryOperation | cst.BooleanOperation, depth: int) -> nodes.Expr:
    operator = type(node.operator)
    operands = []
    rest: Any = node
    while type(rest) is type(node) and type(rest.operator) is operator:
        operands.append(lower(rest.right, depth))
        rest = rest.left
    return nodes.Operation(operator.__name__, (lower(rest, depth), *reversed(operands)))


def _unary(node: cst.UnaryOperation, depth: int) -> nodes.Expr:
    return nodes.Operation(type(node.operator).__name__, (lower(node.expression, depth),))


_RULES: dict[type, Callable[[Any, int], nodes.Expr]] = {
    cst.Name: _name,
    cst.Integer: _integer,
    cst.Float: lambda node, depth: nodes.Constant(float(node.value)),
    cst.Ellipsis: lambda node, depth: nodes.Constant(...),
    cst.SimpleString: _string,
    cst.ConcatenatedString: _concatenation,
    cst.FormattedString: _formatted,
    cst.Attribute: lambda node, depth: nodes.Attribute(lower(node.value, depth), identifier(node.attr)),
    cst.Subscript: _subscript,
    cst.Call: lambda node, depth: nodes.FunctionCall(lower(node.func, depth), *arguments(node.args, depth)),
    cst.List: _display("list"),
    cst.Tuple: _display("tuple"),
    cst.Set: _display("set"),
    cst.Dict: _dict,
    cst.BinaryOperation: _binary,
    cst.BooleanOperation: _binary,
    cst.UnaryOperation: _unary,
    cst.Lambda: lambda node, depth: nodes.Lambda(parameters(node.params, depth)),
}
