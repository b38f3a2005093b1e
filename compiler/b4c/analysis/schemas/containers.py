"""Lists, sets, tuples, NamedTuples and mappings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from b4c.analysis.typeforms import ANY
from b4c.analysis.values import AppClass, Applied, External, Value

from . import fields
from .annotations import field_type
from .class_body import check_body
from .generics import bind, specialize
from .shape import Deferred, Json, Shape

if TYPE_CHECKING:
    from .builder import Builder

_ARRAYS = {
    "builtins.list": "list",
    "collections.abc.MutableSequence": "list",
    "collections.abc.Sequence": "sequence",
    "collections.abc.Iterable": "generator",
    "collections.deque": "array",
}
_SETS = frozenset({"builtins.set", "builtins.frozenset", "collections.abc.Set", "collections.abc.MutableSet"})
_MAPPINGS = {
    "builtins.dict": "dict",
    "collections.abc.Mapping": "dict",
    "collections.abc.MutableMapping": "dict",
    "collections.Counter": "dict",
    "collections.OrderedDict": "dict",
    "collections.defaultdict": "fixed",
}
CONTAINERS = frozenset({*_ARRAYS, *_SETS, *_MAPPINGS, "builtins.tuple"})


def container(builder: Builder, name: str, arguments: tuple[Value, ...] | None) -> Shape:
    """`arguments` is None for a bare `list`, `dict` and so on."""
    if name == "builtins.tuple":
        return _tuple(builder, (ANY, ...) if arguments is None else arguments)
    if name == "collections.Counter":
        arguments = (*(arguments or (ANY,)), External("builtins.int"))
    count = 2 if name in _MAPPINGS else 1
    if arguments is not None and len(arguments) != count:
        raise Deferred(f"`{name.rpartition('.')[2]}` is given the wrong number of type arguments")
    inside = [builder.shape(argument).render() for argument in arguments or (ANY,) * count]
    if name in _MAPPINGS:
        return Shape(_MAPPINGS[name], _mapping(*inside))
    if name in _SETS:
        return Shape("array", {"type": "array", "items": inside[0], "uniqueItems": True})
    return Shape(_ARRAYS[name], {"type": "array", "items": inside[0]})


def _tuple(builder: Builder, arguments: tuple[Value, ...]) -> Shape:
    if len(arguments) == 2 and arguments[1] is ...:
        return Shape("array", {"type": "array", "items": builder.shape(arguments[0]).render()})
    schema: Json = {"type": "array", "minItems": len(arguments), "maxItems": len(arguments)}
    if arguments:
        schema["prefixItems"] = [builder.shape(argument).render() for argument in arguments]
    return Shape("array", schema)


def _mapping(keys: Json, values: Json) -> Json:
    schema: Json = {"type": "object"}
    values.pop("title", None)
    keys.pop("title", None)
    if "$ref" not in keys and "pattern" in keys:
        schema["patternProperties"] = {str(keys.pop("pattern")): values}
    else:
        schema["additionalProperties"] = values or True
    if "$ref" in keys or (keys.get("type") == "string" and len(keys) > 1):
        schema["propertyNames"] = {keyword: value for keyword, value in keys.items() if keyword != "type"}
    return schema


def named_tuple(builder: Builder, cls: AppClass, arguments: tuple[Value, ...] | None) -> Shape:
    """NamedTuples, which are arrays in JSON."""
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
