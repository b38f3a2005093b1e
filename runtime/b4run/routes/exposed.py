"""What MCP and A2A clients are told about a route. It completes what the compiler could not read."""

from typing import Any

from ..errors import describe
from ..spec import RouteSpec
from ..support.logs import log
from .program import Program

Schema = dict[str, Any]


def description_of(route: RouteSpec) -> str:
    """An agent's own `description` may be computed, so it is read from the object."""
    own = getattr(route.entry, "description", None) if route.kind == "agent" else None
    written = route.exposed.description if route.exposed else ""
    return own or written or f"Runs the {route.kind} {route.id}."


def param_schemas(route: RouteSpec) -> dict[str, Schema]:
    segment = {"type": "string", "minLength": 1}
    return {
        name: segment if kind == "one" else {"type": "array", "items": segment}
        for name, kind in route.params.items()
    }


def schemas_of(program: Program) -> tuple[Schema, Schema | None]:
    """Of the input and output of a route that is not an agent. The output's is None if it is not declared."""
    route = program.route
    input, output = route.exposed.input_schema if route.exposed else None, None
    try:
        if route.kind == "workflow":
            input = input or program.input_schema()
            output = program.output_schema()
        else:
            # A graph that a factory makes for each run has no one schema.
            entry: Any = route.entry.compile() if hasattr(route.entry, "compile") else route.entry
            input = entry.get_input_jsonschema() if hasattr(entry, "get_input_jsonschema") else None
    except Exception as error:
        log.warning("%s is offered without all of its schemas: %s", route.key, describe(error))
    return dict(input or {"type": "object"}), output
