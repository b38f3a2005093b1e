"""Cuts a file down to what libcst has to parse."""

import ast
import itertools

from .nodes import Imported
from .pieces import Pieces, statements_at
from .survey import binding_of

_MAX_DEPTH = 80
_MAX_STATEMENT_DEPTH = 30
_MAX_EXPRESSION_NODES = 20_000
_MAX_NODES = 100_000  # past this many in a file, only small expressions are kept
_SMALL = 50


def without_bodies(text: str, tree: ast.Module) -> str:
    """The source with only the docstring left in each function. Bodies are most of a file, and unused."""
    lines = text.split("\n")
    pending = list(tree.body)
    while pending:  # from the end, so that line numbers stay right
        node = pending.pop()
        if isinstance(node, ast.ClassDef):
            pending += node.body
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for first in node.body[1:2] if isinstance(node.body[0], ast.Expr) else node.body[:1]:
                indent = lines[first.lineno - 1][: first.col_offset]
                if indent.isspace() and not getattr(first, "decorator_list", None):
                    filler = [f"{indent}pass"] if first is node.body[0] else []
                    lines[first.lineno - 1 : node.end_lineno] = filler
    return "\n".join(lines)


def opening_imports(text: str, tree: ast.Module) -> tuple[list[tuple[str, Imported]], str]:
    """What the imports at the file's start bind, and the source after them. Its docstring is dropped."""
    imports: list[tuple[str, Imported]] = []
    end = 0
    for node, following in itertools.pairwise(tree.body):
        if node.end_lineno is None or node.end_lineno == following.lineno:
            break
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports += [binding_of(node, alias) for alias in node.names]
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            break
        end = node.end_lineno
    return imports, text.split("\n", end)[end]


def _opaque() -> ast.expr:
    return ast.Compare(ast.Constant(0), [ast.Lt()], [ast.Constant(0)])


class Outliner:
    """Makes a stand-in for source that is valid but would crash libcst, or keep it busy for many seconds.

    It has an opaque expression in place of each oversized one. Making it changes the statements.
    """

    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._depths: dict[str, int] = {}  # of the pieces that the outlines so far name
        self._kept = 0

    def outline(self, statements: list[ast.stmt], depth: int = 0) -> str:
        return ast.unparse(ast.fix_missing_locations(ast.Module(self.block(statements, depth), [])))

    def outline_piece(self, name: str) -> str | None:
        return self.outline(self._pieces[name].parse(), self._depths[name]) if name in self._depths else None

    def block(self, statements: list[ast.stmt], depth: int) -> list[ast.stmt]:
        if depth > _MAX_STATEMENT_DEPTH:
            names = _bound_names(statements, self._pieces)
            targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
            return [ast.Assign(targets, _opaque()) if targets else ast.Pass()]
        return [self._statement(statement, depth) for statement in statements]

    def _statement(self, node: ast.stmt, depth: int) -> ast.stmt:
        if name := statements_at(node, self._pieces):
            self._depths[name] = depth
            return node
        if isinstance(node, ast.For | ast.While | ast.Match):
            return ast.While(ast.Constant(0), [ast.Pass()], [])  # the survey has the names that they bind
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [ast.Pass()] if ast.get_docstring(node, clean=False) is None else node.body[:1]
        self._prune_fields(node, depth)
        return node

    def _prune_fields(self, node: ast.AST, depth: int) -> None:
        for field, child in ast.iter_fields(node):
            if isinstance(child, list) and child and isinstance(child[0], ast.stmt):
                setattr(node, field, self.block(child, depth + 1))
            elif isinstance(child, list):
                setattr(node, field, [self._prune(item, depth) for item in child])
            else:
                setattr(node, field, self._prune(child, depth))

    def _prune(self, node: object, depth: int) -> object:
        if isinstance(node, ast.expr):
            if self._fits(node):
                return node
            is_target = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
            return ast.Attribute(ast.Name("_"), "_") if is_target else _opaque()
        if isinstance(node, ast.AST):
            self._prune_fields(node, depth)
        return node

    def _fits(self, expression: ast.expr) -> bool:
        allowed = _MAX_EXPRESSION_NODES if self._kept < _MAX_NODES else _SMALL
        pending: list[tuple[ast.AST, int]] = [(expression, 0)]
        count = 0
        while pending:
            node, depth = pending.pop()
            count += 1
            if depth > _MAX_DEPTH or count > allowed or (type(node) is ast.Name and node.id in self._pieces):
                return False
            if isinstance(node, ast.Constant) and isinstance(node.value, int) and node.value >> 4_096:
                return False  # too long to print
            depth += len(node.values) if isinstance(node, ast.BoolOp) else 1
            pending += [(child, depth) for child in ast.iter_child_nodes(node)]
        self._kept += count
        return True


def _bound_names(statements: list[ast.stmt], pieces: Pieces) -> list[str]:
    names: set[str] = set()
    for node in ast.walk(ast.Module(statements, [])):
        if piece := statements_at(node, pieces):
            names.update(_bound_names(pieces[piece].parse(), pieces))
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias) and node.name != "*":
            names.add(node.asname or node.name.partition(".")[0])
    return sorted(names)
