"""Reads how each `StateGraph` is built, for the IR and for mistakes."""

import ast
import re
from collections.abc import Iterator
from typing import TypeGuard

from b4c.analysis.bodies.body import Body
from b4c.analysis.report import Fact, Unit

from .builders import Builder, exported, exported_factory, subgraph, trace
from .faults import Faults
from .structure import Structure
from .values import Expression

_MAX_GRAPHS = 50  # of one file, where each may be traced through all of it
_COMPILE = re.compile(r"\.compile\b(?<!\bre\.compile)")


def read_graphs(body: Body, unit: Unit) -> Iterator[Fact]:
    """Reads the graph that a route exports, and each graph that the file compiles."""
    is_entry = unit.role == "entry"
    calls = [node for node in body.parents if _is_compile(node)] if _COMPILE.search(body.text) else []
    pending: list[tuple[Builder | None, bool]] = [  # with whether it is built while the app loads
        (trace(Expression(body, node)), is_entry and body.scope_of(node) is body.tree)
        for node in calls[:_MAX_GRAPHS]
    ]
    own = exported(body, "graph") if is_entry and re.search(r"\bgraph\b", body.text) else None
    if own:
        pending.append((own, not exported_factory(body, "graph")))
    seen: set[tuple[ast.AST, bool]] = set()
    while pending and len(seen) < 2 * _MAX_GRAPHS:
        builder, is_at_start = pending.pop()
        if builder is None:
            continue
        is_at_start &= builder.is_unconditional
        if (key := ((builder.compilation or builder.creation).node, is_at_start)) in seen:
            continue
        seen.add(key)
        structure = Structure(builder)
        if builder is own and (graph := structure.to_ir()):
            yield graph
        yield Faults(structure, body, is_at_start).findings()
        if is_at_start and structure.has_all_nodes:  # then so are its subgraphs, in whichever module
            pending += ((subgraph(node.given), True) for node in structure.nodes.values())


def _is_compile(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "compile"
