"""What a call runs, also when that is a method of an object which the app makes."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import lru_cache

from b4c.analysis.values import AppModule

from .body import Body, Definition, Function, Referent

_MAX_DEPTH = 5  # of an annotation
# Decorators that keep a function sync or async, and run it on the caller's thread.
_TRANSPARENT = (
    *("builtins.staticmethod", "builtins.classmethod", "typing.override", "tenacity.retry"),
    *("backoff.on_exception", "langsmith.traceable", "langsmith.run_helpers.traceable"),
)
_CACHES = ("functools.cache", "functools.lru_cache")
_WRAPPERS = ("Optional", "Union", "Annotated")
_MODEL = re.compile(
    r"langchain\w*\.(\w+\.)*(init_chat_model|BaseChatModel|(Azure)?Chat(?!Prompt|Message|Generation|Result)\w+)"
    r"\(\)(\.(bind|bind_tools|with_structured_output|with_retry|with_config|with_fallbacks)\(\))*"
)


def is_called(text: str, name: str) -> bool:
    """Whether the whole word stands before a bracket, other than in its definition."""
    *before, _ = text.split(f"{name}(")
    if not before:
        return False
    return any(not (each[-1:].isalnum() or each.endswith(("_", "def "))) for each in before)


@lru_cache(maxsize=1)  # several readers ask, one after another
def may_call_app_modules(body: Body) -> bool:
    """Told from the text, so that a file which only imports the app's types is not parsed again."""
    modules = body.bodies.modules
    for each in modules.source(body.file).imports:
        if not each.level and each.module.partition(".")[0] in sys.stdlib_module_names:
            continue
        if isinstance(found := modules.find(body.file, each.level, each.module), AppModule):
            if each.name in (None, "*") or any(
                f"{each.name}{end}" in body.text for end in ("(", ".", " as ")
            ):
                return True
            if found.file and "def " in body.bodies.open(found.file).text:  # a class with methods
                return True
    return False


def own_nodes(function: Function) -> Iterator[ast.AST]:
    """What runs when the function does, which leaves out the functions that it defines."""
    pending: list[ast.AST] = [*reversed(function.body)]
    while pending:
        if not isinstance(node := pending.pop(), Function | ast.Lambda | ast.ClassDef):
            yield node
            pending += reversed([*ast.iter_child_nodes(node)])


def annotated_types(body: Body, annotation: ast.expr | None, depth: int = 0) -> list[Referent]:
    """The classes that an annotation allows, apart from None."""
    if annotation is None or depth > _MAX_DEPTH:
        return []
    parts: list[ast.expr]
    match found := body.resolve(annotation):
        case Definition(_, ast.Constant(None)):
            return []
        case Definition(home, ast.Constant(str(text))):
            try:  # these nodes have no parents, so their names are looked up in the module
                parts = [ast.parse(text.strip(), mode="eval").body]
            except (SyntaxError, ValueError):
                return [None]
        case Definition(home, ast.BinOp(left, ast.BitOr(), right)):
            parts = [left, right]
        case Definition(home, ast.Subscript(value, inside)):
            origin = home.resolve(value)
            if not (isinstance(origin, str) and origin.endswith(_WRAPPERS)):
                return [origin]
            parts = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            parts = parts[:1] if origin.endswith("Annotated") else parts
        case _:
            return [found]
    return [each for part in parts[:4] for each in annotated_types(home, part, depth + 1)]


class Callees:
    """Like `Body.resolve`, but it also knows objects.

    An object from outside the app is spelt as it was made, as in `httpx.Client().get`. An instance of one
    of the app's classes stands as that class.
    """

    def __init__(self) -> None:
        self._known: dict[ast.AST, Referent] = {}
        self._members: dict[ast.ClassDef, dict[str, list[ast.AST]]] = {}
        self._results: dict[Function, Referent] = {}
        self._plain: dict[Function, bool] = {}

    def is_plain(self, body: Body, function: Function) -> bool:
        """Whether a call runs its statements as they are written. Most decorators could do anything."""
        if function not in self._plain:
            is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(function))
            decorators = (getattr(each, "func", each) for each in function.decorator_list)
            is_wrapped = any(body.resolve(each) not in _TRANSPARENT for each in decorators)
            self._plain[function] = not (is_generator or is_wrapped)
        return self._plain[function]

    def of(self, body: Body, node: ast.AST) -> Referent:
        if node not in self._known:
            self._known[node] = None  # for a cycle
            found = self._find(body, node)
            self._known[node] = None if isinstance(found, str) and len(found) > 300 else found
        return self._known[node]

    def _find(self, body: Body, node: ast.AST) -> Referent:
        match node:
            case ast.Name(name) if len(bound := body.bindings(name, node)) == 1 and isinstance(
                item := body.parents[bound[0]], ast.withitem
            ):
                entered = self.of(body, item.context_expr)
                return entered if isinstance(entered, str) else None
            case ast.Name() | ast.Attribute():
                found = body.resolve(node)
                if isinstance(found, Definition):
                    return self.of(*found)
                if found is None and isinstance(node, ast.Attribute):
                    return self._member(self.of(body, node.value), node.attr)
                return found
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return Definition(body, node)
            case ast.arg():
                return self._parameter(body, node)
            case ast.Call(function):
                return self._result(self.of(body, function))
            case ast.Subscript(value) if isinstance(owner := self.of(body, value), str):
                return f"{owner}[]"
            case ast.BinOp(left, ast.BitOr(), right):  # a LangChain chain is as slow as its model
                sides = (self.of(body, left), self.of(body, right))
                return next((each for each in sides if isinstance(each, str) and is_model(each)), None)
        return None

    def _parameter(self, body: Body, parameter: ast.arg) -> Referent:
        function = body.parents[body.parents[parameter]]
        if parameter.arg == "self" and isinstance(cls := body.parents[function], ast.ClassDef):
            return Definition(body, cls)
        return _instance(annotated_types(body, parameter.annotation))

    def _result(self, called: Referent) -> Referent:
        match called:
            case str():
                return f"{called}()"
            case Definition(_, ast.ClassDef()):
                return called
            case Definition(home, ast.FunctionDef() as function):
                decorators = (getattr(each, "func", each) for each in function.decorator_list)
                if all(home.resolve(each) in _CACHES for each in decorators):
                    if function not in self._results:
                        self._results[function] = None  # for a cycle
                        self._results[function] = self._returned(home, function)
                    return self._results[function]
        return None

    def _returned(self, body: Body, function: ast.FunctionDef) -> Referent:
        returns = (each for each in own_nodes(function) if isinstance(each, ast.Return))
        found = {each.value and self.of(body, each.value) for each in returns}
        only = found.pop() if len(found) == 1 else None
        return only or _instance(annotated_types(body, function.returns))

    def _member(self, owner: Referent, name: str) -> Referent:
        match owner:
            case str():
                return f"{owner}.{name}"
            case Definition(home, ast.ClassDef() as cls):
                if cls not in self._members:
                    self._members[cls] = _members(cls)
                if len(found := self._members[cls].get(name, [])) == 1:
                    return self.of(home, found[0])
        return None


def _instance(types: list[Referent]) -> Referent:
    match types:
        case [str(name)]:
            return f"{name}()"
        case [Definition(_, ast.ClassDef()) as cls]:
            return cls
    return None


def _members(cls: ast.ClassDef) -> dict[str, list[ast.AST]]:
    """Its methods, and each value that they give to an attribute of `self`."""
    found: dict[str, list[ast.AST]] = {}
    for method in (each for each in cls.body if isinstance(each, Function)):
        found.setdefault(method.name, []).append(method)
        for node in own_nodes(method):
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    if isinstance(target, ast.Attribute) and getattr(target.value, "id", "") == "self":
                        found.setdefault(target.attr, []).append(node.value)
    return found


def is_model(name: str) -> bool:
    """Whether it is certainly a LangChain chat model."""
    return bool(_MODEL.fullmatch(name))
