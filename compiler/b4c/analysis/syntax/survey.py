"""One pass over CPython's own tree, which is safe at any depth and has positions.

It enforces the chain limit before libcst sees the file, and finds what can hide anywhere in it:
imports, mutations and unusual ways to bind a name.
"""

import ast
import itertools
import re
from functools import cache
from typing import Any

from b4c.analysis.report import Import

from .nodes import Imported
from .pieces import Piece, Pieces
from .touches import Touches, distinct, is_result

MAX_LINKS = 1_000
# libcst recurses on the C stack, and takes some 25 microseconds for a node. Past these it gets an outline.
_MAX_DEPTH = 500
_MAX_NODES = 20_000

_MUTATORS = frozenset(
    {"add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove", "reverse", "sort"}
    | {"setdefault", "update", "difference_update", "intersection_update", "symmetric_difference_update"}
    | {"__setitem__", "__delitem__", "__setattr__"}
)
_OPTIONAL, _LOCAL, _UNSTABLE, _SCRIPT, _FUNCTION = 1, 2, 4, 8, 16
_CONTEXTS: dict[type, int] = {
    **dict.fromkeys((ast.If, ast.Try, ast.TryStar, ast.With), _OPTIONAL),
    **dict.fromkeys((ast.For, ast.While, ast.Match), _OPTIONAL | _UNSTABLE),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda), _FUNCTION | _LOCAL),
    **dict.fromkeys((ast.ClassDef, ast.comprehension), _LOCAL),
    ast.withitem: _UNSTABLE,
}
_CHAINED: dict[type, tuple[str, ...]] = {
    **dict.fromkeys((ast.Attribute, ast.Subscript), ("value",)),
    ast.BinOp: ("left", "right"),
    ast.UnaryOp: ("operand",),
    ast.Call: ("func",),
}
_LEAF_FIELDS = frozenset({"ctx", "op", "ops", "id", "attr", "arg", "name", "type_comment", "kind"})
_NOT_NODES = frozenset({type(None), bool, int, str})


class ChainTooLong(Exception):
    def __init__(self, node: ast.AST) -> None:
        self.node = node


class Survey:
    def __init__(self, tree: ast.Module, text: str, pieces: Pieces | None = None) -> None:
        self._pieces = pieces or {}
        self.imports: list[Import] = []
        self.inner_imports: dict[str, set[Imported]] = {}
        self.unstable: set[str] = set()
        self.mutated: dict[str, set[str]] = {}
        self.touches = Touches()
        self.generators: set[str] = set()
        self.loaded: set[str] = set()  # the names that are read, in any scope
        self.global_names = frozenset[str]()  # those that may be globals; known once the file is compiled
        self.dynamic = False
        self.heavy = False
        self.depth = 0
        self.widest_call = 0
        self._lines = None if text.isascii() else text.split("\n")
        self._aliases: dict[str, list[ast.expr]] = {}
        self._functions = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
        if pieces:
            self._functions.update(re.findall(r"^def\s+(\w+)", text, re.MULTILINE))
        self._walk(tree)
        self.imports.sort(key=lambda found: (found.line, found.column))
        self._follow_aliases()
        self.dynamic |= not self.touches.follow_aliases()

    def _walk(self, tree: ast.Module) -> None:
        # `function` names the innermost function if that stands at the top level.
        pending: list[tuple[Any, int, int, int, str]] = [(node, 0, 0, 0, "") for node in tree.body]
        count, pieces = 0, self._pieces
        while pending:
            node, depth, links, context, function = pending.pop()
            kind: Any = type(node)
            count += 1
            if kind is ast.Constant:
                continue
            if kind is ast.Name:
                if type(node.ctx) is ast.Load:
                    self.loaded.add(node.id)
                if pieces and node.id in pieces:
                    pending += [(c, depth, 0, context, function) for c in self._open(pieces[node.id], node)]
                elif context & (_UNSTABLE | _LOCAL) == _UNSTABLE and type(node.ctx) is not ast.Load:
                    self.unstable.add(node.id)
                continue
            fields, chained, is_notable, inner_context = _traits(kind)
            if is_notable:
                self._note(node, context, function)
                if inner_context & _FUNCTION:
                    self._note_defaults(node.args)
                    function = "" if context & _LOCAL else getattr(node, "name", "")
                elif kind is ast.If and _is_main_guard(node.test):
                    script = context | _OPTIONAL | _LOCAL | _SCRIPT
                    pending += [(child, depth + 1, 0, script, "") for child in node.body]
                    pending += [(child, depth + 1, 0, context | _OPTIONAL, "") for child in node.orelse]
                    continue
            if chained:
                # A method call is one link, not two.
                links += kind is not ast.Call or type(node.func) is not ast.Attribute
            elif kind is ast.BoolOp or kind is ast.Compare:
                links = len(node.ops) if kind is ast.Compare else len(node.values) - 1
                depth += links  # flat here, but nested in libcst's tree
            if links > MAX_LINKS:
                raise ChainTooLong(node)
            depth += 1
            if depth > self.depth:
                self.depth = depth
            context |= inner_context
            for field in fields:
                child = getattr(node, field)
                if type(child) is list:
                    for each in child:
                        if type(each) not in _NOT_NODES:
                            pending.append((each, depth, 0, context, function))
                elif type(child) not in _NOT_NODES:
                    pending.append((child, depth, links if field in chained else 0, context, function))
        self.heavy = count > _MAX_NODES or self.depth > _MAX_DEPTH

    def _open(self, piece: Piece, stand_in: ast.Name) -> list[Any]:
        children = piece.parse()
        if piece.headers is None:
            # What holds these items is out of sight, so assume that it binds or changes them.
            self.dynamic |= type(stand_in.ctx) is not ast.Load
            for item in children:
                if type(item) is not ast.Constant:
                    self._mutate(item)
                    self.touches.change(item)
        return children

    def _note(self, node: Any, context: int, function: str) -> None:
        kind = type(node)
        if kind in (ast.Import, ast.ImportFrom):
            self._note_import(node, context)
        elif context & _SCRIPT:
            return
        elif kind in (ast.Attribute, ast.Subscript):
            if type(node.ctx) is not ast.Load:
                self._mutate(node)
                if kind is ast.Subscript:
                    self.touches.change(node.value)
                else:
                    self.touches.assign(node)
        elif kind is ast.Call:
            self._note_call(node, context)
        elif kind in (ast.Assign, ast.AnnAssign):
            if not context & _LOCAL:
                self._note_aliases(node.targets if kind is ast.Assign else [node.target], node.value)
            elif type(node.value) is ast.Lambda:
                target = node.targets[0] if kind is ast.Assign else node.target
                self.touches.define(getattr(target, "id", ""), node.value)
            elif type(node.value) in (ast.Name, ast.Attribute) or is_result(node.value):
                self.touches.alias(node.targets[0] if kind is ast.Assign else node.target, node.value)
            if type(node.value) is ast.Attribute and node.value.attr in _MUTATORS:
                self.touches.change(node.value.value)  # `register = NAMES.append`
        elif kind is ast.AugAssign:
            self._mutate(node.target)
            self.touches.change(node.target)
        elif kind in (ast.For, ast.AsyncFor, ast.comprehension):
            self.touches.alias(node.target, node.iter, is_item=True)
        elif kind is ast.withitem:
            if node.optional_vars:  # it names the manager itself, or what a generator yields
                self.touches.alias(node.optional_vars, node.context_expr)
                self.touches.alias(node.optional_vars, node.context_expr, is_item=True)
        elif kind in (ast.FunctionDef, ast.AsyncFunctionDef) and context & _FUNCTION:
            self.touches.define(node.name, node)
        elif kind is ast.Global:
            self.unstable.update(node.names)
        elif kind in (ast.Yield, ast.YieldFrom):
            self.generators.add(function)
        elif context & _LOCAL:
            return
        elif kind is ast.Expr:
            if type(node.value) is ast.Call:
                self._note_escapes(node.value)
        elif kind is ast.NamedExpr:
            self.unstable.add(node.target.id)
        elif context & _UNSTABLE or kind is ast.ExceptHandler:
            self.unstable.add(getattr(node, "name", None) or getattr(node, "rest", None) or "")

    def _note_aliases(self, targets: list[ast.expr], value: ast.expr | None) -> None:
        """After `a = b` or `a = [b]`, a change through `a` may be a change to `b`."""
        if value is None:
            return
        for target in targets:
            self.touches.alias(target, value)
        held = value.values if isinstance(value, ast.Dict) else getattr(value, "elts", [value])
        sources = distinct(one for one in held if isinstance(one, ast.Name | ast.Attribute | ast.Subscript))
        names = [target for target in targets if isinstance(target, ast.Name)]
        for one, other in itertools.pairwise(names):
            self._aliases.setdefault(one.id, []).append(other)
            self._aliases.setdefault(other.id, []).append(one)
        if names and sources:
            self._aliases.setdefault(names[0].id, []).extend(sources)

    def _note_defaults(self, arguments: ast.arguments) -> None:
        positional = reversed((*arguments.posonlyargs, *arguments.args))
        for parameter, default in (
            *zip(positional, reversed(arguments.defaults), strict=False),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ):
            if isinstance(default, ast.Name | ast.Attribute):
                self.touches.alias(ast.Name(parameter.arg), default)

    def _follow_aliases(self) -> None:
        pending = sorted(self.mutated)
        while pending:
            name = pending.pop()
            for original in self._aliases.pop(name, ()):
                for attribute in sorted(self.mutated[name]):
                    pending += self._mutate(original, attribute)

    def _note_call(self, node: ast.Call, context: int) -> None:
        self.widest_call = max(self.widest_call, len(node.keywords))
        callee = node.func
        if not context & _FUNCTION:
            self.touches.hand_over(node)
        if type(callee) is ast.Attribute and callee.attr in _MUTATORS:
            self._mutate(callee.value)
            self.touches.change(callee.value)
        elif type(callee) is ast.Name:
            if callee.id in ("setattr", "delattr") and node.args:
                self._mutate(node.args[0], "__dict__")
                name = getattr(node.args[1], "value", None) if node.args[1:] else None
                self.touches.assign(ast.Attribute(node.args[0], name if type(name) is str else "__dict__"))
            elif not context & _LOCAL:
                self.dynamic |= callee.id == "exec"
                if callee.id in self._functions:
                    self._note_escapes(node)

    def _note_escapes(self, call: ast.Call) -> None:
        """A call made for its effect, or to one of the file's functions, may change what it is given."""
        for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
            if type(argument) is ast.Name:
                self._mutate(argument)
                self.touches.pass_on(argument)

    def _mutate(self, node: ast.expr, attribute: str = "") -> list[str]:
        """Notes a change to what `node` names, and gives the name that it starts from, if any."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            attribute = node.attr if isinstance(node, ast.Attribute) else ""
            node = node.value
        if isinstance(node, ast.Name):
            self.mutated.setdefault(node.id, set()).add(attribute)
            return [node.id]
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            self.dynamic |= node.func.id in ("globals", "locals", "vars") and not node.args
        return []

    def _note_import(self, node: ast.Import | ast.ImportFrom, context: int) -> None:
        column = node.col_offset
        if self._lines:
            column = len(self._lines[node.lineno - 1].encode()[:column].decode(errors="ignore"))
        place = (node.lineno, column + 1, bool(context & _OPTIONAL))
        for alias in node.names:
            if isinstance(node, ast.Import):
                found = Import(0, alias.name, None, *place)
            else:
                found = Import(node.level, node.module or "", alias.name, *place)
            if found.module.count(".") > MAX_LINKS:
                raise ChainTooLong(node)
            self.imports.append(found)
            if context & (_UNSTABLE | _LOCAL) and not context & _SCRIPT:
                name, imported = binding_of(node, alias)
                self.inner_imports.setdefault(name, set()).add(imported)
            if context & (_UNSTABLE | _LOCAL) == _UNSTABLE:
                self.unstable.add(binding_of(node, alias)[0])


def binding_of(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> tuple[str, Imported]:
    """The name that one part of an import binds, and what it binds it to."""
    if isinstance(node, ast.ImportFrom):
        return alias.asname or alias.name, Imported(node.level, node.module or "", alias.name)
    return alias.asname or alias.name.partition(".")[0], Imported(0, alias.name, None, not alias.asname)


_NOTABLE = frozenset(
    {ast.Import, ast.ImportFrom, ast.Attribute, ast.Subscript, ast.Call, ast.Assign, ast.AnnAssign}
    | {ast.AugAssign, ast.Expr, ast.For, ast.AsyncFor, ast.comprehension, ast.withitem}
    | {ast.Global, ast.Yield, ast.YieldFrom, ast.NamedExpr, ast.ExceptHandler, ast.If, ast.Lambda}
    | {ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.MatchAs, ast.MatchStar, ast.MatchMapping}
)


@cache
def _traits(kind: Any) -> tuple[tuple[str, ...], tuple[str, ...], bool, int]:
    """Its fields that may hold nodes, those that continue a chain, whether it is notable, and its context."""
    fields = tuple(field for field in kind._fields if field not in _LEAF_FIELDS)
    return fields, _CHAINED.get(kind, ()), kind in _NOTABLE, _CONTEXTS.get(kind, 0)


def _is_main_guard(test: ast.expr) -> bool:
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
    return False
