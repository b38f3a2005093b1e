"""Whether the app's code may change an object in place, so that its definition is not the whole truth."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .change_table import ChangeTable
from .report import Change
from .syntax import nodes
from .values import AppClass, AppFunction, AppModule, Called, External, Method, Site, TooComplex, Value

if TYPE_CHECKING:
    from .evaluator import Evaluator

_CONTAINERS = (list, dict, set, tuple)
_MOST_ORIGINS = 2_000
_MOST_ADDED_STEPS = 3  # aliases can form a cycle that lengthens a dotted name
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
        self._modules = evaluator.modules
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
        found = (*self._table.to_name(file, dotted[0]), *self._table.to_name(file, "__dict__"))
        for change in found:
            if change.name == "__dict__":  # `setattr(module, name, ...)`, with any name
                if isinstance(value, int | float | str | list | tuple | dict | set):
                    return change.changer
            elif _alters(change, value, dotted[1:]):
                return change.changer
        return None

    def made_by(self, module: nodes.Module) -> Iterator[Change]:
        """What `module` may do to the names of the app's other modules."""
        bindings = module.scope.bindings
        for name, touches in module.touches.items():
            if not (name in module.inner_imports or "*" in bindings or self._is_imported(module, name)):
                continue
            for touch in sorted(touches):
                try:
                    if touch.callee and not self._calls_the_app(module, touch.callee):
                        continue
                except TooComplex:
                    pass
                for file, (first, *rest) in self._origins(module, name, touch):
                    if file != module.file:
                        yield Change(file, first, tuple(rest), touch.inside, touch.how, module.file)

    def _is_imported(self, module: nodes.Module, name: str) -> bool:
        """From one of the app's modules."""
        bound = (binding.definition for binding in module.scope.bindings.get(name, ()))
        return any(isinstance(each, nodes.Imported) and self._source(module, each) for each in bound)

    def _source(self, module: nodes.Module, bound: nodes.Imported) -> AppModule | None:
        named = bound.module.partition(".")[0] if bound.binds_root else bound.module
        source = self._modules.find(module.file, bound.level, named)
        return source if isinstance(source, AppModule) else None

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

    def _origins(
        self, start: nodes.Module, root: str, touch: nodes.Touch
    ) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each file that a touch leads through, with the dotted name that it has there."""
        dotted = (root, *touch.path)
        pending = [(AppModule(start.file.removesuffix(".py"), start.file), dotted)]
        seen: set[tuple[AppModule, tuple[str, ...]]] = set()
        while pending and len(seen) < _MOST_ORIGINS:
            owner, steps = step = pending.pop()
            if not steps or step in seen or len(steps) > len(dotted) + _MOST_ADDED_STEPS:
                continue
            seen.add(step)
            name, rest = steps[0], steps[1:]
            if submodule := self._modules.submodule(owner, name):
                pending.append((submodule, rest))
            module = self._modules.source(owner.file).module if owner.file else None
            if module is None:
                continue
            bindings = module.scope.bindings
            if not submodule or name in bindings:
                yield module.file, steps
            if touch.how == "assigned" and not rest:  # the name is bound anew, and the object stays as it is
                continue
            definitions = [each.definition for each in (*bindings.get(name, ()), *bindings.get("*", ()))]
            for bound in (*definitions, *(start.inner_imports.get(name, ()) if len(seen) == 1 else ())):
                if isinstance(bound, nodes.Imported):
                    if source := self._source(module, bound):
                        first = () if bound.name is None else (name if bound.name == "*" else bound.name,)
                        pending.append((source, (*first, *rest)))
                    continue
                path = rest
                while isinstance(bound, nodes.Attribute):
                    path = (bound.name, *path)
                    bound = bound.base
                if isinstance(bound, nodes.Identifier):
                    pending.append((owner, (bound.id, *path)))
