"""Whether the app's code may change an object in place, so that its definition is not the whole truth."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .syntax import nodes
from .values import AppClass, AppFunction, AppModule, Called, External, Method, Site, Value

if TYPE_CHECKING:
    from .evaluator import Evaluator

_CONTAINERS = (list, dict, set, tuple)
_Touched = tuple[nodes.Module, nodes.Touch]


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


class Changes:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._modules = evaluator.modules
        self._callees: dict[tuple[str, tuple[str, ...]], bool] = {}
        self._from_outside: dict[tuple[str, str], list[_Touched]] | None = None

    def changer(
        self, module: nodes.Module, name: str, value: Value, path: tuple[str, ...] = ()
    ) -> str | None:
        """The file that may change `value`, which `module` knows as `name` and then `path`."""
        touches = module.touches.get(name, ())
        is_container = isinstance(value, _CONTAINERS)
        if not ((touches or is_container) and is_changed(value, {""})):
            return None
        found = [(module, touch) for touch in sorted(touches) if touch.path == path]
        if is_container and not path and name != "__all__":
            found += self._outside().get((module.file, name), ())
        items = value.values() if isinstance(value, dict) else value if isinstance(value, _CONTAINERS) else ()
        for where, touch in found:
            matters = not touch.inside or any(isinstance(item, _CONTAINERS) for item in items)
            if matters and (not touch.callee or self._calls_the_app(where, touch.callee)):
                return where.file
        return None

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

    def _outside(self) -> dict[tuple[str, str], list[_Touched]]:
        """What the modules that the unit imports do to each other's names, by file and name."""
        if self._from_outside is None:
            self._from_outside = {}
            for module in self._modules.imported():
                for name, touches in module.touches.items():
                    for touch in sorted(touches):
                        for origin in self._origins(module.file, (name, *touch.path)):
                            if origin[0] != module.file:
                                self._from_outside.setdefault(origin, []).append((module, touch))
        return self._from_outside

    def _origins(self, start: str, dotted: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """Each file and name that a dotted name leads to. Nothing is evaluated, so no value is kept early."""
        pending, seen = [(AppModule(start.removesuffix(".py"), start), dotted)], set()
        while pending:
            owner, steps = step = pending.pop()
            if not steps or step in seen or len(steps) > len(dotted) + 1:
                continue
            seen.add(step)
            name, rest = steps[0], steps[1:]
            if submodule := self._modules.submodule(owner, name):
                pending.append((submodule, rest))
            module = self._modules.source(owner.file).module if owner.file else None
            if module is None:
                continue
            if not rest:
                yield module.file, name
            for binding in (*module.scope.bindings.get(name, ()), *module.scope.bindings.get("*", ())):
                bound = binding.definition
                if isinstance(bound, nodes.Identifier):
                    pending.append((owner, (bound.id, *rest)))
                elif isinstance(bound, nodes.Imported):
                    named = bound.module.partition(".")[0] if bound.binds_root else bound.module
                    if isinstance(source := self._modules.find(module.file, bound.level, named), AppModule):
                        first = () if bound.name is None else (name if bound.name == "*" else bound.name,)
                        pending.append((source, (*first, *rest)))
