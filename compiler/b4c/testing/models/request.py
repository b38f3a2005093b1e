"""What a model was asked, in the same terms for every provider."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

SUMMARY_PROMPT = "Summarise this conversation for the assistant"  # how the summarizer's prompt starts

_ROLES = {"human": "user", "ai": "assistant", "developer": "system", "function": "tool"}


@dataclass(frozen=True)
class ModelRequest:
    system_prompt: str
    messages: "list[BaseMessage]"  # all that was sent, system messages included
    tools: list[str]  # the names of those offered
    model: str

    @classmethod
    def of(
        cls, model: object, messages: "Sequence[BaseMessage]", options: Mapping[str, Any]
    ) -> "ModelRequest":
        system = "\n\n".join(each.text for each in messages if _role(each) == "system")
        names = (getattr(model, name, None) for name in ("model_name", "model", "model_id"))
        name = next((each for each in names if isinstance(each, str)), type(model).__name__)
        return cls(system, list(messages), list(_tool_names(options.get("tools"))), name)

    @property
    def user_message(self) -> str:
        """The latest that has any text."""
        return str(self.messages[self._turn_start - 1].text) if self._turn_start else ""

    @property
    def step(self) -> int:
        """How many times the model has answered since that message."""
        return sum(_role(each) == "assistant" for each in self.messages[self._turn_start :])

    @property
    def turn_index(self) -> int:
        return sum(_role(each) == "assistant" for each in self.messages)

    @property
    def has_tool_result(self) -> bool:
        return any(_role(each) == "tool" for each in self.messages[self._turn_start :])

    @property
    def is_summary(self) -> bool:
        return self.system_prompt.startswith(SUMMARY_PROMPT)

    @cached_property
    def _turn_start(self) -> int:
        said = (at for at, each in enumerate(self.messages, 1) if _role(each) == "user" and each.text)
        return max(said, default=0)


def _role(message: "BaseMessage") -> str:
    if "b4_context" in message.additional_kwargs:  # such as the plan, which follows the conversation
        return "system"
    kind = str(getattr(message, "role", message.type)).removesuffix("MessageChunk").lower()
    return _ROLES.get(kind, kind)


def _tool_names(tools: Any) -> Iterator[str]:
    """Each integration has put them in its provider's shape by now."""
    for tool in tools or ():
        fields = tool if isinstance(tool, Mapping) else getattr(tool, "__dict__", {})
        if inner := fields.get("function") or fields.get("toolSpec"):
            yield from _tool_names([inner])
        elif declared := fields.get("function_declarations"):
            yield from _tool_names(declared)
        elif name := fields.get("name") or fields.get("type") or getattr(tool, "__name__", None):
            yield str(name)
