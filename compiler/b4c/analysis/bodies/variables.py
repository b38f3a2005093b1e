"""The environment variables that a file reads or sets."""

import ast
import re
from collections.abc import Iterator

from b4c.analysis.report import Unit, VariableUse

from .body import Body, Definition
from .timing import is_caught, is_never_run
from .wrappers import Wrappers

_ENVIRON = "os.environ"
_LOOKUPS = ("os.getenv", "os.environ.get", "os.environ.pop")
_SETTERS = ("os.putenv", "os.environ.setdefault", "os.environ.__setitem__")
_ERRORS = ("KeyError", "LookupError", "TypeError")
_SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_NAME_IN_BRACKETS = re.compile(r"""["'][A-Z][A-Z0-9]*+_[A-Z0-9_]++["'][)\]]""")  # as given to a wrapper


def read_variables(body: Body, unit: Unit) -> Iterator[VariableUse]:
    if not ("environ" in body.text or "tenv" in body.text or _NAME_IN_BRACKETS.search(body.text)):
        return
    wrappers = Wrappers(_required)
    needed: list[tuple[str, ast.expr]] = []
    tested: set[tuple[str, ast.AST]] = set()
    for node in body.parents:
        if not isinstance(node, ast.Subscript | ast.Call | ast.Compare):
            continue
        for key in _set(body, node):
            if name := key.arg if isinstance(key, ast.keyword) else body.text_of(key):
                yield VariableUse(name, body.place(node), "sets")
        keys = [*wrappers.arguments(body, node)] if isinstance(node, ast.Call) else []
        keys += filter(None, [_required(body, node)])
        needed += ((name, node) for key in keys if (name := body.text_of(key)))
        if (optional := _optional(body, node)) and not is_never_run(body, node):
            for name in _names(body, optional):
                tested.add((name, next(each for each in body.ancestors(node) if isinstance(each, _SCOPES))))
                yield VariableUse(name, body.place(node), "reads")
    for name, node in needed:
        if not is_never_run(body, node):
            scopes = body.ancestors(node)
            is_guarded = any((name, each) in tested for each in scopes) or is_caught(body, node, _ERRORS)
            yield VariableUse(name, body.place(node), "reads" if is_guarded else "needs")


def _is_environ(body: Body, node: ast.expr) -> bool:
    return body.resolve(node) == _ENVIRON


def _key(call: ast.Call) -> ast.expr | None:
    return call.args[0] if call.args else next((k.value for k in call.keywords if k.arg == "key"), None)


def _required(body: Body, node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Subscript(owner, key, ast.Load()) if _is_environ(body, owner):
            if body.text_of(key) or not _may_be_guarded(body, node):
                return key
        case ast.Call(callee, [key], []) if body.resolve(callee) in (
            "os.environ.pop",
            "os.environ.__getitem__",
        ):
            return key
        case ast.Call(callee, [key], []) if body.resolve(callee) in _LOOKUPS:
            match body.parents[node]:
                case ast.Call(ast.Name("int" | "float")):
                    return key if body.text_of(key) else None
                case ast.Assign([ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
                    is_only = len(body.bindings(target.id, target)) == 1
                    reads = body.reads(target)[:1] if is_only else []
                    return key if any(_raises_without(body, each) for each in reads) else None
            return key if _raises_without(body, node) else None
    return None


def _raises_without(body: Body, value: ast.expr) -> bool:
    """For `if not value: raise`, under no other condition."""
    match test := body.parents[value]:
        case ast.UnaryOp(ast.Not()) | ast.Compare(_, [ast.Is()], [ast.Constant(None)]):
            match statement := body.parents[test]:
                case ast.If(_, [ast.Raise()]) if isinstance(scope := body.parents[statement], _SCOPES):
                    before = (each for each in getattr(scope, "body", [])[:10] if each.lineno < test.lineno)
                    return scope is body.tree or not any(isinstance(each, ast.If) for each in before)
    return False


def _may_be_guarded(body: Body, node: ast.AST) -> bool:
    """For a wrapper's `os.environ[name]`, which it may reach only after a test."""
    statements = getattr(body.scope_of(node), "body", None)
    before = statements[:10] if isinstance(statements, list) else []
    has_test = any(isinstance(each, ast.If | ast.Try | ast.With) for each in before)
    return has_test or any(isinstance(each, ast.IfExp | ast.BoolOp) for each in body.ancestors(node))


def _optional(body: Body, node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Call(callee) if body.resolve(callee) in (*_LOOKUPS, _SETTERS[1]) and not _required(
            body, node
        ):
            return _key(node)
        case ast.Compare(key, [ast.In() | ast.NotIn()], [owner]):
            keys = owner.func if isinstance(owner, ast.Call) else owner
            return key if body.resolve(keys) in (_ENVIRON, "os.environ.keys") else None
    return None


def _names(body: Body, key: ast.expr) -> list[str]:
    """Its text, or each text of the list that it loops over."""
    keys = [key]
    if isinstance(key, ast.Name) and len(bound := body.bindings(key.id, key)) == 1:
        loop = body.parents[bound[0]]
        match body.resolve(loop.iter) if isinstance(loop, ast.For | ast.comprehension) else None:
            case Definition(body, ast.List(items) | ast.Tuple(items) | ast.Set(items)):
                keys = items[:100]
    return [name for each in keys if (name := body.text_of(each))]


def _set(body: Body, node: ast.AST) -> Iterator[ast.expr | ast.keyword]:
    match node:
        case ast.Subscript(owner, key, ast.Store()) if _is_environ(body, owner):
            yield key
        case ast.Call(callee) if body.resolve(callee) in _SETTERS:
            yield from filter(None, [_key(node)])
        case ast.Call(callee, arguments, keywords) if body.resolve(callee) == "os.environ.update":
            yield from keywords
            for given in map(body.resolve, arguments):
                if isinstance(given, Definition) and isinstance(given.node, ast.Dict) and given.body is body:
                    yield from filter(None, given.node.keys)
