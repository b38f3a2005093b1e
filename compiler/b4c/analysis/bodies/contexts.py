"""Follows a run's context from the parameter that receives it, through variables and the app's helpers."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from b4c.analysis.report import Unit
from b4c.names import identifier, stem

from .body import Body, Definition, Function, Referent
from .callees import annotated_types

_TYPES = ("ToolContext", "RuntimeContext", "_route.Context")
_PARTS = ("params", "state", "tools", "fs", "files", "route_id")
_FILE_METHODS = {
    "fs": ("read_file", "read_binary_file", "write_file", "list_dir"),
    "files": ("read", "write", "delete", "list"),
}


class Flow(NamedTuple):
    """An expression whose value is the context, or a part of it."""

    body: Body
    node: ast.expr
    part: str  # "context", one of `_PARTS`, or else "tool" or "fs_method"
    name: str = ""  # of the tool
    caught: frozenset[str] = frozenset()  # the exceptions that are handled around the calls that led here
    is_conditional: bool = False  # in a helper whose caller chooses what it does


def tool_function(body: Body, unit: Unit) -> Referent:
    return body.exported(identifier(stem(unit.file))) if unit.role == "tool" else None


def parameters(function: Function | ast.Lambda) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def caught_at(body: Body, node: ast.AST) -> frozenset[str]:
    """The names of the exceptions that its function handles there."""
    found: list[ast.expr | None] = []
    for parent in body.ancestors(node):
        if isinstance(parent, Function):
            break
        if isinstance(parent, ast.Try) and isinstance(node, ast.stmt):
            if node.lineno <= (parent.body[-1].end_lineno or 0):
                found += (each.type for each in parent.handlers)
        elif isinstance(parent, ast.With):
            for each in (item.context_expr for item in parent.items):
                if isinstance(each, ast.Call) and body.resolve(each.func) == "contextlib.suppress":
                    found += each.args
        node = parent
    types = (one for each in found for one in getattr(each, "elts", [each]))
    return frozenset(getattr(each, "id", "") if each else "Exception" for each in types)


def follow_contexts(body: Body, unit: Unit) -> list[Flow]:
    follower = _Follower()
    for home, parameter in _receivers(body, unit):
        follower.follow(home, parameter)
    return follower.flows


def _receivers(body: Body, unit: Unit) -> Iterator[tuple[Body, ast.arg]]:
    """The runtime's own calls come first, so that a helper is seen with its caller's guards."""
    match tool_function(body, unit):
        case Definition(home, ast.FunctionDef() | ast.AsyncFunctionDef() as function):
            yield from ((home, each) for each in parameters(function) if _is_context(home, each))
    if unit.role == "entry":
        yield from _parameter(body.exported("workflow"), 1)
        match body.exported("agent"):
            case Definition(home, ast.Call(cls, _, keywords)) if _is_b4run(home.resolve(cls), "Agent"):
                options = {each.arg: each.value for each in keywords}
                if prompt := options.get("system_prompt"):
                    yield from _parameter(home.resolve(prompt), 0)
                for key, rules in dict_items(home, options["tools"], set()) if "tools" in options else ():
                    for _, predicate in dict_items(*rules, set()) if key.text == "constrain" else ():
                        yield from _parameter(predicate.body.resolve(predicate.node), 1)
        if not body.bindings("workflow", body.tree):
            return  # another function here may serve a subagent
    yield from (
        (body, each) for each in body.parents if isinstance(each, ast.arg) and _is_context(body, each)
    )


def _parameter(function: Referent, index: int) -> Iterator[tuple[Body, ast.arg]]:
    match function:
        case Definition(home, ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() as node):
            for each in parameters(node)[index : index + 1]:
                # A decorator can pass anything.
                if not getattr(node, "decorator_list", None) or _is_context(home, each):
                    yield home, each


def _is_b4run(found: Referent, *names: str) -> bool:
    return isinstance(found, str) and found.startswith("b4run.") and found.endswith(names)


def _is_context(body: Body, parameter: ast.arg) -> bool:
    return any(_is_b4run(each, *_TYPES) for each in annotated_types(body, parameter.annotation))


class Key(NamedTuple):
    text: str
    body: Body
    node: ast.expr | ast.keyword


def dict_items(body: Body, node: ast.AST, seen: set[ast.AST]) -> Iterator[tuple[Key, Definition]]:
    """The items of a dict that are in plain sight, with those that `name[key] = value` adds.

    A dict that is in `seen` is left out, so that one which is used many times is read once.
    """
    pending = [(body, node)]
    while pending:
        body, node = pending.pop()
        found = body.resolve(node)
        if not isinstance(found, Definition) or found.node in seen:
            continue
        seen.add(found.node)
        home, items = found.body, list[tuple[Body, ast.expr, ast.AST]]()
        match found.node:
            case ast.IfExp(_, one, other) | ast.BinOp(one, ast.BitOr(), other):
                pending += ((home, one), (home, other))
                continue
            case ast.Dict(keys, values):
                pending += ((home, value) for key, value in zip(keys, values, strict=True) if key is None)
                items += ((home, key, value) for key, value in zip(keys, values, strict=True) if key)
            case ast.Call(function, _, keywords) if home.resolve(function) == "builtins.dict":
                for each in keywords:
                    if each.arg:
                        yield Key(each.arg, home, each), Definition(home, each.value)
            case _:
                continue
        for read in body.reads(node) if isinstance(node, ast.Name) else ():
            match body.parents[read]:
                case ast.Subscript(_, key, ast.Store()) as target:
                    items.append((body, key, getattr(body.parents[target], "value", target)))
        for owner, key, value in items:
            if (text := owner.text_of(key)) is not None:
                yield Key(text, owner, key), Definition(owner, value)


class _Follower:
    def __init__(self) -> None:
        self.flows: list[Flow] = []
        self._pending: list[Flow] = []
        self._seen: set[tuple[ast.AST, str]] = set()

    def follow(self, body: Body, parameter: ast.arg) -> None:
        self._bind(Flow(body, ast.Name(parameter.arg), "context"), parameter)
        while self._pending:
            self.flows.append(flow := self._pending.pop())
            self._step(flow)

    def _bind(self, flow: Flow, target: ast.Name | ast.arg) -> None:
        if (target, flow.part) not in self._seen:
            self._seen.add((target, flow.part))
            reads = flow.body.reads(target)
            if reads and len(flow.body.bindings(reads[0].id, reads[0])) == 1:
                self._pending += (flow._replace(node=each) for each in reads)

    def _step(self, flow: Flow) -> None:
        body, node = flow.body, flow.node
        match parent := body.parents[node]:
            case ast.Attribute(attr=name, ctx=ast.Load()):
                self._attribute(flow, parent, name)
            case ast.Assign([ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
                self._bind(flow, target)
            case ast.NamedExpr(target):
                self._bind(flow, target)
                self._pending.append(flow._replace(node=parent))
            case ast.BoolOp(ast.Or(), [first, ast.Dict([])]) if first is node:
                self._pending.append(flow._replace(node=parent))
            case ast.Tuple(values) if len(values) < 10:
                match body.parents[parent]:
                    case ast.Assign([ast.Tuple(targets)]) if len(targets) == len(values):
                        if isinstance(named := targets[values.index(node)], ast.Name):
                            self._bind(flow, named)
            case ast.Call(function, [owner, key]) if body.resolve(function) == "builtins.getattr":
                if owner is node and (text := body.text_of(key)):
                    self._attribute(flow, parent, text)
            case ast.Call(function) if function is not node:
                self._enter(flow, parent, None)
            case ast.keyword(str(name)) if isinstance(call := body.parents[parent], ast.Call):
                self._enter(flow, call, name)

    def _attribute(self, flow: Flow, node: ast.expr, name: str) -> None:
        if flow.part == "context" and name in _PARTS:
            self._pending.append(flow._replace(node=node, part=name))
        elif flow.part == "tools" and not name.startswith("__"):
            self._pending.append(flow._replace(node=node, part="tool", name=name))
        elif name in _FILE_METHODS.get(flow.part, ()):
            self._pending.append(flow._replace(node=node, part="fs_method"))

    def _enter(self, flow: Flow, call: ast.Call, keyword: str | None) -> None:
        """A helper that is given a tool may be given several, so that is not followed."""
        found = flow.body.resolve(call.func)
        if flow.part == "tool" or not (isinstance(found, Definition) and isinstance(found.node, Function)):
            return
        home, helper = found.body, found.node
        named = parameters(helper)
        if keyword:
            target = next((each for each in named if each.arg == keyword), None)
        else:
            positional = named[: len(named) - len(helper.args.kwonlyargs)]
            given = call.args[: len(positional)]
            if any(isinstance(each, ast.Starred) for each in given) or flow.node not in given:
                return
            target = positional[given.index(flow.node)]
        if target is None or (target, flow.part) in self._seen:
            return
        if not helper.decorator_list or _is_context(home, target):
            chooses = any(
                is_tested(home, read) for each in named if each is not target for read in home.reads(each)
            )
            inside = flow._replace(
                body=home,
                caught=flow.caught | caught_at(flow.body, call),
                is_conditional=flow.is_conditional or chooses,
            )
            self._bind(inside, target)


def is_tested(body: Body, node: ast.AST) -> bool:
    """Whether it helps to decide which code runs."""
    for parent in body.ancestors(node):
        if node is getattr(parent, "test", None) or isinstance(parent, ast.Match):
            return True
        if isinstance(parent, ast.BoolOp) and node is not parent.values[-1]:
            return True
        if isinstance(parent, ast.stmt):
            return False
        node = parent
    return False
