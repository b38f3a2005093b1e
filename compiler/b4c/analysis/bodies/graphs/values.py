"""The constants, collections and annotations that graphs are built from."""

import ast
import re
from functools import lru_cache
from typing import NamedTuple

from b4c.analysis.bodies.body import Bodies, Body, Definition, Function, Referent
from b4c.analysis.report import Place

START, END = "__start__", "__end__"
_MAX_USES = 200
_READ_ONLY = ("get", "keys", "values", "items", "copy")
_ASSIGNED = re.compile(r"(?<!\bself)\.(\w+) *=(?!=)")
_CHANGED = re.compile(
    r"\b(\w++)(?:\.(?:append|extend|insert|update|setdefault|remove|pop|clear)\b"
    r"|\[[^\n=]{1,80}\] *=(?!=)| *[+|]=)"
)


class Expression(NamedTuple):
    body: Body
    node: ast.expr

    def to(self, node: ast.expr) -> "Expression":
        return Expression(self.body, node)

    @property
    def place(self) -> Place:
        return self.body.place(self.node)

    @property
    def referent(self) -> Referent:
        return self.body.resolve(self.node)

    @property
    def library_name(self) -> str | None:
        """The last part of a name from LangGraph, LangChain or the standard library."""
        found = self.referent
        packages = ("langgraph", "langchain", "langchain_core", "langsmith", "builtins", "functools")
        packages_of_types = ("typing", "typing_extensions", "dataclasses", "pydantic", "contextlib")
        is_known = isinstance(found, str) and found.partition(".")[0] in (*packages, *packages_of_types)
        return str(found).rpartition(".")[2] if is_known else None

    @property
    def callee(self) -> str | None:
        """The library's name for what is called, if this is a call."""
        if not isinstance(self.node, ast.Call):
            return None
        called = self.node.func
        return self.to(called.value if isinstance(called, ast.Subscript) else called).library_name

    @property
    def text(self) -> str | None:
        text = {"START": START, "END": END}.get(self.library_name or "") or self.body.text_of(self.node)
        return _member_text(self) if text is None else text

    def argument(self, position: int | None, *names: str) -> "Expression | None":
        """An argument of this call. One that is a plain `None` counts as absent."""
        assert isinstance(self.node, ast.Call)
        given = [] if position is None else self.node.args[position : position + 1]
        given += [each.value for each in self.node.keywords if each.arg in names]
        return self.to(given[0]) if given and not is_none(given[0]) else None

    @property
    def has_spread(self) -> bool:
        assert isinstance(self.node, ast.Call)
        has_star = any(isinstance(each, ast.Starred) for each in self.node.args)
        return has_star or any(each.arg is None for each in self.node.keywords)

    @property
    def definition(self) -> "Expression | None":
        """The expression that a name was given."""
        match self.referent:
            case Definition(body, ast.expr() as node):
                return Expression(body, node)
        return None

    def value(self) -> "Expression | None":
        """Its definition, unless code may have changed the object since."""
        found = self.definition
        if found is None or found.node is self.node or isinstance(found.node, ast.Constant | ast.Tuple):
            return found
        if _may_change(*found) or _may_change(*self):
            return None
        match found.body.parents[found.node]:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                is_shared = found.body.scope_of(found.node) is found.body.tree
                if is_shared and name in _spelt(self.body.bodies, _CHANGED):  # in a third module
                    return None
        return found

    def items(self) -> "list[Expression] | None":
        match self.value():
            case Expression(body, ast.List(items) | ast.Tuple(items)):
                return [Expression(body, each) for each in items]
        return None

    def annotation(self) -> "tuple[str | None, list[Expression]]":
        """The library's name for the type, and its arguments. `A | B` is a `Union`."""
        found = self.unquoted()
        match found.referent:
            case Definition(body, ast.Subscript(generic, inside)):
                arguments = inside.elts if isinstance(inside, ast.Tuple) else [inside]
                return Expression(body, generic).library_name, [Expression(body, each) for each in arguments]
            case Definition(body, ast.BinOp(left, ast.BitOr(), right)):
                return "|", [Expression(body, left), Expression(body, right)]
        return found.library_name, []

    def unquoted(self) -> "Expression":
        """An annotation in quotes, as if it stood there without them."""
        if not (isinstance(self.node, ast.Constant) and isinstance(self.node.value, str)):
            return self
        try:
            parsed = ast.parse(self.node.value.strip(), mode="eval").body
        except (SyntaxError, ValueError):
            return self
        self.body.graft(parsed, self.node)
        return self.to(parsed)


def is_assigned(body: Body, attribute: str) -> bool:
    """Whether the unit's modules set an attribute of this name on any object but `self`."""
    return attribute in _spelt(body.bodies, _ASSIGNED)


@lru_cache(maxsize=4)
def _spelt(bodies: Bodies, pattern: re.Pattern[str]) -> set[str]:
    return {
        name for each in bodies.modules.imported() for name in pattern.findall(bodies.open(each.file).text)
    }


def _member_text(given: Expression) -> str | None:
    """`Nodes.PLAN` of a class of constants or an enum of strings, or `Nodes.PLAN.value` of any enum."""
    node, is_value = given.node, False
    if isinstance(node, ast.Attribute) and node.attr == "value":
        node, is_value = node.value, True
    if not isinstance(node, ast.Attribute):
        return None
    owner = given.body.resolve(node.value)
    if not (isinstance(owner, Definition) and isinstance(owner.node, ast.ClassDef)):
        return None
    body, bases = owner.body, [owner.body.resolve(each) for each in owner.node.bases]
    is_text_enum = bases in (["enum.StrEnum"], ["builtins.str", "enum.Enum"])
    if not (is_text_enum or bases == (["enum.Enum"] if is_value else [])) or is_assigned(body, node.attr):
        return None
    inside = owner.node.body[0]
    if any(body.bindings(hook, inside) for hook in ("__new__", "__init__", "_generate_next_value_")):
        return None
    match body.bindings(node.attr, inside):
        case [ast.Name() as member] if body.scope_of(member) is owner.node:
            match body.resolve(member):
                case Definition(_, ast.Constant(str(text))):
                    return text
                case Definition(home, ast.Call(called)) if bases == ["enum.StrEnum"]:
                    return node.attr.lower() if home.resolve(called) == "enum.auto" else None
    return None


def is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


@lru_cache(maxsize=32)
def exits(function: Function) -> list[ast.Return | ast.Yield | ast.YieldFrom]:
    """Its own `return` statements and `yield` expressions, without those of the functions inside it."""
    found: list[ast.Return | ast.Yield | ast.YieldFrom] = []
    pending: list[ast.AST] = list(function.body)
    while pending:
        if isinstance(node := pending.pop(), ast.Return | ast.Yield | ast.YieldFrom):
            found.append(node)
        if not isinstance(node, Function | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)
    return found[::-1]


def only_result(body: Body, function: Function) -> Expression | None:
    """What a factory returns, or yields as a context manager."""
    wrappers = ("cache", "lru_cache", "contextmanager", "asynccontextmanager")
    decorators = [Expression(body, each) for each in function.decorator_list]
    if all((each.callee or each.library_name) in wrappers for each in decorators):
        match exits(function):
            case [ast.Return(ast.expr() as result) | ast.Yield(ast.expr() as result)]:
                return Expression(body, result)
    return None


def _may_change(body: Body, node: ast.expr) -> bool:
    """Whether the file does more than read the name, or the name that the collection is assigned to."""
    match node, body.parents[node]:
        case (ast.Name() as name, _) | (
            _,
            ast.Assign([ast.Name() as name]) | ast.AnnAssign(ast.Name() as name),
        ):
            uses = body.uses(name.id, name)
            return len(uses) > _MAX_USES or not all(_only_reads(body, use) for use in uses)
    return not isinstance(node, ast.Attribute) or body.text.count(f".{node.attr}") > 1


def _only_reads(body: Body, use: ast.Name) -> bool:
    parent = body.parents[use]
    match body.parents[parent] if isinstance(parent, ast.keyword) else parent:
        case (
            ast.Return()
            | ast.IfExp()
            | ast.Compare()
            | ast.For()
            | ast.comprehension()
            | ast.Subscript(ctx=ast.Load())
        ):
            return True
        case ast.Attribute(_, method):
            return method in _READ_ONLY
        case ast.Call(ast.Attribute(_, method)) if method.startswith(("add_", "set_", "compile", "bind_")):
            return True
        case ast.Call() as call:
            return Expression(body, call).callee is not None
    return False
