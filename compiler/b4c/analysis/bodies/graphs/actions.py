"""What the function of a node or a router returns: the keys that it writes, and where it sends the run."""

import ast
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from b4c.analysis.bodies.body import Body, Definition, Function

from .values import Expression, exits, is_none, only_result

_MAX_DEPTH = 4  # of helpers that return each other's results
_MAX_WRAPPERS = 4
_SAME_LENGTH = ("enumerate", "list", "reversed", "set", "sorted", "tuple")
_MAX_RESULTS = 500
_TRANSPARENT = ("traceable", "staticmethod")  # decorators that keep a function's name and results


class Mention(NamedTuple):
    """A node's name or a state's key, where the code spells it."""

    name: str
    at: Expression
    is_direct: bool = True  # False in one branch of a helper, which this caller may never take


class Action(NamedTuple):
    body: Body
    node: Function | ast.Lambda
    is_wrapped: bool = False

    @property
    def hides_annotations(self) -> bool:
        """Whether LangGraph may be given an object that lacks them."""
        return self.is_wrapped or self.is_decorated

    @property
    def is_decorated(self) -> bool:
        decorators = (Expression(self.body, each) for each in getattr(self.node, "decorator_list", ()))
        return any((each.callee or each.library_name) not in _TRANSPARENT for each in decorators)

    @property
    def input_type(self) -> Expression | None:
        first = [*self.node.args.posonlyargs, *self.node.args.args][:1]
        return Expression(self.body, first[0].annotation) if first and first[0].annotation else None

    @property
    def result_type(self) -> Expression | None:
        annotation = getattr(self.node, "returns", None)
        return Expression(self.body, annotation) if annotation else None


def action_of(given: Expression, depth: int = 0) -> Action | None:
    """Sees through `partial`, `RunnableLambda`, and a factory that returns a function."""
    match given.referent:
        case Definition(body, ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() as function):
            return Action(body, function)
        case Definition(body, ast.Call() as node) if depth < _MAX_DEPTH:
            call = Expression(body, node)
            if call.callee in ("partial", "RunnableLambda") and (inner := call.argument(0, "func")):
                found = action_of(inner, depth + 1)
                return found and found._replace(is_wrapped=True)
            factory = body.resolve(node.func)
            if isinstance(factory, Definition) and isinstance(factory.node, Function):
                result = only_result(factory.body, factory.node)
                return action_of(result, depth + 1) if result else None
    return None


@dataclass
class Results:
    labels: list[Mention] = field(default_factory=list)  # the strings that a router returns
    jumps: list[Mention] = field(default_factory=list)  # by `goto` or `Send`
    keys: list[Mention] = field(default_factory=list)
    always_written: set[str] = field(default_factory=set)
    mapped: set[str] = field(default_factory=set)  # the nodes that get a `Send` for each item of something
    is_complete: bool = True  # every label and jump is listed
    has_computed_goto: bool = False
    budget: int = _MAX_RESULTS


@lru_cache(maxsize=32)  # many nodes may run one function
def results_of(action: Action | None) -> Results:
    results = Results()
    if action is None or action.is_decorated:
        results.is_complete = False
    else:
        results.always_written = _Reader(results, 0, True).function(action)
    return results


class _Reader(NamedTuple):
    """Its methods return the keys that are written on every path."""

    results: Results
    depth: int
    is_direct: bool

    def function(self, action: Action) -> set[str]:
        body, node, _ = action
        if isinstance(node, ast.Lambda):
            return self.result(Expression(body, node.body))
        found = exits(node)
        if not all(isinstance(each, ast.Return) for each in found):
            return self.unknown()
        reader = self._replace(is_direct=self.is_direct and (self.depth == 0 or len(found) == 1))
        written = [reader.result(Expression(body, each.value)) if each.value else set() for each in found]
        return set.intersection(*written) if written and _never_ends(node.body) else set()

    def unknown(self) -> set[str]:
        self.results.is_complete = False
        return set()

    def result(self, given: Expression, is_goto: bool = False) -> set[str]:
        self.results.budget -= 1
        if self.results.budget < 0:
            return self.unknown()
        if (text := given.text) is not None:
            (self.results.jumps if is_goto else self.results.labels).append(
                Mention(text, given, self.is_direct)
            )
            return set()
        found = given.value()
        if found is None:
            return self.variable(given, is_goto)
        match found.node:
            case ast.Await(inner):
                return self.result(found.to(inner), is_goto)
            case ast.IfExp(_, first, second):
                return self.result(found.to(first), is_goto) & self.result(found.to(second), is_goto)
            case ast.List(items) | ast.Tuple(items):
                return {key for each in items for key in self.result(found.to(each), is_goto)}
            case ast.ListComp(item, loops):
                send = found.to(item)
                self.result(send, is_goto)
                is_mapped = send.callee == "Send" and self.is_direct and not any(each.ifs for each in loops)
                is_mapped = is_mapped and not all(_at_most_one(found.to(each.iter)) for each in loops)
                if is_mapped and (target := send.argument(0, "node")) and target.text:
                    self.results.mapped.add(target.text)
                return set()
            case ast.BoolOp(ast.Or(), [*_, fallback]):
                self.result(found.to(fallback), is_goto)
            case ast.BinOp(_, ast.BitOr(), ast.Dict() as added):
                return self.update(found.to(added))
            case ast.Subscript(ast.Dict() as table, _):
                return self.choice(found, table, [], is_goto)
            case ast.Call(ast.Attribute(ast.Dict() as table, "get"), [_, *default]):
                return self.choice(found, table, default, is_goto)
            case ast.Dict() | ast.DictComp():
                return self.update(found)
            case ast.Call():
                return self.call(found, is_goto)
        return set() if is_none(found.node) else self.unknown()

    def choice(self, at: Expression, table: ast.Dict, default: list[ast.expr], is_goto: bool) -> set[str]:
        """One value of a dict that is written in place."""
        if None in table.keys:
            return self.unknown()
        for each in (*table.values, *default):
            self.result(at.to(each), is_goto)
        return set()

    def appended(self, given: Expression, items: list[ast.expr], is_goto: bool) -> set[str]:
        """A list that is only appended to, and then returned."""
        body, node = given
        uses = body.uses(node.id, node) if isinstance(node, ast.Name) else []
        if not 0 < len(uses) < self.results.budget:
            return self.unknown()
        self.results.budget -= len(uses)
        for use in uses:
            parent = body.parents[use]
            match parent, body.parents[parent]:
                case ast.Attribute(_, "append"), ast.Call(called, [item]) if called is parent:
                    items = [*items, item]
                case ((ast.Return() | ast.keyword("goto") | ast.If() | ast.IfExp() | ast.UnaryOp()), _):
                    pass
                case _:
                    return self.unknown()
        for each in items:
            self.result(given.to(each), is_goto)
        return set()

    def variable(self, given: Expression, is_goto: bool) -> set[str]:
        """A name that is assigned in several places, a dict that is filled in, or the state itself."""
        body, node = given
        match given.referent:
            case Definition(_, ast.Dict()):
                return self.update(given)
            case Definition(home, ast.List(items) as created) if home.scope_of(created) is not home.tree:
                return self.appended(given, items, is_goto)
            case Definition(_, ast.arg() as parameter) if not is_goto and self.depth == 0:
                function = body.scope_of(node)
                if isinstance(function, Function | ast.Lambda) and function.args.args[:1] == [parameter]:
                    self.update(given)
                    return set()
        bindings = body.bindings(node.id, node) if isinstance(node, ast.Name) else []
        if not 1 < len(bindings) < self.results.budget:
            return self.unknown()
        assert isinstance(node, ast.Name)
        # A value may never be returned if the code tests the variable, or goes on to replace it.
        is_tested = len(body.uses(node.id, node)) > 1
        last = max(bindings, key=lambda each: getattr(each, "lineno", 0))
        around_last = set(body.ancestors(last))
        for binding in bindings:
            match body.parents[binding]:
                case ast.Assign(_, value) | ast.AnnAssign(value=ast.expr() as value) if not isinstance(
                    value, ast.List | ast.ListComp | ast.Dict
                ):
                    is_doubtful = is_tested or _is_default(body, binding, last, around_last)
                    reader = self._replace(is_direct=self.is_direct and not is_doubtful)
                    reader.result(given.to(value), is_goto)
                case _:
                    self.unknown()
        return set()

    def call(self, call: Expression, is_goto: bool) -> set[str]:
        assert isinstance(call.node, ast.Call)
        if _makes_a_dict(call):
            return self.update(call)
        if call.has_spread:
            return self.unknown()
        if call.callee == "Send" and (target := call.argument(0, "node")):
            return self.result(target, is_goto=True)
        if call.callee == "Command":
            if call.argument(None, "graph"):  # it is meant for the parent graph
                return set()
            if goto := call.argument(None, "goto"):
                was_complete, self.results.is_complete = self.results.is_complete, True
                self.result(goto, is_goto=True)
                self.results.has_computed_goto |= not self.results.is_complete
                self.results.is_complete &= was_complete
            update = call.argument(None, "update")
            return self.update(update) if update else set()
        helper = action_of(call.to(call.node.func))
        if helper is None or helper.is_decorated or self.depth >= _MAX_DEPTH:
            return self.unknown()
        return self._replace(depth=self.depth + 1).function(helper)

    def update(self, given: Expression) -> set[str]:
        keys: list[Mention] = []
        match found := given.value():
            case Expression(body, ast.Dict(names)):
                spelt = (Expression(body, each) for each in names if each)
                keys = [Mention(text, each, self.is_direct) for each in spelt if (text := each.text)]
            case Expression(body, ast.Call(keywords=named)) if _makes_a_dict(found):
                keys = [Mention(k.arg, Expression(body, k.value), self.is_direct) for k in named if k.arg]
            case None if self.results.budget > 0:
                filled = _filled_keys(given)[: self.results.budget]
                self.results.budget -= len(filled)
                self.results.keys += (Mention(key, at, self.is_direct) for at in filled if (key := at.text))
        del keys[max(self.results.budget, 0) :]
        self.results.budget -= len(keys)
        self.results.keys += keys
        return {each.name for each in keys}


def _makes_a_dict(call: Expression) -> bool:
    assert isinstance(call.node, ast.Call)
    match call.body.resolve(call.node.func):
        case Definition(body, ast.ClassDef(_, bases)):
            return any(Expression(body, each).library_name == "TypedDict" for each in bases)
    return call.callee == "dict"


def _filled_keys(given: Expression) -> list[Expression]:
    """The keys of a dict that is only assigned to, as in `update["key"] = value`, and then returned."""
    body, node = given
    match given.referent:
        case Definition(home, ast.Dict(names)):
            keys = [Expression(home, each) for each in names if each]
        case Definition(_, ast.arg()):
            keys = []
        case _:
            return []
    if not isinstance(node, ast.Name) or len(uses := body.uses(node.id, node)) > _MAX_RESULTS:
        return []
    read = set()
    for use in uses:
        match body.parents[use]:
            case ast.Subscript(_, key, ast.Store()):
                keys.append(given.to(key))
            case ast.Subscript(_, key, ast.Load()):
                read.add(given.to(key).text)
            case ast.Return() | ast.keyword("update"):
                pass
            case _:
                return []
    return [each for each in keys if each.text not in read]  # one that is read may be meant as a local


def _is_default(body: Body, binding: ast.AST, last: ast.AST, around_last: set[ast.AST]) -> bool:
    """Whether the last assignment can follow this one, which it cannot from the other arm of an `if`."""
    if binding is last:
        return False
    inner = binding
    for outer in body.ancestors(binding):
        if outer in around_last:
            if not (isinstance(outer, ast.If) and inner in outer.body):
                return True
            return around_last.isdisjoint(outer.orelse)
        inner = outer
    return True


def _never_ends(statements: list[ast.stmt]) -> bool:
    """Whether every path through them returns or raises."""
    match statements[-1:]:
        case [ast.If(_, first, second)]:
            return _never_ends(first) and _never_ends(second)
        case [ast.With(body=inner) | ast.AsyncWith(body=inner)]:
            return _never_ends(inner)
        case [ast.Try(inner, handlers, rest)]:
            return _never_ends(rest or inner) and all(_never_ends(each.body) for each in handlers)
        case [ast.Return() | ast.Raise()]:
            return True
    return False


def _at_most_one(given: Expression, depth: int = 0) -> bool:
    """Whether a loop over it certainly runs no more than once."""
    found = given.value()
    if found is None or depth > _MAX_WRAPPERS:
        return False
    match found.node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return len(items) < 2 and not any(isinstance(each, ast.Starred) for each in items)
        case ast.Dict(keys):
            return len(keys) < 2 and None not in keys
        case ast.Constant(str(text)):
            return len(text) < 2
        case ast.Subscript(_, ast.Slice(lower, upper, None)):
            start = 0 if lower is None else _integer(found.to(lower))
            if upper is None:
                return start == -1
            stop = _integer(found.to(upper))
            return start is not None and stop is not None and (start < 0) == (stop < 0) and stop - start < 2
        case ast.Call(_, [*bounds]) if found.callee == "range":
            numbers = [number for each in bounds if (number := _integer(found.to(each))) is not None]
            is_known = 0 < len(numbers) == len(bounds) <= 3 and numbers[2:] != [0]
            return is_known and not range(*numbers)[1:]
        case ast.Call(_, [*zipped]) if found.callee == "zip":
            return any(_at_most_one(found.to(each), depth + 1) for each in zipped[:2])
        case ast.Call(_, [inner, *_]) if found.callee in _SAME_LENGTH:
            return _at_most_one(found.to(inner), depth + 1)
        case ast.Call(ast.Attribute(inner, "items" | "keys" | "values"), []):
            return _at_most_one(found.to(inner), depth + 1)
        case ast.ListComp(_, [loop]) | ast.GeneratorExp(_, [loop]):
            return _at_most_one(found.to(loop.iter), depth + 1)
        case ast.IfExp(_, first, second):
            return all(_at_most_one(found.to(each), depth + 1) for each in (first, second))
    return False


def _integer(given: Expression) -> int | None:
    match given.definition:
        case Expression(_, ast.Constant(int(number))):
            return number
        case Expression(_, ast.UnaryOp(ast.USub(), ast.Constant(int(number)))):
            return -number
    return None
