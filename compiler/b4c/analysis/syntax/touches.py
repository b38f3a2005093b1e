"""Collects the places where a module may change an object, and follows them back through aliases."""

import ast
from collections import deque
from collections.abc import Iterable, Iterator

from .nodes import CALL, Touch, has_call, is_call

_LONGEST_PATH = 6
_MOST_CALLS = 2
_MAX_STEPS = 50_000
_VIEWS = frozenset({"copy", "get", "items", "values"})
_REGROUPING = frozenset({"dict", "enumerate", "iter", "list", "next", "reversed", "sorted", "tuple", "zip"})
_DISPLAYS = (ast.List, ast.Tuple, ast.Set, ast.Dict)


class Touches:
    def __init__(self) -> None:
        self.by_name: dict[str, set[Touch]] = {}
        self._aliases: dict[str, list[tuple[ast.expr, bool]]] = {}
        self._results: dict[str, list[ast.expr]] = {}  # what the functions inside functions return
        self._followed: set[tuple[ast.expr, Touch]] = set()

    def change(self, node: ast.expr) -> None:
        self.add(node, Touch())

    def assign(self, node: ast.Attribute) -> None:
        self.add(node, Touch(how="assigned"))

    def pass_on(self, node: ast.expr) -> None:
        self.add(node, Touch(how="passed"))

    def hand_over(self, call: ast.Call) -> None:
        """Whether the callee is the app's own is only worked out if an argument turns out to matter."""
        arguments = (*call.args, *(keyword.value for keyword in call.keywords))
        given = [one for one in arguments if type(one) is not ast.Constant]
        if given and (callee := _dotted(call.func)):
            for argument in given:
                self.add(argument, Touch(callee=callee))

    def alias(self, target: ast.expr, value: ast.expr, is_item: bool = False) -> None:
        """`target` now names `value` or, if `is_item`, something that it holds."""
        if type(target) is ast.Name:
            # Only what can lead to a name is kept, or a file of tables would stay in memory whole.
            if isinstance(value, _DISPLAYS):
                if items := distinct(filter(_may_name, _leaves(value))):
                    self._aliases.setdefault(target.id, []).append((ast.Tuple(items), is_item))
            elif _may_name(value):
                self._aliases.setdefault(target.id, []).append((value, is_item))
            elif type(call := value.value if type(value) is ast.Await else value) is ast.Call:
                brief = ast.Call(call.func, [ast.Constant(_module_name(call))], [])
                self._aliases.setdefault(target.id, []).append((brief, is_item))
        elif isinstance(target, ast.Tuple | ast.List):
            for each in target.elts:
                self.alias(each, value, True)

    def define(self, name: str, function: ast.AST) -> None:
        """A function inside a function, which no other module can name."""
        returned = (each.value for each in ast.walk(function) if isinstance(each, ast.Return))
        for value in [function.body] if isinstance(function, ast.Lambda) else returned:
            if value and (_may_name(value) or is_result(value)):
                self._results.setdefault(name, []).append(value)

    def follow_aliases(self) -> bool:
        """False if they are too tangled to follow."""
        names = self.by_name.keys() & (self._aliases.keys() | self._results)
        pending = [(name, touch) for name in names for touch in self.by_name[name]]
        # Results come last and have their own budget, so that they never make a file count as tangled.
        results: list[tuple[str, Touch]] = []
        steps = 0
        while pending and steps < _MAX_STEPS:
            name, touch = step = pending.pop()
            if has_call(touch.path):
                results.append(step)
            else:
                steps += len(self._aliases.get(name, ()))
                pending += self._through_aliases(name, touch)
        queue, steps = deque(sorted(results)), 0
        while queue and steps < _MAX_STEPS:
            name, touch = queue.popleft()
            steps += len(self._aliases.get(name, ())) + len(self._results.get(name, ()))
            queue += self._through_aliases(name, touch)
        return not pending

    def _through_aliases(self, name: str, touch: Touch) -> Iterator[tuple[str, Touch]]:
        for value, is_item in self._aliases.get(name, ()):
            yield from self.add(value, Touch((), True, touch.callee) if is_item else touch)
        if touch.path and is_call(touch.path[0]):
            for value in self._results.get(name, ()):
                yield from self.add(value, touch._replace(path=touch.path[1:]))

    def add(self, start: ast.expr, first: Touch) -> list[tuple[str, Touch]]:
        """Notes the touch under each name that the expression comes from, and gives those that are new."""
        added = []
        pending = [(start, first)]
        while pending:
            node, touch = pending.pop()
            if type(node) is ast.Name:
                known = self.by_name.setdefault(node.id, set())
                if touch not in known:
                    known.add(touch)
                    added.append((node.id, touch))
            elif type(node) is ast.Attribute:
                pending.append((node.value, touch._replace(path=(node.attr, *touch.path)[:_LONGEST_PATH])))
            elif isinstance(node, _DISPLAYS):
                items = node.values if isinstance(node, ast.Dict) else node.elts
                pending += ((item, Touch(callee=touch.callee)) for item in items)
            elif type(node) is ast.Await:
                pending.append((node.value, touch))
            else:
                if called := _called(node):
                    if (node, touch) in self._followed:  # `a.get().get()` forks at each link
                        continue
                    self._followed.add((node, touch))
                    if sum(map(is_call, touch.path)) < _MOST_CALLS:
                        name = _module_name(node)
                        step = f"({name})" if name else CALL
                        pending.append((called, touch._replace(path=(step, *touch.path)[:_LONGEST_PATH])))
                pending += ((holder, Touch((), True, touch.callee)) for holder in _holders(node))
        return added


def is_result(node: ast.expr | None) -> bool:
    """A call's result, an item of one, or an entry of `sys.modules`. A copy is not."""
    while isinstance(node, ast.Subscript | ast.Await) and not _called(node):
        node = node.value
    if type(node) is ast.Call and _holders(node):
        return type(node.func) is ast.Attribute and node.func.attr == "get"
    return node is not None and _called(node) is not None


def is_new_container(node: ast.expr) -> bool:
    if type(node) is ast.Call:
        is_copy = type(node.func) is ast.Attribute and node.func.attr == "copy"
        return is_copy or (type(node.func) is ast.Name and node.func.id in _REGROUPING - {"next"})
    return isinstance(node, _DISPLAYS)


def _called(node: ast.expr) -> ast.expr | None:
    """`sys.modules[name]` counts as a call."""
    if type(node) is ast.Subscript:
        return node.value if _dotted(node.value)[-1:] == ("modules",) else None
    return node.func if type(node) is ast.Call else None


def _module_name(node: ast.expr) -> str:
    """The module that a call would import. Empty if that is not written in place."""
    match node:
        case (
            ast.Subscript(_, given) | ast.Call(_, [given], []) | ast.Call(_, [], [ast.keyword("name", given)])
        ):
            pass
        case ast.Call(_, [given, ast.Name("__package__")]):
            pass
        case _:
            return ""
    match given:
        case ast.Name("__name__"):
            return "__name__"
        case ast.Constant(str(name)) if name.replace(".", "").isidentifier():
            return name
    return ""


def distinct(expressions: Iterable[ast.expr]) -> list[ast.expr]:
    """With each plain name once."""
    return list({one.id if type(one) is ast.Name else one: one for one in expressions}.values())


def _leaves(display: ast.expr) -> list[ast.expr]:
    leaves, pending = [], [display]
    while pending:
        if isinstance(node := pending.pop(), _DISPLAYS):
            pending += node.values if isinstance(node, ast.Dict) else node.elts
        else:
            leaves.append(node)
    return leaves


def _may_name(node: ast.expr) -> bool:
    return type(node) in (ast.Name, ast.Attribute) or bool(_holders(node))


def _holders(node: ast.expr) -> list[ast.expr]:
    """The containers whose items an expression gives."""
    if isinstance(node, ast.Subscript | ast.Starred):
        return [node.value]
    if type(node) is ast.Call:
        if type(node.func) is ast.Attribute and node.func.attr in _VIEWS:
            return [node.func.value]
        if type(node.func) is ast.Name and node.func.id in _REGROUPING:
            return node.args
    return []


def _dotted(node: ast.expr) -> tuple[str, ...]:
    """Empty for anything but a name with attributes."""
    steps = []
    while type(node) is ast.Attribute:
        steps.append(node.attr)
        node = node.value
    return (node.id, *reversed(steps)) if type(node) is ast.Name else ()
