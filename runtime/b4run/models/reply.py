"""One answer of a model: its deltas become events as they arrive, and a sound message at the end."""

import json
import re
import uuid
from collections.abc import Container, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AIMessageChunk, ToolCall
from langchain_core.messages.ai import add_ai_message_chunks

from ..contract.providers import LANGCHAIN_IDS
from ..events import Emit, EventName
from ..support.jsonable import jsonable, loads
from .endings import has_ended, refusal_text
from .sizes import text_size

# The reply that is being read, unless something needs a LangChain chunk for each token. See `text_runs`.
unwatched_reply: ContextVar["Reply | None"] = ContextVar("b4_unwatched_reply", default=None)


class ParsedCall(NamedTuple):
    id: str
    name: str
    args: dict[str, Any]
    fault: str | None  # why it must not run


@dataclass
class _Draft:
    """A call that is still arriving."""

    id: str
    given_id: str
    name: str = ""
    parts: list[str] = field(default_factory=list)


class Reply:
    def __init__(self, emit: Emit, *, taken_ids: Container[str | None] = ()) -> None:
        self.id = ""
        self.seen = False  # by a client, after which the call cannot be tried again
        self._has_sent = False
        self._emit = emit
        self._taken_ids = taken_ids
        self._parts: list[Any] = []
        self._drafts: list[_Draft] = []
        self._by_index: dict[Any, _Draft] = {}
        self._has_text = False
        self.last_piece = ""  # the text or reasoning of the last part
        self._last_name: EventName = "chunk"
        self._sent_ahead = 0  # characters of the next part
        self._size_ahead = 0  # and their bytes

    def add(self, part: AIMessage) -> None:
        """Takes a chunk, or the whole message of a model that does not stream."""
        if not self.id:
            # A message with the id of an earlier one would replace it, and some gateways repeat ids.
            self.id = part.id if part.id and part.id not in self._taken_ids else str(uuid.uuid4())
        self._parts.append(part)
        self.__dict__.pop("whole", None)
        self.last_piece = ""
        if reasoning := reasoning_of(part):
            self._send_piece("reasoning", reasoning)
        if text := part.content if isinstance(part.content, str) else str(part.text):
            self._has_text = True
            self._send_piece("chunk", text)
        if isinstance(part, AIMessageChunk):
            for delta in part.tool_call_chunks:
                self._add_to_call(delta)
        else:
            for call in part.tool_calls:
                self._start_call(call["id"], call["name"]).parts.append(json.dumps(call["args"], default=str))
            for broken in part.invalid_tool_calls:
                self._start_call(broken.get("id"), broken.get("name")).parts.append(broken.get("args") or "?")

    def send_ahead(self, piece: str) -> None:
        """Sends more of the last part's text or reasoning now. The next part must start with it."""
        self._sent_ahead += len(piece)
        self._size_ahead += text_size(piece)
        self._send(self._last_name, piece)

    @property
    def has_ended(self) -> bool:
        is_whole = bool(self._parts) and not isinstance(self._parts[0], AIMessageChunk)
        return is_whole or has_ended(self._parts)

    @cached_property
    def whole(self) -> AIMessage:
        """The parts so far, as one message."""
        return add_ai_message_chunks(*self._parts) if len(self._parts) > 1 else self._parts[0]

    @property
    def size(self) -> int:
        """The bytes that the model has written so far."""
        return sum(map(written_size, self._parts)) + self._size_ahead

    @property
    def has_calls(self) -> bool:
        return bool(self._drafts)

    def finish(
        self, provider: str | None, model: str | None, fault: str | None = None
    ) -> tuple[AIMessage, list[ParsedCall]]:
        """With a `fault`, none of the calls may run."""
        whole = self.whole
        content = jsonable(whole.content, lenient=True)
        if not self._has_text and (refusal := refusal_text(whole)):
            content, self._has_text = refusal, True
            self._send("chunk", refusal)
        calls = [_parsed(draft) for draft in self._drafts]
        calls = [call._replace(fault=fault) for call in calls] if fault else calls
        extras = {name: value for name, value in whole.additional_kwargs.items() if name != "tool_calls"}
        message = AIMessage(
            content,
            id=self.id,
            name=whole.name,
            additional_kwargs=extras,
            response_metadata=whole.response_metadata,
            usage_metadata=whole.usage_metadata,
            tool_calls=[ToolCall(id=call.id, name=call.name, args=call.args) for call in calls],
        )
        self.announce(message, provider, model)
        return message, calls

    def announce(self, message: AIMessage, provider: str | None, model: str | None) -> None:
        """The events that end an answer."""
        if self._has_text:
            self._send("message_end", {"messageId": self.id})
        self.report_usage(message, provider, model)
        for call in message.tool_calls:
            message_id = self.id or message.id
            self._send(
                "tool_call",
                {"id": call["id"], "name": call["name"], "input": call["args"], "messageId": message_id},
            )

    def report_usage(self, message: AIMessage, provider: str | None, model: str | None) -> None:
        """Also for an answer that is thrown away, which was paid for. It leaves another try open."""
        if message.usage_metadata:
            provider = LANGCHAIN_IDS.get(provider or "", provider)
            self._emit(
                "usage",
                {"provider": provider, "model": model, "usage_metadata": message.usage_metadata},
                self.id,
            )

    def withdraw(self) -> bool:
        """Takes back the events so far, to try the call again. False if a client has seen one."""
        if self._has_sent and not self.seen:  # one who joined late may have, with no event since
            self._send("withdraw", "")
        return not self.seen

    def _send(self, name: EventName, data: Any) -> None:
        self._has_sent = True
        self.seen |= self._emit(name, data, self.id)

    def _send_piece(self, name: EventName, piece: str) -> None:
        if unsent := piece[self._sent_ahead :]:
            self._send(name, unsent)
        self.last_piece, self._last_name, self._sent_ahead, self._size_ahead = piece, name, 0, 0

    def _add_to_call(self, delta: Mapping[str, Any]) -> None:
        index, given_id, name = delta.get("index"), delta.get("id"), delta.get("name")
        draft = self._by_index.get(index)
        if draft is None or _starts_another(draft, index, given_id, name):
            draft = self._by_index[index] = self._start_call(given_id, name)
        elif name and name != draft.name:
            draft.name += name
        if text := delta.get("args"):
            draft.parts.append(text)
            self._send(
                "tool_call_args", {"id": draft.id, "name": draft.name, "delta": text, "messageId": self.id}
            )

    def _start_call(self, given_id: str | None, name: str | None) -> _Draft:
        usable = given_id and all(draft.id != given_id for draft in self._drafts)
        id = given_id if given_id and usable else f"call_{uuid.uuid4().hex[:24]}"
        self._drafts.append(_Draft(id, given_id or "", name or ""))
        return self._drafts[-1]


def _starts_another(draft: _Draft, index: Any, given_id: str | None, name: str | None) -> bool:
    """Some providers give every call the same index, or none."""
    if not (name and draft.name):
        return False
    if given_id and draft.given_id and given_id != draft.given_id:
        return True
    try:
        return (index is None or not given_id) and isinstance(loads("".join(draft.parts)), dict)
    except ValueError:
        return False


def _parsed(draft: _Draft) -> ParsedCall:
    """From the raw text: LangChain's own parse completes cut-off JSON into something that would run."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", draft.name)[:64] or "unknown"  # or providers refuse the history
    if name != draft.name:
        return ParsedCall(draft.id, name, {}, f"there is no tool named {draft.name[:100]!a}")
    text = "".join(draft.parts).strip()
    try:
        args = loads(text) if text else {}
    except ValueError as error:
        return ParsedCall(draft.id, name, {}, f"the arguments are not whole, valid JSON ({error})")
    if not isinstance(args, dict):
        return ParsedCall(draft.id, name, {}, "the arguments must be a JSON object")
    return ParsedCall(draft.id, name, args, None)


def reasoning_of(part: AIMessage) -> str:
    if isinstance(text := part.additional_kwargs.get("reasoning_content"), str):
        return text
    if isinstance(part.content, str) or not part.content:
        return ""
    return "".join(
        block.get("reasoning") or "" for block in part.content_blocks if block["type"] == "reasoning"
    )


def written_size(part: AIMessage) -> int:
    """The bytes of a chunk's text, reasoning and tool arguments."""
    arguments = (each.get("args") or "" for each in getattr(part, "tool_call_chunks", ()))
    return sum(map(text_size, (part.text, reasoning_of(part), *arguments)))


def result_event(message: Any) -> dict[str, Any]:
    return {"id": message.tool_call_id, "name": message.name, "output": message}
