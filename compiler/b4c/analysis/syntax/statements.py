"""Lowers a module or class body to the names that it binds, and when."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import libcst as cst

from . import nodes
from .expressions import OPAQUE, arguments, identifier, lower, parameters

_OLDEST_PYTHON = (3, 11)
_STRINGS = (cst.SimpleString, cst.ConcatenatedString)

# Gives the statements that a name stands for, in a file that was cut into pieces.
_ParsePiece = Callable[[str], Sequence[cst.CSTNode] | None]


def lower_module(
    statements: Sequence[cst.CSTNode],
    parse_piece: _ParsePiece = lambda _: None,
    imports: Sequence[tuple[str, nodes.Imported]] = (),
) -> nodes.LexicalScope:
    """`imports` are those that come before the statements."""
    body = _Body(itertools.count(1), parse_piece, in_class=False)
    for name, imported in imports:
        body.bind(name, imported, "always")
    return body.scope(statements)


class _Body:
    def __init__(self, counter: Iterator[int], parse_piece: _ParsePiece, in_class: bool) -> None:
        self._parse_piece = parse_piece
        self._counter = counter
        self._in_class = in_class
        self._bindings: dict[str, list[nodes.Binding]] = {}
        self._declarations: list[nodes.Declaration] = []
        self._irregular = False

    def scope(self, statements: Sequence[cst.CSTNode]) -> nodes.LexicalScope:
        self._block(statements, "always")
        return nodes.LexicalScope(self._bindings, tuple(self._declarations), self._irregular)

    def bind(self, name: str, definition: nodes.Definition, when: nodes.When) -> int:
        order = next(self._counter)
        self._bindings.setdefault(name, []).append(nodes.Binding(name, order, definition, when))
        return order

    def _block(self, statements: Sequence[cst.CSTNode], when: nodes.When) -> None:
        declared = 0
        for node in self._expand(statements):
            before = len(self._declarations)
            if declared and (text := _string_statement(node)) is not None:
                self._declarations[-1] = self._declarations[-1]._replace(docstring=text)
            self._statement(node, when)
            declared = len(self._declarations) - before

    def _expand(self, statements: Sequence[cst.CSTNode]) -> Iterator[cst.CSTNode]:
        for node in _flatten(statements):
            value = node.value if type(node) is cst.Expr else None
            if type(value) is cst.Name and (piece := self._parse_piece(value.value)):
                yield from self._expand(piece)
            else:
                yield node

    def _statement(self, node: cst.CSTNode, when: nodes.When) -> None:
        # libcst's classes are abstract base classes, so `isinstance` is several times slower.
        if type(node) is cst.ImportFrom:
            self._import_from(node, when)
        elif type(node) is cst.AnnAssign:
            self._annotated(node, when)
        elif type(node) is cst.FunctionDef:
            self.bind(identifier(node.name), _function(node), when)
        elif type(node) is cst.ClassDef:
            self.bind(identifier(node.name), self._class(node), when)
        elif type(node) is cst.Assign:
            value = lower(node.value)
            for target in node.targets:
                self._assign(lower(target.target), value, when)
        elif type(node) is cst.Import:
            for alias in node.names:
                module, renamed = _dotted(alias.name), _renamed(alias)
                self.bind(
                    renamed or module.partition(".")[0], nodes.Imported(0, module, None, not renamed), when
                )
        elif type(node) is cst.AugAssign:
            operator = type(node.operator).__name__.removesuffix("Assign")
            changed = lower(node.target)
            self._assign(changed, nodes.Operation(operator, (changed, lower(node.value))), when)
        elif type(node) is cst.Del:
            self._assign(lower(node.target), nodes.Deleted(), when)
        elif type(node) is cst.TypeAlias:
            name = identifier(node.name)
            self.bind(name, nodes.TypeStatement(name, lower(node.value), _type_parameters(node)), when)
        elif type(node) is cst.If:
            self._if(node, when)
        elif type(node) is cst.Try or type(node) is cst.TryStar:
            for clause in (node, *node.handlers, node.orelse, node.finalbody):
                if clause:
                    self._block(clause.body.body, _maybe(when))
        elif type(node) is cst.With:
            self._block(node.body.body, _maybe(when))
        elif type(node) is cst.Expr:
            self._irregular |= type(node.value) is cst.Call
        elif type(node) in (cst.For, cst.While, cst.Match):
            self._irregular = True  # the survey has the names that they bind in a module

    def _if(self, node: cst.If, when: nodes.When) -> None:
        clause: cst.If | cst.Else | None = node
        while isinstance(clause, cst.If):
            test = lower(clause.test)
            outcome = _outcome(clause.test)
            if _is_type_checking(test):
                self._block(clause.body.body, "type_checking")
            elif (
                isinstance(test, nodes.Operation)
                and test.operator == "Not"
                and _is_type_checking(test.operands[0])
            ):
                self._block(clause.body.body, when)
                when = "type_checking"
            elif outcome is None:
                when = _maybe(when)
                self._block(clause.body.body, when)
            elif outcome:
                self._block(clause.body.body, when)
                return
            clause = clause.orelse
        if clause:
            self._block(clause.body.body, when)

    def _assign(self, target: nodes.Expr, value: nodes.Expr | nodes.Deleted, when: nodes.When) -> None:
        if isinstance(target, nodes.Identifier):
            self.bind(target.id, value, when)
        elif isinstance(target, nodes.Subscript | nodes.Attribute):
            self._irregular = True
        elif isinstance(target, nodes.Starred):
            self._assign(target.value, OPAQUE, when)
        elif isinstance(target, nodes.Display):
            # In `a, b = b, a` every value is read first. Constants are the case where that cannot matter.
            values = value.items if isinstance(value, nodes.Display) and value.kind != "set" else ()
            paired = len(values) == len(target.items) and all(type(v) is nodes.Constant for v in values)
            for index, item in enumerate(target.items):
                unpaired = value if isinstance(value, nodes.Deleted) else OPAQUE
                self._assign(item, values[index] if paired else unpaired, when)

    def _annotated(self, node: cst.AnnAssign, when: nodes.When) -> None:
        if type(node.target) is not cst.Name:
            return
        name = identifier(node.target)
        value = lower(node.value) if node.value else None
        order = next(self._counter) if value is None else self.bind(name, value, when)
        if self._in_class and when != "type_checking":
            self._irregular |= when == "maybe"
            self._declarations.append(
                nodes.Declaration(name, order, lower(node.annotation.annotation), value)
            )

    def _import_from(self, node: cst.ImportFrom, when: nodes.When) -> None:
        level, module = len(node.relative), _dotted(node.module) if node.module else ""
        if isinstance(node.names, cst.ImportStar):
            self.bind("*", nodes.Imported(level, module, "*"), when)
            return
        for alias in node.names:
            name = _dotted(alias.name)
            self.bind(_renamed(alias) or name, nodes.Imported(level, module, name), when)

    def _class(self, node: cst.ClassDef) -> nodes.Class:
        return nodes.Class(
            identifier(node.name),
            *arguments([*node.bases, *node.keywords]),
            tuple(lower(decorator.decorator) for decorator in node.decorators),
            _docstring(node.body),
            _Body(self._counter, self._parse_piece, in_class=True).scope(node.body.body),
            _type_parameters(node),
        )


def _function(node: cst.FunctionDef) -> nodes.Function:
    return nodes.Function(
        identifier(node.name),
        parameters(node.params),
        tuple(lower(decorator.decorator) for decorator in node.decorators),
        _docstring(node.body),
        node.asynchronous is not None,
        _type_parameters(node),
        lower(node.returns.annotation) if node.returns else None,
    )


def _type_parameters(node: cst.FunctionDef | cst.ClassDef | cst.TypeAlias) -> tuple[nodes.TypeParameter, ...]:
    found = []
    for one in node.type_parameters.params if node.type_parameters else ():
        bound: nodes.Expr | None = OPAQUE  # `*Ts` and `**P`
        if isinstance(one.param, cst.TypeVar):
            bound = lower(one.param.bound) if one.param.bound else None
        found.append(
            nodes.TypeParameter(
                identifier(one.param.name), bound, lower(one.default) if one.default else None
            )
        )
    return tuple(found)


def _flatten(statements: Sequence[cst.CSTNode]) -> Iterator[cst.CSTNode]:
    for statement in statements:
        if type(statement) is cst.SimpleStatementLine:
            yield from statement.body
        else:
            yield statement


def _docstring(body: cst.BaseSuite) -> str | None:
    return _string_statement(next(_flatten(body.body), None))


def _string_statement(node: cst.CSTNode | None) -> str | None:
    if type(node) is cst.Expr and type(node.value) in _STRINGS:
        text = lower(node.value)
        if isinstance(text, nodes.Constant) and isinstance(text.value, str):
            return text.value
    return None


def _dotted(node: cst.BaseExpression) -> str:
    parts = []
    while type(node) is cst.Attribute:
        parts.append(identifier(node.attr))
        node = node.value
    return ".".join([identifier(cst.ensure_type(node, cst.Name)), *reversed(parts)])


def _renamed(alias: cst.ImportAlias) -> str | None:
    return _dotted(alias.asname.name) if alias.asname else None


def _maybe(when: nodes.When) -> nodes.When:
    return "maybe" if when == "always" else when


def _is_type_checking(test: nodes.Expr) -> bool:
    return isinstance(test, nodes.Identifier | nodes.Attribute) and test[-1] == "TYPE_CHECKING"


def _outcome(test: cst.BaseExpression) -> bool | None:
    """The value of a test that is the same wherever a bundle runs."""
    if not isinstance(test, cst.Comparison) or len(test.comparisons) != 1:
        return None
    operator = type(test.comparisons[0].operator)
    match lower(test.left), lower(test.comparisons[0].comparator):
        case nodes.Identifier("__name__"), nodes.Constant("__main__") if operator is cst.Equal:
            return False
        case (
            nodes.Attribute(nodes.Identifier("sys"), "version_info"),
            nodes.Display("tuple", (nodes.Constant(int(major)), nodes.Constant(int(minor)))),
        ) if (major, minor) <= _OLDEST_PYTHON and operator in (cst.GreaterThanEqual, cst.LessThan):
            return operator is cst.GreaterThanEqual
    return None
