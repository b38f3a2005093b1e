"""What capabilities add to a request: text for the system prompt, and a message after the conversation.

Providers cache a request's prefix, so whatever changes while an agent works goes last.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig

from ...capabilities.base import CONTEXT_INTRODUCTION
from ..scope import scope_of
from .abilities import Abilities

_REPLACES = "This section has changed, and replaces the one in the system prompt."
_MAX_TURNS = 256  # forgetting one costs only a miss of the cache


class Parts(NamedTuple):
    system: str  # follows the agent's own prompt
    trailing: list[BaseMessage]


class Sections:
    def __init__(self, abilities: Abilities) -> None:
        self._abilities = abilities
        self._first: dict[object, str] = {}  # editable sections, as each turn first saw them

    async def of(self, state: Mapping[str, Any], config: RunnableConfig) -> Parts:
        system, context, offered = [], [], self._abilities.offered
        for capability in self._abilities.capabilities:
            text = first = await capability.prompt(state, offered)
            if capability.prompt_is_editable:
                first = self._first.setdefault((capability, _turn(state, config)), text)
                if len(self._first) > _MAX_TURNS:
                    del self._first[next(iter(self._first))]
            if text != first:
                heading = first.partition("\n")[0]
                context.append(f"{text or heading}\n\n({_REPLACES})")
            system.append(first)
            context.append(await capability.context(state, offered))
        trailing: list[BaseMessage] = []
        if any(context):
            text = "\n\n".join(filter(None, (CONTEXT_INTRODUCTION, *context)))
            trailing.append(HumanMessage(text, additional_kwargs={"b4_context": True}))
        return Parts("\n\n".join(filter(None, system)), trailing)


def _turn(state: Mapping[str, Any], config: RunnableConfig) -> object:
    request = next((each.id for each in reversed(state["messages"]) if each.type == "human"), None)
    scope = scope_of(config)
    return config.get("configurable", {}).get("thread_id"), scope.owner, scope.run_id, request
