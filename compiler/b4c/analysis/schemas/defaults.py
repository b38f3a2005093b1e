"""The JSON of a default value, which may be an instance of one of the app's models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from b4c.analysis.syntax import nodes
from b4c.analysis.typeforms import LITERAL, UNION, arguments_of
from b4c.analysis.values import AppClass, Called, Member, Value, external_name, why_unknown

from .data import encode, encode_default
from .shape import Deferred, Json

if TYPE_CHECKING:
    from .builder import Builder
    from .fields import Field

_EMPTY: dict[str, Value] = {"builtins.list": [], "builtins.dict": {}}
_HARMLESS = frozenset({"default", "default_factory", "description", "examples", "title"})


def default_json(builder: Builder, value: Value) -> Any:
    if isinstance(value, Called) and isinstance(value.function, AppClass):
        return _instance(builder, value, value.function)
    return encode_default(value, builder.budget)


def _instance(builder: Builder, call: Called, cls: AppClass) -> Json:
    """Only for a model that is nothing but fields, given values that validation leaves as they are."""
    unknown = Deferred(why_unknown(call))
    lineage = builder.evaluator.classes.lineage(cls)
    if call.open or call.arguments or lineage.outside != {"pydantic.BaseModel"} or lineage.parameters:
        raise unknown
    for ancestor in lineage.order:
        body = ancestor.node.body
        methods = any(
            isinstance(b.definition, nodes.Function) for group in body.bindings.values() for b in group
        )
        if (
            methods
            or ancestor.node.keywords
            or not body.bindings.keys().isdisjoint(("model_config", "Config"))
        ):
            raise unknown
    fields = builder.definition_of(builder.shape(cls)).fields
    if fields is None or not call.keywords.keys() <= {one.name for one in fields}:
        raise unknown
    dumped = {}
    for one in fields:
        factory = external_name(one.attributes.get("default_factory"))
        value = call.keywords.get(one.name, one.attributes.get("default", _EMPTY.get(factory, call)))
        if one.unknown or not one.attributes.keys() <= _HARMLESS or not _is_kept(one, value):
            raise unknown
        dumped[one.name] = encode(value, builder.budget)
    return dumped


def _is_kept(one: Field, value: Value) -> bool:
    if one.annotated or (isinstance(value, str) and one.steps):
        return False  # the metadata may change the value
    types = arguments_of(one.type, UNION) or (one.type,)
    if value is None or isinstance(value, Member):
        return (value.enum if value else None) in types
    if isinstance(value, list | dict):
        return (
            not value
            and external_name(getattr(one.type, "origin", one.type)) == f"builtins.{type(value).__name__}"
        )
    if isinstance(value, str) and value in (arguments_of(one.type, LITERAL) or ()):
        return True
    return isinstance(value, str | int | float) and f"builtins.{type(value).__name__}" in map(
        external_name, types
    )
