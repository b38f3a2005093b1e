"""Runs a scenario on a server."""

import contextlib
import os
import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import convert_to_messages

from b4run.client import Client, ClientError
from b4run.support.jsonable import jsonable

from .collect import collect, listed
from .results import Event
from .scenarios import ScenarioFailure, ScenarioResult


def run_remotely(
    server: str | Client, route: str, input: Any, context: Mapping[str, Any] | None
) -> ScenarioResult:
    """On a new thread. A refusal, such as the middleware's, is the result's error."""
    known: dict[str, Any] = {"route": route, "thread_id": str(uuid.uuid4())}
    with contextlib.ExitStack() as stack:
        if isinstance(server, str):
            server = stack.enter_context(Client(server, api_key=os.environ.get("B4_API_KEY")))
        try:
            output = server.wait(known["thread_id"], route, jsonable(input), context=context)
        except ClientError as error:
            if error.status is None or error.reason == "invalid_response":
                raise ScenarioFailure(f"The server gave no answer: {error}") from None
            body = "" if error.kind or error.body is None else f" {error.body}"
            return ScenarioResult(**known, error=f"{error} (HTTP {error.status}){body}", exception=error)
    values, events = output, []
    if isinstance(output, dict):
        sent = [each for each in listed(output.get("messages")) if isinstance(each, dict) and "lc" in each]
        values = {**output, "messages": convert_to_messages(sent)} if sent else output
        events = [event for each in sent for event in _events(each)]
        events += (Event("interrupt", each) for each in listed(output.get("__interrupt__")))
    return ScenarioResult(**vars(collect(events, values, output=output, **known)))


def _events(message: Mapping[str, Any]) -> list[Event]:
    """Those that a stream would have had for this message's tool calls or result."""
    fields = message["kwargs"]
    if "tool_call_id" in fields:
        result = {"id": fields["tool_call_id"], "name": fields.get("name"), "output": message}
        return [Event("tool_result", result)]
    return [Event("tool_call", {**call, "input": call["args"]}) for call in fields.get("tool_calls", ())]
