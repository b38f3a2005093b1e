"""The schemas that the IR holds: of a function's parameters, and of one type."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from b4c import ir
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.values import TooComplex, Value
from b4c.diagnostics import Anchor, Diagnostic
from b4run.contract.codes import Code

from . import fields
from .builder import Builder, Gap
from .fields import SchemaField
from .shape import Deferred, Json, NoSchema

_DEFERRED_HINT = (
    "Pydantic supplies it when the app starts, so nothing is lost at run time."
    " To have it in the build too, use constants and types that the app defines."
)


class Document(NamedTuple):
    schema: ir.Schema
    gaps: list[Gap]
    fields: list[SchemaField] | None = None  # of a class, if they are known

    @property
    def failed(self) -> bool:
        return any(gap.hint for gap in self.gaps)


def parameters_document(
    evaluator: Evaluator,
    parameters: list[SchemaField],
    rest: SchemaField | None,
    documented: Mapping[str, str],
) -> Document:
    """`rest` is `**kwargs`, and `documented` holds the descriptions from the docstring."""
    builder = Builder(evaluator)
    for one in parameters:
        if one.attributes.get("description") is None and (text := one.note or documented.get(one.name)):
            one.attributes["description"] = text
    schema: Json = {"type": "object"}
    try:
        schema = fields.object_schema(builder, parameters, parameters=True)
    except Deferred as error:
        builder.note(error)
    else:
        if rest is None:
            schema["additionalProperties"] = False
        elif others := fields.schema_of(builder, rest, parameter=True):
            schema["additionalProperties"] = others
    types = [one.type for one in (*parameters, rest) if one]
    return Document(builder.finish(schema, types), builder.gaps)


def type_document(evaluator: Evaluator, value: Value) -> Document:
    builder = Builder(evaluator)
    schema: Json = {}
    found = None
    try:
        shape = builder.shape(value)
        schema = shape.render()
        if shape.kind == "ref":
            definition = builder.definition_of(shape)
            found = definition.fields
            properties = (definition.schema or {}).get("properties", {})
            for one in found or ():
                if one.note and one.attributes.get("description") is None:
                    properties.get(definition.properties[one.name], {})["description"] = one.note
    except (Deferred, NoSchema, TooComplex) as error:
        builder.note(error)
    return Document(builder.finish(schema, [value]), builder.gaps, found)


def unknown_document(
    evaluator: Evaluator, reason: str, types: list[Value], notes: dict[str, str] | None = None
) -> Document:
    """For an object of which nothing is known. `types` are those that it may use.

    Start-up takes the `notes` as the descriptions of whichever of those properties it finds.
    """
    builder = Builder(evaluator)
    builder.note(Deferred(reason))
    described = {"properties": {name: {"description": text} for name, text in notes.items()}} if notes else {}
    return Document(builder.finish({"type": "object", **described}, types), builder.gaps)


def report(document: Document, file: str, anchor: Anchor, warn: bool = True) -> Iterator[Diagnostic]:
    """An error for each wrong type, or else a warning for each parameter or field that is deferred."""
    seen: set[object] = set()
    for path, reason, hint in document.gaps:
        subject = f"`{'.'.join(path)}` in `{anchor[0]}`" if path else f"`{anchor[0]}`"
        place = (*anchor, *path[:1])
        if hint and (place, reason) not in seen:
            seen.add((place, reason))
            yield Diagnostic(Code.TYPE, f"{subject} has no schema: {reason}", file, hint, place)
        elif warn and not document.failed and place not in seen:
            seen.add(place)
            message = f"the schema of {subject} is deferred, because {reason}"
            yield Diagnostic(Code.DEFERRED, message, file, _DEFERRED_HINT, place)
