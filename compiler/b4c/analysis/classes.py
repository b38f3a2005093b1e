"""The ancestry of the app's classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from . import typeforms
from .syntax import nodes
from .values import AppClass, Applied, External, Unknown, Value, external_name, origin_of, why_unknown

if TYPE_CHECKING:
    from .evaluator import Evaluator

_MAX_ANCESTORS = 50
_NEUTRAL_BASES = frozenset({"abc.ABC", "builtins.object", "typing.Generic"})


class Lineage(NamedTuple):
    bases: tuple[Value, ...]  # as written, so possibly subscripted
    order: tuple[AppClass, ...]  # the app's classes in method resolution order, from the class itself
    outside: frozenset[str]  # the ancestors from other packages, but for those that change nothing
    decorators: tuple[Value, ...]
    keywords: dict[str | None, Value]
    parameters: tuple[Value, ...]  # its type variables
    unknown: str | None  # why the ancestry is incomplete


class Classes:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._lineages: dict[AppClass, Lineage] = {}
        self._depth = 0

    def lineage(self, cls: AppClass) -> Lineage:
        if cls not in self._lineages:
            reason = f"the ancestry of `{cls.node.name}` is circular or very long"
            self._lineages[cls] = Lineage((), (cls,), frozenset(), (), {}, (), reason)
            if self._depth < _MAX_ANCESTORS:
                self._depth += 1
                try:
                    self._lineages[cls] = self._trace(cls)
                finally:
                    self._depth -= 1
        return self._lineages[cls]

    def attribute(self, cls: AppClass, name: str) -> Value:
        lineage = self.lineage(cls)
        if name == "__name__":
            return cls.node.name
        for ancestor in lineage.order:
            if bindings := ancestor.node.body.bindings.get(name):
                # A metaclass or decorator can turn an attribute into something else, but not a nested class.
                nested = isinstance(bindings[-1].definition, nodes.Class)
                changed = ancestor.place.module.mutated
                if ancestor.node.body.irregular or any(
                    name in changed.get(owner, ()) for owner in (ancestor.node.name, "cls")
                ):
                    break
                if nested or self._keeps_attributes(lineage):
                    value = self._evaluator.names.class_member(ancestor, name)
                    for each in lineage.order:
                        file, dotted = each.place.module.file, (*each.place.anchor, name)
                        if changer := self._evaluator.changes.other_changer(file, dotted, value):
                            return Unknown(f"`{cls.node.name}.{name}` may be modified in {changer}")
                    return value
        return Unknown(f"`{cls.node.name}.{name}` is not a plain class attribute")

    def _keeps_attributes(self, lineage: Lineage) -> bool:
        # Of a model's attributes, only class variables can be read from the class at all.
        if lineage.unknown or not lineage.outside <= {"pydantic.BaseModel"}:
            return False
        return not any(
            "metaclass" in (own := self.lineage(ancestor)).keywords
            or any(
                external_name(getattr(d, "function", d)) != "dataclasses.dataclass" for d in own.decorators
            )
            for ancestor in lineage.order
        )

    def _trace(self, cls: AppClass) -> Lineage:
        evaluate = self._evaluator.evaluate
        bases = tuple(evaluate(base, cls.place) for base in cls.node.bases)
        parents: list[AppClass] = []
        outside: set[str] = set()
        unknown = None
        for base in map(origin_of, bases):
            if isinstance(base, AppClass):
                parents.append(base)
                outside |= self.lineage(base).outside
                unknown = unknown or self.lineage(base).unknown
            elif isinstance(base, External):
                outside.add(base.name)
            else:
                unknown = unknown or why_unknown(base)
        order = _linearize([*(list(self.lineage(parent).order) for parent in parents), parents])
        if order is None:
            unknown = f"the bases of `{cls.node.name}` have no consistent order"
        return Lineage(
            bases,
            (cls, *(order or ())),
            frozenset(outside - _NEUTRAL_BASES),
            tuple(evaluate(decorator, cls.place) for decorator in cls.node.decorators),
            {name: evaluate(value, cls.place) for name, value in cls.node.keywords},
            self._parameters(cls, bases),
            unknown,
        )

    def _parameters(self, cls: AppClass, bases: tuple[Value, ...]) -> tuple[Value, ...]:
        if cls.node.type_parameters:
            return tuple(cls.place.type_parameters[one.name] for one in cls.node.type_parameters)
        for base in bases:
            if declared := typeforms.arguments_of(base, External("typing.Generic")):
                return declared
        return tuple(typeforms.free_variables(Applied(None, bases), self._evaluator.budget))


def _linearize(sequences: list[list[AppClass]]) -> list[AppClass] | None:
    """Python's C3 merge."""
    merged: list[AppClass] = []
    while sequences := [sequence for sequence in sequences if sequence]:
        tails = {cls for sequence in sequences for cls in sequence[1:]}
        head = next((sequence[0] for sequence in sequences if sequence[0] not in tails), None)
        if head is None:
            return None
        merged.append(head)
        sequences = [sequence[1:] if sequence[0] is head else sequence for sequence in sequences]
    return merged
