"""What a client can learn of an assistant's graph: its drawing, its schemas and its subgraphs."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import TypeAdapter
from typing_extensions import get_type_hints

from ...routes import Program, run_config
from ...runs import Runner, refusals
from ...tools.annotations import adapter_for
from ..bodies import number
from .shapes import plain


async def describe_graph(
    runner: Runner, key: str, part: str, query: Mapping[str, str], context: Mapping[str, Any]
) -> Any:
    """`part` is `graph`, `schemas`, `subgraphs` or `subgraphs/<node>`. A factory gets the `context`."""
    program = runner.programs[key]
    await runner.open()  # a factory may use what the lifespan holds
    saver = (await runner.store()).checkpointer
    part, _, namespace = part.partition("/")
    try:
        graph = await program.graph(saver, run_config("", context))
    except Exception:  # a factory can need the context that only a run has
        raise refusals.not_served(f"the `{part}` of a graph that cannot be made outside a run") from None
    if part == "graph":
        xray = query.get("xray", "false").lower()
        depth = xray == "true" if xray in ("true", "false") else number(query, "xray", 0, 0)
        drawing = (await graph.aget_graph(xray=depth)).to_json()
        for node in drawing["nodes"]:
            if isinstance(node.get("data"), dict):
                node["data"].pop("id", None)  # the import path of the node's class
        return plain(drawing)
    if part == "subgraphs":
        found = graph.get_subgraphs(namespace=namespace or None, recurse=query.get("recurse") == "true")
        return {name: _schemas(program, each) for name, each in found}
    graph_id = runner.app.graph_id(key)
    return {"graph_id": graph_id, **_schemas(program, program.for_other_hosts(graph), graph_id)}


def _schemas(program: Program, graph: Any, graph_id: str | None = None) -> Any:
    """A subgraph has no `graph_id`."""
    is_root = graph_id is not None
    context = _schema(lambda: graph.get_context_jsonschema())
    if context:  # the other keys are the middleware's to set
        allowed = program.route.client_context or ()
        context["properties"] = {
            name: each for name, each in context.get("properties", {}).items() if name in allowed
        }
        if required := [name for name in context.pop("required", ()) if name in allowed]:
            context["required"] = required
    if program.route.kind == "agent" and is_root:
        input = output = state = _agents_state(program.route.state)
    else:
        input = _schema(lambda: (is_root and program.input_schema()) or graph.get_input_jsonschema())
        output = state = _schema(lambda: graph.get_output_jsonschema())
        if program.route.kind == "graph" and (builder := getattr(graph, "builder", None)):
            input = input or _schema(lambda: _field_by_field(builder.input_schema))
            title = graph.get_name("State", name=graph_id)
            state = _schema(lambda: _state(builder.state_schema) | {"title": title})
    schemas = {"input": input, "output": output, "state": state, "config": context or {}, "context": context}
    return plain({f"{name}_schema": each for name, each in schemas.items()})


def _state(declared: Any) -> dict[str, Any]:
    """No key is required, since a state has only those that have been written."""
    schema = TypeAdapter(declared).json_schema()
    schema.pop("required", None)
    for each in schema.get("properties", {}).values():
        each.setdefault("default", None)
    return schema


def _field_by_field(declared: Any) -> dict[str, Any]:
    """For a state that pydantic refuses as a whole. A field that JSON cannot describe allows anything."""

    def describe(hint: Any) -> dict[str, Any]:
        return _schema(lambda: adapter_for(hint).json_schema()) or {}

    properties = {name: describe(hint) for name, hint in get_type_hints(declared).items()}
    shared = {name: each for field in properties.values() for name, each in field.pop("$defs", {}).items()}
    return {"type": "object", "properties": properties} | ({"$defs": shared} if shared else {})


def _agents_state(declared: Any) -> Any:
    """From the route's `State`, since the channels of an agent's graph carry no types."""
    schema = (declared and _schema(lambda: adapter_for(declared).json_schema())) or {"type": "object"}
    messages = {"type": "array", "items": {"type": "object"}}
    return {**schema, "properties": {**schema.get("properties", {}), "messages": messages}}


def _schema(make: Callable[[], dict[str, Any] | None]) -> dict[str, Any] | None:
    try:
        return make()
    except Exception:  # a state can hold any class
        return None
