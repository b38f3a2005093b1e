"""Coroutines that are never awaited. One that is handed to other code may be awaited there."""

import ast
import re
from collections.abc import Iterator

from b4c.analysis.report import Unit
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from .body import Body, Definition, Function
from .callees import Callees, is_called, may_call_app_modules
from .timing import served_name

_ASYNC_DEF = re.compile(r"async def (\w+)")
_METHODS = ("ainvoke", "abatch")  # LangChain's, on any object
_OUTSIDE = re.compile(
    r"asyncio\.(sleep|wait|wait_for|to_thread|create_subprocess_(exec|shell))"
    r"|httpx\.AsyncClient\(\)\.(get|post|put|patch|delete|head|request|send|aclose)"
    r"|aiohttp\.ClientSession\(\)\.(get|post|put|patch|delete|request)\(\)\.(json|text|read)"
    r"|(openai|anthropic)\.Async\w+\(\)\.(\w+\.)+create"
)
_TELLING = (
    "asyncio",
    "aiohttp",
    "AsyncClient",
    "AsyncOpenAI",
    "AsyncAzureOpenAI",
    "AsyncAnthropic",
    *_METHODS,
)
_OWN_ATTRIBUTES = ("close", "send", "throw", "cr_", "__")
_CONVERSIONS = ("str", "int", "float", "bool", "len", "list", "dict", "sorted", "sum", "round", "print")
_TAKE_VALUES = {"json.dumps", "json.loads", *(f"builtins.{name}" for name in _CONVERSIONS)}


def read_unawaited_calls(body: Body, unit: Unit) -> Iterator[Diagnostic]:
    if not (
        any(each in body.text for each in _TELLING)
        or any(is_called(body.text, name) for name in _ASYNC_DEF.findall(body.text))
        or may_call_app_modules(body)
    ):
        return
    callees, uses = Callees(), Uses(unit)
    for call in [each for each in body.parents if isinstance(each, ast.Call)]:
        if uses.is_lost(body, call) and _makes_coroutine(callees, body, call):
            yield never_awaited(body, call)


def never_awaited(body: Body, call: ast.Call) -> Diagnostic:
    name = ast.unparse(call.func)
    name = name if len(name) < 60 else getattr(call.func, "attr", "the call")
    message = f"`{name}` is async, and this call is never awaited, so it does not run"
    function = next((each for each in body.ancestors(call) if isinstance(each, Function)), None)
    hint = "Put `await` before the call."
    if isinstance(function, ast.FunctionDef):
        hint = f"Make `{function.name}` an `async def`, and put `await` before the call."
    elif function is None:
        hint = "Move the call into an async function, and await it."
    return body.diagnostic(Code.NEVER_AWAITED, call.func, message, hint)


def _makes_coroutine(callees: Callees, body: Body, call: ast.Call) -> bool:
    match callees.of(body, call.func):
        case Definition(home, function):
            return isinstance(function, ast.AsyncFunctionDef) and callees.is_plain(home, function)
        case str(name) if _OUTSIDE.fullmatch(name):
            return True
    return isinstance(call.func, ast.Attribute) and call.func.attr in _METHODS


class Uses:
    """What becomes of the values of calls."""

    def __init__(self, unit: Unit) -> None:
        self._file = unit.file
        self._exported = served_name(unit)
        self._lost: dict[ast.AST, bool] = {}  # by a variable's first binding

    def is_lost(self, body: Body, node: ast.expr) -> bool:
        """Whether the value is dropped, or only used in ways that make no sense for a coroutine."""
        match parent := body.parents[node]:
            case ast.Assign([ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
                return self._is_variable_lost(body, target)
            case ast.NamedExpr(target):
                return self._is_variable_lost(body, target) and self.is_lost(body, parent)
            case ast.Expr() | ast.FormattedValue() | ast.BinOp() | ast.UnaryOp() | ast.AugAssign():
                return True
            case ast.Assign([ast.Tuple() | ast.List()]) | ast.Starred():
                return True
            case ast.Compare(ops=operators):
                return not any(isinstance(each, ast.Is | ast.IsNot) for each in operators)
            case ast.Attribute(attr=name):
                return not name.startswith(_OWN_ATTRIBUTES)
            case ast.IfExp(test) if test is not node:
                return self.is_lost(body, parent)
            case ast.BoolOp():
                return self.is_lost(body, parent)
            case ast.If() | ast.While() | ast.IfExp() | ast.Assert() | ast.For() | ast.comprehension():
                return True
            case ast.Subscript(value):
                return value is node
            case ast.Call(function) if function is not node:
                return body.resolve(function) in _TAKE_VALUES
            case ast.Dict() | ast.List() | ast.Tuple() | ast.ListComp() | ast.DictComp():
                return self._is_in_result(body, parent)
            case ast.Return() if self._is_in_result(body, parent):
                # The runtime awaits what a plain `def` returns, and so may a decorator.
                scope = body.scope_of(parent)
                return isinstance(scope, ast.AsyncFunctionDef) and not scope.decorator_list
        return False

    def _is_variable_lost(self, body: Body, target: ast.Name) -> bool:
        bound = body.bindings(target.id, target)
        if bound[0] not in self._lost:
            self._lost[bound[0]] = False  # for a cycle
            # Other modules can read a global, or a class's attribute.
            is_local = bound is not body.bindings(target.id, body.tree) and isinstance(
                body.scope_of(target), Function
            )
            self._lost[bound[0]] = is_local and all(self.is_lost(body, each) for each in body.reads(target))
        return self._lost[bound[0]]

    def _is_in_result(self, body: Body, node: ast.AST) -> bool:
        """The runtime turns what a workflow or a tool returns into JSON."""
        while isinstance(node, ast.Dict | ast.List | ast.Tuple | ast.ListComp | ast.DictComp):
            node = body.parents[node]
        function = body.scope_of(node) if isinstance(node, ast.Return) and body.file == self._file else None
        is_named = isinstance(function, Function) and function.name == self._exported
        return is_named and function in body.bindings(self._exported or "", body.tree)
