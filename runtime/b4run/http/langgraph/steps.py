"""The stream modes that tell of a run's steps: `tasks`, `checkpoints`, `debug` and `events`.

LangGraph puts the whole state, the config, prompts and exceptions in these. Here they are built from a list
of fields, and of the state they hold no more than `values` does.
"""

from collections.abc import Callable, Mapping
from typing import Any, cast

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_HIDDEN, TAG_NOSTREAM
from langgraph.types import Command

from ...langgraph_internals import ROOT_CHANNEL
from ...routes.program import Graph, Program
from ...support.times import timestamp
from .shapes import checkpoint, plain

Namespace = tuple[str, ...]
Publish = Callable[[str, str, Namespace, Any], None]

_FAILED = "The task failed. The run's `error` event says why."
_EVENT_METADATA = (
    *("langgraph_node", "langgraph_step", "langgraph_triggers", "langgraph_path", "langgraph_checkpoint_ns"),
    *("thread_id", "run_id", "graph_id", "assistant_id", "ls_provider", "ls_model_name", "ls_model_type"),
)


class Steps:
    def __init__(self, program: Program, graph: Graph, publish: Publish, hides_subgraphs: bool) -> None:
        self._program, self._keys, self._publish = program, graph.output_channels, publish
        self._hides_subgraphs = hides_subgraphs
        self._steps: dict[Namespace, int] = {}

    def on_part(self, namespace: Namespace, mode: str, data: Mapping[str, Any]) -> None:
        if mode == "events":
            return self._event(data)
        if mode == "checkpoints":
            kind, shown = "checkpoint", self._checkpoint(namespace, data)
            step = self._steps[namespace] = data["metadata"]["step"]
            addresses = {"checkpoint": data["config"], "parent_checkpoint": data["parent_config"]}
            payload = shown | {name: checkpoint(each) for name, each in addresses.items()}
        else:
            kind, step = "task" if "input" in data else "task_result", self._steps.get(namespace, -1) + 1
            shown = payload = self._task(namespace, data)
        self._publish(mode, mode, namespace, shown)
        about = {"step": step, "timestamp": timestamp(), "type": kind}
        self._publish("debug", "debug", namespace, about | {"payload": payload})

    def subgraph_state(self, values: Any) -> Any:
        """A user sees only its messages and the keys that the route gives out. Others see it whole."""
        if not self._hides_subgraphs:
            return values
        keys = () if isinstance(self._keys, str) else self._keys
        if isinstance(values, list):  # the update of a node that wrote more than once
            return [self.subgraph_state(each) for each in values if isinstance(each, dict)]
        fields = values if isinstance(values, dict) else plain(values)
        return _only(fields, "messages", *keys) if isinstance(fields, dict) else None

    def _checkpoint(self, namespace: Namespace, data: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "config": _address(data["config"]),
            "parent_config": _address(data["parent_config"]),
            "values": self._state(namespace, data["values"]),
            "metadata": _only(data["metadata"], "source", "step", "parents"),
            "next": data["next"],
            "tasks": [self._task(namespace, each) for each in data["tasks"]],
        }

    def _task(self, namespace: Namespace, task: Mapping[str, Any]) -> dict[str, Any]:
        shown = _only(task, "id", "name", "triggers", "interrupts")
        shown |= {name: self._state(namespace, each) for name, each in _only(task, "input", "result").items()}
        if "metadata" in task:
            shown["metadata"] = _only(task["metadata"], *_EVENT_METADATA)
        if "error" in task:
            shown["error"] = _FAILED if task["error"] else None
        return shown | ({"state": _address(task["state"])} if "state" in task else {})

    def _state(self, namespace: Namespace, values: Any) -> Any:
        if namespace:
            return self.subgraph_state(values)
        if isinstance(self._keys, str):
            return values if self._keys == ROOT_CHANNEL else None
        values = values.update if isinstance(values, Command) else values
        fields = values if isinstance(values, dict) else plain(values)
        return self._program.state_of(_only(fields, *self._keys)) if isinstance(fields, dict) else None

    def _event(self, event: Mapping[str, Any]) -> None:
        kind, data, tags = event["event"], event["data"], event.get("tags", ())
        if TAG_HIDDEN in tags:
            return
        if kind.startswith("on_chain_") and len(event["parent_ids"]) < 2:  # the graph, or one of its nodes
            data = {name: self._state((), each) for name, each in data.items()}
        elif kind.startswith("on_chat_model_") and TAG_NOSTREAM not in tags:
            data = {name: each for name, each in data.items() if isinstance(each, BaseMessage)}
        elif kind in ("on_tool_start", "on_tool_end"):
            data = _only(data, "output")  # the input can hold what was injected
        elif kind != "on_custom_event":
            data = {}
        shown = _only(event, "event", "name", "run_id", "parent_ids", "tags")
        metadata = _only(event.get("metadata", {}), *_EVENT_METADATA)
        self._publish("events", "events", (), shown | {"data": data, "metadata": metadata})


def _only(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names if name in fields}


def _address(config: Any) -> dict[str, Any] | None:
    return {"configurable": checkpoint(cast(RunnableConfig, config))} if isinstance(config, dict) else None
