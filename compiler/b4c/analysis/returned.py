"""Follows a change to what a function returns, or to what an instance was given, back to a module's names."""

import ast
from collections.abc import Iterator

from .bodies.body import Body, Function
from .syntax.nodes import CALL, Touch
from .syntax.touches import Touches, is_new_container

_MAX_STEPS = 2_000
_Flow = tuple[ast.expr, Touch]


def behind_result(body: Body, dotted: tuple[str, ...], touch: Touch) -> Iterator[tuple[str, Touch]]:
    """`dotted` names a function or a method, and `touch` is to what it returns."""
    flows: list[_Flow] = []
    for function in _functions(body, dotted):
        if isinstance(function, ast.Lambda):
            flows.append((function.body, touch))
        for node in _own_nodes(function):
            if isinstance(node, ast.Return | ast.YieldFrom) and node.value:
                flows.append((node.value, touch))
            elif isinstance(node, ast.Yield) and node.value and touch.inside:
                flows.append((node.value, Touch()))
    return _follow(body, flows)


def behind_attribute(body: Body, cls: str, name: str, touch: Touch) -> Iterator[tuple[str, Touch]]:
    """`touch` is to what `__init__` stores in the attribute."""
    flows: list[_Flow] = []
    for function in _functions(body, (cls, "__init__")):
        for node in _own_nodes(function):
            if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Store):
                flows += _given(body, node, touch)
    return _follow(body, flows)


def _functions(body: Body, dotted: tuple[str, ...]) -> Iterator[Function | ast.Lambda]:
    found = body.bindings(dotted[0], body.tree)
    for name in dotted[1:]:
        classes = [each for each in found if isinstance(each, ast.ClassDef)]
        found = [one for each in classes for one in body.bindings(name, each.body[0])]
    for node in found:
        value = getattr(body.parents[node], "value", None) if isinstance(node, ast.Name) else node
        if isinstance(value, Function | ast.Lambda):
            yield value


def _own_nodes(function: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(function))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, Function | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def _follow(body: Body, pending: list[_Flow]) -> Iterator[tuple[str, Touch]]:
    seen: set[_Flow] = set()
    while pending and len(seen) < _MAX_STEPS:
        node, touch = flow = pending.pop()
        if flow in seen or (is_new_container(node) and not touch.inside):
            continue
        seen.add(flow)
        match node:
            case ast.IfExp(_, first, second):
                pending += ((first, touch), (second, touch))
            case ast.BoolOp(_, values):
                pending += ((each, touch) for each in values)
            case ast.NamedExpr(_, value):
                pending.append((value, touch))
            case _:
                for name, inner in Touches().add(node, touch):
                    bindings = body.bindings(name, node)
                    if not bindings or not all(_is_local(body, one) for one in bindings):
                        yield name, inner
                    for binding in bindings[: max(0, _MAX_STEPS - len(pending))]:
                        if cls := _class_of_self(body, binding):
                            yield cls, inner._replace(path=(CALL, *inner.path))
                        elif _is_local(body, binding):
                            pending += _given(body, binding, inner)


def _is_local(body: Body, binding: ast.AST) -> bool:
    """An import in a function is not, since the module's survey has those."""
    if isinstance(binding, ast.Name):
        return binding not in body.bindings(binding.id, body.tree)
    return isinstance(binding, ast.arg)


def _class_of_self(body: Body, binding: ast.AST) -> str | None:
    if isinstance(binding, ast.arg) and binding.arg in ("self", "cls"):
        owner = body.scope_of(body.parents[body.parents[binding]])
        return owner.name if isinstance(owner, ast.ClassDef) else None
    return None


def _given(body: Body, target: ast.AST, touch: Touch) -> list[_Flow]:
    """What an assignment, a loop or a parameter's default binds the target to."""
    match body.parents[target]:
        case ast.Assign(_, value) | ast.AnnAssign(value=ast.expr() as value) | ast.NamedExpr(_, value):
            return [(value, touch)]
        case ast.For(_, items) | ast.AsyncFor(_, items):
            return [(items, Touch(inside=True))]
        case ast.Tuple() | ast.List() as several:
            return _given(body, several, Touch(inside=True))
        case ast.arguments() as all_of:
            positional = reversed((*all_of.posonlyargs, *all_of.args))
            pairs = (
                *zip(positional, reversed(all_of.defaults), strict=False),
                *zip(all_of.kwonlyargs, all_of.kw_defaults, strict=True),
            )
            return [(default, touch) for parameter, default in pairs if parameter is target and default]
    return []
