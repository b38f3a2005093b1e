"""A field of a class or a parameter of a function: its annotation and default, merged as pydantic does."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from b4c.analysis.docstrings import encodable
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.syntax import nodes
from b4c.analysis.typeforms import ANY, LITERAL, UNION, arguments_of, split_annotated
from b4c.analysis.values import (
    AppClass,
    Applied,
    Called,
    External,
    Member,
    TooComplex,
    Unknown,
    Value,
    callee_name,
    external_name,
    origin_of,
    why_unknown,
)

from .config import SchemaConfig
from .data import encode, encode_default, encode_extra
from .metadata import (
    FIELD_KEYWORDS,
    Constraint,
    FieldInfo,
    Step,
    is_field,
    read_field,
    read_metadata,
    spelled_out,
)
from .shape import Deferred, Json, NoSchema, Shape
from .unions import discriminate

if TYPE_CHECKING:
    from .builder import Builder

ABSENT = object()
_QUALIFIERS = frozenset(
    {
        "dataclasses.InitVar",
        "typing.ClassVar",
        "typing.Final",
        "typing.NotRequired",
        "typing.ReadOnly",
        "typing.Required",
    }
)
_EMPTY: dict[str, Value] = {"builtins.list": [], "builtins.dict": {}}
_ANNOTATING = frozenset({"deprecated", "description", "examples", "json_schema_extra", "title"})
_HARMLESS = frozenset({"default", "default_factory", "description", "examples", "title"})


@dataclass
class SchemaField:
    name: str
    type: Value = ANY
    steps: list[Step] = field(default_factory=list)  # never a `FieldInfo`: those are merged into `attributes`
    attributes: dict[str, Value] = field(default_factory=dict)
    qualifiers: set[str] = field(default_factory=set)  # such as `NotRequired`
    note: str | None = None  # a string in `Annotated`
    annotated: bool = False
    optional: bool = False  # though no default is known: a TypedDict's key, or a computed default
    unknown: str | None = None  # why it cannot be read

    @property
    def required(self) -> bool:
        has_default = "default" in self.attributes or self.attributes.get("default_factory") is not None
        return not (has_default or self.optional)


def read(evaluator: Evaluator, name: str, annotation: Value, default: Value = ABSENT) -> SchemaField:
    result = SchemaField(name)
    metadata: tuple[Value, ...] = ()
    while True:
        annotation, more = split_annotated(spelled_out(annotation))
        metadata = (*more, *metadata)
        if more:
            continue
        qualifier = external_name(origin_of(annotation))
        if qualifier not in _QUALIFIERS:
            break
        result.qualifiers.add(qualifier.rpartition(".")[2])
        annotation = (
            annotation.arguments[0] if isinstance(annotation, Applied) and annotation.arguments else ANY
        )
    result.type = annotation
    if metadata:
        result.annotated = any(not isinstance(item, Constraint) for item in metadata)
        result.note = next((encodable(item) for item in metadata if isinstance(item, str)), None)
    elif default is ABSENT:
        return result

    # A default's constraints come before the annotation's, and its other keywords after.
    own = _attempt(result, evaluator, default, is_default=True)
    steps: list[Step] = [step for step in own if not isinstance(step, FieldInfo)]
    for item in metadata:
        steps += _attempt(result, evaluator, item, is_default=False)
    for step in (*steps, *(step for step in own if isinstance(step, FieldInfo))):
        if isinstance(step, FieldInfo):
            _merge(result.attributes, step.attributes)
        else:
            result.steps.append(step)
    return result


def _attempt(result: SchemaField, evaluator: Evaluator, value: Value, is_default: bool) -> list[Step]:
    try:
        return _read_default(value) if is_default else read_metadata([value], evaluator)
    except Deferred as error:
        result.unknown = result.unknown or str(error)
        result.optional |= is_default
        if isinstance(value, Called) and is_field(value) and "description" in value.keywords:
            return [FieldInfo({"description": value.keywords["description"]})]
        return []


def _read_default(value: Value) -> list[Step]:
    if value is ABSENT:
        return []
    if value is ...:
        return [FieldInfo({"default": ...})]
    if isinstance(value, Called) and is_field(value):
        return read_field(value)
    if isinstance(value, Called) and callee_name(value) == "dataclasses.field":
        extra = value.keywords.get("metadata") or {}
        if value.open or not isinstance(extra, dict) or not FIELD_KEYWORDS.isdisjoint(extra):
            raise Deferred("the metadata of a dataclass field can change its schema")
        wanted = ("default", "default_factory", "kw_only", "init")
        if "doc" in value.keywords or is_field(value.keywords.get("default")):
            raise Deferred("a dataclass field has unusual arguments")
        return [FieldInfo({name: value.keywords[name] for name in wanted if name in value.keywords})]
    if isinstance(value, Unknown | External) or (
        isinstance(value, Called) and not isinstance(value.function, AppClass)
    ):
        raise Deferred(why_unknown(value))  # it could even be a `Field`
    return [FieldInfo({"default": value})]


def _merge(attributes: dict[str, Value], more: dict[str, Value]) -> None:
    old, new = attributes.get("json_schema_extra"), more.get("json_schema_extra")
    attributes |= more
    if old is not None and new is not None:
        both = isinstance(old, dict) and isinstance(new, dict) and old | new
        attributes["json_schema_extra"] = both or Unknown("`json_schema_extra` is computed")
    if attributes.get("default") is ...:
        del attributes["default"]


def property_name(one: SchemaField, config: SchemaConfig, choices: bool = True) -> str:
    """`choices` is whether `AliasChoices` names the property: it does in a class, and not in a function."""
    alias = one.attributes.get("validation_alias")
    if alias is None:
        return config.alias_generator(one.name) if config.alias_generator else one.name
    if (
        choices
        and isinstance(alias, Called)
        and callee_name(alias) == "pydantic.AliasChoices"
        and alias.arguments
    ):
        alias = alias.arguments[0]
    if isinstance(alias, str) and alias == encodable(alias):
        return alias
    one.unknown = one.unknown or "its alias is not a constant string"
    return one.name


def describe(builder: Builder, shape: Shape, attributes: dict[str, Value]) -> Shape:
    """Lays the keywords of a `Field` that only annotate over a shape."""
    if _ANNOTATING.isdisjoint(attributes):
        return shape
    updates = dict(shape.updates)
    for keyword, kind in (("description", str), ("examples", list | tuple), ("title", str)):
        value = attributes.get(keyword)
        if value is not None:
            if not isinstance(value, kind):
                raise Deferred(why_unknown(value))
            updates[keyword] = encode(encodable(value) if isinstance(value, str) else value, builder.budget)
    deprecated = attributes.get("deprecated")
    if deprecated is True or isinstance(deprecated, str):
        updates["deprecated"] = True
    elif deprecated not in (None, False):
        raise Deferred(why_unknown(deprecated))
    extra = attributes.get("json_schema_extra")
    more = {} if extra is None else encode_extra(extra, builder.budget)
    return shape._replace(updates=updates, extra=shape.extra | more)


def schema_of(builder: Builder, one: SchemaField, parameter: bool = False) -> Json:
    """Never fails: what is not known is noted in the builder, and is `{}`."""
    builder.path.append(one.name)
    try:
        return _schema_of(builder, one, parameter)
    except (Deferred, NoSchema, TooComplex) as error:
        builder.note(error)
        description = one.attributes.get("description")
        return {"description": encodable(description)} if isinstance(description, str) else {}
    finally:
        builder.path.pop()


def _schema_of(builder: Builder, one: SchemaField, parameter: bool) -> Json:
    if one.unknown:
        raise Deferred(one.unknown)
    attributes = one.attributes
    shape = builder.shape(one.type)
    tag = attributes.get("discriminator")
    if parameter:
        shape = builder.apply(shape, [*one.steps, FieldInfo(_only_annotating(attributes))])
    else:
        shape = builder.apply(shape if tag is None else discriminate(builder, shape, tag), one.steps)
    schema = shape.render()
    factory = attributes.get("default_factory")
    if isinstance(factory, Unknown) and "default" in attributes:
        raise Deferred(factory.reason)
    if "default" in attributes and factory is None:
        schema["default"] = _default_json(builder, attributes["default"])
    return schema if parameter else describe(builder, Shape("field", schema), attributes).render()


def _only_annotating(attributes: dict[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in attributes.items() if name not in ("default", "default_factory")}


def object_schema(builder: Builder, fields: Iterable[SchemaField], parameters: bool = False) -> Json:
    named = [(property_name(one, builder.config, choices=not parameters), one) for one in fields]
    if len(dict(named)) < len(named):
        raise Deferred("two fields have the same alias")
    if builder.open:
        builder.open[-1].fields = [one for _, one in named]
        builder.open[-1].properties = {one.name: name for name, one in named}
    schema: Json = {
        "type": "object",
        "properties": {name: schema_of(builder, one, parameters) for name, one in named},
    }
    if required := [name for name, one in named if one.required]:
        schema["required"] = required
    return schema


def class_keywords(builder: Builder, config: SchemaConfig) -> Json:
    """What a config adds to the schema of its class."""
    keywords: Json = {}
    if config.extra in ("allow", "forbid"):
        keywords["additionalProperties"] = config.extra == "allow"
    if config.schema_extra is not None:
        keywords |= encode_extra(config.schema_extra, builder.budget)
    return keywords


def add_docstring(one: SchemaField, docstring: str | None, config: SchemaConfig) -> None:
    if config.attribute_docstrings and docstring is not None and one.attributes.get("description") is None:
        one.attributes["description"] = inspect.cleandoc(docstring)


def _default_json(builder: Builder, value: Value) -> Any:
    """The JSON of a default value, which may be an instance of one of the app's models."""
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


def _is_kept(one: SchemaField, value: Value) -> bool:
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
