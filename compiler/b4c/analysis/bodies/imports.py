"""Which of a file's nested imports the code cannot do without."""

import ast
import re
from collections.abc import Iterator

from b4c.analysis.report import Alters, NeededImport, Unit

from .body import Body, Function
from .timing import catches, is_caught, script_functions

_ERRORS = ("ImportError", "ModuleNotFoundError")
_SEARCH_PATH = re.compile(r"sys\.(path|meta_path|modules)\b|addsitedir|from sys import .*\b(path|modules)\b")
_PROBES = ("find_spec", "ImportError", "ModuleNotFoundError")
_CONDITIONS = (ast.If, ast.Match, ast.While)


def read_imports(body: Body, unit: Unit) -> Iterator[NeededImport | Alters]:
    if ("sys" in body.text or "addsitedir" in body.text) and _SEARCH_PATH.search(body.text):
        yield Alters("imports")
    if all(each.column == 1 for each in body.bodies.modules.source(body.file).imports):
        return
    needed: list[tuple[ast.Import | ast.ImportFrom, set[str]]] = []
    tried: set[str] = set()
    scripted, exits = script_functions(body, unit), _first_exits(body)
    for node in body.parents:
        if isinstance(node, ast.Import | ast.ImportFrom) and node.col_offset:
            modules = [each.name for each in node.names] if isinstance(node, ast.Import) else [node.module]
            tops = {(module or "").partition(".")[0] for module in modules}
            if is_caught(body, node, _ERRORS):
                tried |= tops
            elif node.lineno > exits.get(body.scope_of(node), node.lineno):
                continue
            elif not _is_conditional(body, node) and scripted.isdisjoint(body.ancestors(node)):
                needed.append((node, tops))
    # A file that tests for a package elsewhere may call this code only if the package is there.
    if any(word in body.text for word in _PROBES):
        tried |= {
            each.value
            for each in body.parents
            if isinstance(each, ast.Constant) and isinstance(each.value, str)
        }
    yield from (NeededImport(node.lineno) for node, tops in needed if tried.isdisjoint(tops))


def _first_exits(body: Body) -> dict[ast.AST, int]:
    """The line of each function's first `return`. An import below it is as good as under an `if`."""
    found: dict[ast.AST, int] = {}
    for node in body.parents:
        if isinstance(node, ast.Return):
            scope = body.scope_of(node)
            found[scope] = min(node.lineno, found.get(scope, node.lineno))
    return found


def _is_conditional(body: Body, node: ast.AST) -> bool:
    for parent in body.ancestors(node):
        if isinstance(parent, _CONDITIONS):
            return True
        if isinstance(parent, ast.Try | ast.TryStar):  # in a fallback, or in the `else` of a test
            if any(catches(each.type, _ERRORS) for each in parent.handlers):
                return True
        elif isinstance(parent, Function) and parent.name == "main" and "__main__" in body.text:
            return True
    return False
