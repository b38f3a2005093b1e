"""TypedDicts, written as classes or as calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from b4c.analysis.evaluator import Evaluator
from b4c.analysis.typeforms import quoted
from b4c.analysis.values import AppClass, Applied, Called, Value, origin_of

from . import fields
from .annotations import field_type, resolve
from .class_body import check_body, description_of
from .config import SchemaConfig, read_config
from .data_classes import declared_options
from .fields import SchemaField
from .generics import bind, specialize
from .shape import Deferred, Json, Shape

if TYPE_CHECKING:
    from .builder import Builder


def typed_dict(builder: Builder, cls: AppClass, arguments: tuple[Value, ...] | None) -> Shape:
    evaluator = builder.evaluator
    lineage = evaluator.classes.lineage(cls)
    declared = (declared_options(evaluator, ancestor) for ancestor in lineage.order)
    options = next((one for one in declared if one is not None), None)

    def build() -> Json:
        builder.config = config = builder.config if options is None else read_config(options)
        variables = bind(cls.node.name, lineage.parameters, arguments)
        found = [
            specialize(evaluator, one, variables) for one in _fields(evaluator, cls, config, cls).values()
        ]
        keywords = fields.class_keywords(builder, SchemaConfig(config.extra) if options is None else config)
        return fields.object_schema(builder, found) | description_of(cls) | keywords

    key = Applied(cls, arguments) if arguments else cls
    return builder.define(key, cls.node.name, build, inherits=options is None)


def functional_typed_dict(builder: Builder, call: Called) -> Shape:
    name, annotations = call.arguments if len(call.arguments) == 2 else (None, None)
    if not (isinstance(name, str) and isinstance(annotations, dict)) or call.open:
        raise Deferred("the keys of a TypedDict are computed")

    def build() -> Json:
        found = []
        for key, annotation in annotations.items():
            resolved = resolve(builder.evaluator, quoted(annotation, call.place), call.place)
            found.append(_key(builder.evaluator, str(key), resolved, _is_total(call.keywords)))
        return fields.object_schema(builder, found) | fields.class_keywords(
            builder, SchemaConfig(builder.config.extra)
        )

    return builder.define(call, name, build, inherits=True)


def _fields(
    evaluator: Evaluator, cls: AppClass, config: SchemaConfig, leaf: AppClass
) -> dict[str, SchemaField]:
    evaluator.budget.spend(10)
    check_body(cls, evaluator)
    lineage = evaluator.classes.lineage(cls)
    total = _is_total({str(name): value for name, value in lineage.keywords.items()})
    found: dict[str, SchemaField] = {}
    for base in lineage.bases:
        if isinstance(base, AppClass):
            found |= _fields(evaluator, base, config, leaf)
        elif isinstance(origin_of(base), AppClass):
            raise Deferred(f"the TypedDict `{cls.node.name}` has a subscripted base")
    for declaration in cls.node.body.declarations:
        if declaration.name.startswith("__") and not declaration.name.endswith("__"):
            raise Deferred(f"Python renames the key `{declaration.name}`")
        # Pydantic evaluates the quoted names of inherited keys in the module of the subclass.
        annotation = field_type(evaluator, cls, declaration, leaf)
        field = found[declaration.name] = _key(evaluator, declaration.name, annotation, total)
        if cls is leaf:
            fields.add_docstring(field, declaration.docstring, config)
    return found


def _is_total(keywords: dict[str, Value]) -> bool:
    total = keywords.get("total", True)
    if not isinstance(total, bool) or not keywords.keys() <= {"total"}:
        raise Deferred("a TypedDict has keywords other than a constant `total`")
    return total


def _key(evaluator: Evaluator, name: str, annotation: Value, total: bool) -> SchemaField:
    field = fields.read(evaluator, name, annotation)
    field.optional = "NotRequired" in field.qualifiers or not (total or "Required" in field.qualifiers)
    return field
