"""Streams one message as content blocks: its text, its reasoning, and each of its tool calls."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import UsageMetadata, add_usage

from ....models.reply import reasoning_of
from ....support.jsonable import dumps, loads
from ..shapes import plain
from ..translator import Namespace


@dataclass
class _Block:
    index: int
    start: dict[str, Any]
    parts: list[str] = field(default_factory=list)
    length: int = 0
    sent: int = 0  # how much of a call's arguments the client has


class Draft:
    def __init__(
        self,
        id: str,
        namespace: Namespace,
        about: Mapping[str, Any],
        add: Callable[..., None],
        others: Iterable["Draft"],
    ) -> None:
        self.namespace, self.step = namespace, about.get("langgraph_step", -1)
        self._id, self._node, self._add = id, about.get("langgraph_node"), add
        if any((each.namespace, each._node) == (namespace, self._node) for each in others):
            self._node = f"{self._node}:{id}"  # `useStream` keeps one open message for each node
        self._blocks: dict[Any, _Block] = {}
        self._usage: UsageMetadata | None = None
        self.send("message-start", role="ai", metadata={"langgraph_node": about.get("langgraph_node")})

    def send(self, event: str, **fields: Any) -> None:
        # The Python SDK tells parallel messages apart by `id`, and the JavaScript one by `run_id`.
        data = {"event": event, "id": self._id, "run_id": self._id, **fields}
        self._add("messages", data, self.namespace, node=self._node)

    def add(self, part: AIMessage) -> None:
        """Takes a chunk, or the whole of a message that did not stream."""
        if part.usage_metadata:
            self._usage = add_usage(self._usage, part.usage_metadata)
        for kind, text in (("reasoning", reasoning_of(part)), ("text", str(part.text))):
            if text:
                block = self._extend(kind, {"type": kind, kind: ""}, text)
                self.send(
                    "content-block-delta", index=block.index, delta={"type": f"{kind}-delta", kind: text}
                )
        whole = ({**each, "args": dumps(plain(each["args"])).decode()} for each in part.tool_calls)
        calls: Any = part.tool_call_chunks if isinstance(part, AIMessageChunk) else whole
        for call in calls:
            start = {"type": "tool_call_chunk", "id": call["id"], "name": call["name"], "args": ""}
            key = call["id"] if call.get("index") is None else call["index"]
            block = self._extend((key,), start, call["args"] or "")
            if block.length > block.sent * 9 // 8:  # each delta repeats the earlier ones, so they get rarer
                block.sent, fields = block.length, block.start | {"args": "".join(block.parts)}
                self.send(
                    "content-block-delta", index=block.index, delta={"type": "block-delta", "fields": fields}
                )

    def finish(self, usage: UsageMetadata | None = None) -> None:
        for block in self._blocks.values():
            kind, text = block.start["type"], "".join(block.parts)
            content = _call(text) if kind == "tool_call_chunk" else {kind: text}
            self.send("content-block-finish", index=block.index, content=block.start | content)
        usage = usage or self._usage
        self.send("message-finish", **({"usage": plain(usage)} if usage else {}))

    def _extend(self, key: Any, start: dict[str, Any], text: str) -> _Block:
        if not (block := self._blocks.get(key)):
            block = self._blocks[key] = _Block(len(self._blocks), start)
            self.send("content-block-start", index=block.index, content=start)
        block.parts.append(text)
        block.length += len(text)
        return block


def _call(arguments: str) -> dict[str, Any]:
    try:
        if isinstance(parsed := loads(arguments or "{}"), dict):
            return {"type": "tool_call", "args": plain(parsed)}
    except ValueError:
        pass
    return {"type": "invalid_tool_call", "args": arguments, "error": "The arguments are not a JSON object."}
