"""Whether the app's code may change an object in place, so that its definition is not the whole truth."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .change_table import ChangeTable
from .origins import Origins
from .report import Change
from .syntax import nodes
from .values import AppClass, AppFunction, Called, External, Method, Site, TooComplex, Value

if TYPE_CHECKING:
    from .evaluator import Evaluator

_CONTAINERS = (list, dict, set, tuple)
_SCHEMA_ATTRIBUTES = ("__", "model_", "_member_", "_value")


def is_changed(value: Value, attributes: set[str]) -> bool:
    """Whether a change to these attributes matters. The empty one is the object itself."""
    if isinstance(value, AppClass) and "" in attributes:  # passed to a call, as it is to a decorator
        return True
    if isinstance(value, AppClass | AppFunction):
        return any(name.startswith(("__", "model_")) for name in attributes)
    if isinstance(value, Called):
        return isinstance(value.function, External) and value.function.package == "pydantic"
    if isinstance(value, tuple):
        return any(isinstance(item, _CONTAINERS) for item in value)
    return isinstance(value, list | dict | set)


def _reaches(value: Value, inside: bool) -> bool:
    """A change to something that a container holds matters only if it holds other containers."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, _CONTAINERS) else ()
    return not inside or any(isinstance(item, _CONTAINERS) for item in items)


def _alters(change: Change, value: Value, path: tuple[str, ...]) -> bool:
    """Whether it matters to `value`, which lies at `path` behind the name that `change` is to."""
    if change.how == "assigned" and not path and not change.path:
        return True
    if not path and isinstance(value, AppClass | AppFunction):
        if change.path:
            return any(step.startswith(_SCHEMA_ATTRIBUTES) for step in change.path)
        # Libraries are given classes all the time, as in `builder.add_node(..., input_schema=Order)`.
        return isinstance(value, AppClass) and not change.inside and change.how != "passed"
    if path:
        if change.how == "assigned" and change.path in (path, (*path[:-1], "__dict__")):
            return True
        if change.path[: len(path)] != path:
            return False
    return is_changed(value, {""}) and _reaches(value, change.inside)


class Changes:
    def __init__(self, evaluator: Evaluator, table: ChangeTable) -> None:
        self._evaluator = evaluator
        self._origins = Origins(evaluator.modules)
        self._table = table
        self._callees: dict[tuple[str, tuple[str, ...]], bool] = {}

    def changer(
        self, module: nodes.Module, name: str, value: Value, path: tuple[str, ...] = ()
    ) -> str | None:
        """The file that may change `value`, which `module` knows as `name` and then `path`."""
        if (touches := module.touches.get(name)) and is_changed(value, {""}):
            for touch in sorted(touches):
                matters = touch.path == path and _reaches(value, touch.inside)
                if matters and (not touch.callee or self._calls_the_app(module, touch.callee)):
                    return module.file
        return None if path or name == "__all__" else self.other_changer(module.file, (name,), value)

    def other_changer(self, file: str, dotted: tuple[str, ...], value: Value) -> str | None:
        """Another file that may change or replace `value`, which `file` knows by this dotted name."""
        if not self._table:
            return None
        found = (*self._table.to_name(file, dotted[0]), *self._table.to_name(file, "__dict__"))
        for change in found:
            if change.name == "__dict__":  # `setattr(module, name, ...)`, with any name
                if isinstance(value, int | float | str | list | tuple | dict | set):
                    return change.changer
            elif _alters(change, value, dotted[1:]):
                return change.changer
        return None

    def made_by(self, module: nodes.Module) -> Iterator[Change]:
        """What `module` may do to the names of other modules, and to its own through a call's result."""
        for name, touch in self._far_touches(module):
            try:
                if touch.callee and not self._calls_the_app(module, touch.callee):
                    continue
            except TooComplex:
                pass
            for file, there in self._origins.of(module, name, touch):
                yield Change(file, there.path[0], there.path[1:], there.inside, there.how, module.file)

    def _far_touches(self, module: nodes.Module) -> Iterator[tuple[str, nodes.Touch]]:
        bindings = module.scope.bindings
        for name, touches in module.touches.items():
            if name in module.inner_imports or "*" in bindings or self._is_imported(module, name):
                yield from ((name, touch) for touch in sorted(touches))
            elif name in bindings or name == "__import__":
                yield from ((name, touch) for touch in sorted(touches) if nodes.has_call(touch.path))
        # `self.names().append(...)` is put down to each class that has such a method.
        own = [touch for name in ("self", "cls") for touch in module.touches.get(name, ())]
        by_method: dict[str, list[nodes.Touch]] = {}
        for touch in own:
            if nodes.has_call(touch.path[1:2]):
                by_method.setdefault(touch.path[0], []).append(touch)
        for name, bound in bindings.items() if by_method else ():
            if isinstance(cls := bound[-1].definition, nodes.Class):
                for method in by_method.keys() & cls.body.bindings.keys():
                    yield from ((name, touch) for touch in by_method[method])

    def _is_imported(self, module: nodes.Module, name: str) -> bool:
        """From one of the app's modules."""
        bound = (binding.definition for binding in module.scope.bindings.get(name, ()))
        return any(isinstance(each, nodes.Imported) and self._origins.source(module, each) for each in bound)

    def _calls_the_app(self, module: nodes.Module, callee: tuple[str, ...]) -> bool:
        """Libraries are trusted to leave their arguments alone: `Field(examples=EXAMPLES)`."""
        key = (module.file, callee)
        if key not in self._callees:
            self._callees[key] = False  # the callee may be among its own arguments
            value = self._evaluator.evaluate(nodes.Identifier(callee[0]), Site(module))
            for name in callee[1:]:
                value = self._evaluator.attribute(value, name)
            self._callees[key] = self._is_app_code(value)
        return self._callees[key]

    def _is_app_code(self, value: Value) -> bool:
        if isinstance(value, AppClass):
            return self._defines(value, "__init__", "__new__", "__post_init__")
        if isinstance(value, Method):
            return isinstance(value.of, Called) and self._defines(value.of.function, value.name)
        if isinstance(value, Called):  # what a factory or `functools.partial` gave
            parts = (value.function, *value.arguments[:1])
            return any(isinstance(one, AppFunction) for one in parts) or self._defines(parts[0], "__call__")
        return isinstance(value, AppFunction | nodes.Lambda)

    def _defines(self, cls: Value, *names: str) -> bool:
        order = self._evaluator.classes.lineage(cls).order if isinstance(cls, AppClass) else ()
        return any(name in each.node.body.bindings for each in order for name in names)
