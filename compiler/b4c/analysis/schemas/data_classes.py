"""Dataclasses, the standard library's and pydantic's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from b4c.analysis.evaluator import Evaluator
from b4c.analysis.values import AppClass, Applied, Called, Value, callee_name, external_name, origin_of

from . import fields
from .annotations import field_type
from .class_body import check_body, description_of
from .config import SchemaConfig, options_of, read_config
from .fields import ABSENT, SchemaField
from .generics import bind, specialize
from .metadata import is_field
from .shape import Deferred, Json, Shape

if TYPE_CHECKING:
    from .builder import Builder

_STANDARD = "dataclasses.dataclass"
_PYDANTIC = "pydantic.dataclasses.dataclass"


def is_dataclass(evaluator: Evaluator, cls: AppClass) -> bool:
    return any(_name(one) in (_STANDARD, _PYDANTIC) for one in evaluator.classes.lineage(cls).decorators)


def declared_options(evaluator: Evaluator, cls: AppClass) -> dict[str, Value] | None:
    """The config that a dataclass or TypedDict gives itself. Defers on a decorator that does more."""
    options = None
    if "__pydantic_config__" in cls.node.body.bindings:
        options = options_of(evaluator.names.class_member(cls, "__pydantic_config__"))
    for decorator in evaluator.classes.lineage(cls).decorators:
        name = _name(decorator)
        call = decorator if isinstance(decorator, Called) else Called(decorator, (), {}, cls.place)
        configures = name in ("pydantic.with_config", _PYDANTIC)
        if call.open or (options is not None if configures else name not in (_STANDARD, "typing.final")):
            raise Deferred(f"`{cls.node.name}` has a decorator that can change its schema")
        if name == _PYDANTIC:
            options = options_of(call.keywords.get("config") or {})
        elif configures:
            options = options_of(call.arguments[0] if call.arguments else call.keywords)
    return options


def dataclass(builder: Builder, cls: AppClass, arguments: tuple[Value, ...] | None) -> Shape:
    evaluator = builder.evaluator
    lineage = evaluator.classes.lineage(cls)
    options = declared_options(evaluator, cls)

    def build() -> Json:
        builder.config = config = builder.config if options is None else read_config(options)
        variables = bind(cls.node.name, lineage.parameters, arguments)
        found: dict[str, SchemaField] = {}
        for ancestor in reversed(lineage.order):
            _check_ancestor(evaluator, cls, ancestor)
            found |= _own_fields(evaluator, ancestor, config, found, ancestor is cls)
        # Pydantic skips a field that can neither be passed nor has a default.
        kept = [one for one in found.values() if one.attributes.get("init", True) or not one.required]
        kept.sort(key=lambda one: one.attributes.get("kw_only") is True)
        schema = fields.object_schema(builder, [specialize(evaluator, one, variables) for one in kept])
        if not (cls.node.docstring or "").startswith(f"{cls.node.name}("):
            schema |= description_of(cls)
        return schema | fields.class_keywords(
            builder, SchemaConfig(config.extra) if options is None else config
        )

    key = Applied(cls, arguments) if arguments else cls
    return builder.define(key, cls.node.name, build, inherits=options is None)


def _name(decorator: Value) -> str:
    return callee_name(decorator) or external_name(decorator)


def _check_ancestor(evaluator: Evaluator, cls: AppClass, ancestor: AppClass) -> None:
    check_body(ancestor, evaluator)
    lineage = evaluator.classes.lineage(ancestor)
    parents = [base for base in lineage.bases if isinstance(origin_of(base), AppClass)]
    plain = is_dataclass(evaluator, ancestor) and not lineage.keywords and len(parents) <= 1
    if not plain or any(isinstance(parent, Applied) for parent in parents):
        raise Deferred(f"the dataclass `{cls.node.name}` has an unusual ancestry")
    options = None if ancestor is cls else declared_options(evaluator, ancestor)
    if options or (options is not None and declared_options(evaluator, cls) is None):
        raise Deferred(f"the dataclass `{cls.node.name}` inherits a config")


def _own_fields(
    evaluator: Evaluator,
    cls: AppClass,
    config: SchemaConfig,
    inherited: dict[str, SchemaField],
    documented: bool,
) -> dict[str, SchemaField]:
    decorators = evaluator.classes.lineage(cls).decorators
    keyword_only = any(isinstance(one, Called) and one.keywords.get("kw_only") is True for one in decorators)
    own = {}
    for declaration in cls.node.body.declarations:
        name, annotation = declaration.name, field_type(evaluator, cls, declaration)
        if external_name(annotation) == "dataclasses.KW_ONLY":
            keyword_only = True
            continue
        default = ABSENT if declaration.value is None else evaluator.names.class_member(cls, name)
        field = fields.read(evaluator, name, annotation, default)
        is_variable = "ClassVar" in field.qualifiers
        redeclared = name in inherited and (
            is_variable or (default is ABSENT and not inherited[name].required)
        )
        if redeclared or default is ... or not isinstance(field.attributes.get("init", True), bool):
            raise Deferred(f"the default of `{cls.node.name}.{name}` is not plain")
        if not is_variable:
            if not is_field(default):
                own_choice = default.keywords.get("kw_only") if isinstance(default, Called) else None
                field.attributes["kw_only"] = keyword_only if own_choice is None else own_choice
            if not documented and config.attribute_docstrings and declaration.docstring:
                raise Deferred(f"`{cls.node.name}.{name}` has a docstring, and is inherited")
            fields.add_docstring(field, declaration.docstring, config)
            own[name] = field
    return own
