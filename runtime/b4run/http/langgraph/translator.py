"""Turns what a run streams into the events of the modes that a client asked for."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage, BaseMessageChunk, message_chunk_to_message
from langgraph.config import get_config
from langgraph.types import StreamMode

from ...api.auth import Principal
from ...events import Emit, EventName
from ...langgraph_internals import INTERRUPT, UPDATE_METADATA, is_cached
from ...routes import Program
from ...runs import Result
from ...support.jsonable import dumps
from .shapes import error_of, interrupts_of, plain
from .steps import Steps

_STEP_MODES = ("tasks", "checkpoints", "debug", "events")
MODES = ("values", "updates", "messages", "messages-tuple", "custom", "tools", *_STEP_MODES)

Namespace = tuple[str, ...]


class Translator:
    """The `Tap` of one run. `send` takes a mode, an event's name and plain data."""

    def __init__(
        self, modes: Collection[str], subgraphs: bool, send: Callable[[str, str, Any], None]
    ) -> None:
        self.program: Program | None = None  # known once the run is admitted, which is before it streams
        self.extra_modes: Sequence[StreamMode] = ()
        if any(each in modes for each in ("tasks", "checkpoints", "debug")):
            self.extra_modes = ("tasks", "checkpoints")
        self.wants_events = "events" in modes
        self._modes, self._subgraphs, self._send = modes, subgraphs, send
        self._wants_messages = "messages" in modes or "messages-tuple" in modes
        self._values: Any = {}
        self._states: dict[Namespace, Any] = {}  # as each graph's running step found it
        self._writer: Namespace = ()
        self._drafts: dict[str | None, Any] = {}  # by message id
        self._calls: dict[str | None, list[str]] = {}  # the ids of each message's calls, in order

    def on_graph(self, graph: Any, principal: Principal | None) -> None:
        assert self.program
        self._steps = Steps(self.program, graph, self._publish, hides_subgraphs=principal is not None)

    def on_part(self, namespace: Namespace, mode: str, data: Any) -> None:
        if mode == "custom":
            self._writer = namespace  # if the part is the app's own, its `custom` event comes next
        elif self.program is None or (namespace and not self._subgraphs):
            return
        elif mode in _STEP_MODES:
            self._steps.on_part(namespace, mode, data)
        elif mode == "messages":
            self._message(namespace, *data)
        elif isinstance(data, dict) and INTERRUPT in data:
            return  # `end` lists them all at once, when the thread is ready for the answers
        elif mode == "values":
            self._states[namespace] = data
            if namespace:
                data = self._steps.subgraph_state(data)
            else:
                self._values = data = self.program.state_of(data)
            self._publish("values", "values", namespace, data)
        elif mode == "updates":
            update = {node: each for node, each in data.items() if node != UPDATE_METADATA}
            if self._wants_messages and not (self.program.relays_models or is_cached(data)):
                self._returned(namespace, update)
            shown = self._steps.subgraph_state if namespace else self.program.state_of
            update = {node: shown(each) for node, each in update.items()}
            self._publish("updates", "updates", namespace, update)

    def around(self, emit: Emit) -> Emit:
        def tapped(name: EventName, data: Any, message_id: str | None = None) -> bool:
            shown = self._on_event(name, data, message_id)
            return emit(name, data, message_id) or shown

        return tapped

    def end(self, result: Result) -> None:
        if result.error is not None:
            self._send("", "error", error_of(result.error))
        elif result.paused:
            waiting = {INTERRUPT: interrupts_of(result.interrupts)}
            self._publish("updates", "updates", (), waiting)
            if result.interrupts:
                values = self._values if isinstance(self._values, dict) else {}
                self._publish("values", "values", (), values | waiting)
        self._values, self._states, self._drafts, self._calls = {}, {}, {}, {}

    def _on_event(self, name: str, data: Any, message_id: str | None) -> bool:
        """Whether it showed a piece of an answer, after which the model call cannot be tried again."""
        if name == "custom":
            self._publish("custom", "custom", self._writer, data)
        elif name == "tool_call":
            self._tool("on_tool_start", data, "input")
        elif name == "tool_result":
            self._tool("on_tool_end", data, "output")
        if not self._wants_messages or self.program is None or self.program.relays_models:
            return False
        # An agent's tokens come from its own events. LangGraph's would include the summarizer's and a
        # failed attempt's, and under ids that the stored messages need not have.
        if name.startswith("subagent."):
            if not self._subgraphs:
                return False
            name, message_id = name.removeprefix("subagent."), data.get("messageId")
            data = data.get("data", data)
        if (chunk := self._chunk(name, data, message_id)) is None:
            return False
        metadata = get_config().get("metadata", {})
        self._message(tuple(metadata.get("langgraph_checkpoint_ns", "").split("|")[:-1]), chunk, metadata)
        return True

    def _chunk(self, name: str, data: Any, id: str | None) -> AIMessageChunk | None:
        if name in ("chunk", "token"):
            return AIMessageChunk(content=data, id=id)
        if name == "reasoning":
            return AIMessageChunk(content="", id=id, additional_kwargs={"reasoning_content": data})
        if name not in ("tool_call_args", "tool_call"):
            return None
        calls = self._calls.setdefault(id, [])
        if is_first := data["id"] not in calls:
            calls.append(data["id"])
        elif name == "tool_call":
            return None
        piece: Any = {
            "index": calls.index(data["id"]),
            "id": data["id"] if is_first else None,
            "name": data["name"] if is_first else None,
            "args": data["delta"] if "delta" in data else dumps(plain(data["input"])).decode(),
        }
        return AIMessageChunk(content="", id=id, tool_call_chunks=[piece])

    def _returned(self, namespace: Namespace, update: Mapping[str, Any]) -> None:
        """The messages of an agent's step that did not stream, such as the results of tools."""
        for node, written in update.items():
            for message in messages_in(written):
                if getattr(message, "type", None) in ("ai", "tool") and self._is_new(namespace, message.id):
                    self._message(namespace, message, {"langgraph_node": node})

    def _is_new(self, namespace: Namespace, id: str | None) -> bool:
        """Middleware writes old messages again, as when it trims, and a client would add them to its own."""
        earlier = messages_in(self._states.get(namespace))
        return id not in self._drafts and not (
            id and any(getattr(each, "id", None) == id for each in earlier)
        )

    def _message(self, namespace: Namespace, message: BaseMessage, metadata: Mapping[str, Any]) -> None:
        self._publish("messages-tuple", "messages", namespace, [message, metadata])
        is_piece = isinstance(message, BaseMessageChunk)
        if "messages" in self._modes:
            if message.id not in self._drafts:
                self._publish(
                    "messages", "messages/metadata", namespace, {message.id: {"metadata": metadata}}
                )
            elif is_piece:
                message = self._drafts[message.id] + message
            name = "messages/partial" if is_piece else "messages/complete"
            self._publish("messages", name, namespace, [message_chunk_to_message(message)])
        if is_piece:
            self._drafts[message.id] = message

    def _tool(self, event: str, data: Mapping[str, Any], field: str) -> None:
        fields = {"event": event, "toolCallId": data["id"], "name": data["name"], field: data[field]}
        self._publish("tools", "tools", (), fields)

    def _publish(self, mode: str, name: str, namespace: Namespace, data: Any) -> None:
        if mode in self._modes and (self._subgraphs or not namespace):
            self._send(mode, "|".join((name, *namespace)), plain(data))


def messages_in(state: Any) -> list[Any]:
    """A graph that a tool calls can have a state of any shape."""
    messages = state.get("messages") if isinstance(state, dict) else None
    return messages if isinstance(messages, list) else []
