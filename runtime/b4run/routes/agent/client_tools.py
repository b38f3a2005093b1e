"""Tools that an AG-UI client offers and runs itself. The agent's run ends with their calls open."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from ...models.conversation import missing_results, read_messages
from ...models.reply import ParsedCall
from ...permissions.gate import Denied, Gate
from ...support.logs import log
from ..scope import scope_of

# In an answer's `response_metadata`, so that a run which another wire resumes leaves those calls open too.
_CALL_IDS = "b4_client_calls"


def name_of(tool: Mapping[str, Any]) -> str:
    return str(tool["function"]["name"])


def allowed_tools(tools: Sequence[Mapping[str, Any]], taken: Collection[str | None], gate: Gate) -> list[Any]:
    """Without those whose name the server uses or denies."""

    def is_allowed(name: str) -> bool:
        try:
            gate.check_tool(name)
        except Denied:
            return False
        return name not in taken

    if refused := [name for name in map(name_of, tools) if not is_allowed(name)]:
        log.warning("The client's tools %s are not offered: the server uses or denies those names.", refused)
    return [each for each in tools if name_of(each) not in refused]


def mark_calls(message: AIMessage, calls: Sequence[ParsedCall], tools: Sequence[Mapping[str, Any]]) -> None:
    """A broken call stays with the server, which tells the model what is wrong with it."""
    names = set(map(name_of, tools))
    if ids := [call.id for call in calls if call.name in names and not call.fault]:
        message.response_metadata[_CALL_IDS] = ids


def open_calls(messages: Sequence[Any]) -> set[str]:
    """The ids of the client's calls in the last answer that have no result."""
    last = next((each for each in reversed(messages) if not isinstance(each, ToolMessage)), None)
    ids = last.response_metadata.get(_CALL_IDS) if isinstance(last, AIMessage) else None
    if not isinstance(ids, list):
        return set()
    return {each.tool_call_id for each in missing_results(messages) if each.tool_call_id in ids}


def given_results(messages: Sequence[Any], config: RunnableConfig) -> list[BaseMessage]:
    """Those that came with a request which continues a run, and so has no input to carry them."""
    if not (results := scope_of(config).client_results) or scope_of(config).depth:
        return []
    waiting = open_calls(messages)
    return read_messages([each for each in results if each["tool_call_id"] in waiting])


def awaits_client(messages: Sequence[Any], config: RunnableConfig) -> bool:
    return len(open_calls(messages)) > len(given_results(messages, config))
