"""From a run's events and its thread's state to a `RunResult`."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from b4run.support.jsonable import jsonable

from .results import Event, Interrupt, Message, RunResult, SubagentRun, Todo, ToolCall, ToolCallResult, Usage

_OFFLOADED = "[Tool output offloaded: "
_ROLES = {HumanMessage: "user", AIMessage: "assistant", ToolMessage: "tool", SystemMessage: "system"}


def collect(events: Sequence[Event], values: Any, **known: Any) -> RunResult:
    """`known` are the fields that neither the events nor the state give."""
    state = jsonable(values, lenient=True)
    held = values.get("messages") if isinstance(values, Mapping) else None
    messages = [_message(each) for each in listed(held) if isinstance(each, BaseMessage)]
    tokens = _data(events, "chunk")
    counts = [each["usage_metadata"] for each in _data(events, "usage") + _data(events, "subagent.usage")]
    return RunResult(
        final_message="" if known.get("error") else _final_message(messages, known.get("output"), tokens),
        messages=messages,
        state=state,
        tokens=tokens,
        tool_calls=[_call(each) for each in _data(events, "tool_call")],
        tool_results=[_result(each) for each in _data(events, "tool_result")],
        interrupts=[
            Interrupt(each["interruptId"], each.get("kind"), each.get("detail", {}), each.get("value"))
            for each in _data(events, "interrupt")
        ],
        todos=_todos(state.get("todos") if isinstance(state, dict) else None),
        plan_updates=[_todos(each["todos"]) for each in _data(events, "plan_update")],
        subagents=_subagents(events),
        usage=Usage(
            *(sum(each.get(name) or 0 for each in counts) for name in ("input_tokens", "output_tokens"))
        ),
        events=list(events),
        **known,
    )


def _data(events: Sequence[Event], name: str) -> list[Any]:
    return [event.data for event in events if event.name == name]


def listed(value: Any) -> Sequence[Any]:
    """An app's own state can use any name for anything."""
    return value if isinstance(value, list | tuple) else ()


def _message(message: BaseMessage) -> Message:
    role = next((role for kind, role in _ROLES.items() if isinstance(message, kind)), message.type)
    calls = [ToolCall(each["name"], each["args"], each["id"]) for each in getattr(message, "tool_calls", ())]
    return Message(role, str(message.text), calls)


def _final_message(messages: Sequence[Message], output: Any, tokens: Sequence[str]) -> str:
    for message in reversed(messages):
        if message.role == "assistant":
            return message.content
        if message.role == "user":  # an earlier turn's answer is not this one's
            return ""
    match output:
        case str(text) | {"lc": 1, "kwargs": {"content": str(text)}}:
            return text
    return "".join(tokens)


def _call(data: Mapping[str, Any]) -> ToolCall:
    return ToolCall(data["name"], data["input"], data["id"])


def _result(data: Mapping[str, Any]) -> ToolCallResult:
    message = data["output"]["kwargs"]
    content = message["content"]
    offloaded = isinstance(content, str) and content.startswith(_OFFLOADED)
    return ToolCallResult(data["name"], content, message.get("status") == "error", offloaded, data["id"])


def _todos(items: Any) -> list[Todo]:
    fitting = (each for each in listed(items) if isinstance(each, dict) and {"content", "status"} <= {*each})
    return [Todo(each["content"], each["status"]) for each in fitting]


def _subagents(events: Sequence[Event]) -> list[SubagentRun]:
    runs: list[list[Event]] = []
    latest: dict[tuple[str, int], list[Event]] = {}  # some models repeat the ids of calls
    for event in events:
        if event.name.startswith("subagent."):
            key = event.data["call_id"], event.data["depth"]
            if event.name == "subagent.start":
                latest[key] = []
                runs.append(latest[key])
            latest[key].append(event)
    return [
        SubagentRun(
            name=own[0].data["subagent"],
            route_id=own[0].data["route_id"],
            depth=own[0].data["depth"],
            final_message=own[-1].data.get("final_message"),
            error=own[-1].data.get("error"),
            tool_calls=[_call(each) for each in _data(own, "subagent.tool_call")],
            tool_results=[_result(each) for each in _data(own, "subagent.tool_result")],
        )
        for own in runs
    ]
