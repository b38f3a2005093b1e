"""Literals and enums."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from b4c.analysis import enums
from b4c.analysis.values import AppClass, Called, Member, Unknown, Value

from .class_body import description_of
from .data import encode
from .shape import Deferred, Json, Shape, not_known

if TYPE_CHECKING:
    from .builder import Builder

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def literal(builder: Builder, values: tuple[Value, ...]) -> Shape:
    for value in values:
        if type(value) not in _TYPES and not isinstance(value, Member):
            raise not_known(value)
    schema = _enumeration(builder, values)
    if len(values) == 1:
        schema["const"] = schema.pop("enum")[0]
    return Shape("literal", schema)


def enum(builder: Builder, cls: AppClass | Called) -> Shape:
    def build() -> Json:
        members = enums.members_of(builder.evaluator, cls)
        if isinstance(members, Unknown):
            raise Deferred(members.reason)
        schema = _enumeration(builder, members.values())
        if schema.get("type") == "null":
            del schema["type"]
        described = description_of(cls) if isinstance(cls, AppClass) else {}
        return schema if described.get("description") == "An enumeration." else schema | described

    return builder.define(cls, cls.node.name if isinstance(cls, AppClass) else "Enum", build, kind="enum")


def _enumeration(builder: Builder, values: Iterable[Value]) -> Json:
    encoded = [encode(value, builder.budget) for value in values]
    if not encoded:
        raise Deferred("an enum or a `Literal` is empty")
    kinds = {_TYPES[type(value)] for value in encoded}
    return {"enum": encoded, "type": kinds.pop()} if len(kinds) == 1 else {"enum": encoded}
