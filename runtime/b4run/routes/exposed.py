"""What MCP and A2A clients are told about a route, beyond what the compiler read, and about its pauses."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.graph import StateGraph
from typing_extensions import is_typeddict

from ..errors import describe
from ..spec import RouteSpec
from ..support.logs import log
from ..tools.annotations import adapter_for
from .answers import reviewed_calls
from .interrupts import as_raised, is_permission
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


def question_of(record: Mapping[str, Any]) -> str:
    """For a person to read. A call is shown with all of its arguments."""
    value = as_raised(record)
    calls = value.get("action_requests") if is_permission(value) else reviewed_calls(value)
    if not calls:
        return as_text(value)
    shown = (f"{each['name']}({as_text(each.get('args', {}))})" for each in calls)
    question = f"Allow {' and '.join(shown)}?"
    if not is_permission(value):
        return question
    if value["kind"] != "tool":  # the detail names the path, the command or the memory
        return f"{question} It needs this {value['kind']} permission: {as_text(value['detail'])}"
    return f"{question} {value['detail'].get('reason', '')}".rstrip()


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
