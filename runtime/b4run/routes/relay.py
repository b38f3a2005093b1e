"""Events for a graph or chain, whose models and tools are called by the app's own code."""

import contextlib
import contextvars
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.config import get_stream_writer

from ..events import Emit, EventName
from ..models.reply import Reply, result_event

_QUIET_TAGS = frozenset({"nostream", "langsmith:nostream"})


class _ModelCall(NamedTuple):
    reply: Reply
    provider: str | None
    model: str | None


@dataclass(eq=False)
class _Queued:
    """An event on its way through LangGraph's stream, which keeps it in order with the app's own."""

    name: EventName
    data: Any
    message_id: str | None


class Relay(BaseCallbackHandler):
    """One for each run. Sync nodes call it from worker threads."""

    run_inline = True

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.results: dict[str, ToolMessage] = {}  # by call id
        self._outbox: dict[_Queued, None] = {}  # in order
        self._write: Callable[[_Queued], None] | None = None
        self._in_tools: set[UUID] = set()  # the running tools, and all that they have started
        self._models: dict[UUID, _ModelCall] = {}
        self._known_calls: set[str | None] = set()  # announced, or not to be
        self._closed_calls: set[str | None] = set()  # answered, or not to be

    def flush(self) -> None:
        """Sends what the stream did not deliver before it ended."""
        for event in list(self._outbox):
            self.on_custom(event)

    def on_custom(self, data: Any) -> None:
        if isinstance(data, _Queued):
            del self._outbox[data]
            self._emit(data.name, data.data, data.message_id)
        else:
            self._emit("custom", data)

    def on_node_message(self, message: Any) -> None:
        """A message that a node returned. It may have written the call or the result by hand."""
        if isinstance(message, ToolMessage):
            self._answer(message, self._emit)
        elif isinstance(message, AIMessage) and not isinstance(message, AIMessageChunk):
            calls = [call for call in message.tool_calls if call["id"] not in self._known_calls]
            self._known_calls.update(call["id"] for call in calls)
            Reply(self._emit).announce(AIMessage("", id=message.id, tool_calls=calls), None, None)

    def on_chain_start(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any) -> None:
        self._find_stream()
        if parent_run_id in self._in_tools:
            self._in_tools.add(run_id)

    on_retriever_start = on_chain_start

    def on_tool_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._in_tools.add(run_id)

    def on_tool_end(self, output: Any, *, parent_run_id: UUID | None = None, **_: Any) -> None:
        if isinstance(output, ToolMessage) and parent_run_id not in self._in_tools:
            self.results[output.tool_call_id] = output
            self._answer(output, self._send)

    def on_chat_model_start(
        self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **run: Any
    ) -> None:
        if parent_run_id not in self._in_tools and _QUIET_TAGS.isdisjoint(run.get("tags") or ()):
            about = run.get("metadata") or {}
            self._models[run_id] = _ModelCall(
                Reply(self._send), about.get("ls_provider"), about.get("ls_model_name")
            )

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        message = getattr(chunk, "message", None)
        if (call := self._models.get(run_id)) and isinstance(message, AIMessage):
            call.reply.add(message)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        call = self._models.pop(run_id, None)
        first = next((each for choices in response.generations for each in choices), None)
        if not isinstance(message := getattr(first, "message", None), AIMessage):
            return
        ids = {each["id"] for each in message.tool_calls}
        self._known_calls |= ids
        for id in ids:  # some gateways repeat ids
            self.results.pop(id or "", None)
        if call is None:
            self._closed_calls |= ids
            return
        self._closed_calls -= ids
        if not call.reply.id:  # it did not stream
            call.reply.add(message)
        call.reply.announce(message, call.provider, call.model)

    def _answer(self, message: ToolMessage, send: Emit) -> None:
        if message.tool_call_id not in self._closed_calls:
            self._closed_calls.add(message.tool_call_id)
            send("tool_result", result_event(message))

    def _send(self, name: EventName, data: Any, message_id: str | None = None) -> bool:
        event = _Queued(name, data, message_id)
        self._outbox[event] = None
        self._find_stream()
        if self._write:
            self._write(event)
        return True

    def _find_stream(self) -> None:
        """Takes the writer of the first node seen. A later one may be of a graph that the app streams."""
        if self._write is None:
            with contextlib.suppress(RuntimeError, KeyError):  # not in a node yet
                writer, context = get_stream_writer(), contextvars.copy_context()
                self._write = lambda event: context.copy().run(writer, event)
