"""Reads the tools that a request offers, and the results that it brings for their calls."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from ag_ui import core

from ...contract.capabilities import TOOL_NAME
from ...errors import InvalidValues, RequestError
from ...models.conversation import missing_results
from ...routes.agent.client_tools import open_calls
from ...spec import RouteSpec
from ...stores import Thread
from . import inbound

MAX_TOOLS = 64
MAX_BYTES = 128 * 2**10


def read_tools(route: RouteSpec, given: core.RunAgentInput) -> list[dict[str, Any]]:
    """In OpenAI's format, which every LangChain integration takes."""
    if not (route.client_tools and given.tools):
        return []
    if len(given.tools) > MAX_TOOLS:
        raise _invalid("tools", f"Must have at most {MAX_TOOLS} tools")
    functions: dict[str, Any] = {}
    for at, tool in enumerate(given.tools):
        if not TOOL_NAME.fullmatch(tool.name):
            raise _invalid(f"tools.{at}.name", f"Must match {TOOL_NAME.pattern}")
        if tool.name in functions:
            raise _invalid(f"tools.{at}.name", "Must be a name that no other tool has")
        schema = {} if tool.parameters is None else tool.parameters
        if isinstance(schema, dict):
            schema = {"type": "object", "properties": {}, **schema}
            schema.pop("$schema", None)  # zod adds it, and some providers refuse it
        match schema:
            case {"type": "object", "properties": dict()}:
                functions[tool.name] = {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": schema,
                }
            case _:
                raise _invalid(f"tools.{at}.parameters", "Must be the JSON Schema of an object")
    if len(json.dumps([*functions.values()], ensure_ascii=False).encode(errors="replace")) > MAX_BYTES:
        raise _invalid("tools", f"Must be at most {MAX_BYTES // 2**10} KiB as JSON")
    return [{"type": "function", "function": each} for each in functions.values()]


def read_results(
    route: RouteSpec, thread: Thread, messages: Sequence[Any], given: core.RunAgentInput
) -> list[dict[str, Any]]:
    """As input messages, for the open calls that are the client's to answer. Any other result is ignored."""
    if not route.client_tools or thread.route != route.key:
        return []
    names = {each.tool_call_id: each.name for each in missing_results(messages)}
    if route.kind == "agent":
        waiting = open_calls(messages)
    else:  # the open calls of a graph that has not finished may be its own
        offered = set() if thread.unfinished else {each.name for each in given.tools or ()}
        waiting = {id for id, name in names.items() if name in offered}
    # Some gateways repeat ids, so only what follows the client's last answer of the model counts.
    start = max((at for at, each in enumerate(given.messages) if _has_call(each, waiting)), default=0)
    results = {each.tool_call_id: each for each in given.messages[start:] if each.role == "tool"}
    return [
        {
            "role": "tool",
            "id": str(uuid.uuid4()),
            "tool_call_id": id,
            "name": name,
            "content": f"Error: {result.error}" if result.error else inbound.content_of(result),
            "status": "error" if result.error else "success",
        }
        for id, name in names.items()
        if id in waiting and (result := results.get(id))
    ]


def _has_call(message: core.Message, ids: set[str]) -> bool:
    return message.role == "assistant" and any(call.id in ids for call in message.tool_calls or ())


def _invalid(field: str, why: str) -> RequestError:
    return inbound.invalid(InvalidValues([(field, why)]))
