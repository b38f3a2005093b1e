"""NamedTuples, which are arrays in JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING

from b4c.analysis.values import AppClass, Applied, Value

from . import fields
from .annotations import field_type
from .class_body import check_body
from .generics import bind, specialize
from .shape import Deferred, Json, Shape

if TYPE_CHECKING:
    from .builder import Builder


def named_tuple(builder: Builder, cls: AppClass, arguments: tuple[Value, ...] | None) -> Shape:
    evaluator = builder.evaluator
    lineage = evaluator.classes.lineage(cls)

    def build() -> Json:
        if len(lineage.order) > 1 or lineage.decorators or lineage.keywords:
            raise Deferred(f"the NamedTuple `{cls.node.name}` has a base or a decorator")
        check_body(cls, evaluator)
        variables = bind(cls.node.name, lineage.parameters, arguments)
        items = []
        for one in cls.node.body.declarations:
            default = fields.ABSENT if one.value is None else evaluator.names.class_member(cls, one.name)
            item = fields.read(evaluator, one.name, field_type(evaluator, cls, one), default)
            items.append(specialize(evaluator, item, variables))
        schema: Json = {"type": "array", "maxItems": len(items)}
        if items:
            schema["prefixItems"] = [fields.schema_of(builder, item, parameter=True) for item in items]
        if required := sum(item.required for item in items):
            schema["minItems"] = required
        return schema

    return builder.define(Applied(cls, arguments) if arguments else cls, cls.node.name, build, inherits=True)
