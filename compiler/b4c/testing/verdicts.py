"""Tells the None of a `check` that only asserts from the None of `re.search`, by the check's source."""

import ast
import functools
import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType

_Function = ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef
# These give None when they find nothing.
_SEARCHES = frozenset({"search", "match", "fullmatch", "get", "pop", "find", "next", "getattr"})
_MOST_CALLS = 10


def returns_verdict(check: object, depth: int = 0) -> bool:
    """Whether every way out of the function gives an answer. False if its source does not tell."""
    while isinstance(check, functools.partial):
        check = check.func
    function = getattr(check, "__func__", check)
    if not isinstance(function, FunctionType) or depth > _MOST_CALLS:
        return False
    if (node := _source_of(function.__code__)) is None:
        return False
    names = function.__globals__ | {
        name: cell.cell_contents
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        if cell != type(cell)()  # one that is still empty cannot be read
    }

    def is_answer(value: ast.expr | None) -> bool:
        match value:
            case None | ast.Constant(None):
                return False
            case ast.Await(inner):
                return is_answer(inner)
            case ast.BoolOp(_, values):
                return all(map(is_answer, values))
            case ast.IfExp(_, one, other):
                return is_answer(one) and is_answer(other)
            case ast.Call(ast.Name(name)) if name in names:
                called = names[name]
                return getattr(called, "__module__", "") == "re" or returns_verdict(called, depth + 1)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
                return name in _SEARCHES
        return not isinstance(value, ast.Call)

    if isinstance(node, ast.Lambda):
        return is_answer(node.body)
    values = [each.value for each in _statements(node) if isinstance(each, ast.Return)]
    return bool(values) and all(map(is_answer, values)) and _ends_in_answer(node.body[-1])


def _ends_in_answer(last: ast.stmt) -> bool:
    """To run past `if found: return True` is to say no, but past `if wrong: return False` is to say yes."""
    match last:
        case ast.Return():
            return True
        case ast.If(_, [*_, one], [*_, other]):
            return _ends_in_answer(one) and _ends_in_answer(other)
        case ast.If(body=[*_, inner]) | ast.For(body=[*_, inner]):
            is_no = isinstance(inner, ast.Return) and getattr(inner.value, "value", False) is not True
            return not is_no and _ends_in_answer(inner)
    return False


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _Function | ast.ClassDef | ast.expr):
            yield child
            yield from _statements(child)


def _source_of(code: CodeType) -> _Function | None:
    """Several lambdas can start on one line, so the columns of the instructions decide."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    found = [
        node
        for node in _functions_in("".join(linecache.getlines(code.co_filename)))
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) == code.co_firstlineno
        and (not isinstance(node, ast.Lambda) or _holds(node.body, spans))
    ]
    return found[-1] if found else None  # the innermost


def _holds(body: ast.expr, spans: list[tuple[tuple[int, int], tuple[int, int]]]) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return any(start <= first and last <= end for first, last in spans)


@functools.lru_cache(maxsize=8)
def _functions_in(source: str) -> list[_Function]:
    try:
        return [each for each in ast.walk(ast.parse(source)) if isinstance(each, _Function)]
    except SyntaxError:  # the file has changed since it was imported
        return []
