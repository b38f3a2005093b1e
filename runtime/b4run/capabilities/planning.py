"""`plan.md`: a list of things to do, which the model keeps current and clients can show."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints

from ..api.context import ToolResult
from ..events import EventName
from .base import BuiltIn, Capability

_GUIDE = (
    "When a task takes several steps, keep a plan with `writeTodos`. Each call replaces the whole list, "
    "so send every item, and update it as you start and finish each one."
)


class Todo(BaseModel):
    model_config = ConfigDict(extra="forbid")

    content: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    status: Literal["pending", "in_progress", "completed"]


async def _write_todos(todos: list[Todo]) -> ToolResult:
    plain = {"todos": [todo.model_dump() for todo in todos]}
    return ToolResult(plain, state=plain)


class Planning(Capability):
    tools = (BuiltIn("writeTodos", _write_todos),)

    def __init__(self, seed: Sequence[tuple[str, str]]) -> None:
        self.state = {"todos": lambda: [{"content": content, "status": status} for content, status in seed]}

    async def prompt(self, state: Mapping[str, Any], offered: Collection[str]) -> str:
        return f"# Planning\n\n{_GUIDE}" if "writeTodos" in offered else ""

    async def context(self, state: Mapping[str, Any], offered: Collection[str]) -> str:
        # One line each, so that an item cannot pass for another section of the prompt.
        items = [f"- [{todo['status']}] {' '.join(todo['content'].split())}" for todo in state["todos"]]
        return "Current plan:\n" + "\n".join(items) if items else ""

    def events(self, update: Mapping[str, Any], call_id: str) -> Iterable[tuple[EventName, Any]]:
        if "todos" in update:
            yield "plan_update", {"todos": update["todos"], "tool_call_id": call_id}
