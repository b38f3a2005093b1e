"""When a piece of code runs, and whether the code around it expects it to fail."""

import ast
from collections.abc import Collection

from b4c.analysis.report import Unit
from b4c.names import identifier, stem

from .body import Body, Function

_PLAIN = (
    *(ast.Module, ast.ClassDef, ast.Assign, ast.AugAssign, ast.Expr, ast.withitem, ast.arguments),
    *(ast.Call, ast.keyword, ast.Starred, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp),
    *(ast.Dict, ast.List, ast.Set, ast.Tuple, ast.JoinedStr, ast.FormattedValue, ast.NamedExpr),
)


def runs_at_start(body: Body, node: ast.AST) -> bool:
    """Whether importing the file certainly evaluates it, with nothing to catch its failure."""
    for parent in body.ancestors(node):
        match parent:
            case ast.If(first) | ast.IfExp(first) | ast.Compare(first) | ast.BoolOp(values=[first, *_]):
                is_certain = node is first
            case ast.For(iter=first) | ast.AnnAssign(value=first):
                is_certain = node is first
            case ast.With(items):  # any other context manager may swallow an exception
                is_certain = node is items[0] or all(_opens_file(item.context_expr) for item in items)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                is_certain = node is parent.args or node in parent.decorator_list
            case _:
                is_certain = isinstance(parent, _PLAIN)
        if not is_certain:
            return False
        node = parent
    return True


def is_caught(body: Body, node: ast.AST, errors: Collection[str]) -> bool:
    """Whether a `try` or a `suppress` around it, in the same function, takes one of these exceptions."""
    for parent in body.ancestors(node):
        if isinstance(parent, Function | ast.Lambda):
            break
        if isinstance(parent, ast.Try | ast.TryStar) and _is_in(parent.body, node):
            if any(catches(each.type, errors) for each in parent.handlers):
                return True
        elif isinstance(parent, ast.With) and isinstance(node, ast.stmt):
            for call in (item.context_expr for item in parent.items):
                is_suppress = isinstance(call, ast.Call) and body.resolve(call.func) == "contextlib.suppress"
                if is_suppress and catches(call, errors):
                    return True
        node = parent
    return False


def catches(listed: ast.expr | None, errors: Collection[str]) -> bool:
    """A constant in capitals may be a tuple of any exceptions."""
    names = [each.id for each in ast.walk(listed) if isinstance(each, ast.Name)] if listed else ["Exception"]
    return any(name in (*errors, "Exception", "BaseException") or name.isupper() for name in names)


def is_never_run(body: Body, node: ast.AST) -> bool:
    """Whether it is only for a script or a type checker."""
    for parent in body.ancestors(node):
        match parent:
            case ast.If(
                ast.Name("TYPE_CHECKING")
                | ast.Attribute(attr="TYPE_CHECKING")
                | ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])
                | ast.Compare(ast.Constant("__main__"), [ast.Eq()], [ast.Name("__name__")])
            ) if _is_in(parent.body, node):
                return True
        node = parent
    return False


def served_name(unit: Unit) -> str | None:
    """Of the function that the runtime calls in this file."""
    return {"entry": "workflow", "tool": identifier(stem(unit.file))}.get(unit.role)


def script_functions(body: Body, unit: Unit) -> set[ast.AST]:
    """The top-level functions that the file uses only under `if __name__ == "__main__"`, at any remove."""
    if "__main__" not in body.text:
        return set()
    functions = {each.name: each for each in body.tree.body if isinstance(each, Function)}
    named: dict[ast.AST, set[str]] = {
        statement: {each.id for each in ast.walk(statement) if isinstance(each, ast.Name)} & functions.keys()
        for statement in body.tree.body
    }

    def reached(roots: list[ast.AST]) -> set[ast.AST]:
        found: set[ast.AST] = set()
        while roots:
            if (node := roots.pop()) not in found:
                found.add(node)
                roots += (functions[name] for name in named[node])
        return found

    scripted = reached(
        [each for each in named if isinstance(each, ast.If) and is_never_run(body, each.body[0])]
    )
    # A script often tries out the very function that the server calls.
    served = functions.get(served_name(unit) or "")
    return scripted - reached([each for each in named if each not in scripted or each is served])


def _is_in(block: list[ast.stmt], child: ast.AST) -> bool:
    """By line, since a search of the block for each of its statements would be quadratic."""
    return isinstance(child, ast.stmt) and block[0].lineno <= child.lineno <= block[-1].lineno


def _opens_file(call: ast.expr) -> bool:
    match call:
        case ast.Call(ast.Name("open") | ast.Attribute(attr="open")):
            return True
    return False
