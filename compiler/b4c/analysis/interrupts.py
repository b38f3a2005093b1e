"""Where the code behind a route or a tool asks a person with `interrupt()`, and under which conditions."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .bodies.body import Body, Definition, Function
from .fingerprints import Cursor, Fingerprints

_INTERRUPT = "langgraph.types.interrupt"
_EXITS = (ast.Return, ast.Continue, ast.Break)


class Ask(NamedTuple):
    """A use of `interrupt`, or of one of the app's functions that leads to it."""

    function: str  # the one that holds the use; empty outside any
    is_direct: bool
    conditions: frozenset[str]  # the digests of the tests that can skip it


class Interrupts:
    def __init__(self, prints: Fingerprints, cursor: Cursor) -> None:
        self._prints = prints
        self.asks: list[Ask] = []
        self.functions: set[str] = set()  # the names of all that the code uses, whether they ask or not
        self.nodes: set[str] = set()  # those of a graph that ask
        code = {Definition(body, node) for body, top in prints.used(cursor) for node in ast.walk(top)}
        users: dict[Definition, list[Definition]] = defaultdict(list)
        pending: list[tuple[Definition, bool]] = []
        for each in code:
            body, node = each
            if isinstance(node, Function):
                self.functions.add(node.name)
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                if prints.outside_name(body, node) == _INTERRUPT:
                    pending.append((each, True))
                elif isinstance(target := body.resolve(node), Definition):
                    users[target].append(each)
        while pending:
            (body, node), is_direct = pending.pop()
            outer = list(body.ancestors(node))
            function = next((each for each in outer if isinstance(each, Function)), None)
            if function or is_direct:
                tests = _tests_before(node, outer[: outer.index(function) + 1] if function else outer)
                digests = frozenset(prints.digest_with_locals(prints.at(body, each)) for each in tests)
                self.asks.append(Ask(function.name if function else "", is_direct, digests))
            self.nodes.update(_node_names(body, node, outer))
            # A decorator asks through its inner function, and a class through its method.
            for holder in outer:
                if isinstance(holder, Function | ast.ClassDef | ast.Lambda):
                    pending += ((each, False) for each in users.pop(Definition(body, holder), ()))


def _tests_before(node: ast.AST, outer: list[ast.AST]) -> Iterator[ast.expr]:
    """Those of the branches that hold the node, and of the earlier ones that leave the function or loop."""
    for inner, holder in zip([node, *outer], outer, strict=False):
        match holder:
            case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Match(test) if test is not inner:
                yield test
            case ast.BoolOp(_, values) if isinstance(inner, ast.expr):
                yield from values[: values.index(inner)]
        for block in (getattr(holder, name, None) for name in ("body", "orelse")):
            if isinstance(block, list) and inner in block and not isinstance(holder, ast.Module):
                for earlier in block[: block.index(inner)]:
                    yield from _tests_of_exits(earlier, _EXITS, ())


def _tests_of_exits(
    node: ast.AST, exits: tuple[type[ast.stmt], ...], tests: tuple[ast.expr, ...]
) -> Iterator[ast.expr]:
    """The tests under which this statement skips those that follow it."""
    if isinstance(node, exits):
        yield from tests
    elif not isinstance(node, Function | ast.ClassDef | ast.expr):
        match node:
            case ast.If(test) | ast.Match(test) | ast.match_case(guard=ast.expr() as test):
                tests = (*tests, test)
        # A `break` or `continue` in a loop of its own skips nothing after that loop.
        looped = node.body if isinstance(node, ast.For | ast.AsyncFor | ast.While) else []
        for child in ast.iter_child_nodes(node):
            yield from _tests_of_exits(child, (ast.Return,) if child in looped else exits, tests)


def _node_names(body: Body, node: ast.AST, outer: list[ast.AST]) -> Iterator[str]:
    """The name of the graph's node, if `node` lies in the arguments of an `add_node`."""
    for inner, holder in zip([node, *outer], outer, strict=False):
        match holder:
            case ast.Call(ast.Attribute(_, "add_node"), [first, *_]) if inner is not holder.func:
                match body.resolve(first):
                    case Definition(_, ast.Constant(str(name))):
                        yield name
                    case Definition(_, ast.FunctionDef(name) | ast.AsyncFunctionDef(name)):
                        yield name
