"""Plain and discriminated unions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from b4c.analysis.values import Value, external_name, origin_of

from .scalars import NONE
from .shape import Deferred, Shape, any_of, distinct

if TYPE_CHECKING:
    from .builder import Builder


def union(builder: Builder, members: tuple[Value, ...]) -> Shape:
    present = [one for one in members if one is not None and external_name(one) != "types.NoneType"]
    if len(present) > 1 and any(
        external_name(origin_of(one)) == "collections.abc.Callable" for one in present
    ):
        raise Deferred("a union holds a `Callable`")  # pydantic leaves it out, rather than failing
    choices = tuple(builder.shape(member) for member in present)
    if len(choices) > 1:
        schema = any_of([choice.render() for choice in choices])
        # If the choices look alike, `typing` may have merged them, and then constraints land elsewhere.
        shape = Shape("union" if "anyOf" in schema else "fixed", schema, choices=choices)
    else:
        shape = choices[0] if choices else NONE
    return Shape("nullable", inner=shape) if len(present) < len(members) else shape


def discriminate(builder: Builder, shape: Shape, tag: Value) -> Shape:
    if not isinstance(tag, str):
        raise Deferred("a union's discriminator is not a field name")
    if shape.kind == "nullable" and shape.inner:
        return shape._replace(inner=discriminate(builder, shape.inner, tag))
    if shape.kind not in ("union", "ref") or (shape.kind == "ref" and (shape.updates or shape.extra)):
        raise Deferred("a discriminator is applied to something other than a union of classes")
    choices = tuple(_flatten(builder, shape.choices or (shape,), tag))
    names = {name for choice in choices for name in _tag_names(builder, choice, tag)}
    if len(names) != 1:
        raise Deferred(f"the classes of a union spell `{tag}` differently")
    schema = {
        "oneOf": distinct(one.render() for one in choices),
        "discriminator": {"propertyName": names.pop()},
    }
    return shape._replace(kind="tagged-union", json=schema, choices=choices)


def _flatten(builder: Builder, choices: tuple[Shape, ...], tag: str) -> Iterator[Shape]:
    for choice in choices:
        same_tag = choice.kind == "tagged-union" and choice.json["discriminator"]["propertyName"] == tag
        if same_tag or choice.kind == "union":
            yield from _flatten(builder, choice.choices, tag)
        else:
            yield choice


def _tag_names(builder: Builder, choice: Shape, tag: str) -> Iterator[str]:
    if choice.kind == "tagged-union":
        for inner in choice.choices:
            if set(_tag_names(builder, inner, tag)) != {tag}:
                raise Deferred("nested discriminated unions have aliases")
        yield tag
        return
    definition = builder.definition_of(choice) if choice.kind == "ref" else None
    if definition is None or tag not in definition.properties:
        raise Deferred(f"a member of a discriminated union is not a class with the field `{tag}`")
    if definition.properties[tag] != tag and (definition.recursive or definition.schema is None):
        raise Deferred("a recursive discriminated union has an alias for its tag")
    yield definition.properties[tag]
