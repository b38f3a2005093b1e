"""Collects the places where a module may change an object, and follows them back through aliases."""

import ast
from collections.abc import Iterable

from .nodes import Touch

_LONGEST_PATH = 6
_MAX_STEPS = 50_000
_VIEWS = frozenset({"copy", "get", "items", "values"})
_REGROUPING = frozenset({"dict", "enumerate", "iter", "list", "next", "reversed", "sorted", "tuple", "zip"})
_DISPLAYS = (ast.List, ast.Tuple, ast.Set, ast.Dict)


class Touches:
    def __init__(self) -> None:
        self.by_name: dict[str, set[Touch]] = {}
        self._aliases: dict[str, list[tuple[ast.expr, bool]]] = {}

    def change(self, node: ast.expr) -> None:
        self._add(node, Touch())

    def assign(self, node: ast.Attribute) -> None:
        self._add(node, Touch(how="assigned"))

    def pass_on(self, node: ast.expr) -> None:
        self._add(node, Touch(how="passed"))

    def hand_over(self, call: ast.Call) -> None:
        """Whether the callee is the app's own is only worked out if an argument turns out to matter."""
        arguments = (*call.args, *(keyword.value for keyword in call.keywords))
        given = [one for one in arguments if type(one) is not ast.Constant]
        if given and (callee := _dotted(call.func)):
            for argument in given:
                self._add(argument, Touch(callee=callee))

    def alias(self, target: ast.expr, value: ast.expr, is_item: bool = False) -> None:
        """`target` now names `value` or, if `is_item`, something that it holds."""
        if type(target) is ast.Name:
            # Only what can lead to a name is kept, or a file of tables would stay in memory whole.
            if isinstance(value, _DISPLAYS):
                if items := distinct(filter(_may_name, _leaves(value))):
                    self._aliases.setdefault(target.id, []).append((ast.Tuple(items), is_item))
            elif _may_name(value):
                self._aliases.setdefault(target.id, []).append((value, is_item))
        elif isinstance(target, ast.Tuple | ast.List):
            for each in target.elts:
                self.alias(each, value, True)

    def follow_aliases(self) -> bool:
        """False if they are too tangled to follow."""
        pending = [
            (name, touch) for name in self.by_name.keys() & self._aliases for touch in self.by_name[name]
        ]
        steps = 0
        while pending and steps < _MAX_STEPS:
            name, touch = pending.pop()
            for value, is_item in self._aliases.get(name, ()):
                steps += 1
                pending += self._add(value, Touch((), True, touch.callee) if is_item else touch)
        return not pending

    def _add(self, start: ast.expr, first: Touch) -> list[tuple[str, Touch]]:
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
            else:
                pending += ((holder, Touch((), True, touch.callee)) for holder in _holders(node))
        return added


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
