"""Rewrites a tool's schema into the part of JSON Schema that Gemini's integration takes.

Arguments are still validated against the real types, so a looser schema cannot let a bad value through.
"""

import json
from collections.abc import Mapping
from typing import Any

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def for_gemini(schema: Mapping[str, Any]) -> dict[str, Any]:
    return _rewrite(schema, schema.get("$defs", {}), ())


def _rewrite(schema: Any, definitions: Mapping[str, Any], inside: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(schema, Mapping):
        return {}
    schema = {key: value for key, value in schema.items() if key not in ("$defs", "discriminator")}
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        if inside.count(name) > 1:  # it has no references, so a recursive type is spelled out twice
            return {"type": "object", "additionalProperties": True, "description": f"Another {name}."}
        return _rewrite({**definitions.get(name, {}), **schema}, definitions, (*inside, name))
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if not all(isinstance(value, str) for value in schema.get("enum", ())):
        values = schema.pop("enum")
        schema["description"] = f"{schema.get('description', '')} One of: {json.dumps(values)}.".lstrip()
        kinds = [
            {"type": kind} for kind in sorted({_JSON_TYPES.get(type(value), "null") for value in values})
        ]
        schema.update(kinds[0] if len(kinds) == 1 else {"anyOf": kinds})
    if "oneOf" in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "properties" in schema:
        schema["properties"] = {
            name: _rewrite(each, definitions, inside) for name, each in schema["properties"].items()
        }
    if "anyOf" in schema:
        schema["anyOf"] = _one_level([_rewrite(each, definitions, inside) for each in schema["anyOf"]])
    if "items" in schema:
        schema["items"] = _rewrite(schema["items"], definitions, inside)
    # It warns of this keyword at every call, but without it would take an open object for a string.
    if schema.pop("additionalProperties", None) and not schema.get("properties"):
        schema["additionalProperties"] = True
    return dict(schema)


def _one_level(members: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """It fails on a union inside a union, and of a union with null it keeps only the last member."""
    flat = [inner for member in members for inner in member.get("anyOf", [member])]
    others = [member for member in flat if member.get("type") != "null"]
    return others if len(others) > 1 else flat
