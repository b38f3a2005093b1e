"""Pydantic models, root models included."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from b4c.analysis.evaluator import Evaluator
from b4c.analysis.values import AppClass, Applied, External, Value, external_name, origin_of

from . import fields
from .annotations import field_type, resolve
from .class_body import check_body, description_of
from .config import SchemaConfig, options_of, read_config
from .fields import ABSENT, SchemaField
from .generics import bind, specialize
from .shape import Deferred, Json, Shape

if TYPE_CHECKING:
    from .builder import Builder

BASE_MODEL = External("pydantic.BaseModel")
ROOT_MODEL = External("pydantic.RootModel")
_CLASS_ATTRIBUTES = frozenset(
    {
        "model_computed_fields",
        "model_construct",
        "model_copy",
        "model_extra",
        "model_fields",
        "model_fields_set",
    }
    | {"model_json_schema", "model_parametrized_name", "model_post_init", "model_rebuild", "mro", "register"}
)


class PydanticModel(NamedTuple):
    fields: dict[str, SchemaField]
    options: dict[str, Value]  # its config, as written


def model(builder: Builder, cls: AppClass, arguments: tuple[Value, ...] | None) -> Shape:
    evaluator = builder.evaluator
    lineage = evaluator.classes.lineage(cls)
    if arguments == lineage.parameters:
        arguments = None  # `Page[T]` is `Page` itself

    def build() -> Json:
        found = _specialized(builder, cls, arguments)
        builder.config = config = read_config(found.options)
        described = description_of(cls) if arguments is None else {}
        if ROOT_MODEL.name in lineage.outside:
            return _root(builder, found.fields["root"], described, config)
        return (
            fields.object_schema(builder, found.fields.values())
            | described
            | fields.class_keywords(builder, config)
        )

    return builder.define(Applied(cls, arguments) if arguments else cls, cls.node.name, build)


def _root(builder: Builder, root: SchemaField, described: Json, config: SchemaConfig) -> Json:
    schema = fields.schema_of(builder, root)
    keywords = fields.class_keywords(builder, config)
    if "$ref" in schema:
        raise Deferred("the root of a `RootModel` is a named type")  # pydantic then edits that type's schema
    if "json_schema_extra" in root.attributes or "additionalProperties" in keywords:
        raise Deferred("a `RootModel` has extra keywords")
    return (schema | described if "description" in root.attributes else described | schema) | keywords


def _specialized(builder: Builder, cls: AppClass, arguments: tuple[Value, ...] | None) -> PydanticModel:
    if cls not in builder.models:
        builder.models[cls] = _read(builder, cls)
    found = builder.models[cls]
    variables = bind(cls.node.name, builder.evaluator.classes.lineage(cls).parameters, arguments)
    if not variables:
        return found
    own = {name: specialize(builder.evaluator, field, variables) for name, field in found.fields.items()}
    return found._replace(fields=own)


def _read(builder: Builder, cls: AppClass) -> PydanticModel:
    evaluator = builder.evaluator
    lineage = evaluator.classes.lineage(cls)
    if any(external_name(one) != "typing.final" for one in lineage.decorators):
        raise Deferred(f"`{cls.node.name}` has a decorator")
    check_body(cls, evaluator)
    parents = [_parent(builder, resolve(evaluator, base, cls.place)) for base in lineage.bases]
    options = {key: value for parent in parents for key, value in parent.options.items()}
    options |= _own_options(evaluator, cls)
    config = read_config(options)
    if not config.alias_generator and any(parent.options.get("alias_generator") for parent in parents):
        raise Deferred(f"`{cls.node.name}` drops the alias generator of a base")

    # Names go in the order of the reversed ancestry, but a field comes from the first base that has it.
    inherited = {name: field for parent in reversed(parents) for name, field in parent.fields.items()}
    order = [one.name for ancestor in reversed(lineage.order) for one in ancestor.node.body.declarations]
    known = inherited | _own_fields(evaluator, cls, config)
    result = {name: known[name] for name in (*order, *known) if name in known}
    for ancestor in lineage.order:
        declared = builder.models[ancestor].fields if ancestor in builder.models else {}
        body = ancestor.node.body
        for name in (*body.bindings, *(one.name for one in body.declarations)):
            is_field = name in declared or (ancestor is cls and known.get(name) is not inherited.get(name))
            if name in result and not (is_field and any(one.name == name for one in body.declarations)):
                raise Deferred(f"`{name}` is both a field and an attribute of `{ancestor.node.name}`")
    return PydanticModel(result, options)


def _parent(builder: Builder, base: Value) -> PydanticModel:
    origin = origin_of(base)
    arguments = base.arguments if isinstance(base, Applied) else None
    if origin == ROOT_MODEL:
        root = (
            SchemaField("root") if arguments is None else fields.read(builder.evaluator, "root", arguments[0])
        )
        return PydanticModel({"root": root}, {})
    if not isinstance(origin, AppClass):
        return PydanticModel({}, {})
    lineage = builder.evaluator.classes.lineage(origin)
    if lineage.outside:
        return _specialized(builder, origin, arguments)
    for mixin in lineage.order:
        check_body(mixin, builder.evaluator)
        body = mixin.node.body
        if (
            body.declarations
            or mixin.node.decorators
            or mixin.node.keywords
            or "model_config" in body.bindings
        ):
            raise Deferred(f"the mixin `{mixin.node.name}` has more than methods")
    return PydanticModel({}, {})


def _own_options(evaluator: Evaluator, cls: AppClass) -> dict[str, Value]:
    options: dict[str, Value] = {}
    if "model_config" in cls.node.body.bindings:
        options |= options_of(evaluator.names.class_member(cls, "model_config"))
    if "Config" in cls.node.body.bindings:
        legacy = evaluator.names.class_member(cls, "Config")
        if not isinstance(legacy, AppClass) or legacy.node.bases or legacy.node.decorators:
            raise Deferred(f"`{cls.node.name}.Config` is not a plain class")
        options |= {name: evaluator.names.class_member(legacy, name) for name in legacy.node.body.bindings}
    for name, value in evaluator.classes.lineage(cls).keywords.items():
        if name is None or name == "metaclass":
            raise Deferred(f"`{cls.node.name}` has a metaclass or computed keywords")
        options[name] = value
    return options


def _own_fields(evaluator: Evaluator, cls: AppClass, config: SchemaConfig) -> dict[str, SchemaField]:
    own = {}
    for declaration in cls.node.body.declarations:
        name = declaration.name
        if name.startswith("_") or name == "model_config":
            continue
        annotation = field_type(evaluator, cls, declaration)
        default = ABSENT if declaration.value is None else evaluator.names.class_member(cls, name)
        field = fields.read(evaluator, name, annotation, default)
        if "ClassVar" in field.qualifiers:
            continue
        if field.qualifiers and (field.qualifiers != {"Final"} or not field.required):
            raise Deferred(f"`{cls.node.name}.{name}` may not be a field")
        if default is ABSENT and name in _CLASS_ATTRIBUTES:
            field.unknown = "pydantic takes an attribute of every model for its default"
        fields.add_docstring(field, declaration.docstring, config)
        own[name] = field
    return own
