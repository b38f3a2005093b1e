"""What a capability can give an agent, and the simplest one: a fixed section of the prompt."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from ..api.context import ToolContext
from ..contract.capabilities import BUILT_IN_TOOLS
from ..events import EventName
from ..permissions import Gate

# How the message after the conversation starts. Scripted models find it by these words.
CONTEXT_INTRODUCTION = (
    "This is the application's current state, for your reference. The user did not write it."
)


class CallContext(ToolContext):
    """The context of a tool call, with what only capabilities use."""

    def __init__(
        self,
        *,
        gate: Gate,
        was_asked: Callable[[str], bool] = lambda kind: False,
        depth: int = 0,
        arguments: Mapping[str, Any] = MappingProxyType({}),
        **fields: Any,
    ) -> None:
        super().__init__(**fields)
        self.gate = gate
        self.was_asked = was_asked  # whether a person has answered a prompt of this kind for this call
        self.arguments = arguments  # as the model wrote them
        self.depth = depth  # 0 for the agent that the client called


class BuiltIn(NamedTuple):
    """A tool. As with an authored one, its annotations validate its arguments and give its schema."""

    name: str
    function: Callable[..., Awaitable[Any]]
    note: str = ""  # what this route adds to the description

    @property
    def description(self) -> str:
        return f"{BUILT_IN_TOOLS[self.name].description} {self.note}".rstrip()


class Capability:
    """An agent has one only if its route asks for it, and each overrides only what it needs."""

    tools: Sequence[BuiltIn] = ()
    state: Mapping[str, Callable[[], Any]] = {}  # fields with their defaults; an update replaces the value
    prompt_is_editable = False  # if so, the system prompt takes up an edit only at the next turn

    async def prompt(self, state: Mapping[str, Any], offered: Collection[str]) -> str:
        """A section of the system prompt, for each model call. `offered` names the agent's tools."""
        return ""

    async def context(self, state: Mapping[str, Any], offered: Collection[str]) -> str:
        """Text that changes often. It follows the conversation, so that the cached prefix stays the same."""
        return ""

    async def history(
        self, state: Mapping[str, Any], messages: Sequence[BaseMessage]
    ) -> tuple[Sequence[BaseMessage], Mapping[str, Any]]:
        """The conversation as the model should see it, and an update to this capability's state."""
        return messages, {}

    async def admit(self, arguments: Mapping[str, Any], ctx: CallContext) -> None:
        """Before a call with valid arguments runs. Raises to refuse it, or to pause for a person."""

    async def result(self, tool: str, content: str, ctx: CallContext, offered: Collection[str]) -> str:
        """A tool's text as it is stored and shown to the model."""
        return content

    def events(self, update: Mapping[str, Any], call_id: str) -> Iterable[tuple[EventName, Any]]:
        """What clients are told about a tool call's state update, once it is saved."""
        return ()


class RouteMemory(Capability):
    """`memory.md`: facts that one route's model always has."""

    def __init__(self, text: str) -> None:
        self._section = f"# Route Memory\n\n{text.strip()}" if text.strip() else ""

    async def prompt(self, state: Mapping[str, Any], offered: Collection[str]) -> str:
        return self._section
