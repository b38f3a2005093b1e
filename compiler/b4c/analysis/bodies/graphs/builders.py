"""Traces a graph back to its `StateGraph(...)`, and collects the calls made on that builder."""

import ast
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from b4c.analysis.bodies.body import Body, Definition, Function
from b4c.analysis.values import AppModule

from .values import Expression, only_result

_CHAINED = (
    *("add_node", "add_sequence", "add_edge", "add_conditional_edges", "validate", "set_node_defaults"),
    *("set_entry_point", "set_finish_point", "set_conditional_entry_point"),
)
_VIEWS = ("nodes", "edges", "branches", "channels")
_MAX_DEPTH = 100  # of names and factories, which can form a cycle

_Position = tuple[int, int]
_LAST: _Position = (1 << 60, 0)


class Step(NamedTuple):
    method: str
    call: Expression
    is_certain: bool  # it runs once, and not in a loop, a branch or another function


@dataclass
class Builder:
    creation: Expression
    steps: list[Step] = field(default_factory=list)
    compilation: Expression | None = None
    escapes: bool = False  # code that is not read may add to it
    is_unconditional: bool = True  # no branch, `try` or `with` lies on the way from its creation


def exported(body: Body, name: str) -> Builder | None:
    """The graph that a module's name holds once the module has run, or that it returns if it is a factory."""
    factory = exported_factory(body, name)
    return _made_by(factory, 0) if factory else _named(body, name, None, 0)


def exported_factory(body: Body, name: str) -> Definition | None:
    found = body.resolve(ast.Name(name, ast.Load()))
    return found if isinstance(found, Definition) and isinstance(found.node, Function) else None


def trace(expression: Expression, depth: int = 0) -> Builder | None:
    body, node = expression
    chain: list[tuple[str, ast.Call]] = []
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr not in (*_CHAINED, "compile", "with_config"):
            break
        chain.append((node.func.attr, node))
        node = node.func.value
    builder = _origin(Expression(body, node), depth + 1) if depth < _MAX_DEPTH else None
    if builder is None:
        return None
    builder.is_unconditional &= _block(body, node) is body.scope_of(node)
    builder.is_unconditional &= not any(isinstance(each, ast.With) for each in body.ancestors(node))
    for method, call in reversed(chain):
        if method == "compile":
            builder.compilation = Expression(body, call)
        elif method in _CHAINED:
            builder.steps.append(Step(method, Expression(body, call), True))
    return builder


def subgraph(given: Expression) -> Builder | None:
    """The graph that a node runs. The result is shared, so it must not be changed."""
    return _traced_once(given.definition or given)


@lru_cache(maxsize=32)
def _traced_once(expression: Expression) -> Builder | None:
    return trace(expression)


def _origin(expression: Expression, depth: int) -> Builder | None:
    body, node = expression
    match node:
        case ast.Await(inner):
            return trace(expression.to(inner), depth)
        case ast.Name(name):
            return _named(body, name, node, depth)
        case ast.Attribute(owner, name) if isinstance(module := body.resolve(owner), AppModule):
            return _imported(body, module, name, depth, is_attribute=True)
        case ast.Call() if expression.callee == "StateGraph":
            return Builder(expression)
        case ast.Call(called) if isinstance(factory := body.resolve(called), Definition):
            return _made_by(factory, depth)
    return None


def _made_by(factory: Definition, depth: int) -> Builder | None:
    result = only_result(factory.body, factory.node) if isinstance(factory.node, Function) else None
    builder = trace(result, depth) if result else None
    if builder and result:  # a call does not run the body of a coroutine or a generator
        is_returned = isinstance(result.body.parents[result.node], ast.Return)
        builder.is_unconditional &= is_returned and isinstance(factory.node, ast.FunctionDef)
        builder.escapes |= is_returned and not builder.compilation and _is_cached(factory.node)
    return builder


def _is_cached(factory: ast.AST) -> bool:
    return isinstance(factory, Function) and bool(factory.decorator_list)


def _imported(importer: Body, module: object, name: str, depth: int, is_attribute: bool) -> Builder | None:
    if not (isinstance(module, AppModule) and module.file and depth < _MAX_DEPTH):
        return None
    body = importer.bodies.open(module.file)
    builder = _named(body, name, None, depth + 1)
    if builder and not builder.compilation:
        builder.escapes |= is_attribute and importer.text.count(f".{name}") > 1
        builder.escapes |= _others_may_add(name, importer, body)
    return builder


def _others_may_add(name: str, *read: Body) -> bool:
    bodies = read[0].bodies
    others = (bodies.open(each.file) for each in bodies.modules.imported())
    return any(name in each.text and each not in read for each in others)


def _named(body: Body, name: str, use: ast.Name | None, depth: int) -> Builder | None:
    """`use` is None for a reader in another module, which comes after all of this one."""
    bindings = body.bindings(name, use or body.tree)
    if not bindings:
        return None
    scope = body.scope_of(bindings[0])
    is_local = use is not None and body.scope_of(use) is scope
    until = _start(use) if use and is_local else _LAST
    if any(body.scope_of(each) is not scope for each in bindings):
        return None
    ends = {each: _end(_statement(body, each)) for each in bindings}
    earlier = [each for each in bindings if ends[each] <= until]
    if not earlier or (use and not is_local and len(bindings) > 1):
        return None
    binding = max(earlier, key=ends.__getitem__)
    blocks = {scope, *(body.ancestors(use) if use and is_local else ())}
    if not _always_precedes(body, binding, use if is_local else None, blocks):
        return None
    match body.parents[binding]:
        case ast.Assign([_], value) | ast.AnnAssign(value=ast.expr() as value):
            builder = trace(Expression(body, value), depth)
        case ast.ImportFrom(module, _, level) if isinstance(binding, ast.alias):
            found = body.bodies.modules.find(body.file, level, module or "")
            builder = _imported(body, found, binding.name, depth, is_attribute=False)
        case _:
            return None
    if builder is None or builder.compilation:
        return builder
    # Once it has another name, or has been returned, what is done under this name still counts.
    is_final = use is None or _chain(body, use)[1] is None
    builder.escapes |= not (is_final or is_local)  # each caller of the function gets the same builder
    rebound = min((end for end in ends.values() if end > ends[binding]), default=_LAST)
    for other in body.uses(name, binding):
        is_nested = body.scope_of(other) is not scope
        if other is use or not (is_nested or ends[binding] <= _start(other) < rebound):
            continue
        if is_nested or _start(other) < until:
            is_certain = not is_nested and _always_precedes(body, other, use if is_local else None, blocks)
            _add_use(builder, body, other, is_certain)
        elif not is_final:
            _add_use(builder, body, other, is_certain=False)
    if scope is body.tree and any(
        isinstance(each, ast.Import | ast.ImportFrom) and ends[binding] <= _start(each) < until
        for each in body.tree.body
    ):
        builder.escapes |= _others_may_add(name, body)  # through a circular import
    return builder


def _add_use(builder: Builder, body: Body, use: ast.Name, is_certain: bool) -> None:
    calls, rest = _chain(body, use)
    builder.steps += (Step(method, Expression(body, call), is_certain) for method, call in calls)
    if isinstance(rest, ast.Attribute) and rest.attr in _VIEWS:
        reader = body.parents[rest]
        builder.escapes |= not (isinstance(reader, ast.expr) and Expression(body, reader).callee)
    elif rest is not None and not isinstance(rest, ast.Expr):
        builder.escapes = True


def _chain(body: Body, node: ast.AST) -> tuple[list[tuple[str, ast.Call]], ast.AST | None]:
    """The calls chained on a builder, and the node that then gets it. That is None if it is compiled."""
    calls: list[tuple[str, ast.Call]] = []
    while isinstance(parent := body.parents[node], ast.Attribute):
        call = body.parents[parent]
        if parent.attr == "compile":
            return calls, None
        if not (isinstance(call, ast.Call) and call.func is parent and parent.attr in _CHAINED):
            break
        calls.append((parent.attr, call))
        node = call
    return calls, parent


def _always_precedes(body: Body, node: ast.AST, use: ast.AST | None, blocks: set[ast.AST]) -> bool:
    block = _block(body, node)
    if block is body.scope_of(node):
        return True
    if use is None or block not in blocks:
        return False
    inside = {node, use, *body.ancestors(node), *body.ancestors(use)}
    arms = (getattr(block, arm, None) for arm in ("body", "orelse", "finalbody"))
    statements = [sum(each in inside for each in arm) for arm in arms if isinstance(arm, list)]
    return 2 in statements  # both are in the same arm


def _block(body: Body, node: ast.AST) -> ast.AST:
    """The nearest scope, branch or loop around it."""
    plain = (ast.Expr, ast.Assign, ast.AnnAssign, ast.Return, ast.ImportFrom, ast.With, ast.AsyncWith)
    parts = (ast.Call, ast.Attribute, ast.Await, ast.Yield, ast.keyword)
    return next(each for each in body.ancestors(node) if not isinstance(each, (*plain, *parts)))


def _statement(body: Body, node: ast.AST) -> ast.stmt:
    return next(each for each in (node, *body.ancestors(node)) if isinstance(each, ast.stmt))


def _start(node: ast.expr | ast.stmt) -> _Position:
    return node.lineno, node.col_offset


def _end(node: ast.stmt) -> _Position:
    if hasattr(node, "body"):  # a loop or a `with` binds its name before its body runs
        return _start(node)
    return node.end_lineno or 0, node.end_col_offset or 0
