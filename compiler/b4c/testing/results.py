"""What a run gives a test: plain values, for `assert`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from .subset import is_subset

if TYPE_CHECKING:
    from .models import ModelRequest


class Event(NamedTuple):
    """One event of a run's stream: its `name`, and its `data` as a client gets it."""

    name: str
    data: Any


@dataclass(frozen=True)
class ToolCall:
    """A call of a tool. Comparisons ignore `id`."""

    name: str
    args: dict[str, Any] = field(default_factory=dict)
    id: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ToolCallResult:
    """What a tool call gave. Comparisons ignore `id`.

    Attributes:
        content: What the model got: text, or content blocks.
        offloaded: Whether the result was too large, and went to a file.
    """

    name: str
    content: Any
    is_error: bool = False
    offloaded: bool = False
    id: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Message:
    """A message of the thread.

    Attributes:
        role: `user`, `assistant`, `tool` or `system`.
    """

    role: str
    content: str
    tool_calls: list[ToolCall] = field(default_factory=list)


@dataclass(frozen=True)
class Interrupt:
    """Something that a paused run waits for.

    Attributes:
        kind: The kind of a permission prompt, such as `tool`.
        detail: What a permission prompt asks about.
        value: What the app gave to `interrupt()`.
    """

    id: str
    kind: str | None = None
    detail: dict[str, Any] = field(default_factory=dict)
    value: Any = None


@dataclass(frozen=True)
class Todo:
    """An item of the agent's plan."""

    content: str
    status: str


@dataclass(frozen=True)
class Usage:
    """The tokens that a run's model calls used."""

    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        """The sum of the input and output tokens."""
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True, kw_only=True)
class _Calls:
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_results: list[ToolCallResult] = field(default_factory=list)

    @property
    def tool_names(self) -> list[str]:
        """The name of each tool call, in order."""
        return [call.name for call in self.tool_calls]

    @property
    def tool_errors(self) -> list[ToolCallResult]:
        """The tool results that are errors."""
        return [result for result in self.tool_results if result.is_error]

    def calls(self, name: str, args: Mapping[str, Any] | None = None) -> list[ToolCall]:
        """The calls of a tool whose arguments hold `args`."""
        return [call for call in self.tool_calls if call.name == name and is_subset(args or {}, call.args)]

    def called_in_order(self, *names: str, strict: bool = False) -> bool:
        """Whether these tools were called in this order. With `strict`, no other call may come between."""
        made = self.tool_names
        if strict:
            return any(tuple(made[at : at + len(names)]) == names for at in range(len(made) + 1))
        remaining = iter(made)
        return all(name in remaining for name in names)


@dataclass(frozen=True, kw_only=True)
class SubagentRun(_Calls):
    """One run of a subagent, with its own `tool_calls` and `tool_results`.

    Attributes:
        final_message: Its answer, or None if it failed or is paused.
    """

    name: str
    route_id: str = ""
    depth: int = 1
    final_message: str | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class RunResult(_Calls):
    """What one `run` or `resume` did. `messages`, `state` and `todos` are the whole thread's.

    Attributes:
        tool_calls: The calls of tools, in order.
        tool_results: What those calls gave.
        output: The output as JSON data, as a client gets it.
        error: The real message of the failure, or None. `events` has what a client was told.
        exception: The original exception. That of a refusal has the server's `status` and `reason`.
        final_message: The text of the answer.
        state: The thread's state, as JSON data.
        tokens: The chunks of text that were streamed.
        interrupts: What the run waits for, if it paused.
        todos: The plan as it stands.
        plan_updates: The plan after each change.
        system_prompt: That of a run's first request, or of a resume's last, summaries aside.
        model_requests: What the model was sent in each call.
        usage: The tokens used, with those of subagents.
    """

    route: str = ""
    thread_id: str = ""
    output: Any = None
    error: str | None = None
    exception: BaseException | None = None
    final_message: str = ""
    messages: list[Message] = field(default_factory=list)
    state: Any = field(default_factory=dict)
    tokens: list[str] = field(default_factory=list)
    interrupts: list[Interrupt] = field(default_factory=list)
    todos: list[Todo] = field(default_factory=list)
    plan_updates: list[list[Todo]] = field(default_factory=list)
    subagents: list[SubagentRun] = field(default_factory=list)
    system_prompt: str = ""
    model_requests: "list[ModelRequest]" = field(default_factory=list)
    usage: Usage = Usage()
    events: list[Event] = field(default_factory=list)

    def __repr__(self) -> str:
        """Short, because pytest shows it beside a failed assertion."""
        shown = ("error", "interrupts", "final_message", "tool_names")
        names = [name for name in shown if getattr(self, name)] or ["output"]
        return f"RunResult({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
