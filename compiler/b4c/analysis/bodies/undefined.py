"""Names that nothing defines, as pyflakes finds them."""

import ast
import sys
from collections.abc import Iterator

from b4c.analysis.known import BUILTINS
from b4c.analysis.report import Alters, UndefinedName, Unit
from b4run.contract.hints import suggest

from .body import Body
from .timing import is_never_run, runs_at_start

_ALWAYS_THERE = BUILTINS | {"__annotations__", "__builtins__", "PythonFinalizationError", "WindowsError"}
_MOST = 20  # in one file, because each hint searches all of its names


def read_undefined(body: Body, unit: Unit) -> Iterator[UndefinedName | Alters]:
    if "builtins" in body.text or ("gettext" in body.text and ".install(" in body.text):
        yield from _builtins_given(body)
    source = body.bodies.modules.source(body.file)
    if not source.unbound:
        return
    from pyflakes import checker, messages  # type: ignore[import-untyped]

    # Its own set of built-in names depends on an environment variable.
    fixed = type("Checker", (checker.Checker,), {"builtIns": _ALWAYS_THERE})
    found = fixed(body.tree, body.file, withDoctest=False).messages
    nodes = {
        (node.lineno, node.col_offset): node
        for node in body.parents
        if isinstance(node, ast.Name | ast.Constant)
    }
    first: dict[str, tuple[ast.expr, bool]] = {}
    for each in sorted(found, key=lambda each: (each.lineno, each.col)):
        if type(each) is messages.UndefinedName and (name := each.message_args[0]) in source.unbound:
            node = nodes.get((each.lineno, each.col))
            if node and not is_never_run(body, node) and not _is_plain_text(body, node):
                at_start = runs_at_start(body, node)
                if name not in first or at_start > first[name][1]:
                    first[name] = node, at_start
    known = {*(source.names or "").split(), *(each.arg for each in body.parents if isinstance(each, ast.arg))}
    known |= {each.id for each in nodes.values() if isinstance(each, ast.Name)} - source.unbound
    for name, (use, at_start) in list(first.items())[:_MOST]:
        hint = f"Add `import {name}`." if name in sys.stdlib_module_names else ""
        hint = hint or suggest(name, known - {name}, "Define it, or import it.")
        yield UndefinedName(name, body.place(use), at_start, hint)


def _is_plain_text(body: Body, node: ast.expr) -> bool:
    """pyflakes takes for a type a note such as `a: "count"`, and the value of a renamed `Literal`."""
    if not (isinstance(node, ast.Constant) and isinstance(text := node.value, str)):
        return False
    parent = body.parents[node]
    parent = body.parents[parent] if isinstance(parent, ast.Tuple) else parent
    if isinstance(parent, ast.Subscript):
        origin = body.resolve(parent.value)
        return isinstance(origin, str) and origin.endswith((".Literal", ".Annotated"))
    return text.isidentifier() and text.islower() and text not in sys.stdlib_module_names


def _builtins_given(body: Body) -> Iterator[Alters]:
    """A name that is put into `builtins` is defined in every file."""
    for node in body.parents:
        match node:
            case (
                ast.Attribute(owner, _, ast.Store())
                | ast.Attribute(owner, "__dict__")
                | ast.Call(ast.Name("setattr" | "vars"), [owner, *_])
            ) if body.resolve(owner) == "builtins":
                yield Alters("builtins")
            case ast.Name("__builtins__"):
                yield Alters("builtins")
            case ast.Call(ast.Attribute(attr="install")) if "gettext" in body.text:
                yield Alters("builtins")
