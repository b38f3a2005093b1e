"""The plan and each subagent's progress, as snapshots. A child's words and its tools' data stay out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ag_ui import core

_TODO_STATUSES = ("pending", "in_progress", "completed")
_RECENT_TOOLS = 5
_ERROR_LENGTH = 400

Todos = list[dict[str, str]]


def plan(run_id: str, data: Mapping[str, Any]) -> core.BaseEvent | None:
    todos = _todos(data)
    return None if todos is None else _snapshot("plan", run_id, {"todos": todos})


@dataclass
class _Child:
    identity: tuple[Any, ...]
    status: str = "running"
    todos: Todos | None = None
    error: str | None = None
    tools: list[dict[str, str]] = field(default_factory=list)
    running: dict[str, dict[str, str]] = field(default_factory=dict)  # those of `tools`, by call id

    def add_tool(self, name: str) -> dict[str, str]:
        self.tools.append({"name": name, "status": "running"})
        return self.tools[-1]


class SubagentActivities:
    def __init__(self) -> None:
        self._children: dict[str, _Child] = {}

    def update(self, event: str, data: Mapping[str, Any]) -> core.BaseEvent | None:
        """The snapshot after a `subagent.<event>`, if that changed it."""
        identity = (data["subagent"], data["route_id"], data["depth"])
        if event == "start":
            self._children.setdefault(data["call_id"], _Child(identity))
        child = self._children.get(data["call_id"])
        if child is None or child.identity != identity or child.status != "running":
            return None
        if event == "tool_call":
            child.running[data["id"]] = child.add_tool(data["name"])
        elif event == "tool_result":  # after a resume, its call was in the earlier run
            (child.running.pop(data["id"], None) or child.add_tool(data["name"]))["status"] = "completed"
        elif event == "plan_update" and (todos := _todos(data)) is not None:
            child.todos = todos
        elif event == "end":
            child.status = "failed" if "error" in data else "completed"
            child.error = data.get("error", "")[:_ERROR_LENGTH] or None
            for tool in child.running.values():
                tool["status"] = "incomplete"
        elif event != "start":
            return None
        content = {
            "name": data["subagent"],
            "depth": data["depth"],
            "status": child.status,
            "todos": child.todos,
            "tools": [dict(tool) for tool in child.tools[-_RECENT_TOOLS:]],
            "totalToolCount": len(child.tools),
            "error": child.error,
        }
        return _snapshot("subagent", data["call_id"], {k: v for k, v in content.items() if v is not None})


def _todos(data: Mapping[str, Any]) -> Todos | None:
    """None if they are malformed, as an app's own tool can make them."""
    if not isinstance(data["todos"], list):
        return None
    todos = []
    for todo in data["todos"]:
        match todo:
            case {"content": str(content), "status": status} if status in _TODO_STATUSES:
                todos.append({"content": content, "status": status})
            case _:
                return None
    return todos


def _snapshot(kind: str, id: str, content: dict[str, Any]) -> core.BaseEvent:
    return core.ActivitySnapshotEvent(
        message_id=f"b4:{kind}:{id}", activity_type=f"b4.{kind}", content=content, replace=True
    )
