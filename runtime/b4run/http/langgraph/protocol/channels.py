"""Turns what a run streams into the events of the protocol's channels."""

import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage
from langgraph.config import get_config

from ....langgraph_internals import INTERRUPT, NS_END, NS_SEP
from ....runs import Result
from ..feed import Feed
from ..shapes import plain
from ..translator import Namespace, Translator, messages_in
from .blocks import Draft
from .log import RunLog


class Channels(Translator):
    """The `Tap` of one run. `feed` gets its values, for `runs.join_stream`."""

    def __init__(self, log: RunLog, feed: Feed, is_fork: bool) -> None:
        super().__init__(("values", "messages-tuple"), True, feed.send)
        self.extra_modes = ("checkpoints", "tasks")
        self._log, self._is_fork = log, is_fork
        self._held: list[Any] = []  # the root's newest values, until their checkpoint has been sent
        self._last_values: dict[Namespace, Any] = {}  # the root's, and the one that was sent last
        self._subgraphs_open: dict[Namespace, None] = {}
        self._open: dict[str, Draft] = {}  # by message id
        self._finished: set[str] = set()
        self._tool_calls: dict[str | None, Mapping[str, Any]] = {}  # those with no result yet
        self._started: dict[str | None, Namespace] = {}

    def on_part(self, namespace: Namespace, mode: str, data: Any) -> None:
        if mode == "checkpoints":
            self._checkpoint(namespace, data)
        elif mode == "tasks":
            self._task(namespace, data)
        else:
            super().on_part(namespace, mode, data)
        if mode == "values":
            self._start_waiting_calls(namespace, messages_in(data))

    def end(self, result: Result) -> None:
        self._release_values()
        super().end(result)
        has_failed = result.error is not None
        for draft in self._open.values():
            if has_failed or result.cancelled:
                draft.send("error", message="The run stopped before the message was complete.")
            else:
                draft.finish()
        stopped = result.paused or result.cancelled
        self._close((), "failed" if has_failed else "interrupted" if stopped else "completed")
        if () in self._last_values and len(self._last_values) > 1:  # a client's output is the last values
            self._add("values", self._last_values[()])

    def _add(self, method: str, data: Any, namespace: Namespace = (), **more: Any) -> None:
        if namespace and namespace not in self._subgraphs_open:
            self._subgraphs_open[namespace] = None
            started = {"event": "started", "graph_name": namespace[-1].partition(NS_END)[0]}
            self._log.add("lifecycle", started, namespace)
        if method == "values":
            self._last_values = {**self._last_values, namespace: None} if namespace else {(): data}
        self._log.add(method, data, namespace, **more)

    def _close(self, prefix: Namespace, status: str) -> None:
        for namespace in [each for each in reversed(self._subgraphs_open) if each[: len(prefix)] == prefix]:
            del self._subgraphs_open[namespace]
            self._log.add("lifecycle", {"event": status}, namespace)

    def _publish(self, mode: str, name: str, namespace: Namespace, data: Any) -> None:
        if mode == "custom":
            is_named = isinstance(data, dict) and isinstance(data.get("name"), str) and "payload" in data
            self._add(mode, plain(data if is_named else {"payload": data}), namespace)
        elif mode == "updates" and INTERRUPT not in data:
            for node, written in data.items():
                for message in messages_in(written):
                    if isinstance(message, AIMessage) and message.id in self._open:
                        self._finish(message.id, message)
                self._add(mode, {"node": node, "values": plain(written)}, namespace)
        elif mode == "values" and namespace:
            self._add(mode, plain(data), namespace)
        elif mode == "values":
            self._send(mode, name, data := plain(data))
            self._release_values()
            self._held = [] if isinstance(data, dict) and INTERRUPT in data else [data]

    def _release_values(self) -> None:
        if self._held:
            self._add("values", self._held.pop())

    def _checkpoint(self, namespace: Namespace, data: Mapping[str, Any]) -> None:
        about, parent = data["metadata"], (data["parent_config"] or {}).get("configurable", {})
        for id, draft in list(self._open.items()):  # such as an answer that its node did not return
            if draft.namespace == namespace and draft.step <= about["step"]:
                self._finish(id)
        shown = {"id": data["config"]["configurable"]["checkpoint_id"], "source": about["source"]}
        if parent.get("checkpoint_id"):
            shown["parent_id"] = parent["checkpoint_id"]
        if not self._is_fork:  # `useStream` takes a step lower than it has seen for an old event
            shown["step"] = about["step"]
        self._add("checkpoints", shown, namespace)
        if not namespace:
            self._release_values()

    def _task(self, namespace: Namespace, data: Mapping[str, Any]) -> None:
        """Without its input and its exception, which hold more than a client may see."""
        shown = {"id": data["id"], "name": data["name"]}
        if "result" in data:
            status = "interrupted" if data["interrupts"] else "failed" if data["error"] else "completed"
            self._close((*namespace, f"{data['name']}{NS_END}{data['id']}"), status)
            error = "The step failed." if status == "failed" else None
            shown |= {"result": None, "error": error, "interrupts": plain(data["interrupts"])}
        self._add("tasks", shown, namespace)

    def _on_event(self, name: str, data: Any, message_id: str | None) -> bool:
        if name == "subagent.start":  # clients find a subagent's events at the namespace of its call
            namespace = tuple(get_config()["metadata"]["langgraph_checkpoint_ns"].split(NS_SEP))
            given = self._tool_calls.get(data["call_id"], {}).get("args", {})
            args = {**given, "subagent_type": data["subagent"], "description": given.get("input", "")}
            self._start_call({"id": data["call_id"], "name": "task", "args": args}, namespace)
        return super()._on_event(name, data, message_id)

    def _message(self, namespace: Namespace, message: BaseMessage, metadata: Mapping[str, Any]) -> None:
        if isinstance(message, ToolMessage):
            self._end_call(namespace, message)
        elif isinstance(message, AIMessage) and (id := message.id or str(uuid.uuid4())) not in self._finished:
            is_piece = isinstance(message, AIMessageChunk)
            if is_new := id not in self._open:
                self._open[id] = Draft(id, namespace, metadata, self._add, self._open.values())
            if is_piece or is_new:
                self._open[id].add(message)
            if not is_piece:
                self._finish(id, message)

    def _finish(self, id: str, whole: AIMessage | None = None) -> None:
        self._tool_calls.update((each["id"], each) for each in (whole.tool_calls if whole else ()))
        self._open.pop(id).finish(whole.usage_metadata if whole else None)
        self._finished.add(id)

    def _start_waiting_calls(self, namespace: Namespace, messages: list[Any]) -> None:
        """From the state, so that a resumed run announces them too."""
        answered = set()
        for message in reversed(messages):
            if not isinstance(message, ToolMessage):
                for call in message.tool_calls if isinstance(message, AIMessage) else ():
                    if call["id"] not in answered:
                        self._tool_calls[call["id"]] = call
                        if call["name"] != "task" or (self.program and self.program.relays_models):
                            self._start_call(call, namespace)
                return
            answered.add(message.tool_call_id)

    def _start_call(self, call: Mapping[str, Any], namespace: Namespace) -> None:
        if call["id"] not in self._started:
            self._started[call["id"]] = namespace
            fields = {"tool_call_id": call["id"], "tool_name": call["name"], "input": plain(call["args"])}
            self._add("tools", {"event": "tool-started", **fields}, namespace)

    def _end_call(self, namespace: Namespace, result: ToolMessage) -> None:
        if call := self._tool_calls.pop(result.tool_call_id, None):
            self._start_call(call, namespace)
        if (at := self._started.pop(result.tool_call_id, None)) is not None:
            fields = {"event": "tool-finished", "output": plain(result)}
            if result.status == "error":
                fields = {"event": "tool-error", "message": str(result.text)}
            self._log.add("tools", {**fields, "tool_call_id": result.tool_call_id}, at)
