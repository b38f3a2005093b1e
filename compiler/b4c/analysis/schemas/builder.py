"""Turns types into one JSON schema, and keeps its definitions and what could not be known."""

import json
import re
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from b4c import ir
from b4c.analysis import enums, known, typeforms
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.values import (
    AppClass,
    Applied,
    Called,
    External,
    NamedAlias,
    TooComplex,
    TypeVariable,
    Value,
    callee_name,
    described,
    external_name,
    identity,
    origin_of,
)
from b4run.contract.schemas import normalize

from . import containers, data_classes, fields, generics, models, scalars, typed_dicts, unions
from .annotations import resolve, visit_reachable
from .class_body import is_plain_class
from .config import SchemaConfig
from .constraints import constrain
from .containers import CONTAINERS, container
from .metadata import Constraint, Step, Validator, read_metadata, spelled_out
from .shape import Deferred, Json, NoSchema, Shape, not_known

_MAX_DEPTH = 50  # types within types; keeps well within Python's recursion limit
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_REFERENCE = "#/$defs/"
_USE_DATA = "Use a type that JSON can carry, such as a pydantic model, a dataclass or a TypedDict."


class Gap(NamedTuple):
    """A part of the schema that is `{}`."""

    path: tuple[str, ...]  # the field, then fields inside it
    reason: str
    hint: str | None  # only for an error


@dataclass
class Definition:
    name: str
    type: Value
    inherited: tuple[object, ...] | None  # the config that it took from the model that holds it
    schema: Json | None = None  # None while it is being built
    failure: Exception | None = None
    recursive: bool = False
    fields: "list[fields.SchemaField] | None" = None
    properties: dict[str, str] = field(default_factory=dict)  # field name to property name


class Builder:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.budget = evaluator.budget
        self.config = SchemaConfig()
        self.gaps: list[Gap] = []
        self.path: list[str] = []
        self.open: list[Definition] = []
        self.models: dict[AppClass, models.PydanticModel] = {}
        self._by_type: dict[Hashable, Definition] = {}
        self._by_name: dict[str, Definition] = {}
        self._depth = 0

    def finish(self, schema: Json, types: Iterable[Value]) -> ir.Schema:
        """`types` are those that the schema was built from."""
        if self.gaps:
            with suppress(TooComplex):
                visit_reachable(self.evaluator, list(types))
        definitions = {name: definition.schema or {} for name, definition in self._by_name.items()}
        text = _text(normalize({**schema, "$defs": definitions}))
        late = sorted(self.evaluator.names.late_imports, key=lambda one: one[:3])
        return ir.Schema(text, bool(self.gaps), tuple(late))

    def note(self, error: Deferred | NoSchema | TooComplex) -> None:
        self.gaps.append(
            Gap(tuple(self.path), str(error), error.hint if isinstance(error, NoSchema) else None)
        )

    def shape(self, value: Value) -> Shape:
        if self._depth > _MAX_DEPTH:
            raise Deferred("its types are nested very deeply")
        self.budget.spend(5)
        value = spelled_out(value)
        self._depth += 1
        try:
            return self._shape(origin_of(value), value.arguments if isinstance(value, Applied) else None)
        finally:
            self._depth -= 1

    def apply(self, shape: Shape, steps: list[Step]) -> Shape:
        if len(steps) > _MAX_DEPTH:
            raise Deferred("a type has a very long list of metadata")
        for step in steps:
            if isinstance(step, Constraint):
                shape = constrain(shape, step.name, step.value, self.budget)
            elif isinstance(step, Validator):
                shape = Shape("function", inner=shape)
            elif step.attributes:
                if not step.attributes.keys().isdisjoint(("default", "default_factory")):
                    raise Deferred("a `Field` inside a type has a default")
                if (tag := step.attributes.get("discriminator")) is not None:
                    shape = unions.discriminate(self, shape, tag)
                shape = fields.describe(self, shape, step.attributes)
                if shape.kind == "plain":
                    # Pydantic drops every note on these types. A model still needs the description.
                    kept = {key: value for key, value in shape.updates.items() if key == "description"}
                    shape = shape._replace(updates=kept, extra={})
        return shape

    def define(
        self, value: Value, name: str, build: Callable[[], Json], inherits: bool = False, kind: str = "ref"
    ) -> Shape:
        """A reference to a named type. If it `inherits`, the config of the model that holds it applies."""
        if inherits and self.config.string_limits:
            raise Deferred(f"a model's string limits may apply inside `{name}`")
        inherited = self.config.inherited if inherits else None
        key = identity(value, self.budget)
        definition = self._by_type.get(key)
        if definition is None:
            definition = self._by_type[key] = Definition(self._free_name(name, value), value, inherited)
            self._by_name[definition.name] = definition
            self._build(definition, build)
        elif definition.schema is None:
            for waiting in self.open:
                waiting.recursive = True
        if definition.failure:
            raise definition.failure
        if definition.inherited != inherited:
            raise Deferred(f"`{name}` is used under two different configs")
        return Shape(kind, {"$ref": _REFERENCE + definition.name})

    def definition_of(self, reference: Shape) -> Definition:
        return self._by_name[reference.json["$ref"].removeprefix(_REFERENCE)]

    def _build(self, definition: Definition, build: Callable[[], Json]) -> None:
        config = self.config
        self.open.append(definition)
        try:
            definition.schema = build()
        except (Deferred, NoSchema) as error:
            definition.schema, definition.failure = {}, error
        finally:
            self.open.pop()
            self.config = config

    def _free_name(self, name: str, value: Value) -> str:
        if isinstance(value, Applied):
            name += f"[{','.join(map(_label, value.arguments))}]"
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        return f"{name}__{len(self._by_name)}" if name in self._by_name else name

    def _shape(self, origin: Value, arguments: tuple[Value, ...] | None) -> Shape:
        if isinstance(origin, External):
            return self._external(origin, arguments)
        if isinstance(origin, AppClass):
            return self._class(origin, arguments)
        if origin is None:
            return scalars.NONE
        if isinstance(origin, NamedAlias):
            return self._alias(origin, arguments)
        if isinstance(origin, TypeVariable):
            return self.shape(resolve(self.evaluator, origin.fallback, origin.place))
        if isinstance(origin, Called) and not origin.open:
            return self._made(origin)
        what = described(origin)
        if what not in (None, "a function", "a dict", "a string") and not self.config.arbitrary_types:
            raise NoSchema(f"its annotation is {what}, not a type", "Write a type, such as `list[str]`.")
        raise not_known(origin)

    def _external(self, origin: External, arguments: tuple[Value, ...] | None) -> Shape:
        name = origin.name
        if name in scalars.SCALARS and (arguments is None or name == "re.Pattern"):
            return scalars.scalar(name, self.config)
        if name in CONTAINERS:
            return container(self, name, arguments)
        if arguments:
            if origin == typeforms.UNION:
                return unions.union(self, arguments)
            if origin == typeforms.LITERAL:
                return scalars.literal(self, arguments)
            if origin == typeforms.ANNOTATED:
                steps = read_metadata(arguments[1:], self.evaluator)  # first: a hook can replace the type
                return self.apply(self.shape(arguments[0]), steps)
        if name == "pydantic.JsonValue":
            return self.define(origin, origin.last, dict)
        if name == "typing.Self" and self.open and isinstance(origin_of(self.open[-1].type), AppClass):
            return self.shape(self.open[-1].type)
        if name == "collections.abc.Callable" and self._depth == 1:
            raise NoSchema("a `Callable` has no JSON form", _USE_DATA)
        if known.from_b4run(origin, "ToolContext", "RuntimeContext", "Context") and not self.open:
            raise NoSchema(
                f"`{origin.last}` has no JSON form", "A tool's context is a parameter `ctx: ToolContext`."
            )
        raise not_known(origin)

    def _class(self, cls: AppClass, arguments: tuple[Value, ...] | None) -> Shape:
        lineage = self.evaluator.classes.lineage(cls)
        if lineage.unknown:
            raise Deferred(lineage.unknown)
        if lineage.outside and lineage.outside <= {models.BASE_MODEL.name, models.ROOT_MODEL.name}:
            return models.model(self, cls, arguments)
        if enums.is_enum(self.evaluator, cls):
            return scalars.enum(self, cls)
        if lineage.outside == {"typing.TypedDict"}:
            return typed_dicts.typed_dict(self, cls, arguments)
        if lineage.outside == {"typing.NamedTuple"}:
            return containers.named_tuple(self, cls, arguments)
        if lineage.outside:
            raise Deferred(f"`{cls.node.name}` extends `{max(lineage.outside - {models.BASE_MODEL.name})}`")
        if data_classes.is_dataclass(self.evaluator, cls):
            return data_classes.dataclass(self, cls, arguments)
        if is_plain_class(cls, self.evaluator) and not self.config.arbitrary_types:
            raise NoSchema(f"`{cls.node.name}` is a plain class, which has no JSON form", _USE_DATA)
        raise Deferred(f"`{cls.node.name}` is not a model, a dataclass, a TypedDict or an enum")

    def _alias(self, alias: NamedAlias, arguments: tuple[Value, ...] | None) -> Shape:
        def build() -> Json:
            value = resolve(self.evaluator, alias.value, alias.place)
            variables = generics.bind(alias.name, alias.parameters, arguments)
            shape = self.shape(generics.substitute(self.evaluator, value, variables))
            if shape.kind == "enum" or (shape.kind == "ref" and (shape.updates or shape.extra)):
                raise Deferred(f"the alias `{alias.name}` only renames or annotates another type")
            return shape.render()

        return self.define(
            Applied(alias, arguments) if arguments else alias, alias.name, build, inherits=True
        )

    def _made(self, call: Called) -> Shape:
        """A type that a call returns."""
        name = callee_name(call)
        if name == "typing.NewType" and len(call.arguments) == 2:
            return self.shape(call.arguments[1])
        if name == "typing.TypedDict":
            return typed_dicts.functional_typed_dict(self, call)
        if enums.is_enum(self.evaluator, call):
            return scalars.enum(self, call)
        raise not_known(call)


def _text(schema: Json) -> str:
    """A line for each property and definition, so that a diff shows which one has changed."""
    return ir.json_object(
        (key, ir.json_object((name, _encode(each)) for name, each in value.items()))
        if key in ("properties", "$defs") and isinstance(value, dict)
        else (key, _encode(value))
        for key, value in schema.items()
    )


def _label(value: Value) -> str:
    origin = origin_of(value)
    return origin.node.name if isinstance(origin, AppClass) else external_name(origin).rpartition(".")[2]
