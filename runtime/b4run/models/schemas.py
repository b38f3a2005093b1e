"""Rewrites the schemas of tools and response formats into the part of JSON Schema that providers take.

Values are still validated against the real types, so a looser schema cannot let a bad one through.
"""

import copy
import json
from collections.abc import Mapping
from typing import Any

from langchain_core.utils.function_calling import convert_to_openai_tool

_UNIONS = ("anyOf", "oneOf", "allOf")
_SCHEMAS = (*_UNIONS, "items", "additionalProperties", "not", "if", "then", "else", "contains")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def fit_tool(tool: Any, *, gemini: bool) -> Any:
    """A mapping comes back as a copy, because some integrations edit it."""
    offer = copy.deepcopy(dict(tool) if isinstance(tool, Mapping) else convert_to_openai_tool(tool))
    function = offer.get("function", offer)
    if not isinstance(given := function.get("parameters"), Mapping):
        return offer if isinstance(tool, Mapping) else tool  # one of the provider's own
    function["parameters"] = _for_gemini(fit_schema(given)) if gemini else fit_schema(given)
    # An object may carry settings for its provider, which the conversion leaves out.
    return offer if isinstance(tool, Mapping) or function["parameters"] != given else tool


def fit_response_format(format: Any) -> Any:
    match format:
        case {"json_schema": {"schema": dict(schema)} as inner}:
            return {**format, "json_schema": {**inner, "schema": fit_schema(schema)}}
    return format


def fit_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The root has to be a plain object: not a reference, and not a union."""
    root = _resolved(schema, schema)
    properties, required = dict(root.get("properties", {})), [*root.get("required", ())]
    for union in _UNIONS:
        members = [_resolved(each, schema) for each in root.pop(union, ()) if isinstance(each, Mapping)]
        for name in dict.fromkeys(name for each in members for name in each.get("properties", ())):
            forms = [each["properties"][name] for each in members if name in each.get("properties", ())]
            properties.setdefault(name, _any_of(forms))
        needed = [each.get("required", ()) for each in members]
        for name in (name for names in needed for name in names):
            if name not in required and (union == "allOf" or all(name in names for names in needed)):
                required.append(name)
    root.update(type="object", properties=properties, **({"required": required} if required else {}))
    fitted: dict[str, Any] = _with_items(root)
    return fitted


def _resolved(schema: Mapping[str, Any], root: Mapping[str, Any]) -> dict[str, Any]:
    own = dict(schema)
    match str(own.get("$ref")).split("/"):
        case ["#", section, name] if name in root.get(section, ()):
            del own["$ref"]
            return {**root[section][name], **own}
    return own


def _any_of(members: list[Any]) -> Any:
    distinct = [*{json.dumps(each, sort_keys=True): each for each in members}.values()]
    return {"anyOf": distinct} if len(distinct) > 1 else next(iter(distinct), {})


def _with_items(schema: Any) -> Any:
    """OpenAI and Gemini refuse an array that has no `items`, as a tuple's schema has not."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    fitted = dict(schema)
    is_old_tuple = isinstance(fitted.get("items"), list)  # as draft 7 spells it, and many MCP servers
    if members := fitted.pop("items" if is_old_tuple else "prefixItems", None):
        rest = fitted.pop("additionalItems" if is_old_tuple else "items", None)
        fitted["items"] = _any_of([*members, *([rest] if isinstance(rest, Mapping) else [])])
        if any(each != members[0] for each in members):
            order = ", ".join(map(_name, members))
            fitted["description"] = f"{fitted.get('description', '')} In this order: {order}.".lstrip()
    kind = fitted.get("type")
    is_array = "array" in kind if isinstance(kind, list) else kind == "array"
    if is_array and not isinstance(fitted.get("items"), Mapping):
        fitted["items"] = {}
    for key in fitted.keys() & _SCHEMAS:
        fitted[key] = _with_items(fitted[key])
    for key in fitted.keys() & _NAMED_SCHEMAS:
        fitted[key] = {name: _with_items(each) for name, each in fitted[key].items()}
    return fitted


def _name(schema: Any) -> str:
    if not isinstance(schema, Mapping):
        return "any"
    if "anyOf" in schema:
        return " or ".join(map(_name, schema["anyOf"]))
    return str(schema.get("title") or schema.get("type") or schema.get("$ref", "any").rpartition("/")[2])


def _for_gemini(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Rewrites a tool's schema into the part of JSON Schema that Gemini's integration takes.

    Arguments are still validated against the real types, so a looser schema cannot let a bad value through.
    """
    return _rewrite_for_gemini(schema, schema.get("$defs", {}), ())


def _rewrite_for_gemini(
    schema: Any, definitions: Mapping[str, Any], inside: tuple[str, ...]
) -> dict[str, Any]:
    if not isinstance(schema, Mapping):
        return {}
    schema = {key: value for key, value in schema.items() if key not in ("$defs", "discriminator")}
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        if inside.count(name) > 1:  # it has no references, so a recursive type is spelled out twice
            return {"type": "object", "additionalProperties": True, "description": f"Another {name}."}
        return _rewrite_for_gemini({**definitions.get(name, {}), **schema}, definitions, (*inside, name))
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
            name: _rewrite_for_gemini(each, definitions, inside)
            for name, each in schema["properties"].items()
        }
    if "anyOf" in schema:
        schema["anyOf"] = _one_level(
            [_rewrite_for_gemini(each, definitions, inside) for each in schema["anyOf"]]
        )
    if "items" in schema:
        schema["items"] = _rewrite_for_gemini(schema["items"], definitions, inside)
    # It warns of this keyword at every call, but without it would take an open object for a string.
    if schema.pop("additionalProperties", None) and not schema.get("properties"):
        schema["additionalProperties"] = True
    return dict(schema)


def _one_level(members: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """It fails on a union inside a union, and of a union with null it keeps only the last member."""
    flat = [inner for member in members for inner in member.get("anyOf", [member])]
    others = [member for member in flat if member.get("type") != "null"]
    return others if len(others) > 1 else flat
