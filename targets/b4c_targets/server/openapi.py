"""`openapi.json`: the HTTP interface, with the input that each of the app's routes takes."""

import json
from typing import Any

from b4c import ir
from b4run.contract import __version__

from ..manifest import slug
from ..render import HEADER, json_file
from .bodies import SCHEMAS, object_of, ref
from .endpoints import PATHS

_PARAMS = {
    "one": {"type": "string"},
    "rest": {"type": "array", "items": {"type": "string"}, "minItems": 1},
    "optional_rest": {"type": "array", "items": {"type": "string"}},
}


def render_openapi(app: ir.App) -> bytes:
    runs: dict[str, Any] = {}
    for route in app.routes:
        name = f"Run_{slug(route)}"
        name += f".{len(runs)}" if name in runs else ""
        runs[name] = object_of(["route"], route={"const": route.key}, input=_input(route, name))
        if route.entry.description:
            runs[name]["description"] = route.entry.description
    document = {
        "x-generated": HEADER,
        "openapi": "3.1.0",
        "info": {"title": app.project.name, "version": __version__},
        "security": [{}, {"apiKey": []}],  # the API key, or a token for `auth`
        "paths": PATHS,
        "components": {
            "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}},
            "schemas": {**SCHEMAS, "Run": {"oneOf": [*map(ref, runs)]}, **runs},
        },
    }
    return json_file(json.dumps(document, indent=2))


def _input(route: ir.Route, name: str) -> dict[str, Any]:
    declared = route.entry.input or (route.state.schema if route.state else None)
    # A recursive schema's references must now start at the document's root.
    here = f"#/components/schemas/{name}/properties/input/$defs/"
    schema = json.loads(declared.json.replace('"$ref": "#/$defs/', f'"$ref": "{here}')) if declared else {}
    properties, required = schema.get("properties", {}), schema.get("required", [])
    if route.entry.kind == "agent":
        properties["messages"] = {"type": "array", "items": ref("InputMessage")}
        required = []  # the thread may hold them already
    for param in route.params:
        properties.setdefault(param.name, _PARAMS[param.kind])
        if param.kind != "optional_rest" and param.name not in required:
            required.append(param.name)
    if properties:
        schema |= {"type": "object", "properties": properties, "required": required}
    return schema
