"""The stored part of a turn, as a run's events, for a client that asks for that turn again."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ag_ui import core
from langchain_core.messages import AIMessage, ToolMessage

from ...models.reply import result_event
from ...support.jsonable import jsonable


def missed(
    given: core.RunAgentInput, answer: Sequence[Any], hidden_tools: Collection[str]
) -> Iterator[tuple[str, Any]]:
    """Leaves out what the request shows that its client has."""
    has = list(itertools.takewhile(lambda each: each.role != "user", reversed(given.messages)))
    texts = {each.content for each in has if each.role == "assistant"}
    skipped = {each.tool_call_id for each in has if each.role == "tool"}
    for message in answer:
        if isinstance(message, AIMessage):
            if (text := str(message.text)) and text not in texts:
                yield "chunk", text
                yield "message_end", None
            for call in message.tool_calls:
                if call["name"] in hidden_tools:
                    skipped.add(call["id"] or "")
                elif call["id"] not in skipped:
                    input = jsonable(call["args"], lenient=True)
                    yield "tool_call", {"id": call["id"], "name": call["name"], "input": input}
        elif isinstance(message, ToolMessage) and message.tool_call_id not in skipped:
            yield "tool_result", jsonable(result_event(message), lenient=True)
