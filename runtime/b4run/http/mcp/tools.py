"""A route as an MCP tool: its schemas, its input from a call's arguments, and its output as a result."""

import uuid
from collections.abc import Mapping
from typing import Any

from mcp import types

from ...errors import InvalidValues
from ...routes import Program
from ...routes.exposed import Schema, as_text, description_of, param_schemas, schemas_of
from ...spec import RouteSpec

_MESSAGE = {"type": "string", "minLength": 1, "description": "What to say to the agent."}
_THREAD_ID = {"type": "string", "description": "From an earlier result, to go on with that conversation."}
_AGENT_OUTPUT = {
    "type": "object",
    "properties": {
        "answer": {"type": "string"},
        "thread_id": {"type": "string"},
        "status": {"type": "string", "enum": ["done", "paused"]},
    },
    "required": ["answer", "thread_id", "status"],
}


class AgentTool:
    def __init__(self, name: str, program: Program) -> None:
        self.route = route = program.route
        own = {"properties": {"message": _MESSAGE, "thread_id": _THREAD_ID}, "required": ["message"]}
        input = _with_params({"type": "object", **own, "additionalProperties": False}, route)
        self.listed = types.Tool(
            name=name, description=description_of(route), input_schema=input, output_schema=_AGENT_OUTPUT
        )

    def read(self, arguments: Mapping[str, Any]) -> tuple[str, Any]:
        """The thread's id and the run's input. Raises `InvalidValues`."""
        if unknown := sorted(arguments.keys() - self.listed.input_schema["properties"].keys()):
            raise InvalidValues((name[:100], "The tool has no such argument") for name in unknown)
        message, thread_id = arguments.get("message"), arguments.get("thread_id")
        if not (isinstance(message, str) and message.strip()):
            raise InvalidValues([("message", "Must be a string that is not empty")])
        if not isinstance(thread_id, str | None):
            raise InvalidValues([("thread_id", "Must be a string")])
        params = {name: arguments[name] for name in self.route.params if name in arguments}
        return thread_id or str(uuid.uuid4()), {"messages": [{"role": "user", "content": message}], **params}

    def done(self, thread_id: str, output: Any) -> types.CallToolResult:
        if (parsed := output.get("structured_response")) is not None:
            return self._result(thread_id, as_text(parsed), "done", structured_response=parsed)
        return self._result(thread_id, _text_in(output["messages"][-1]["kwargs"]["content"]), "done")

    def paused(self, thread_id: str, text: str, awaiting: list[Any]) -> types.CallToolResult:
        return self._result(thread_id, text, "paused", awaiting=awaiting)

    def _result(self, thread_id: str, answer: str, status: str, **more: Any) -> types.CallToolResult:
        # Many clients show their model only the text, and it needs the id to go on.
        return types.CallToolResult(
            content=[types.TextContent(text=answer), types.TextContent(text=f"thread_id: {thread_id}")],
            structured_content={"answer": answer, "thread_id": thread_id, "status": status, **more},
        )


class FunctionTool:
    """Any other kind of route. MCP takes and gives objects, so other values go under `input` and `result`."""

    def __init__(self, name: str, program: Program) -> None:
        self.route = route = program.route
        input, output = schemas_of(program)
        input, self._wraps_input = _as_object(input, "input")
        self._wraps_output = False
        if output:
            output, self._wraps_output = _as_object(output, "result")
        self.listed = types.Tool(
            name=name,
            description=description_of(route),
            input_schema=_with_params(input, route),
            output_schema=output,
        )

    def read(self, arguments: Mapping[str, Any]) -> tuple[str, Any]:
        return str(uuid.uuid4()), arguments.get("input") if self._wraps_input else dict(arguments)

    def done(self, thread_id: str, output: Any) -> types.CallToolResult:
        is_wrapped = self._wraps_output or not isinstance(output, dict)
        return types.CallToolResult(
            content=[types.TextContent(text=as_text(output))],
            structured_content={"result": output} if is_wrapped else output,
        )

    def paused(self, thread_id: str, text: str, awaiting: list[Any]) -> types.CallToolResult:
        """A client checks every result but an error against the output's schema, and there is no output."""
        return error_result(
            f"{text}\nthread_id: {thread_id}", "paused", thread_id=thread_id, awaiting=awaiting
        )


Tool = AgentTool | FunctionTool


def error_result(text: str, code: str, /, **details: Any) -> types.CallToolResult:
    """The details are in `_meta`, because some clients check even an error's structured content."""
    return types.CallToolResult(
        content=[types.TextContent(text=text)], is_error=True, _meta={"b4/error": {"code": code, **details}}
    )


def _text_in(content: str | list[Any]) -> str:
    if isinstance(content, str):
        return content
    blocks = ({"type": "text", "text": each} if isinstance(each, str) else each for each in content)
    return "".join(each["text"] for each in blocks if each.get("type") == "text")


def _as_object(schema: Schema, key: str) -> tuple[Schema, bool]:
    """The schema of an object, and whether the value had to be put under `key` for that."""
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    root = {name: value for name, value in schema.items() if name != "$defs"}
    if "$ref" in root:  # as for a model that refers to itself
        root = schema.get("$defs", {}).get(root["$ref"].rpartition("/")[2], root)
    if root.get("type") == "object":
        return {**root, **definitions}, False
    return {"type": "object", "properties": {key: root}, "required": [key], **definitions}, True


def _with_params(schema: Schema, route: RouteSpec) -> Schema:
    if not route.params:
        return schema
    needed = (name for name, kind in route.params.items() if kind != "optional_rest")
    return {
        **schema,
        "properties": {**param_schemas(route), **schema.get("properties", {})},
        "required": list(dict.fromkeys([*schema.get("required", ()), *needed])),
    }
