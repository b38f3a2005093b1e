"""What MCP and A2A clients are told about a route. It completes what the compiler could not read."""

from typing import Any

from langchain_core.runnables import Runnable
from langgraph.graph import StateGraph
from typing_extensions import is_typeddict

from ..errors import describe
from ..spec import RouteSpec
from ..support.logs import log
from ..tools.annotations import adapter_for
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
        elif isinstance(builder := getattr(route.entry, "builder", route.entry), StateGraph):
            input = adapter_for(builder.input_schema).json_schema()
            if is_typeddict(builder.input_schema):  # LangGraph takes any of its keys, and nodes fill the rest
                input.pop("required", None)
        elif isinstance(route.entry, Runnable):  # a graph that a factory makes has no one schema
            input = route.entry.get_input_jsonschema()
    except Exception as error:
        log.warning("%s is offered without all of its schemas: %s", route.key, describe(error))
    return dict(input or {"type": "object"}), output
