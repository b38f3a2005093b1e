"""What a run gives a test: plain values, for `assert`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from .subset import is_subset

if TYPE_CHECKING:
    from .models import ModelRequest


class Event(NamedTuple):
    name: str
    data: Any


@dataclass(frozen=True)
class ToolCall:
    name: str
    args: dict[str, Any] = field(default_factory=dict)
    id: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ToolCallResult:
    name: str
    content: Any  # as the model got it: text, or content blocks
    is_error: bool = False
    offloaded: bool = False
    id: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Message:
    role: str  # "user", "assistant", "tool" or "system"
    content: str
    tool_calls: list[ToolCall] = field(default_factory=list)


@dataclass(frozen=True)
class Interrupt:
    id: str
    kind: str | None = None  # of a permission prompt
    detail: dict[str, Any] = field(default_factory=dict)  # of a permission prompt
    value: Any = None  # what the app gave to `interrupt()`


@dataclass(frozen=True)
class Todo:
    content: str
    status: str


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True, kw_only=True)
class _Calls:
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_results: list[ToolCallResult] = field(default_factory=list)

    @property
    def tool_names(self) -> list[str]:
        return [call.name for call in self.tool_calls]

    @property
    def tool_errors(self) -> list[ToolCallResult]:
        return [result for result in self.tool_results if result.is_error]

    def calls(self, name: str, args: Mapping[str, Any] | None = None) -> list[ToolCall]:
        """The calls of a tool whose arguments hold `args`."""
        return [call for call in self.tool_calls if call.name == name and is_subset(args or {}, call.args)]

    def called_in_order(self, *names: str, strict: bool = False) -> bool:
        """With `strict`, no other call may come between them."""
        made = self.tool_names
        if strict:
            return any(tuple(made[at : at + len(names)]) == names for at in range(len(made) + 1))
        remaining = iter(made)
        return all(name in remaining for name in names)


@dataclass(frozen=True, kw_only=True)
class SubagentRun(_Calls):
    name: str
    route_id: str = ""
    depth: int = 1
    final_message: str | None = None  # None if it failed or is paused
    error: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class RunResult(_Calls):
    """`messages`, `state` and `todos` are the thread's. The rest is of this run alone."""

    route: str = ""
    thread_id: str = ""
    output: Any = None  # JSON data, as a client gets it
    error: str | None = None
    exception: BaseException | None = None
    final_message: str = ""
    messages: list[Message] = field(default_factory=list)
    state: Any = field(default_factory=dict)  # JSON data
    tokens: list[str] = field(default_factory=list)
    interrupts: list[Interrupt] = field(default_factory=list)
    todos: list[Todo] = field(default_factory=list)
    plan_updates: list[list[Todo]] = field(default_factory=list)
    subagents: list[SubagentRun] = field(default_factory=list)
    system_prompt: str = ""
    model_requests: "list[ModelRequest]" = field(default_factory=list)
    usage: Usage = Usage()  # with that of subagents
    events: list[Event] = field(default_factory=list)

    def __repr__(self) -> str:
        """Short, because pytest shows it beside a failed assertion."""
        shown = ("error", "interrupts", "final_message", "tool_names")
        names = [name for name in shown if getattr(self, name)] or ["output"]
        return f"RunResult({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
