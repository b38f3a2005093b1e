"""What a run's record keeps of its content: pointers into the thread, and what the thread does not hold."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from ..routes.interrupts import as_event
from ..stores import Thread
from ..support.jsonable import dumps, jsonable

MAX_VALUE_BYTES = 128 * 1024  # of JSON, for each key
MAX_EVENTS = 100
_SHORTEST_SECRET = 8  # a shorter value of the context would match ordinary words
_PIECES = {"chunk": "text", "token": "text", "reasoning": "reasoning"}
_ANSWER_ENDS = frozenset({"message_end", "tool_call", "withdraw", "end"})


class RunContent:
    """Follows one run, and reads nothing from the store. Each key of `kept` is left out when it is empty.

    A message is named by its id or, if it has none, by its position.
    """

    def __init__(self, thread_id: str, input: Any) -> None:
        self.kept: dict[str, Any] = {}
        self._thread_id = thread_id
        self._input = input
        self._kind = ""
        self._asked = 0  # how many messages the input adds, until the first of them has a pointer
        self._contexts: Sequence[Mapping[str, Any]] = ()
        self._event_bytes = 0
        self._unfinished: dict[str | None, dict[str, list[str]]] = {}  # by the `task` call, if a subagent's

    def describe(self, kind: str, *contexts: Mapping[str, Any]) -> None:
        """`kind` is the route's. No text of the `contexts` is kept."""
        self._kind, self._contexts = kind, contexts

    def begin(self, accepted: Any) -> None:
        """For a run with new input. `accepted` is that input as the graph takes it."""
        input = self._input
        if self._kind in ("agent", "graph") and (messages := _messages(accepted)):
            self._asked = len(messages)
            if id := _id(messages[0]):
                self.kept["first_message"], self._asked = id, 0
            if isinstance(input, dict):
                input = {name: value for name, value in input.items() if name != "messages"} or None
        if input is not None:
            self._keep("input", input)

    def go_on(self, thread: Thread, input: Any, is_own: bool) -> None:
        """For a run that continues from a checkpoint. `is_own` if an earlier try of this run made it."""
        self._input = None
        if not is_own:
            self.kept["continues"] = True
        if isinstance(input, Command) and isinstance(input.resume, Mapping):
            given = [each for each in thread.interrupts if each["resumeKey"] in input.resume]
            self._keep("answers", {each["interruptId"]: _answer(each, input.resume) for each in given})

    def take_over(self, earlier: Mapping[str, Any]) -> None:
        """A new try of a run began where its first try did. `earlier` is the detail that was stored."""
        if "checkpoint_after" in earlier:
            names = ("first_message", "checkpoint_before", "checkpoint_after", "subagents", "events", "cut")
            self.kept |= {name: earlier[name] for name in names if name in earlier}

    def on_checkpoint(self, parent: RunnableConfig, id: str) -> None:
        place = parent["configurable"]
        if place.get("checkpoint_ns") or place.get("thread_id") != self._thread_id:
            return
        if "checkpoint_after" not in self.kept and place.get("checkpoint_id"):
            self.kept["checkpoint_before"] = place["checkpoint_id"]
        self.kept["checkpoint_after"] = id

    def on_values(self, values: Any) -> None:
        if not (messages := _messages(values)):
            return
        if self._asked:
            at, self._asked = max(len(messages) - self._asked, 0), 0
            self.kept.setdefault("first_message", _id(messages[at]) or at)
        self.kept["last_message"] = _id(messages[-1]) or len(messages) - 1

    def on_subagent(self, call_id: str, namespace: str) -> None:
        """Its messages are in the last checkpoint of that namespace."""
        self.kept.setdefault("subagents", {})[namespace] = call_id

    def on_event(self, name: str, data: Any) -> None:
        call_id = None
        if name.startswith("subagent."):
            name, call_id = name.removeprefix("subagent."), data["call_id"]
        if part := _PIECES.get(name):
            pieces = self._unfinished.setdefault(call_id, {}).setdefault(part, [])
            pieces.append(data["data"] if call_id else data)
        elif name in _ANSWER_ENDS:
            self._unfinished.pop(call_id, None)
        elif name == "custom":
            self._add_event(data)

    def end(self, outcome: str, output: Any, interrupts: Sequence[Mapping[str, Any]]) -> None:
        if self._input is not None and "checkpoint_after" not in self.kept:  # the thread never got it
            self.kept.pop("first_message", None)
            self._keep("input", self._input)
        if interrupts:
            self._keep("interrupts", [as_event(each) for each in interrupts])
        if outcome in ("cancelled", "failed") and self._unfinished:
            self._keep_unfinished()
        if outcome != "ok":
            return
        if self._kind == "graph":  # the last checkpoint has the values
            if isinstance(output, dict):
                self.kept["output_keys"] = list(output)
        elif self._kind != "agent":
            self._keep("output", output)
        elif isinstance(output, dict) and output.get("structured_response") is not None:
            self._keep("output", output["structured_response"])

    def _keep(self, name: str, value: Any) -> None:
        """Past the limit, the start of the value's JSON is kept as text."""
        value = jsonable(value, lenient=True)
        encoded = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        if len(encoded) > MAX_VALUE_BYTES:
            value = encoded[:MAX_VALUE_BYTES].decode(errors="ignore")
            self._mark_cut(name)
        self.kept[name] = value

    def _keep_unfinished(self) -> None:
        room, answers = MAX_VALUE_BYTES, []
        for call_id, parts in self._unfinished.items():
            answer = {"tool_call_id": call_id} if call_id else {}
            for part in sorted(parts, reverse=True):  # the text before the reasoning
                encoded = "".join(parts[part]).encode(errors="replace")
                if len(encoded) > room:
                    self._mark_cut("unfinished")
                answer[part] = encoded[:room].decode(errors="ignore")
                room = max(room - len(encoded), 0)
            answers.append(answer)
        self.kept["unfinished"] = answers

    def _add_event(self, data: Any) -> None:
        if "events" in self.kept.get("cut", ()):
            return
        data = _without(jsonable(data, lenient=True), [*_texts(self._contexts)])
        self._event_bytes += len(dumps(data))
        events = self.kept.setdefault("events", [])
        if len(events) >= MAX_EVENTS or self._event_bytes > MAX_VALUE_BYTES:
            self._mark_cut("events")
        else:
            events.append({"after": self.kept.get("last_message"), "data": data})

    def _mark_cut(self, name: str) -> None:
        self.kept["cut"] = sorted({*self.kept.get("cut", ()), name})


def _messages(values: Any) -> Sequence[Any]:
    messages = values.get("messages") if isinstance(values, Mapping) else getattr(values, "messages", None)
    return messages if isinstance(messages, list) else ()


def _id(message: Any) -> str | None:
    id = message.get("id") if isinstance(message, Mapping) else getattr(message, "id", None)
    return id if isinstance(id, str) else None


def _answer(interrupt: Mapping[str, Any], resume: Mapping[str, Any]) -> Any:
    value = resume[interrupt["resumeKey"]]
    if "event" not in interrupt:
        return value
    return {name: value[name] for name in ("decision", "reason", "input") if name in value}


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, Mapping | list | tuple):
            yield from _texts(value.values() if isinstance(value, Mapping) else value)
        elif isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
            yield value


def _without(data: Any, secrets: Sequence[str]) -> Any:
    """A run's context can hold tokens, which an event may repeat to its caller but no store may keep."""
    if isinstance(data, dict):
        return {_without(name, secrets): _without(value, secrets) for name, value in data.items()}
    if isinstance(data, list):
        return [_without(each, secrets) for each in data]
    for secret in secrets if isinstance(data, str) else ():
        data = data.replace(secret, "[context]")
    return data
