"""What a model was asked, in the same terms for every provider."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from b4c.replay_names import SUMMARY_PROMPT as SUMMARY_PROMPT

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

_ROLES = {"human": "user", "ai": "assistant", "developer": "system", "function": "tool"}


@dataclass(frozen=True)
class ModelRequest:
    """What a model was sent in one call.

    Attributes:
        system_prompt: The system prompt, with the plan and the memory index.
        messages: The messages, system messages included, without the plan and the memory index.
        tools: The names of the tools that were offered.
        model: The model's name.
    """

    system_prompt: str
    messages: "list[BaseMessage]"
    tools: list[str]
    model: str
    _offered: Any = field(default=None, repr=False, compare=False)  # the tools, in the provider's shape

    @classmethod
    def of(
        cls, model: object, messages: "Sequence[BaseMessage]", options: Mapping[str, Any]
    ) -> "ModelRequest":
        messages, context = _without_context(messages)
        system = "\n\n".join([*(each.text for each in messages if role_of(each) == "system"), *context])
        names = (getattr(model, name, None) for name in ("model_name", "model", "model_id"))
        name = next((each for each in names if isinstance(each, str)), type(model).__name__)
        tools = options.get("tools")
        return cls(system, list(messages), list(_tool_names(tools)), name, tools)

    @property
    def user_message(self) -> str:
        """The latest that has any text."""
        return str(self.messages[self._turn_start - 1].text) if self._turn_start else ""

    @property
    def step(self) -> int:
        """How many times the model has answered since that message."""
        return sum(role_of(each) == "assistant" for each in self.messages[self._turn_start :])

    @property
    def turn_index(self) -> int:
        return sum(role_of(each) == "assistant" for each in self.messages)

    @property
    def has_tool_result(self) -> bool:
        return any(role_of(each) == "tool" for each in self.messages[self._turn_start :])

    @property
    def is_summary(self) -> bool:
        return self.system_prompt.startswith(SUMMARY_PROMPT)

    @cached_property
    def _turn_start(self) -> int:
        said = (at for at, each in enumerate(self.messages, 1) if role_of(each) == "user" and each.text)
        return max(said, default=0)


def _without_context(messages: "Sequence[BaseMessage]") -> "tuple[Sequence[BaseMessage], list[str]]":
    """The plan and the like come last. For some providers they are joined to the last message."""
    from b4run.capabilities.base import CONTEXT_INTRODUCTION

    if not messages or CONTEXT_INTRODUCTION not in messages[-1].text:
        return messages, []
    *earlier, last = messages
    own, _, context = last.text.rpartition(CONTEXT_INTRODUCTION)
    content = own.removesuffix("\n\n") if isinstance(last.content, str) else last.content[:-1]
    if content or role_of(last) == "tool":
        earlier.append(last.model_copy(update={"content": content}))
    return earlier, [context.strip()]


def role_of(message: "BaseMessage") -> str:
    if "b4_context" in message.additional_kwargs:  # added to suit a provider, and said by nobody
        return "system" if message.text.startswith("<system>") else "filler"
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
