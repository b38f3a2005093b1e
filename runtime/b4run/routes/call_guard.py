"""Keeps the app's own code from running a tool call that is broken, or whose answer did not end normally.

LangChain completes the JSON of a streamed call, so `{"cents": 12` would run as `{"cents": 12}`. The same
guard stops a call whose review has been spent.
"""

import functools
import json
from collections.abc import Container, Mapping
from contextvars import ContextVar
from typing import Any
from uuid import UUID

import langchain_core
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, InvalidToolCall, ToolCall
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.pregel import Pregel
from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from ..langgraph_internals import loaded_tool_nodes
from ..models.endings import Ending, IncompleteAnswer, ending_of, has_ended, refusal_text
from ..permissions import Denied
from ..support.jsonable import jsonable, loads
from ..support.logs import log
from .interrupts import Interrupter
from .spent_answers import confirm_repeat

_FAULT = "the arguments are not a whole, valid JSON object"
_BROKEN = Ending("failed", "a tool call's arguments are not valid JSON")
_SUFFIX = "__arguments_were_not_valid_json"
_ENDING_SUFFIX = "__not_run_as_the_answer_was_cut_short"
_LONGEST_NAME = 64  # that providers accept
_CALL_BLOCKS = ("tool_call", "tool_call_chunk", "invalid_tool_call", "tool_use")
_CALL_ID: ContextVar[str | None] = ContextVar("call_id", default=None)


class CallGuard(BaseCallbackHandler):
    """One for each run. It edits a model's answer in place, before the code that asked for it gets it."""

    run_inline = True
    raise_error = True

    def __init__(self, graph: Pregel[Any, Any, Any, Any]) -> None:
        if langchain_core.__version__.startswith(("1.0.", "1.1.", "1.2.")):
            _track_call_ids()
        self._graph = graph
        self._chunks: dict[UUID, list[AIMessageChunk]] = {}
        self._refused: set[str | None] = set()
        self._unfinished: dict[
            str | None, tuple[str, Ending]
        ] = {}  # each answer's text and ending, by its id
        self._last: str | None = None  # the id of the last answer
        self._second_tries: set[UUID] = (
            set()
        )  # the model calls that follow an answer whose calls were stopped

    def check_output(self, output: Any) -> None:
        """Raises if the run would pass off an unfinished answer, or the lack of one, as its result.

        Text that the app's code has read and gone on from is its own affair, as with `max_tokens=1`.
        """
        messages = output.get("messages") if isinstance(output, dict) else None
        last = messages[-1] if isinstance(messages, list) and messages else output
        fields = last.get("kwargs") if isinstance(last, dict) else None
        shown = fields.get("id") if isinstance(fields, dict) else object()
        for id, (text, ending) in self._unfinished.items():
            if id == shown or (id == self._last and (output == text or not text)):
                raise IncompleteAnswer(ending)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **__: Any
    ) -> None:
        if self._unfinished:
            answers = (each for each in reversed(messages[0]) if isinstance(each, AIMessage))
            if (earlier := next(answers, None)) and earlier.id in self._unfinished:
                self._second_tries.add(run_id)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if isinstance(message := getattr(chunk, "message", None), AIMessageChunk):
            self._chunks.setdefault(run_id, []).append(message)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._chunks.pop(run_id, None)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        chunks = self._chunks.pop(run_id, [])
        for generation in (each for choices in response.generations for each in choices):
            if isinstance(message := getattr(generation, "message", None), AIMessage):
                self._refused -= {call["id"] for call in message.tool_calls}  # some gateways repeat ids
                ending, calls = self._judge(message, chunks, run_id in self._second_tries), message.tool_calls
                _mark_invalid(message, chunks, ending)
                stopped = {call["name"] for call in calls if call not in message.tool_calls}
                # Only the caller of `stream` ends with a chunk. It has the pieces already, and their sum
                # would look like a whole call. A ToolNode's call is stopped in `on_tool_start` instead.
                if (
                    isinstance(message, AIMessageChunk)
                    and stopped
                    and stopped - _tool_node_tools(self._graph)
                ):
                    raise IncompleteAnswer(_BROKEN if ending.kind == "normal" else ending)
                if message.invalid_tool_calls:
                    self._refused |= {call.get("id") for call in message.invalid_tool_calls} - {None}
                    _ask_again(message, _tool_node_tools(self._graph))

    def _judge(self, message: AIMessage, chunks: list[AIMessageChunk], is_second_try: bool) -> Ending:
        ending, self._last = ending_of(message), message.id
        # Only a provider's own integration names itself, and each of those says why an answer stopped.
        is_reported = chunks and message.response_metadata.get("model_provider")
        if is_reported and not (has_ended([message]) or has_ended(chunks)):
            ending = Ending("failed", "the stream stopped before its end")
        if ending.kind == "normal":
            return ending
        log.warning("A model's answer %s.", ending)
        if ending.kind == "refused" and not message.text:
            message.content = refusal_text(message)
        has_calls = message.tool_calls or message.invalid_tool_calls
        if has_calls or not (ending.kind == "paused" or (ending.kind == "refused" and message.text)):
            self._unfinished[message.id] = str(message.text), ending
        if has_calls and is_second_try:
            raise IncompleteAnswer(ending)
        return ending

    def on_tool_start(
        self, *about: Any, tool_call_id: str | None = None, inputs: Any = None, **__: Any
    ) -> None:
        tool_call_id = tool_call_id or _CALL_ID.get()
        # A node that adds up the chunks of `stream` has a message of its own, which was not edited.
        if tool_call_id in self._refused:
            raise _refusal(f"{_FAULT}, or their answer was cut short")
        if tool_call_id and "checkpoint_ns" in (config := get_config())["configurable"]:
            call = tool_call_id, about[0]["name"], jsonable(inputs or {}, lenient=True)
            try:
                confirm_repeat(config, Interrupter(config, *call), *call)
            except Denied as error:
                raise _refusal(str(error)) from None


class HostedCallGuard(CallGuard):
    """LangGraph's own server streams what its client chose, so only a callback sees the run's output."""

    output: Any = None

    def on_chain_end(self, outputs: Any, *, parent_run_id: UUID | None = None, **_: Any) -> None:
        if parent_run_id is None and self._unfinished:
            self.output = outputs


async def check_hosted_output(graph: Pregel[Any, Any, Any, Any], config: RunnableConfig) -> None:
    """After a run of a graph from `Program.for_other_hosts`. A paused run has no result yet."""
    callbacks: Any = (graph.config or {}).get("callbacks") or ()
    for guard in getattr(callbacks, "handlers", callbacks):
        has_output = isinstance(guard, HostedCallGuard) and guard.output is not None
        if has_output and not (graph.checkpointer and (await graph.aget_state(config)).next):
            guard.check_output(jsonable(guard.output, lenient=True))


@functools.cache
def _track_call_ids() -> None:
    """An older langchain-core does not tell callbacks which call a tool starts for."""
    from langchain_core.tools import BaseTool

    tool: Any = BaseTool
    run, arun = tool.run, tool.arun

    def tracked(*arguments: Any, **options: Any) -> Any:
        token = _CALL_ID.set(options.get("tool_call_id"))
        try:
            return run(*arguments, **options)
        finally:
            _CALL_ID.reset(token)

    async def async_tracked(*arguments: Any, **options: Any) -> Any:
        token = _CALL_ID.set(options.get("tool_call_id"))
        try:
            return await arun(*arguments, **options)
        finally:
            _CALL_ID.reset(token)

    tool.run, tool.arun = tracked, async_tracked


def _refusal(why: str) -> ValidationError:
    """The kind of error that a ToolNode passes on to the model."""
    fault = PydanticCustomError("json_invalid", "{why}", {"why": why})
    return ValidationError.from_exception_data(
        "tool call", [{"type": fault, "loc": ("arguments",), "input": None}]
    )


def _mark_invalid(message: AIMessage, chunks: list[AIMessageChunk], ending: Ending) -> None:
    pieces = [each for each in chunks if each.tool_call_chunks]
    raw = add_ai_message_chunks(*pieces).tool_call_chunks if pieces else []
    broken = {
        (each["id"], each["name"] or ""): (each["args"], _FAULT)
        for each in raw
        if not _is_whole(each["args"])
    }
    if ending.kind != "normal":
        for call in message.tool_calls:
            broken.setdefault(
                (call["id"], call["name"]), (json.dumps(call["args"], default=str), f"the answer {ending}")
            )
    calls, message.tool_calls = message.tool_calls, []
    for call in calls:
        if (key := (call["id"], call["name"])) in broken:
            text, why = broken[key]
            invalid = InvalidToolCall(
                type="invalid_tool_call", id=call["id"], name=call["name"], args=text, error=why
            )
            message.invalid_tool_calls.append(invalid)
            _drop_block(message, call["id"])
        else:
            message.tool_calls.append(call)


def _is_whole(text: str | None) -> bool:
    try:
        return isinstance(loads(text), dict) if text and text.strip() else True
    except ValueError:
        return False


def _ask_again(message: AIMessage, tools: Container[str]) -> None:
    """A ToolNode skips an invalid call, but answers a call of an unknown tool, so the model can try again."""
    calls, message.invalid_tool_calls = message.invalid_tool_calls, []
    for call in calls:
        if (id := call.get("id")) and (name := call.get("name")) and name in tools:
            suffix = _ENDING_SUFFIX if (call.get("error") or "").startswith("the answer") else _SUFFIX
            unknown = name[: _LONGEST_NAME - len(suffix)] + suffix
            message.tool_calls.append(ToolCall(type="tool_call", id=id, name=unknown, args={}))
            _drop_block(message, id)
        else:
            message.invalid_tool_calls.append(call)


def _drop_block(message: AIMessage, id: str | None) -> None:
    """The content may hold a second copy of a call."""
    if isinstance(message.content, list):
        message.content = [
            each
            for each in message.content
            if not (isinstance(each, Mapping) and each.get("type") in _CALL_BLOCKS and each.get("id") == id)
        ]


def _tool_node_tools(graph: Pregel[Any, Any, Any, Any]) -> set[str]:
    if not (classes := loaded_tool_nodes()):
        return set()
    graphs = [graph, *(each for _, each in graph.get_subgraphs(recurse=True))]
    nodes = [node.bound for each in graphs for node in getattr(each, "nodes", {}).values()]
    nodes += [getattr(node, wrapped, None) for node in nodes for wrapped in ("runnable", "bound")]
    return {name for node in nodes if isinstance(node, classes) for name in node.tools_by_name}
